//! The memory that a range of calls uses, before it and after it.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::rc::Rc;

use cltape_format::api::Work;
use cltape_format::read::{EventKind, Trace};
use cltape_format::{CallId, ObjectId};
use cltape_model::{Access, Allocation, Backing, Command, Effect, Model, Process};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::uploads::{covers, hull, linear};
use crate::{AddedCall, MemoryRange, Moment, Probe, Subset};

/// More uploads to one allocation than this are not listed.
const FEW_UPLOADS: usize = 4;

pub struct MemoryState {
    /// What earlier commands have written and the range uses, in the order of allocation.
    pub inputs: Vec<WrittenMemory>,
    /// What the range may write, and does not free.
    pub outputs: Vec<MemoryRange>,
    /// Just before the first of the range's commands can run.
    pub before: Moment,
    /// Just after the last. `None` where one of them never gets to run.
    pub after: Option<Moment>,
    pub(crate) calls: RangeInclusive<u64>,
    /// The time of the first of the calls.
    pub(crate) time: u64,
    /// Each process's first call in the range.
    pub(crate) first_calls: FxHashMap<u32, CallId>,
    /// Whether a user event holds any command at one of those calls.
    starts_behind_gate: bool,
}

pub struct WrittenMemory {
    pub range: MemoryRange,
    /// The commands that it owes its bytes to, if those are a few uploads.
    pub uploads: Option<Vec<CallId>>,
}

/// By the call that made the allocation.
type Written = BTreeMap<u64, WrittenMemory>;

/// The pass over the trace.
#[derive(Default)]
struct StateFinder {
    now: Moment,
    before: Option<Moment>,
    after: Option<Moment>,
    earlier: Written,
    within: Written,
    /// The allocations that the range uses, each with a queue of it that is older than the range.
    used: FxHashMap<u64, Option<ObjectId>>,
    /// How many of its commands have not run.
    waiting: u64,
}

impl MemoryState {
    /// The state around the calls with these numbers. `may_write` may know better than an access's
    /// mode what a kernel does.
    pub fn around(
        trace: &Trace,
        calls: RangeInclusive<u64>,
        mut may_write: impl FnMut(&Command, &Access, &Process) -> bool,
    ) -> Self {
        let (mut model, mut effects) = (Model::bounded(), Vec::new());
        let (mut finder, mut first_calls) = (StateFinder::default(), FxHashMap::default());
        let mut starts_behind_gate = false;
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            finder.now.enter(&event, process);
            match &event.kind {
                EventKind::Enter(call) if calls.contains(&call.number) => {
                    first_calls.entry(event.process).or_insert_with(|| {
                        starts_behind_gate |= process.has_gated_commands();
                        call.id
                    });
                }
                EventKind::Fact(fact) => {
                    finder.frozen().for_each(|it| it.known.learn(fact, process))
                }
                _ => {}
            }
            for effect in &effects {
                let mut writes = Vec::new();
                if let Effect::Ready(ready) = effect {
                    writes.extend(ready.accesses.iter().filter(|it| may_write(ready, it, process)));
                }
                finder.follow(effect, &writes, &calls, (event.process, process));
            }
        }
        let time = first_calls.values().map(|call: &CallId| call.1).min().unwrap_or(u64::MAX);
        let StateFinder { now, before, after, earlier, within, used, .. } = finder;
        Self {
            inputs: reachable(earlier, &used),
            outputs: within.into_values().map(|memory| memory.range).collect(),
            before: before.unwrap_or(now),
            after,
            calls,
            time,
            first_calls,
            starts_behind_gate,
        }
    }

    pub fn input_ranges(&self) -> Vec<MemoryRange> {
        self.inputs.iter().map(|memory| memory.range.clone()).collect()
    }

    /// What to run to read some memory before the range and some after it. Their reads, one probe
    /// after the other, are those of `before` and then those of `after`.
    pub fn probes(
        &self,
        trace: &Trace,
        before: &[MemoryRange],
        after: &[MemoryRange],
    ) -> io::Result<Vec<Probe>> {
        match &self.after {
            Some(end) if before.is_empty() => Ok(vec![end.probe(trace, after)?]),
            // A read before a command that a user event holds would never return.
            Some(end) if self.starts_behind_gate && !after.is_empty() => {
                Ok(vec![self.before.probe(trace, before)?, end.probe(trace, after)?])
            }
            Some(end) if !after.is_empty() => {
                let mut edit = Subset::new(end);
                for range in before {
                    let first =
                        self.first_calls.get(&range.process).ok_or(io::ErrorKind::NotFound)?;
                    edit.add_before(*first, AddedCall::Read(range.clone(), None));
                }
                Ok(vec![Probe::new(trace, edit, after)?])
            }
            _ => Ok(vec![self.before.probe(trace, before)?]),
        }
    }
}

impl StateFinder {
    fn frozen(&mut self) -> impl Iterator<Item = &mut Moment> {
        self.before.iter_mut().chain(&mut self.after)
    }

    fn follow(
        &mut self,
        effect: &Effect,
        writes: &[&Access],
        calls: &RangeInclusive<u64>,
        process: (u32, &Process),
    ) {
        let is_within = |command: &Command| calls.contains(&command.call.number);
        // A command that the driver has refused has its place at its call.
        let has_run = match effect {
            Effect::Submitted(command) if is_within(command) => {
                self.note_uses(command, *calls.start(), process.1);
                self.waiting += 1;
                command.call.error().is_some()
            }
            Effect::Ready(command) => is_within(command),
            _ => false,
        };
        if let (Effect::Submitted(first) | Effect::Ready(first), true) = (effect, has_run)
            && self.before.is_none()
        {
            self.before.insert(self.now.frozen()).waiting.insert(first.call.id);
        }
        match effect {
            Effect::Ready(command) if self.before.is_none() => {
                note_writes(&mut self.earlier, process.0, command, writes);
            }
            Effect::Ready(command) if has_run => {
                note_writes(&mut self.within, process.0, command, writes)
            }
            Effect::Freed(allocation) if self.after.is_none() => {
                let written =
                    if self.before.is_none() { &mut self.earlier } else { &mut self.within };
                written.remove(&allocation.call.number);
            }
            _ => {}
        }
        self.frozen().for_each(|moment| moment.known.follow(effect, writes, false));
        if self.after.is_none() {
            self.now.follow(effect, writes);
            self.waiting -= u64::from(has_run);
            if has_run && self.waiting == 0 && self.now.call >= *calls.end() {
                self.after = Some(self.now.frozen());
            }
        }
    }

    fn note_uses(&mut self, command: &Command, first_call: u64, process: &Process) {
        let is_older =
            |&queue: &_| process.objects.get(queue).is_some_and(|it| it.created_by() < first_call);
        for (allocation, _) in command.allocations() {
            let queue = self.used.entry(allocation.call.number).or_default();
            *queue = queue.or(command.queue.filter(is_older));
        }
    }
}

fn note_writes(written: &mut Written, process: u32, command: &Command, writes: &[&Access]) {
    let Some(queue) = command.queue else { return };
    for (allocation, access) in writes.iter().filter_map(|it| Some((it.allocation()?, it))) {
        let new = || WrittenMemory::new(process, allocation, queue);
        written.entry(allocation.call.number).or_insert_with(new).write(command, access);
    }
}

/// A kernel can reach any shared allocation through another.
fn reachable(written: Written, used: &FxHashMap<u64, Option<ObjectId>>) -> Vec<WrittenMemory> {
    let is_shared = |it: &WrittenMemory| it.range.allocation.is_shared();
    let used_shared = written.iter().filter(|(call, it)| used.contains_key(call) && is_shared(it));
    let sharing: FxHashSet<_> = used_shared.map(|(_, it)| it.range.process).collect();
    let mut reachable = Vec::new();
    for (call, mut memory) in written {
        if used.contains_key(&call)
            || (is_shared(&memory) && sharing.contains(&memory.range.process))
        {
            memory.range.queue = used.get(&call).copied().flatten().unwrap_or(memory.range.queue);
            reachable.push(memory);
        }
    }
    reachable
}

impl WrittenMemory {
    fn new(process: u32, allocation: &Rc<Allocation>, queue: ObjectId) -> Self {
        let is_whole = allocation.has_contents() || allocation.backing != Backing::Buffer;
        let bytes = 0..if is_whole { allocation.size.unwrap_or(0) } else { 0 };
        let range = MemoryRange { process, allocation: Rc::clone(allocation), queue, bytes };
        Self { range, uploads: Some(Vec::new()) }
    }

    fn write(&mut self, command: &Command, access: &Access) {
        let is_upload = matches!(command.work, Work::Copy(..) | Work::Fill(_))
            && command.allocations().count() == 1;
        if is_upload && linear(access.layout).is_some_and(|all| covers(&all, &self.range.bytes)) {
            self.uploads = Some(Vec::new());
        }
        self.uploads.take_if(|uploads| !is_upload || uploads.len() == FEW_UPLOADS);
        self.uploads.iter_mut().for_each(|uploads| uploads.push(command.call.id));
        self.range.bytes = hull(&self.range.bytes, &access.layout.extent());
        self.range.queue = command.queue.unwrap_or(self.range.queue);
    }
}
