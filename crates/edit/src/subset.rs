//! Drops, simplifies and adds calls, so that the result reads as a recording of that program.
//!
//! One model follows the events that are read and another those that are written. Where they part,
//! a fact is moved, trimmed or left out.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::facts::{self, Done, End, Snapshot};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::{Fact, Note};
use cltape_format::{Call, CallId, ObjectId, Outcome, Return, Value};
use cltape_model::{Effect, Model, Process};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::uploads::{contents_key, starts_with_contents, upload_of, zeros};
use crate::{
    AddedCall, Edit, NewCode, ProcessEnd, Selection, Sink, Treatment, added_id, has_died,
    only_waits,
};

const HOST_ACCESS: u64 =
    cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_WRITE_ONLY;

/// An added call, with its number.
type Numbered = (u64, AddedCall);

#[derive(Default)]
pub struct Subset<'a> {
    selection: &'a dyn Selection,
    /// They replace all notes of their kinds.
    pub notes: Vec<Note>,
    pub(crate) code: NewCode,
    added_before: FxHashMap<CallId, Vec<Numbered>>,
    /// By process.
    added_at_end: FxHashMap<u32, Vec<Numbered>>,
    /// The creations of the memory that added calls transfer.
    transferred: FxHashSet<CallId>,
    /// The objects that added reads name, by process. They are never released.
    needed: FxHashSet<(u32, ObjectId)>,
    /// The ids of the added reads, by their numbers.
    reads: BTreeMap<u64, CallId>,
    read: Model,
    written: Model,
    /// The number of the last call that was read.
    entered: u64,
    added: u64,
    /// For each process, its first thread and its latest event that was written.
    latest: FxHashMap<u32, (u64, Event)>,
    /// The commands that the new program does not know to be over, each with whether the recorded
    /// one did by now, and with its `done` fact if that has come.
    pending: FxHashMap<CallId, (bool, Option<Done>)>,
    /// The last call that wrote to each memory, by process and [`contents_key`].
    writers: FxHashMap<(u32, u64), CallId>,
    /// The programs whose last build was dropped, by process.
    unbuilt: FxHashSet<(u32, ObjectId)>,
    /// The kernels whose details have been written, by their builds.
    described: FxHashSet<(Option<CallId>, Rc<str>)>,
    stacks: FxHashSet<(u32, u32)>,
}

impl Edit for Subset<'_> {
    fn event(&mut self, event: Event, out: &mut Sink<'_>) -> io::Result<()> {
        self.follow(&event);
        if self.selection.last_call(event.process).is_none() {
            return Ok(());
        }
        match &event.kind {
            EventKind::Enter(call) => self.enter(&event, call, out),
            EventKind::Exit(_) => self.emit(&event, event.kind.clone(), out),
            EventKind::Fact(fact) => match self.revise(event.process, fact, out)? {
                Some(revised) => self.emit(&event, EventKind::Fact(Box::new(revised)), out),
                None => Ok(()),
            },
            EventKind::Ended(end) => self.end(&event, *end, out),
        }
    }

    fn note(&mut self, mut note: Note) -> Option<Note> {
        let is_there = |process| self.selection.last_call(process).is_some();
        let stays = match &mut note {
            Note::Usage(usage) => {
                self.selection.keeps_samples() && usage.process.is_none_or(is_there)
            }
            // No part of it belongs to a launch, so it says nothing of fewer launches.
            Note::Printed(_) => false,
            Note::Module(module) => is_there(module.process),
            Note::Stack(note) => self.stacks.contains(&(note.process, note.stack)),
            Note::Resolved(note) => self.stacks.contains(&(note.process, note.stack)),
            Note::Reference(reference) => {
                // The element that differed may be gone.
                reference.disagreement = None;
                true
            }
        };
        stays.then_some(note)
    }

    fn new_notes(&self) -> &[Note] {
        &self.notes
    }
}

impl<'a> Subset<'a> {
    pub fn new(selection: &'a dyn Selection) -> Self {
        Self { selection, read: Model::bounded(), written: Model::bounded(), ..Self::default() }
    }

    /// The call before which it goes may itself be dropped. A read waits for all queues.
    pub fn add_before(&mut self, call: CallId, added: AddedCall) {
        let numbered = self.admit(added);
        self.added_before.entry(call).or_default().push(numbered);
    }

    pub fn add_at_end(&mut self, process: u32, added: AddedCall) {
        let numbered = self.admit(added);
        self.added_at_end.entry(process).or_default().push(numbered);
    }

    /// The ids that the added reads have in the new trace, in the order in which they were added.
    pub fn reads(&self) -> Vec<CallId> {
        self.reads.values().copied().collect()
    }

    fn admit(&mut self, added: AddedCall) -> Numbered {
        self.added += 1;
        self.transferred.extend(added.range().map(|range| range.allocation.call.id));
        if let AddedCall::Read(range, _) = &added {
            let objects = range.allocation.call.result().object().into_iter().chain([range.queue]);
            self.needed.extend(objects.map(|id| (range.process, id)));
            self.reads.insert(self.added, added_id(self.added));
        }
        (self.added, added)
    }

    /// A `clFinish` for each queue with pending commands, unless a user event holds one of them.
    fn waits(&mut self, process: u32) -> Vec<Numbered> {
        let Some(after) = self.written.process(process) else { return Vec::new() };
        let pending: Vec<_> = after.pending().collect();
        let gated = pending.iter().filter(|(_, is_gated)| *is_gated);
        let mut seen: BTreeSet<_> = gated.filter_map(|(command, _)| command.queue).collect();
        let is_held = |&queue: &_| after.objects.get(queue).is_some_and(|q| q.references > 0);
        let queues = pending.iter().rev().filter_map(|(command, _)| command.queue).filter(is_held);
        let queues: Vec<_> = queues.filter(|&it| seen.insert(it)).collect();
        queues.into_iter().map(|queue| self.admit(AddedCall::Finish(queue))).collect()
    }

    /// Applies an event of the source.
    fn follow(&mut self, event: &Event) {
        let mut effects = Vec::new();
        self.read.apply(event, &mut effects);
        if let EventKind::Enter(call) = &event.kind {
            self.entered = call.number;
        }
        let key = |allocation| (event.process, contents_key(allocation));
        for effect in &effects {
            match effect {
                Effect::Requested(allocation) if starts_with_contents(allocation) => {
                    self.writers.insert(key(allocation), allocation.call.id);
                }
                // Results can show in a `host_ptr` after the release.
                Effect::Freed(allocation) if !allocation.is_host_backed() => {
                    self.writers.remove(&(event.process, allocation.call.number));
                }
                Effect::Submitted(command) if command.call.error().is_none() => {
                    let written = command.allocations().filter(|(_, access)| access.mode.writes());
                    self.writers.extend(written.map(|(it, _)| (key(it), command.call.id)));
                }
                Effect::Completed(command) => {
                    self.pending.entry(command.call.id).and_modify(|(is_owed, _)| *is_owed = true);
                }
                _ => {}
            }
        }
    }

    fn enter(&mut self, event: &Event, call: &Rc<Call>, out: &mut Sink<'_>) -> io::Result<()> {
        if let Some(mut added) = self.added_before.remove(&call.id) {
            if added.iter().any(|(number, _)| self.reads.contains_key(number)) {
                added.splice(..0, self.waits(event.process));
            }
            self.insert(event, &added, true, out)?;
        }
        let treatment = self.selection.treatment(call.id);
        if call.action().runs_compiler()
            && let Some(program) = call.result().object().or(call.args().subject())
        {
            match treatment {
                Treatment::Drop => self.unbuilt.insert((event.process, program)),
                _ => self.unbuilt.remove(&(event.process, program)),
            };
        }
        if treatment == Treatment::Drop
            || self.ends_needed_object(event.process, call)
            || self.is_about_dropped(event.process, call)
        {
            return Ok(());
        }
        self.stacks.extend(call.stack.map(|stack| (event.process, stack)));
        let changed = self.change(event.process, call, treatment, out)?;
        self.emit(event, EventKind::Enter(changed), out)
    }

    /// Whether all that a call does is about objects whose creation was dropped.
    fn is_about_dropped(&self, process: u32, call: &Call) -> bool {
        let (args, is_gone) = (call.args(), |id| !self.object_stays(process, id));
        let mut events = args.get(Arg::event_wait_list).objects().peekable();
        args.subject().is_some_and(is_gone)
            || (only_waits(call.function) && events.peek().is_some() && events.all(is_gone))
    }

    fn ends_needed_object(&self, process: u32, call: &Call) -> bool {
        let released = call.args().subject().filter(|_| call.action() == Action::Release);
        let needed = released.filter(|&id| self.needed.contains(&(process, id)));
        let object = needed.and_then(|id| self.written.process(process)?.objects.get(id));
        object.is_some_and(|object| object.references == 1)
    }

    /// Whether the new process has something, unless the recorded one lacks it too.
    fn still(&self, process: u32, has: impl Fn(&Process) -> bool) -> bool {
        self.written.process(process).is_some_and(&has)
            || !self.read.process(process).is_some_and(has)
    }

    fn object_stays(&self, process: u32, id: ObjectId) -> bool {
        self.still(process, |it| it.objects.get(id).is_some())
    }

    fn memory_stays(&self, process: u32, snapshot: &Snapshot) -> bool {
        let at = snapshot.address;
        match snapshot.mem {
            Some(mem) => self.object_stays(process, mem),
            None => {
                self.still(process, |it| it.mapping_of(&(at..at.saturating_add(1))).is_some())
                    && self.still(process, |it| it.shared_at(at).is_some())
            }
        }
    }

    /// Writes an event in the place and at the time of `like`.
    fn emit(&mut self, like: &Event, kind: EventKind, out: &mut Sink<'_>) -> io::Result<()> {
        let mut event = Event { kind, ..*like };
        let first_thread =
            self.latest.get(&event.process).map_or(event.thread, |(first, _)| *first);
        if event.thread != 0 && self.selection.joins_threads(event.process) {
            event.thread = first_thread;
        }
        let Some(event) = self.code.write(event, out)? else { return Ok(()) };
        let mut effects = Vec::new();
        self.written.apply(&event, &mut effects);
        if event.thread != 0 {
            self.latest.insert(event.process, (first_thread, event));
        }
        for effect in effects {
            match effect {
                Effect::Submitted(command) if command.call.error().is_none() => {
                    self.pending.insert(command.call.id, (false, None));
                }
                Effect::Completed(command) => {
                    if let Some((_, Some(done))) = self.pending.remove(&command.call.id) {
                        self.emit(like, EventKind::Fact(Box::new(Fact::Done(done))), out)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn change(
        &self,
        process: u32,
        call: &Rc<Call>,
        treatment: Treatment,
        out: &Sink<'_>,
    ) -> io::Result<Rc<Call>> {
        let (mut changed, listed) = (Rc::clone(call), call.args().get(Arg::event_wait_list).list());
        let mut set = |arg, value| Rc::make_mut(&mut changed).set(arg, value);
        let stays = |event: &&Value| event.object().is_none_or(|id| self.object_stays(process, id));
        let events: Vec<_> = match treatment {
            Treatment::NoWaitList => Vec::new(),
            _ => listed.iter().filter(stays).cloned().collect(),
        };
        if events.len() < listed.len() {
            set(Arg::num_events, Value::Int(events.len() as u64));
            let list = if events.is_empty() { Value::Null } else { Value::List(events) };
            set(Arg::event_wait_list, list);
        }
        if matches!(call.action(), Action::CreateBuffer | Action::CreateImage)
            && self.transferred.contains(&call.id)
        {
            set(Arg::flags, Value::Int(call.args().int(Arg::flags) & !HOST_ACCESS));
        }
        match (treatment, upload_of(call)) {
            (Treatment::NoEvent, _) => {
                set(Arg::event, Value::Null);
                if let Outcome::Returned { value, .. } = &mut Rc::make_mut(&mut changed).outcome {
                    let event = call.function.position(Arg::event);
                    value.outputs.retain(|(at, _)| Some(usize::from(*at)) != event);
                }
            }
            (Treatment::Zero, Some(data)) => {
                let zeros = out.store(zeros(data.len()))?;
                let Call { values, outcome, .. } = Rc::make_mut(&mut changed);
                let outputs = match outcome {
                    Outcome::Returned { value, .. } => &mut value.outputs[..],
                    Outcome::Unfinished | Outcome::Lost => &mut [],
                };
                for value in values.iter_mut().chain(outputs.iter_mut().map(|(_, value)| value)) {
                    if let Value::Memory(address, _) | Value::Presumed(address, _) = *value {
                        *value = Value::Memory(address, zeros.clone());
                    }
                }
            }
            _ => {}
        }
        Ok(changed)
    }

    /// The fact as it holds for the new program, if it does.
    fn revise(&mut self, process: u32, fact: &Fact, out: &Sink<'_>) -> io::Result<Option<Fact>> {
        let selection = self.selection;
        let is_kept = |call| selection.treatment(call) != Treatment::Drop;
        let is_zeroed = |call| selection.treatment(call) == Treatment::Zero;
        let stays = match fact {
            Fact::Process(_) | Fact::End(_) | Fact::UnknownFunction(_) | Fact::Resumed(_) => true,
            Fact::Device(it) => it.parent.is_none() || self.object_stays(process, it.device),
            Fact::Context(it) => self.object_stays(process, it.context),
            Fact::Kernel(it) => self.object_stays(process, it.kernel),
            Fact::Headers(it) => self.object_stays(process, it.program),
            Fact::Build(it) => !self.unbuilt.contains(&(process, it.program)),
            Fact::Done(it) => is_kept(it.call),
            Fact::Refill(it) => is_kept(it.call),
            Fact::Callback(it) => is_kept(it.call),
            Fact::Timing(it) => is_kept(it.call),
            Fact::Repeated(it) => is_kept(it.call),
            Fact::Stored(snapshot) => {
                Some(self.entered) < selection.last_call(process)
                    && self.memory_stays(process, snapshot)
            }
            Fact::Seen(snapshot) => {
                let shown = self.read.process(process).and_then(|it| it.shown_by(snapshot));
                let writer =
                    shown.and_then(|(it, _)| self.writers.get(&(process, contents_key(&it))));
                self.memory_stays(process, snapshot)
                    && writer.is_some_and(|&it| {
                        is_kept(it) && !selection.is_stale(it) && !self.pending.contains_key(&it)
                    })
            }
        };
        if !stays {
            return Ok(None);
        }
        Ok(Some(match fact {
            Fact::Kernel(facts) => Fact::Kernel(self.describe(process, facts)),
            &Fact::Done(Done { call, ref data, source }) => {
                if let Some((true, held)) = self.pending.get_mut(&call) {
                    // The program learns it later now, and nothing says how memory was by then.
                    *held = Some(Done { call, data: None, source: None });
                    return Ok(None);
                }
                let data = if selection.is_stale(call) { None } else { data.clone() };
                Fact::Done(Done { call, data, source: if is_zeroed(call) { None } else { source } })
            }
            &Fact::Refill(facts::Refill { call, ref data }) if is_zeroed(call) => {
                Fact::Refill(facts::Refill { call, data: out.store(zeros(data.len()))? })
            }
            _ => fact.clone(),
        }))
    }

    /// The details come with the first kernel object of a name, which may now be another.
    fn describe(&mut self, process: u32, facts: &facts::Kernel) -> facts::Kernel {
        let kernel = self.read.process(process).and_then(|p| p.objects.kernel(facts.kernel));
        let Some(kernel) = kernel else { return facts.clone() };
        let key = (kernel.build.as_ref().map(|build| build.call.id), Rc::clone(&kernel.name));
        let details = kernel.details.as_deref().filter(|_| self.described.insert(key)).cloned();
        facts::Kernel { details, ..facts.clone() }
    }

    /// Adds calls from the time of `like` on, which take a nanosecond each.
    fn insert(
        &mut self,
        like: &Event,
        calls: &[Numbered],
        returns: bool,
        out: &mut Sink<'_>,
    ) -> io::Result<()> {
        let mut like = like.clone();
        for (number, added) in calls {
            let (id, (function, values)) = (added_id(*number), added.call(out)?);
            let outcome = match like.time.saturating_add(1) {
                time if returns => Outcome::Returned { time, value: Return::default() },
                _ => Outcome::Unfinished,
            };
            let call = Rc::new(Call { number: 0, id, function, values, outcome, stack: None });
            let done = match added {
                AddedCall::Read(_, result) => {
                    let data = result.as_ref().map_or(Ok(None), |result| result.store(out))?;
                    Some(Box::new(Fact::Done(Done { call: id, data, source: None })))
                }
                _ => None,
            };
            let kinds = [
                Some(EventKind::Enter(Rc::clone(&call))),
                returns.then_some(EventKind::Exit(call)),
                done.map(EventKind::Fact),
            ];
            for kind in kinds.into_iter().flatten() {
                self.emit(&like, kind, out)?;
                like.time = like.time.saturating_add(1);
            }
            self.reads.entry(*number).and_modify(|read| *read = out.id_of(id));
        }
        Ok(())
    }

    /// A program that had waited for its commands still does, by `clFinish` if its waits are gone.
    fn end(&mut self, event: &Event, end: End, out: &mut Sink<'_>) -> io::Result<()> {
        let number = event.process;
        let (Some(before), Some(after)) = (self.read.process(number), self.written.process(number))
        else {
            return Ok(());
        };
        let (wanted, has_died) = (self.selection.end(number), has_died(before));
        let must_wait = after.unfinished.is_empty()
            && (wanted != ProcessEnd::AsRecorded || before.pending().next().is_none());
        let is_made_clean = wanted == ProcessEnd::Clean && has_died && must_wait;

        let mut added = if must_wait { self.waits(number) } else { Vec::new() };
        let returns = !(wanted == ProcessEnd::InWait && has_died);
        added.extend(self.added_at_end.remove(&number).into_iter().flatten());
        added.truncate(if returns { usize::MAX } else { 1 });
        if let Some((_, latest)) = self.latest.get(&number).cloned() {
            let like = Event { time: latest.time.saturating_add(2), ..latest };
            self.insert(&like, &added, returns, out)?;
        }
        let end = if is_made_clean { End { exit_code: Some(0), ..End::default() } } else { end };
        self.emit(event, EventKind::Ended(end), out)
    }
}
