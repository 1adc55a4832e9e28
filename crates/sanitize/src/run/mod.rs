//! The edit that makes a trace check its launches.
//!
//! It waits for each launch at once, so that launches do not share cells, and a crash or a hang
//! comes in the one that is to blame. A launch that a user event holds cannot be waited for, and
//! gets only the checks that need no memory of their own.

mod arguments;
mod launch;
pub mod macros;
mod script;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::rc::Rc;

use cltape_edit::{Edit, NewCode, Sink};
use cltape_format::api::{Action, Arg, ObjectType, Work};
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::{Fact, Note};
use cltape_format::{Call, CallId, ObjectId};
use cltape_model::{Command, Effect, Launch, Model, Process};
use cltape_replay::Fetched;

use crate::checks::Checks;
use crate::checks::guards::GuardedLaunch;
use crate::checks::races::Cells;
use crate::checks::uninitialized::UnwrittenMemory;
use crate::log::{self, LOG_BYTES, Record};
use crate::rewrite::KernelLayout;
use crate::survey::{Survey, is_refused};
use crate::{Error, Selection};
use launch::LaunchEdit;
use script::Counters;
pub use script::{OwnQueue, Script};

/// What one pass is to do.
#[derive(Clone, Copy)]
pub struct Orders<'a> {
    pub survey: &'a Survey,
    pub selection: &'a Selection<'a>,
    pub checks: Checks,
    /// Later calls are left out.
    pub last_call: u64,
    /// The launch whose loops are cut short.
    pub timed_launch: Option<u64>,
    /// The call of the edited trace whose [`Activity`] is to be found.
    pub sought: Option<CallId>,
}

/// What the program was doing at some time of the edited trace.
#[derive(Debug, Clone, Copy)]
pub struct Activity {
    pub call: u64,
    pub launch: Option<u64>,
    /// The family of the program that the call is about.
    pub family: Option<u64>,
}

/// How the wanted launches of one kernel were checked.
#[derive(Default)]
pub struct KernelTally {
    /// `None` for one that is not rewritten.
    pub layout: Option<KernelLayout>,
    pub launches: u64,
    /// Those that a user event held, and those with more memory than the cells can cover.
    pub gated: u64,
    pub too_large: u64,
    pub sampled: u64,
}

/// What the edit has added, for reading the results.
#[derive(Default)]
pub struct Added {
    pub logs: Vec<CallId>,
    pub guarded: Vec<GuardedLaunch>,
    /// By family and name.
    pub kernels: BTreeMap<(u64, Rc<str>), KernelTally>,
    /// That of [`Orders::sought`].
    pub activity: Option<Activity>,
    counters: Counters,
}

pub struct Instrumentation<'a> {
    orders: Orders<'a>,
    code: NewCode,
    model: Model,
    is_over: bool,
    processes: HashMap<u32, ProcessState>,
    /// By build and name.
    layouts: HashMap<(u64, Rc<str>), Option<KernelLayout>>,
    pub added: Added,
}

#[derive(Default)]
struct ProcessState {
    /// Its last event that has a thread.
    latest: Option<Event>,
    /// The device of each of the program's queues.
    devices: HashMap<ObjectId, ObjectId>,
    /// The queues that have had a command since they were last waited for.
    busy: BTreeSet<ObjectId>,
    contexts: BTreeMap<ObjectId, ContextState>,
    unwritten: UnwrittenMemory,
    has_shared_memory: bool,
}

/// What the checks keep in one context of the program.
struct ContextState {
    queue: OwnQueue,
    log: ObjectId,
    /// Made when a launch first needs it.
    table: Option<ObjectId>,
    cells: Cells,
}

impl Added {
    pub fn reads(&self) -> &[CallId] {
        &self.counters.reads
    }

    /// All that the device has logged, in the order of the launches.
    pub fn records(&self, run: &Fetched, trace: &Trace) -> Result<Vec<Record>, Error> {
        let mut records = Vec::new();
        for &read in &self.logs {
            let lost =
                || Error::Request(format!("{} did not hand out the checks' log", run.device));
            let log = run.delivered_anyway(read).ok_or_else(lost)?.read(trace)?;
            records.extend(log::records(&log));
        }
        records.sort_by_key(|record| (record.launch, record.site, record.fault));
        Ok(records)
    }
}

impl<'a> Instrumentation<'a> {
    pub fn new(orders: Orders<'a>, code: NewCode) -> Self {
        let (processes, layouts, added) = Default::default();
        Self { orders, code, model: Model::bounded(), is_over: false, processes, layouts, added }
    }

    /// The family of the program or the kernel that a call creates or is about.
    fn family_of(&self, call: &Call, process: &Process) -> Option<u64> {
        let objects = &process.objects;
        let named =
            call.args().object(Arg::kernel).or(call.result().object()).or(call.args().subject())?;
        let program = match objects.get(named)? {
            object if object.state.kind() == ObjectType::Kernel => objects.get(object.parent?)?,
            object => Some(object).filter(|it| it.state.kind() == ObjectType::Program)?,
        };
        Some(self.orders.survey.programs.family_of(program.created_by()))
    }

    /// Returns whether the call is left out.
    fn note_entry(&mut self, call: &Call, launch: Option<u64>, process: &Process) -> bool {
        let family = self.family_of(call, process);
        if self.orders.sought.is_some_and(|sought| self.added.counters.time < sought.1) {
            self.added.activity = Some(Activity { call: call.number, launch, family });
        }
        match call.action() {
            Action::Enqueue(Work::Launch) => is_refused(call),
            // Its options have not been replaced, so it would build nothing.
            action if action.runs_compiler() && !call.succeeded() => {
                call.returned().is_none()
                    || family.is_some_and(|it| self.orders.survey.programs.is_replaced(it))
            }
            _ => call.returned().is_none(),
        }
    }

    fn edit(
        &mut self,
        event: Event,
        (process, effects): (&Process, &[Effect]),
        out: &mut Sink<'_>,
    ) -> io::Result<()> {
        let command = effects.iter().find_map(|effect| match effect {
            Effect::Submitted(command) => Some(command),
            _ => None,
        });
        let state = self.processes.entry(event.process).or_default();
        match &event.kind {
            EventKind::Enter(call) => {
                self.is_over |= call.number > self.orders.last_call;
                state.latest = Some(event.clone());
                if call.action() == Action::CreateQueue {
                    state
                        .devices
                        .extend(call.result().object().zip(call.args().object(Arg::device)));
                }
                if self.is_over
                    || self.note_entry(
                        call,
                        command.and_then(|it| it.launches.first()).map(|it| it.number),
                        process,
                    )
                {
                    return Ok(());
                }
            }
            EventKind::Fact(fact) if self.is_over && !matches!(**fact, Fact::Process(_)) => {
                return Ok(());
            }
            EventKind::Ended(_) => {
                let (like, counters) =
                    (state.latest.as_ref().unwrap_or(&event), &mut self.added.counters);
                let mut script =
                    Script { out, counters, like: &Event { time: event.time, ..like.clone() } };
                for context in std::mem::take(&mut state.contexts).into_values() {
                    self.added.logs.push(context.close(&mut script)?);
                }
                return script.exit(&event);
            }
            EventKind::Fact(_) | EventKind::Exit(_) => {}
        }
        if let Some(command) =
            command.filter(|it| it.work == Work::Launch && !it.launches.is_empty())
        {
            return self.launch(&event, command, process, out);
        }
        let (state, counters) =
            (self.processes.entry(event.process).or_default(), &mut self.added.counters);
        // Added calls come first, so that they do not fall between a call's entry and its exit.
        let mut script = Script { out, counters, like: &event };
        if !self.is_over && event.thread != 0 {
            self.added.logs.extend(state.follow(effects, self.orders.checks, &mut script)?);
        }
        if let EventKind::Fact(fact) = &event.kind
            && let Fact::Stored(snapshot) = &**fact
            && let Some((allocation, layout)) = process.shown_by(snapshot)
        {
            state.unwritten.write(&allocation, layout.extent(), &mut script)?;
        }
        if let Some(command) = command.filter(|it| !is_refused(&it.call)) {
            let wanted = command.launches.iter().filter(|it| self.orders.selection.contains(it));
            for launch in wanted {
                self.added.kernels.entry(self.orders.key_of(launch)).or_default().launches += 1;
            }
        }
        let time = self.added.counters.advance(event.time.max(self.added.counters.time + 4));
        self.code.event(Event { time, ..event }, out)
    }

    fn launch(
        &mut self,
        event: &Event,
        command: &Command,
        process: &Process,
        out: &mut Sink<'_>,
    ) -> io::Result<()> {
        let (orders, launch) = (self.orders, &command.launches[0]);
        let regrouped = orders.survey.programs.regrouped(launch);
        let launch = regrouped.as_ref().unwrap_or(launch);
        let build = launch.kernel.build.as_ref().map_or(0, |it| it.call.number);
        let layout = self.layouts.entry((build, Rc::clone(&launch.kernel.name)));
        let layout = layout.or_insert_with(|| orders.survey.programs.layout(&launch.kernel));
        let tally = match orders.selection.contains(launch) {
            true => self.added.kernels.entry(orders.key_of(launch)).or_default(),
            false => &mut KernelTally::default(),
        };
        if tally.layout.is_none() {
            tally.layout.clone_from(layout);
        }
        let (state, layout) = (self.processes.entry(event.process).or_default(), layout.as_ref());
        let script = &mut Script { out, counters: &mut self.added.counters, like: event };
        let edit = LaunchEdit { orders, command, launch, process, layout, state, tally };
        self.added.guarded.extend(edit.write(script)?);
        Ok(())
    }
}

impl Orders<'_> {
    /// The family and the name of a launch's kernel.
    fn key_of(&self, launch: &Launch) -> (u64, Rc<str>) {
        let build = launch.kernel.build.as_ref();
        let family = build.map_or(0, |it| self.survey.programs.family_of(it.call.number));
        (family, Rc::clone(&launch.kernel.name))
    }
}

impl ProcessState {
    /// Follows what commands other than single launches do. Returns the reads of the logs of the
    /// contexts that end.
    fn follow(
        &mut self,
        effects: &[Effect],
        checks: Checks,
        script: &mut Script<'_, '_>,
    ) -> io::Result<Vec<CallId>> {
        let mut logs = Vec::new();
        for effect in effects {
            match effect {
                Effect::Requested(allocation) => {
                    self.has_shared_memory |= allocation.has_address();
                    if checks.uninitialized {
                        self.unwritten.add(allocation);
                    }
                }
                Effect::Freed(allocation) => self.unwritten.forget(allocation, script)?,
                Effect::Submitted(command) if !is_refused(&command.call) => {
                    self.busy.extend(command.queue);
                    for (allocation, access) in command
                        .allocations()
                        .filter(|(_, it)| it.mode.writes() || it.through.is_some())
                    {
                        self.unwritten.write(allocation, access.layout.extent(), script)?;
                    }
                }
                Effect::Ended(context, ObjectType::Context) => {
                    logs.extend(
                        self.contexts.remove(context).map(|it| it.close(script)).transpose()?,
                    );
                }
                _ => {}
            }
        }
        Ok(logs)
    }
}

impl ContextState {
    fn open(
        [context, device]: [ObjectId; 2],
        cells: Cells,
        script: &mut Script<'_, '_>,
    ) -> io::Result<Self> {
        let queue = script.create_queue(context, device)?;
        let log = script.create_buffer(queue, LOG_BYTES)?;
        script.fill(queue, log, 0..LOG_BYTES, 0)?;
        Ok(Self { queue, log, table: None, cells })
    }

    /// Returns the read of its log.
    fn close(self, script: &mut Script<'_, '_>) -> io::Result<CallId> {
        let read = script.read(self.queue, self.log, 0..LOG_BYTES)?;
        self.table.into_iter().chain([self.log]).try_for_each(|it| script.release_buffer(it))?;
        script.release_queue(self.queue).map(|()| read)
    }
}

impl Edit for Instrumentation<'_> {
    fn event(&mut self, event: Event, out: &mut Sink<'_>) -> io::Result<()> {
        let (mut model, mut effects) = (std::mem::take(&mut self.model), Vec::new());
        let process = model.apply(&event, &mut effects);
        let edited = self.edit(event, (process, &effects), out);
        self.model = model;
        edited
    }

    fn note(&mut self, _note: Note) -> Option<Note> {
        None
    }
}
