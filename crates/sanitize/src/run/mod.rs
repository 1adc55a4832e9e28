//! The edit that makes a trace check its launches.
//!
//! It waits for each launch at once, so that launches do not share cells, and a crash or a hang
//! comes in the one that is to blame. A launch that a user event holds cannot be waited for, and
//! gets only the checks that need no memory of their own.

mod arguments;
pub mod macros;
mod script;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::rc::Rc;

use cltape_edit::{Edit, NewCode, Sink};
use cltape_format::api::{Action, Arg, ObjectType, Work};
use cltape_format::facts::End;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::{Fact, Note};
use cltape_format::{Call, CallId, ObjectId, Outcome, Return};
use cltape_model::{Backing, Command, Effect, Launch, Model, Process};

use crate::Selection;
use crate::checks::guards::{Guard, GuardedLaunch};
use crate::checks::races::{Cells, Sample};
use crate::checks::uninitialized::UnwrittenMemory;
use crate::checks::{Checks, KNOWS_GLOBAL, TIMED};
use crate::log::LOG_BYTES;
use crate::programs::Method;
use crate::rewrite::KernelLayout;
use crate::survey::{Survey, is_refused};
use arguments::{CheckedLaunch, ContextState};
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
    /// Each from a time on.
    activities: Vec<(u64, Activity)>,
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

impl Added {
    pub fn reads(&self) -> &[CallId] {
        &self.counters.reads
    }

    pub fn activity_at(&self, call: CallId) -> Option<Activity> {
        let index = self.activities.partition_point(|&(time, _)| time < call.1).checked_sub(1)?;
        Some(self.activities[index].1)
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
        let activity = Activity { call: call.number, launch, family };
        self.added.activities.push((self.added.counters.time, activity));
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
                let end = EventKind::Ended(End { exit_code: Some(0), ..End::default() });
                return Script { like: &event, ..script }.emit(end);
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
                let key = (
                    launch
                        .kernel
                        .build
                        .as_ref()
                        .map_or(0, |it| self.orders.survey.programs.family_of(it.call.number)),
                    Rc::clone(&launch.kernel.name),
                );
                self.added.kernels.entry(key).or_default().launches += 1;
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
        let Orders { survey, selection, checks, timed_launch, .. } = self.orders;
        let (launch, objects): (&Launch, _) = (&command.launches[0], &process.objects);
        let (build, name) =
            (launch.kernel.build.as_ref().map_or(0, |it| it.call.number), &launch.kernel.name);
        let layout = self
            .layouts
            .entry((build, Rc::clone(name)))
            .or_insert_with(|| survey.programs.layout(&launch.kernel));
        let method = survey.programs.family(build).map_or(Method::Nothing, |family| family.method);
        let (is_wanted, is_gated) = (selection.contains(launch), process.has_gated_commands());
        let mut unwanted = KernelTally::default();
        let tally = match is_wanted {
            true => self
                .added
                .kernels
                .entry((survey.programs.family_of(build), Rc::clone(name)))
                .or_default(),
            false => &mut unwanted,
        };
        let earlier = tally.launches;
        (tally.launches, tally.gated) = (earlier + 1, tally.gated + u64::from(is_gated));
        tally.layout = tally.layout.take().or_else(|| layout.clone());

        let state = self.processes.entry(event.process).or_default();
        let script = &mut Script { out, counters: &mut self.added.counters, like: event };
        let ids = command.queue.and_then(|queue| {
            Some((queue, objects.context_of(queue)?, *state.devices.get(&queue)?))
        });
        let Some(((queue, context, device), kernel)) =
            ids.zip(command.call.args().object(Arg::kernel))
        else {
            return script.whole(Rc::clone(&command.call));
        };
        let own = match state.contexts.entry(context) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let cells = Cells::new(survey.largest, selection.all_groups);
                new.insert(ContextState::open([context, device], cells, script)?)
            }
        };
        let mut guard = None;
        if let Some(layout) = layout.as_ref() {
            let sample = Some(Sample::of(launch, earlier, selection.all_groups))
                .filter(|_| checks.watches() && is_wanted && !is_gated);
            let is_timed = timed_launch == Some(launch.number);
            let knows_global = !state.has_shared_memory && !layout.has_global_variables;
            let flag = |is_set, flag| if is_set { flag } else { 0 };
            let number = flag(is_wanted || is_timed, launch.number)
                | flag(is_timed, TIMED)
                | flag(knows_global, KNOWS_GLOBAL);
            let checked =
                CheckedLaunch { command, launch, kernel, layout, number, sample: sample.as_ref() };
            for (allocation, _) in command
                .allocations()
                .filter(|(_, access)| is_gated || checked.writes_unmarked(access))
            {
                state.unwritten.forget(allocation, script)?;
            }
            tally.too_large +=
                u64::from(!checked.set_arguments(own, &mut state.unwritten, script)?);
            tally.sampled += u64::from(sample.is_some_and(|it| !it.is_whole));
        } else {
            if is_wanted && !is_gated && method < Method::Nothing {
                let is_held =
                    |&queue: &ObjectId| objects.get(queue).is_some_and(|it| it.references > 0);
                std::mem::take(&mut state.busy)
                    .into_iter()
                    .filter(is_held)
                    .try_for_each(|it| script.finish(it))?;
                let guard = guard.insert(Guard::begin(
                    (launch, kernel, objects),
                    earlier,
                    &state.unwritten,
                    (own.queue, script),
                )?);
                if method == Method::GuardsAndTrials {
                    guard.run_trials(command, earlier, script)?;
                }
                guard.fill(None, script)?;
            }
            command
                .allocations()
                .try_for_each(|(allocation, _)| state.unwritten.forget(allocation, script))?;
        }

        let mut call = Rc::clone(&command.call);
        if call.returned().is_none() {
            Rc::make_mut(&mut call).outcome =
                Outcome::Returned { time: 0, value: Return::default() };
        }
        script.whole(call)?;
        if is_gated {
            state.busy.insert(queue);
        } else {
            script.finish(queue)?;
        }
        self.added.guarded.extend(guard.map(|guard| guard.end(script)).transpose()?);
        Ok(())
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
                    self.has_shared_memory |= matches!(allocation.backing, Backing::Shared(_));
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
