//! The accesses that may still be running, and the pairs of them that nothing orders.

use cltape_format::api::Work;
use cltape_format::layout::overlap;
use cltape_model::{Backing, Mode, Order};
use opencl_sys::CL_MEM_SVM_ATOMICS;
use rustc_hash::FxHashMap;

use super::reach::shared_bytes;
use crate::accesses::CommandAccess;

/// The accesses that are kept for one allocation. A race with an older one is missed.
const DEPTH: usize = 64;
/// The unordered accesses that a new one is held against.
const MAX_CONFLICTS: usize = 8;
/// No allocation's call has this number.
const HOST_MEMORY: u64 = 0;
const FIRST_SWEEP: usize = 256;

/// The accesses of one process.
#[derive(Default)]
pub(super) struct RecentAccesses {
    /// By the call that made the allocation, oldest first.
    touches: FxHashMap<u64, Vec<CommandAccess>>,
    /// How many allocations the last sweep left.
    swept: usize,
}

impl RecentAccesses {
    /// Adds an access of a command that has just become ready. Returns the earlier ones that it may
    /// race with.
    pub fn add(&mut self, touch: &CommandAccess, order: &Order) -> Vec<CommandAccess> {
        let Some(position) = touch.command.position().filter(|_| can_race(touch)) else {
            return Vec::new();
        };
        if self.touches.len() > FIRST_SWEEP.max(2 * self.swept) {
            self.touches.retain(|_, touches| !touches.iter().all(|touch| is_over(touch, order)));
            self.swept = self.touches.len();
        }
        let allocation = touch.access().allocation();
        let key = allocation.map_or(HOST_MEMORY, |allocation| allocation.call.number);
        let touches = self.touches.entry(key).or_default();
        let is_ordered = |earlier: &CommandAccess| {
            earlier.command.position().is_none_or(|earlier| order.precedes(earlier, position))
        };
        touches.retain(|earlier| {
            !(is_over(earlier, order) || (stands_for(touch, earlier) && is_ordered(earlier)))
        });
        let unordered = touches.iter().rev().filter(|earlier| !is_ordered(earlier));
        let conflicts = unordered.filter(|earlier| may_conflict(earlier, touch));
        let conflicts = conflicts.take(MAX_CONFLICTS).cloned().collect();
        if touches.len() == DEPTH {
            touches.remove(0);
        }
        touches.push(touch.clone());
        conflicts
    }
}

fn is_over(touch: &CommandAccess, order: &Order) -> bool {
    touch.command.position().is_none_or(|position| order.is_over(position))
}

fn can_race(touch: &CommandAccess) -> bool {
    let access = touch.access();
    // Nothing is known of what a native kernel touches, or a kernel through stored pointers.
    let is_guess = access.mode == Mode::ReadWrite && access.through.is_none();
    let is_for_sharing = access.allocation().is_some_and(|allocation| match allocation.backing {
        Backing::Pipe => true,
        Backing::Shared(heap) if heap.is_open_to_host(allocation.flags) => {
            match touch.command.work {
                Work::Map(_) | Work::Unmap => true,
                _ => access.through.is_some() && allocation.flags & CL_MEM_SVM_ATOMICS != 0,
            }
        }
        _ => false,
    });
    !(access.mode == Mode::Place || is_guess || is_for_sharing)
}

/// Whether what races with `earlier` would also race with `later`, which follows it.
fn stands_for(later: &CommandAccess, earlier: &CommandAccess) -> bool {
    let (new, old) = (later.access(), earlier.access());
    new.layout == old.layout
        && match (later.argument(), earlier.argument()) {
            (None, _) => new.mode.writes() || !old.mode.writes(),
            (Some((new, index)), Some((old, old_index))) => {
                index == old_index && new.kernel.name == old.kernel.name
            }
            (Some(_), None) => false,
        }
}

fn may_conflict(one: &CommandAccess, other: &CommandAccess) -> bool {
    let (one, other) = (one.access(), other.access());
    (one.mode.writes() || other.mode.writes())
        && overlap(&one.layout.extent(), &other.layout.extent())
        && shared_bytes(one, other).next().is_some()
}
