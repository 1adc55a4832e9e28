//! Several traces as one run: merged by the wall clock, with one account of each device's memory.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cltape_format::facts::End;
use cltape_format::read::{Event, EventKind, Events, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId};
use cltape_model::measured::{CardUse, Measured, Series};
use cltape_model::profile::Profile;
use cltape_model::residency::{Change, Pool, ProcessId, Residency, Resident};
use cltape_model::{Build, Command, Device, Effect, Kernel, Launch, Launched, Model, Process};
use cltape_source::Inspector;

use crate::against::Questions;
use crate::handles::kernel_of;
use crate::overrun::Overruns;
use crate::{Rule, Site};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// Reading the clock takes as long as a simple event.
const EVENTS_PER_CLOCK: u64 = 64;

pub(crate) struct MergedRun<'a> {
    pub recordings: Vec<TraceState<'a>>,
    pub residency: Residency,
    pub sources: &'a Inspector,
    /// Empty unless a profile takes the place of the devices.
    pub questions: Questions,
    is_against_profile: bool,
    overruns: Overruns,
    effects: Vec<Effect>,
    changes: Vec<Change>,
}

pub(crate) struct TraceState<'a> {
    pub trace: &'a Trace,
    pub model: Model,
    pub measured: Rc<Measured>,
    pub calls: u64,
    has_threads: bool,
}

/// One event, and the state that it has left.
pub(crate) struct TraceStep<'a> {
    pub event: &'a Event,
    pub trace: &'a Trace,
    pub sources: &'a Inspector,
    pub measured: &'a Measured,
    /// Whether any process of the trace [has threads](Trace::has_threads).
    pub has_threads: bool,
    pub id: ProcessId,
    pub process: &'a Process,
    pub effects: &'a [Effect],
    pub changes: &'a [Change],
    pub residency: &'a Residency,
    pub overruns: &'a Overruns,
    /// The command that this event enqueues, with its device, unless the driver rejected it.
    pub accepted: Option<(&'a Rc<Command>, &'a Rc<Device>)>,
    /// The first rule to [`Self::claim`] the call.
    pub explained_by: Cell<Option<&'static str>>,
}

impl<'a> MergedRun<'a> {
    /// Before its first event. `traces` are those that [`merge`] gets, each with what it measured.
    pub fn new(
        traces: &[(&'a Trace, Rc<Measured>)],
        profile: Option<&Profile>,
        sources: &'a Inspector,
    ) -> Self {
        let recordings = traces.iter().map(|(trace, measured)| TraceState {
            trace,
            model: Model::against(profile),
            measured: Rc::clone(measured),
            calls: 0,
            has_threads: trace.has_threads(),
        });
        let (residency, questions, overruns, effects, changes) = Default::default();
        Self {
            recordings: recordings.collect(),
            residency,
            sources,
            questions,
            is_against_profile: profile.is_some(),
            overruns,
            effects,
            changes,
        }
    }

    /// Applies an event of a trace, and shows it to `observe` unless it is an exit without effect.
    #[inline]
    pub fn advance(&mut self, trace: usize, event: &Event, observe: impl FnOnce(&TraceStep)) {
        let Self { residency, sources, overruns, effects, changes, .. } = self;
        let recording = &mut self.recordings[trace];
        recording.calls += u64::from(matches!(event.kind, EventKind::Enter(_)));
        let process = recording.model.apply(event, effects);
        // A call's outcome is known at its entry.
        if effects.is_empty() && matches!(event.kind, EventKind::Exit(_)) {
            return;
        }
        let (id, trace) = (ProcessId { trace, number: event.process }, recording.trace);
        let sizer = |kernel: &Kernel, device: &Device| {
            Some(sources.footprint(trace, kernel, device).ok()?.array_bytes())
        };
        residency.apply((id, process), event, effects, &sizer, changes);
        let accepted = match effects.first() {
            Some(Effect::Submitted(command)) if command.call.error().is_none() => {
                Some(command).zip(command.device.and_then(|id| process.device(id)))
            }
            _ => None,
        };
        if let Some((command, device)) = accepted {
            overruns.add(id, command, device, &process.objects);
        }
        let step = TraceStep {
            measured: &recording.measured,
            has_threads: recording.has_threads,
            event,
            trace,
            sources,
            id,
            process,
            effects,
            changes,
            residency,
            overruns,
            accepted,
            explained_by: Cell::new(None),
        };
        if self.is_against_profile {
            self.questions.observe(&step);
        }
        observe(&step);
        if let EventKind::Ended(_) = event.kind {
            overruns.forget(id);
        }
    }

    pub fn trace(&self, id: ProcessId) -> &'a Trace {
        self.recordings[id.trace].trace
    }

    pub fn process(&self, id: ProcessId) -> Option<&Process> {
        self.recordings[id.trace].model.process(id.number)
    }

    /// What a process's trace has measured of a device. Of a profile nothing is measured.
    pub fn card(&self, id: ProcessId, pool: &Pool) -> Option<&CardUse> {
        let measured = &self.recordings[id.trace].measured;
        measured.card_of(&pool.device.info).filter(|_| !pool.device.is_profile())
    }

    /// The most that a process was measured to hold on a device.
    pub fn measured_peak(&self, id: ProcessId, pool: &Pool) -> Option<u64> {
        self.card(id, pool)?.processes.get(&id.number).map(Series::peak)
    }

    /// The most that it was measured to hold in the host's memory.
    pub fn host_peak(&self, id: ProcessId) -> Option<u64> {
        self.recordings[id.trace].measured.resident.get(&id.number).map(Series::peak)
    }

    /// Whether all that the process did is in its trace.
    pub fn is_whole(&self, id: ProcessId) -> bool {
        self.trace(id).flaws().is_empty()
    }

    /// `process 2 (solver, pid 4711)`, with its trace where there are several.
    pub fn describe_process(&self, id: ProcessId) -> String {
        let mut text = format!("process {}", id.number);
        if self.recordings.len() > 1 {
            text += &format!(" of {}", self.trace(id).path().display());
        }
        if let Some(Process { facts, .. }) = self.process(id)
            && let Some(program) = facts.program()
        {
            text += &format!(" ({program}, pid {})", facts.pid);
        }
        text
    }

    /// A time in a process's trace, as the time since the earliest trace began.
    pub fn elapsed(&self, id: ProcessId, time: u64) -> Duration {
        let start = self.recordings.iter().map(|recording| recording.trace.started()).min();
        Duration::from_nanos(time.saturating_add(self.trace(id).started() - start.unwrap_or(0)))
    }
}

/// A trace that is given twice, under whatever names, counts once: by its longest copy.
pub(crate) fn distinct(traces: &[Trace]) -> Vec<&Trace> {
    let mut kept: Vec<&Trace> = Vec::new();
    for trace in traces {
        let is_copy =
            |other: &Trace| (other.run(), other.started()) == (trace.run(), trace.started());
        match kept.iter_mut().find(|other| is_copy(other)) {
            Some(copy) if copy.file_size() < trace.file_size() => *copy = trace,
            Some(_) => {}
            None => kept.push(trace),
        }
    }
    kept
}

/// Visits the events of all traces in order of time, each with its trace's index. `progress` is
/// told now and then how many percent of them have been visited.
pub(crate) fn merge(
    traces: &[&Trace],
    progress: &dyn Fn(u64),
    mut visit: impl FnMut(usize, &Event),
) {
    let key =
        |index: usize, event: &Event| (traces[index].started().saturating_add(event.time), index);
    let mut streams: Vec<_> = traces.iter().map(|trace| trace.events()).collect();
    let left = |streams: &[Events<'_>]| streams.iter().map(Events::bytes_left).sum::<u64>();
    let (all, mut visited, mut told) = (left(&streams).max(1), 0_u64, Instant::now());
    let mut heads: Vec<_> = streams.iter_mut().map(Iterator::next).collect();
    let firsts = heads.iter().enumerate();
    let mut order: BinaryHeap<_> =
        firsts.filter_map(|(index, head)| Some(Reverse(key(index, head.as_ref()?)))).collect();
    while let Some(Reverse((_, index))) = order.pop() {
        let (turn_ends, head) = (order.peek().map(|next| next.0), &mut heads[index]);
        while let Some(event) = head.as_ref() {
            if turn_ends.is_some_and(|end| key(index, event) > end) {
                order.push(Reverse(key(index, event)));
                break;
            }
            visit(index, event);
            *head = streams[index].next();
            visited += 1;
            if visited.is_multiple_of(EVENTS_PER_CLOCK) && told.elapsed() >= PROGRESS_INTERVAL {
                progress(100 - 100 * left(&streams).min(all) / all);
                told = Instant::now();
            }
        }
    }
    progress(100);
}

impl<'a> TraceStep<'a> {
    pub fn entered(&self) -> Option<&'a Rc<Call>> {
        match &self.event.kind {
            EventKind::Enter(call) => Some(call),
            _ => None,
        }
    }

    pub fn fact(&self) -> Option<&'a Fact> {
        match &self.event.kind {
            EventKind::Fact(fact) => Some(fact),
            _ => None,
        }
    }

    /// Promises a finding of `rule` that explains why the call being entered fails, so that
    /// `failed-call` does not report it again. A rule that can tell only when it concludes cites
    /// the first such call instead.
    pub fn claim(&self, rule: &Rule) {
        self.explained_by.set(self.explained_by.get().or(Some(rule.name)));
    }

    pub fn ended(&self) -> Option<End> {
        match self.event.kind {
            EventKind::Ended(end) => Some(end),
            _ => None,
        }
    }

    pub fn site(&self, call: &Call) -> Site {
        Site::new(self.id, call)
    }

    pub fn kernel_of(&self, call: &Call) -> Option<&'a Kernel> {
        kernel_of(call, &self.process.objects)
    }

    /// The pools of a queue's device, or of all devices of an object's context.
    pub fn pools_of(&self, object: Option<ObjectId>) -> Vec<&'a Pool> {
        let ids = object.map(|id| self.process.objects.devices_of(id)).unwrap_or_default();
        ids.iter().filter_map(|&id| self.residency.pool_of(self.process.device(id)?)).collect()
    }

    pub fn device_of(&self, command: &Command) -> Option<&'a Rc<Device>> {
        match self.accepted {
            Some((accepted, device)) if std::ptr::eq(&**accepted, command) => Some(device),
            _ => self.process.device(command.device?),
        }
    }

    /// The first device that a build is for.
    pub fn target_of(&self, build: &Build) -> Option<&'a Rc<Device>> {
        self.process.device(*build.devices.first()?)
    }

    /// Most drivers name a kernel's parameters only on request, so the source may have to.
    pub fn describe_launch(&self, command: &Command, launch: &Launch) -> Launched {
        let params_on = |device| self.sources.params(self.trace, &launch.kernel, device);
        let params = self.device_of(command).map(Rc::as_ref).map(params_on);
        Launched::with_params(launch, &params.unwrap_or_default(), &self.process.objects)
    }

    /// What this event takes off a device: what a failed call wanted, or an ended process held.
    pub fn evicted(&self, pool: &Pool) -> impl Iterator<Item = &'a Resident> + use<'a> {
        let id = pool.id;
        self.changes.iter().filter_map(move |change| match change {
            Change::Evicted(resident) if resident.pool == id => Some(resident.as_ref()),
            _ => None,
        })
    }

    /// What was in use on a device before those evictions.
    pub fn demand(&self, pool: &Pool) -> u64 {
        total(self.evicted(pool).map(|resident| resident.bytes).chain([pool.used()]))
    }
}

/// Sizes come from a stranger, so their sum saturates.
pub(crate) fn total(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(0, u64::saturating_add)
}
