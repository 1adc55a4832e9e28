//! `allocation-in-loop`: memory is created where some of about its size has been released.

use std::collections::BTreeMap;

use cltape_format::{Call, CallId};
use cltape_model::text::{Count, Size};
use cltape_model::{Allocation, Command, Effect};
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Conclusion, Kind, Tally};
use crate::Advice;
use crate::collector::Step;
use crate::commands::Tracked;
use crate::waits::USUAL_RATE;

const KIND: Kind = Kind {
    rule: "allocation-in-loop",
    least_count: 5,
    help: "Create the memory before the loop, and use it again.",
};
const SIZES_KEPT: usize = 4096;
/// Drivers put off an allocation until its first use, where no call shows its time. It is taken to
/// last as long as the release, or on a CPU, where each page faults, up to this many times as long.
const PAGE_FAULTS_BY_RELEASE: f64 = 8.0;

#[derive(Default)]
pub(super) struct RepeatedAllocations {
    /// How many of each size each process has released, and could use again.
    released: BTreeMap<(u32, u64), u64>,
    /// The live allocations that could have done so, by their calls' numbers.
    repeats: FxHashSet<u64>,
    /// Those of them that no command has used yet.
    unused: FxHashSet<u64>,
    /// The calls under way that create or release one.
    creating: FxHashMap<CallId, (u64, f64)>,
    releasing: FxHashSet<CallId>,
    tally: Tally,
    bytes: u64,
    releases: f64,
    first_uses: f64,
    is_on_cpu: bool,
}

impl RepeatedAllocations {
    pub fn enter(&mut self, step: &Step, call: &Call) {
        let process = step.event.process;
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) if allocation.is_granted() => {
                    if let Some(size) =
                        own_size(allocation).filter(|&size| self.reuse(process, size))
                    {
                        let mut devices =
                            allocation.devices.iter().flat_map(|&id| step.process.device(id));
                        self.is_on_cpu = devices.all(|it| it.info.is_of_type(CL_DEVICE_TYPE_CPU));
                        self.repeats.insert(call.number);
                        self.unused.insert(call.number);
                        // An upload would take the place of this copy.
                        let has_copy = allocation.flags & CL_MEM_COPY_HOST_PTR != 0;
                        let copying = if has_copy { size as f64 * USUAL_RATE } else { 0.0 };
                        self.creating.insert(call.id, (size, copying));
                    }
                }
                Effect::Freed(allocation) => {
                    if self.released.len() == SIZES_KEPT {
                        self.released.clear();
                    }
                    if let Some(size) = own_size(allocation) {
                        *self.released.entry((process, size)).or_default() += 1;
                    }
                    self.unused.remove(&allocation.call.number);
                    if self.repeats.remove(&allocation.call.number) {
                        self.releasing.insert(call.id);
                    }
                }
                _ => {}
            }
        }
    }

    pub fn exit(&mut self, step: &Step, call: &Call, share: f64) {
        if let Some((size, copying)) = self.creating.remove(&call.id) {
            self.tally.add(step.site(call), (share - copying).max(0.0));
            self.bytes = self.bytes.saturating_add(size);
        } else if self.releasing.remove(&call.id) {
            self.releases += share;
        }
    }

    pub fn is_first_use(&mut self, command: &Command) -> bool {
        let used = command.allocations().map(|(allocation, _)| allocation.call.number);
        !self.unused.is_empty() && used.filter(|number| self.unused.remove(number)).count() > 0
    }

    pub fn finish(&mut self, command: &Tracked) {
        if command.marks.uses_fresh_memory && !command.is_first {
            let copying =
                if command.is_transfer() { command.size as f64 * USUAL_RATE } else { 0.0 };
            self.first_uses +=
                (command.in_call + command.waited + command.guessed - copying).max(0.0);
        }
    }

    pub fn conclude(&self, run: &Conclusion) -> Option<Advice> {
        let factor = if self.is_on_cpu { PAGE_FAULTS_BY_RELEASE } else { 1.0 };
        let first_uses = self.first_uses.min(self.releases * factor);
        let tally =
            Tally { time: self.tally.time + self.releases + first_uses, ..self.tally.clone() };
        let (count, mean) =
            (Count(tally.count, "allocation"), Size(self.bytes / tally.count.max(1)));
        run.advise(
            &KIND,
            &tally,
            format!("{count} of {mean} on average replace memory that was released"),
        )
    }

    /// Takes a released allocation that is large enough, and at most twice as large.
    fn reuse(&mut self, process: u32, size: u64) -> bool {
        let mut fitting =
            self.released.range_mut((process, size)..=(process, size.saturating_mul(2)));
        let Some((&key, count)) = fitting.next() else { return false };
        *count -= 1;
        if *count == 0 {
            self.released.remove(&key);
        }
        true
    }
}

/// `None` where the storage is the program's.
fn own_size(allocation: &Allocation) -> Option<u64> {
    if allocation.flags & CL_MEM_USE_HOST_PTR == 0 { allocation.size } else { None }
}
