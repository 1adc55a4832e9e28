//! What is wrong with a trace as a program. A reduction must not add to it: one that fails for a
//! mistake of the reducer's own making would send a vendor after nothing.

use std::rc::Rc;

use cltape_format::api::Function;
use cltape_format::facts::Snapshot;
use cltape_format::layout::overlap;
use cltape_format::{Call, ObjectId};
use cltape_model::{Allocation, Command, Effect, Mode, Process};
use rangemap::RangeSet;
use rustc_hash::FxHashMap;

/// Beyond so many holes, all of an allocation counts as written.
const MAX_PIECES: usize = 64;

/// An allocation by its object or its address, which are the same in every candidate.
type Name = (Option<ObjectId>, u64);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Fault {
    /// A call names an object that the program holds no reference to.
    Stale(ObjectId, Function),
    /// A function, or an argument of a kernel, may read bytes that nothing has written.
    Unwritten(Name, Function, Option<(Rc<str>, u64)>),
    /// Nothing orders two commands on it, of which one may write.
    Unordered(Name),
    /// The host writes to it while a command that uses it is pending.
    HostRace(Name),
    /// At its end a process has commands behind a user event.
    Gated,
}

/// Each fault by its process, with its extent in bytes where it has one.
#[derive(Debug, Clone, Default)]
pub struct Faults(FxHashMap<(u32, Fault), u64>);

impl Faults {
    pub fn is_within(&self, allowed: &Self) -> bool {
        self.0.iter().all(|(fault, extent)| allowed.0.get(fault).is_some_and(|most| extent <= most))
    }

    fn add(&mut self, process: u32, fault: Fault, extent: u64) {
        let most = self.0.entry((process, fault)).or_default();
        *most = extent.max(*most);
    }
}

#[derive(Default)]
pub struct FaultFinder {
    pub faults: Faults,
    /// By the number of the call that allocated it.
    memory: FxHashMap<u64, MemoryUse>,
}

#[derive(Default)]
struct MemoryUse {
    written: RangeSet<u64>,
    writer: Option<Rc<Command>>,
    /// Since that writer, the last on each queue.
    readers: FxHashMap<Option<ObjectId>, Rc<Command>>,
}

fn name(allocation: &Allocation) -> Name {
    (allocation.call.result().object(), allocation.call.result().int())
}

impl FaultFinder {
    /// To be called before the model applies the entry of a call.
    pub fn enter(&mut self, number: u32, call: &Call, process: Option<&Process>) {
        let Some(objects) = process.map(|process| &process.objects) else { return };
        for id in call.values.iter().flat_map(|value| value.named_objects()) {
            let is_released = objects.get(id).is_some_and(|object| object.references == 0);
            if is_released || objects.ended(id).is_some() {
                self.faults.add(number, Fault::Stale(id, call.function), 0);
            }
        }
    }

    /// To be called after the model has applied any event.
    pub fn observe(&mut self, number: u32, effects: &[Effect], process: &Process) {
        for effect in effects {
            match effect {
                Effect::Requested(allocation) if allocation.has_contents() => {
                    let used = self.memory.entry(allocation.call.number).or_default();
                    used.written.insert(0..u64::MAX);
                }
                Effect::Freed(allocation) => drop(self.memory.remove(&allocation.call.number)),
                Effect::Ready(command) => self.run(number, command, process),
                _ => {}
            }
        }
        if process.end.is_some() && process.pending().any(|(_, is_gated)| is_gated) {
            self.faults.add(number, Fault::Gated, 0);
        }
    }

    /// To be called for each store of the host to memory that it shares with a device.
    pub fn store(&mut self, number: u32, snapshot: &Snapshot, process: &Process) {
        let Some((allocation, bytes)) = process.shown_by(snapshot) else { return };
        let is_raced = process.pending().filter(|(_, is_gated)| !is_gated).any(|(command, _)| {
            command.allocations().any(|(used, access)| {
                Rc::ptr_eq(used, &allocation) && overlap(&access.layout.extent(), &bytes.extent())
            })
        });
        if is_raced {
            self.faults.add(number, Fault::HostRace(name(&allocation)), 0);
        }
    }

    fn run(&mut self, number: u32, command: &Rc<Command>, process: &Process) {
        let is_unordered = |earlier: &Rc<Command>| {
            let positions = earlier.position().zip(command.position());
            positions.is_some_and(|(earlier, own)| !process.order.precedes(earlier, own))
        };
        let accesses = || command.allocations().filter(|(_, access)| access.mode != Mode::Place);
        for (allocation, access) in accesses() {
            let used = self.memory.entry(allocation.call.number).or_default();
            let readers = used.readers.values().filter(|_| access.mode.writes());
            if used.writer.iter().chain(readers).any(is_unordered) {
                self.faults.add(number, Fault::Unordered(name(allocation)), 0);
            }
            let range = access.layout.extent();
            let unwritten = used.written.gaps(&range).map(|gap| gap.end - gap.start).sum();
            if unwritten > 0 && access.mode != Mode::Write {
                let argument = command.argument_of(access);
                let argument = argument.map(|(launch, at)| (Rc::clone(&launch.kernel.name), at));
                let fault = Fault::Unwritten(name(allocation), command.call.function, argument);
                self.faults.add(number, fault, unwritten);
            }
        }
        for (allocation, access) in accesses() {
            let used = self.memory.entry(allocation.call.number).or_default();
            let range = access.layout.extent();
            if !access.mode.writes() {
                used.readers.insert(command.queue, Rc::clone(command));
            } else if !range.is_empty() {
                let written = if used.written.len() < MAX_PIECES { range } else { 0..u64::MAX };
                used.written.insert(written);
                used.writer = Some(Rc::clone(command));
                used.readers.clear();
            }
        }
    }
}
