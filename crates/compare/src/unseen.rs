//! The results that a program could read without a call, and that its trace does not hold.
//!
//! They lay in a `host_ptr` or an open map, and count as read-backs that are skipped.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::Work;
use cltape_format::layout::overlap;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::zero_copy::ZeroCopy;
use cltape_model::{Access, Allocation, Backing, Command, Effect, Process};

#[derive(Debug, Default)]
pub struct Unseen {
    /// By the number of the call that made the allocation, and the first byte and the end.
    outputs: BTreeMap<(u64, u64, u64), ExposedResult>,
    overwritten: u64,
}

#[derive(Debug, Default)]
struct ExposedResult {
    /// The pending commands that may write it.
    writers: u64,
    /// Whether the trace lacks what the last of its writers leaves.
    is_lacking: bool,
}

impl Unseen {
    pub fn count(&self) -> u64 {
        let left = self.outputs.values().filter(|output| output.writers == 0 && output.is_lacking);
        self.overwritten + left.count() as u64
    }

    pub fn observe(&mut self, event: &Event, process: &Process, effects: &[Effect]) {
        for effect in effects {
            match effect {
                Effect::Submitted(command) if command.call.succeeded() => {
                    self.submit(process, command)
                }
                Effect::Completed(command) if !self.outputs.is_empty() => self.complete(command),
                _ => {}
            }
        }
        if let EventKind::Fact(fact) = &event.kind
            && let Fact::Seen(snapshot) = &**fact
            && let Some((allocation, layout)) = process.shown_by(snapshot)
        {
            self.show(&allocation, |bytes| overlap(bytes, &layout.extent()));
        }
    }

    fn submit(&mut self, process: &Process, command: &Command) {
        for (allocation, access) in outputs(command) {
            if !process.is_exposed(allocation, &access.layout.extent()) {
                continue;
            }
            let output = self.outputs.entry(key(allocation, access)).or_default();
            // Elsewhere the program cannot have seen the results on its way.
            let was_visible = || process.zero_copy_of(allocation) != ZeroCopy::No;
            self.overwritten +=
                u64::from(output.writers == 0 && output.is_lacking && was_visible());
            *output = ExposedResult { writers: output.writers + 1, is_lacking: true };
        }
        let reads_back = match command.work {
            Work::Copy(_, to) => to.is_host(),
            work => matches!(work, Work::Map(_)),
        };
        if let Some((allocation, access)) = command.allocations().next().filter(|_| reads_back) {
            let is_only_way = process.zero_copy_of(allocation) == ZeroCopy::No;
            let read = access.layout.extent();
            self.show(allocation, |bytes| {
                is_only_way || (read.start <= bytes.start && bytes.end <= read.end)
            });
        }
    }

    fn complete(&mut self, command: &Command) {
        for key in outputs(command).map(|(allocation, access)| key(allocation, access)) {
            let Some(output) = self.outputs.get_mut(&key) else { continue };
            output.writers = output.writers.saturating_sub(1);
            if output.writers == 0 && !output.is_lacking {
                self.outputs.remove(&key);
            }
        }
    }

    fn show(&mut self, allocation: &Allocation, is_shown: impl Fn(&Range<u64>) -> bool) {
        let number = allocation.call.number;
        let mut settled = Vec::new();
        for (&key, output) in self.outputs.range_mut((number, 0, 0)..(number + 1, 0, 0)) {
            output.is_lacking &= !is_shown(&(key.1..key.2));
            settled.extend((output.writers == 0 && !output.is_lacking).then_some(key));
        }
        for key in settled {
            self.outputs.remove(&key);
        }
    }
}

/// What a kernel, or a copy on the device, may write in buffers and images.
fn outputs(command: &Command) -> impl Iterator<Item = (&Rc<Allocation>, &Access)> {
    let computes = match command.work {
        Work::Copy(from, _) => !from.is_host(),
        work => matches!(work, Work::Launch | Work::Run),
    };
    command.allocations().filter(move |(allocation, access)| {
        computes && access.mode.writes() && !matches!(allocation.backing, Backing::Shared(_))
    })
}

fn key(allocation: &Allocation, access: &Access) -> (u64, u64, u64) {
    let Range { start, end } = access.layout.extent();
    (allocation.call.number, start, end)
}
