//! The largest allocations of a run, and what was done with each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_model::residency::{Change, PoolId, ProcessId};
use cltape_model::{Allocation, Command, Device, Effect, Kernel, Mode};

use crate::Site;
use crate::run::{MergedRun, TraceStep};

const KEPT: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    /// The largest first.
    pub largest: BTreeMap<BufferRank, BufferRecord>,
    /// These two count all that were asked for.
    pub count: u64,
    pub bytes: u64,
}

/// The size, and then the call that asked for it.
type BufferRank = (Reverse<Option<u64>>, usize, u64);

#[derive(Debug)]
pub(crate) struct BufferRecord {
    pub created: Site,
    pub allocation: Rc<Allocation>,
    /// When it was, unless the process kept it to its end.
    pub released: Option<u64>,
    pub pools: BTreeSet<PoolId>,
    pub launches: u64,
    pub first_use: Option<FirstUse>,
    /// That argument's name. It is filled in when the run ends.
    pub name: Option<String>,
    /// What copies, fills and maps moved into it and out of it.
    pub written: u64,
    pub read: u64,
}

/// The first kernel argument that got an allocation.
#[derive(Debug)]
pub(crate) struct FirstUse {
    pub kernel: Kernel,
    pub index: u64,
    device: Rc<Device>,
}

impl Buffers {
    pub fn observe(&mut self, step: &TraceStep, now: u64) {
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) => self.request(step, allocation),
                Effect::Freed(allocation) if step.ended().is_none() => {
                    if let Some(buffer) = self.largest.get_mut(&key(step.id, allocation)) {
                        buffer.released = Some(now);
                    }
                }
                Effect::Submitted(command) if command.call.error().is_none() => {
                    self.count_uses(step, command);
                }
                _ => {}
            }
        }
        for change in step.changes {
            if let Change::Placed(resident) = change
                && resident.call.error().is_none()
                && let Some(allocation) = resident.allocation()
                && let Some(buffer) = self.largest.get_mut(&key(step.id, allocation))
            {
                buffer.pools.insert(resident.pool);
            }
        }
    }

    pub fn read_names(&mut self, run: &MergedRun) {
        for buffer in self.largest.values_mut() {
            let Some(FirstUse { kernel, index, device }) = &buffer.first_use else { continue };
            let params = run.sources.params(run.trace(buffer.created.process_id()), kernel, device);
            buffer.name = params.get(*index as usize).and_then(|it| it.name()).map(String::from);
        }
    }

    fn request(&mut self, step: &TraceStep, allocation: &Rc<Allocation>) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(allocation.size.unwrap_or(0));
        let buffer = BufferRecord {
            created: step.site(&allocation.call),
            allocation: Rc::clone(allocation),
            released: None,
            pools: BTreeSet::new(),
            launches: 0,
            first_use: None,
            name: None,
            written: 0,
            read: 0,
        };
        self.largest.insert(key(step.id, allocation), buffer);
        if self.largest.len() > KEPT {
            self.largest.pop_last();
        }
    }

    fn count_uses(&mut self, step: &TraceStep, command: &Command) {
        for (allocation, access) in command.allocations() {
            let Some(buffer) = self.largest.get_mut(&key(step.id, allocation)) else { continue };
            if let Some((launch, index)) = command.argument_of(access) {
                buffer.launches += 1;
                if let (None, Some(device)) = (&buffer.first_use, step.device_of(command)) {
                    let (kernel, device) = (launch.kernel.clone(), Rc::clone(device));
                    buffer.first_use = Some(FirstUse { kernel, index, device });
                }
            } else if command.launches.is_empty() {
                let moved = match access.mode {
                    Mode::Read => &mut buffer.read,
                    Mode::Write => &mut buffer.written,
                    _ => continue,
                };
                *moved = moved.saturating_add(access.layout.bytes());
            }
        }
    }
}

fn key(process: ProcessId, allocation: &Allocation) -> BufferRank {
    (Reverse(allocation.size), process.trace, allocation.call.number)
}
