//! Writes what an edit makes of a trace, so that it reads as a recording of the smaller program.
//!
//! One model follows the events that are read and another those that are written. Where they part,
//! a fact is moved, trimmed or left out.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::facts::{self, Done, End};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::{Fact, Note};
use cltape_format::write::Rewriter;
use cltape_format::{Call, CallId, Data, Outcome, Return, Value};
use cltape_model::{Effect, Model};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::Draft;
use super::edit::{Edit, Polish, Treatment};
use super::transfers::{Step, upload_of, zeros};
use crate::job::Piece;

const HOST_ACCESS: u64 =
    cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_WRITE_ONLY;

struct Writer<'a> {
    base: &'a Draft,
    edit: &'a Edit<'a>,
    altered: Vec<bool>,
    out: Rewriter<'a>,
    read: Model,
    written: Model,
    /// The processes that keep a call.
    processes: FxHashMap<u32, Life>,
    /// How many calls and how many facts have been read.
    counts: (usize, usize),
    /// The calls that have not returned, as they were written.
    open: FxHashMap<CallId, Rc<Call>>,
    /// The commands that the smaller program does not know to be over, each with whether the
    /// recorded one did by now, and with its `done` fact if that has come.
    pending: FxHashMap<CallId, (bool, Option<Done>)>,
    /// The kernels whose details have been written, by their builds.
    described: FxHashSet<(Option<CallId>, Rc<str>)>,
    stacks: FxHashSet<(u32, u32)>,
}

#[derive(Default)]
struct Life {
    last_call: usize,
    first_thread: Option<u64>,
    /// Added calls go after it.
    latest: Option<Event>,
}

pub fn write(base: &Draft, edit: &Edit<'_>, path: &Path) -> io::Result<()> {
    let kept = base.graph.nodes.iter().enumerate().filter(|&(call, _)| edit.keeps(call));
    let processes =
        kept.map(|(last_call, node)| (node.process, Life { last_call, ..Life::default() }));
    let mut writer = Writer {
        base,
        edit,
        altered: edit.altered(&base.graph),
        out: Rewriter::create(path, &base.trace)?,
        read: Model::default(),
        written: Model::default(),
        processes: processes.collect(),
        counts: (0, 0),
        open: FxHashMap::default(),
        pending: FxHashMap::default(),
        described: FxHashSet::default(),
        stacks: FxHashSet::default(),
    };
    base.trace.events().try_for_each(|event| writer.step(&event))?;
    writer.copy_notes()?;
    writer.out.finish();
    Ok(())
}

impl Writer<'_> {
    fn step(&mut self, event: &Event) -> io::Result<()> {
        let (mut effects, (call, fact)) = (Vec::new(), self.counts);
        self.read.apply(event, &mut effects);
        for effect in &effects {
            if let Effect::Completed(command) = effect {
                self.pending.entry(command.call.id).and_modify(|(is_owed, _)| *is_owed = true);
            }
        }
        self.counts.0 += usize::from(matches!(event.kind, EventKind::Enter(_)));
        self.counts.1 += usize::from(matches!(event.kind, EventKind::Fact(_)));
        if !self.processes.contains_key(&event.process) {
            return Ok(());
        }
        match &event.kind {
            EventKind::Enter(original) if self.edit.keeps(call) => {
                let changed = self.change(event.process, original, self.edit.treatments[call])?;
                self.stacks.extend(changed.stack.map(|stack| (event.process, stack)));
                self.open.insert(original.id, Rc::clone(&changed));
                self.emit(event, EventKind::Enter(changed))
            }
            EventKind::Enter(_) => match &self.edit.insertion {
                Some((at, steps)) if *at == call => self.insert(event, steps, true),
                _ => Ok(()),
            },
            EventKind::Exit(original) => match self.open.remove(&original.id) {
                Some(changed) => self.emit(event, EventKind::Exit(changed)),
                None => Ok(()),
            },
            EventKind::Fact(original) => {
                let owner = self.base.graph.owners[fact].map(|owner| owner as usize);
                match self.revise(event.process, original, owner)? {
                    Some(revised) => self.emit(event, EventKind::Fact(Box::new(revised))),
                    None => Ok(()),
                }
            }
            EventKind::Ended(end) => self.end(event, *end),
        }
    }

    /// Writes an event in the place and at the time of `like`.
    fn emit(&mut self, like: &Event, kind: EventKind) -> io::Result<()> {
        let mut event = Event { kind, ..*like };
        if let Some(life) = self.processes.get_mut(&event.process).filter(|_| event.thread != 0) {
            let first = *life.first_thread.get_or_insert(event.thread);
            if self.edit.polish == Some(Polish::OneThread)
                && !self.base.graph.concurrent.contains(&event.process)
            {
                event.thread = first;
            }
            life.latest = Some(event.clone());
        }
        self.out.write(&event)?;
        let mut effects = Vec::new();
        self.written.apply(&event, &mut effects);
        for effect in effects {
            match effect {
                Effect::Submitted(command) if command.call.error().is_none() => {
                    self.pending.insert(command.call.id, (false, None));
                }
                Effect::Completed(command) => {
                    if let Some((_, Some(done))) = self.pending.remove(&command.call.id) {
                        self.emit(like, EventKind::Fact(Box::new(Fact::Done(done))))?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn change(&self, process: u32, call: &Rc<Call>, treatment: Treatment) -> io::Result<Rc<Call>> {
        let (mut changed, listed) = (Rc::clone(call), call.args().get(Arg::event_wait_list).list());
        let mut set = |arg, value| {
            if let Some(at) = call.function.position(arg) {
                Rc::make_mut(&mut changed).values[at] = value;
            }
        };
        let is_in = |model: &Model, event: &Value| {
            event.object().and_then(|id| model.process(process)?.objects.get(id)).is_some()
        };
        let stays = |event: &&Value| is_in(&self.written, event) || !is_in(&self.read, event);
        let events = listed.iter().filter(stays).filter(|_| treatment != Treatment::Unlist);
        let events: Vec<_> = events.cloned().collect();
        if events.len() < listed.len() {
            set(Arg::num_events, Value::Int(events.len() as u64));
            set(
                Arg::event_wait_list,
                if events.is_empty() { Value::Null } else { Value::List(events) },
            );
        }
        let steps = self.edit.insertion.iter().flat_map(|(_, steps)| steps);
        let is_transferred = |step: &Step| matches!(step, Step::Read(at) | Step::Write(at, _) if at.allocation.call.id == call.id);
        if matches!(call.action(), Action::CreateBuffer | Action::CreateImage)
            && steps.into_iter().any(is_transferred)
        {
            set(Arg::flags, Value::Int(call.args().int(Arg::flags) & !HOST_ACCESS));
        }
        match (treatment, upload_of(call)) {
            (Treatment::Silence, _) => {
                set(Arg::event, Value::Null);
                if let Outcome::Returned { value, .. } = &mut Rc::make_mut(&mut changed).outcome {
                    let event = call.function.position(Arg::event);
                    value.outputs.retain(|(at, _)| Some(usize::from(*at)) != event);
                }
            }
            (Treatment::Zero, Some(data)) => {
                let zeros = self.zeros(data)?;
                let Call { values, outcome, .. } = Rc::make_mut(&mut changed);
                let outputs = match outcome {
                    Outcome::Returned { value, .. } => &mut value.outputs[..],
                    Outcome::Unfinished | Outcome::Lost => &mut [],
                };
                for value in values.iter_mut().chain(outputs.iter_mut().map(|(_, value)| value)) {
                    if let Value::Memory(_, data) = value {
                        *data = zeros.clone();
                    }
                }
            }
            _ => {}
        }
        Ok(changed)
    }

    fn zeros(&self, like: &Data) -> io::Result<Data> {
        self.out.store(zeros(like.len()))
    }

    /// The fact as it holds for the smaller program, if it does.
    fn revise(
        &mut self,
        process: u32,
        fact: &Fact,
        owner: Option<usize>,
    ) -> io::Result<Option<Fact>> {
        let treatment = owner.map_or(Treatment::Keep, |owner| self.edit.treatments[owner]);
        let is_altered = owner.is_some_and(|owner| self.altered[owner]);
        let is_pending = |owner: usize| self.pending.contains_key(&self.base.graph.nodes[owner].id);
        Ok(match fact {
            _ if treatment == Treatment::Drop => None,
            Fact::Kernel(facts) => Some(Fact::Kernel(self.describe(process, facts))),
            Fact::Done(done) => {
                let call = done.call;
                if let Some((true, held)) = self.pending.get_mut(&call) {
                    // The program learns it later now, and nothing says how memory was by then.
                    *held = Some(Done { call, data: None, source: None });
                    return Ok(None);
                }
                let fresh =
                    self.edit.deliveries.and_then(|run| run.read(Piece::Delivery(call))?.ok());
                let data = match (done.data.clone().filter(|_| !is_altered), fresh) {
                    (None, Some(bytes)) => Some(self.out.store([&bytes[..]])?),
                    (recorded, _) => recorded,
                };
                Some(Fact::Done(Done {
                    call,
                    data,
                    source: done.source.filter(|_| treatment != Treatment::Zero),
                }))
            }
            Fact::Refill(refill) if treatment == Treatment::Zero => {
                Some(Fact::Refill(facts::Refill {
                    call: refill.call,
                    data: self.zeros(&refill.data)?,
                }))
            }
            Fact::Seen(_) if is_altered || owner.is_none_or(is_pending) => None,
            Fact::Stored(_) if self.processes[&process].last_call < self.counts.0 => None,
            _ => Some(fact.clone()),
        })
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
    fn insert(&mut self, like: &Event, steps: &[Step], returns: bool) -> io::Result<()> {
        let mut like = like.clone();
        for step in steps {
            let (id, (function, values)) = (CallId(like.lane, like.time), step.call(&self.out)?);
            let outcome = match like.time.saturating_add(1) {
                time if returns => Outcome::Returned { time, value: Return::default() },
                _ => Outcome::Unfinished,
            };
            let call = Rc::new(Call { number: 0, id, function, values, outcome, stack: None });
            let done = Fact::Done(Done { call: id, data: None, source: None });
            let kinds = [
                Some(EventKind::Enter(Rc::clone(&call))),
                returns.then_some(EventKind::Exit(call)),
                matches!(step, Step::Read(_)).then(|| EventKind::Fact(Box::new(done))),
            ];
            for kind in kinds.into_iter().flatten() {
                self.emit(&like, kind)?;
                like.time = like.time.saturating_add(1);
            }
        }
        Ok(())
    }

    /// A program that had waited for its commands still does, by `clFinish` if its waits are gone.
    fn end(&mut self, event: &Event, end: End) -> io::Result<()> {
        let number = event.process;
        let (Some(before), Some(after)) = (self.read.process(number), self.written.process(number))
        else {
            return Ok(());
        };
        let is_doomed = self.edit.doomed == Some(number);
        let has_died = (end.exit_code.is_none() && !end.replaced) || !before.unfinished.is_empty();
        let is_in_call = !after.unfinished.is_empty();
        let is_calmed =
            self.edit.polish == Some(Polish::CalmEnds) && has_died && !is_doomed && !is_in_call;
        let must_wait =
            !is_in_call && (is_doomed || is_calmed || before.pending().next().is_none());

        let pending: Vec<_> = after.pending().filter(|_| must_wait).collect();
        let gated = pending.iter().filter(|(_, is_gated)| *is_gated);
        let mut seen: BTreeSet<_> = gated.filter_map(|(command, _)| command.queue).collect();
        let is_held = |&queue: &_| after.objects.get(queue).is_some_and(|q| q.references > 0);
        let queues = pending.iter().rev().filter_map(|(command, _)| command.queue).filter(is_held);
        let mut steps: Vec<_> =
            queues.filter(|&queue| seen.insert(queue)).map(Step::Finish).collect();
        let returns = !(is_doomed && has_died);
        steps.truncate(if returns { usize::MAX } else { 1 });
        if let Some(latest) = self.processes.get(&number).and_then(|life| life.latest.clone()) {
            self.insert(&Event { time: latest.time.saturating_add(2), ..latest }, &steps, returns)?;
        }
        let end = if is_calmed { End { exit_code: Some(0), ..End::default() } } else { end };
        self.emit(event, EventKind::Ended(end))
    }

    fn copy_notes(&mut self) -> io::Result<()> {
        for (time, mut note) in self.base.trace.notes() {
            let is_there = |process| self.processes.contains_key(&process);
            let stays = match &mut note {
                Note::Usage(usage) => {
                    self.edit.polish != Some(Polish::NoSamples)
                        && usage.process.is_none_or(is_there)
                }
                // No part of it belongs to a launch, so it says nothing of fewer launches.
                Note::Printed(_) => false,
                Note::Module(module) => is_there(module.process),
                Note::Stack(note) => self.stacks.contains(&(note.process, note.stack)),
                Note::Resolved(note) => self.stacks.contains(&(note.process, note.stack)),
                Note::Reference(reference) => {
                    // The element that differed may be gone.
                    reference.disagreement = None;
                    self.edit.reference.is_none()
                }
            };
            if stays {
                self.out.note(time, &note)?;
            }
        }
        let reference = self.edit.reference.cloned().map(Note::Reference);
        reference.map_or(Ok(()), |note| self.out.note(0, &note))
    }
}
