//! Follows a trace's events, and feeds the tables and the advice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use cltape_format::api::{Action, Arg, Function, Work};
use cltape_format::facts::{Repeated, Resumed, Timing};
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, CallId, ObjectId, Outcome};
use cltape_model::callers::Callers;
use cltape_model::{Command, DeviceId, Effect, Model, Process};
use cltape_source::Inspector;
use opencl_sys::CL_MEM_COPY_HOST_PTR;
use rustc_hash::FxHashMap;

use crate::advice::{Advisor, Conclusion, Marks};
use crate::busy::Busy;
use crate::commands::{Commands, Progress, Subject, Tracked};
use crate::durations::Durations;
use crate::kernels::Kernels;
use crate::lines::{Lines, Site};
use crate::polls::{PollLoop, is_poll};
use crate::transfers::{TransferKind, Transfers};
use crate::waits::{Wait, WaitSplitter};
use crate::wall::{Shares, WallClock};
use crate::{DeviceClocks, DeviceTime, FunctionTime, Nanos, Split, Stats, Times};

/// Threads that never call again leave their last waits and polls. So many are kept.
const THREADS_KEPT: usize = 256;
const ENDS_KEPT: usize = 256;

/// One event, and what the model has made of it.
pub(crate) struct Step<'a> {
    pub event: &'a Event,
    pub process: &'a Process,
    pub effects: &'a [Effect],
}

impl Step<'_> {
    pub fn site(&self, call: &Call) -> Site {
        Site::of(self.event.process, call)
    }

    pub fn completed(&self) -> impl Iterator<Item = &Command> {
        self.effects.iter().filter_map(|effect| match effect {
            Effect::Completed(command) => Some(&**command),
            _ => None,
        })
    }
}

#[derive(Default)]
pub(crate) struct Collector {
    processes: FxHashMap<u32, ProcessState>,
    totals: Totals,
    was_timed: bool,
    /// Where the start of the run is dropped, its time counts from the first event that is kept.
    awaits_start: bool,
    began: u64,
}

#[derive(Default)]
struct ProcessState {
    commands: Commands,
    clocks: DeviceClocks,
    /// The device's times follow a wait, so each stays here until its thread calls again.
    waits: Vec<Wait>,
    polls: Vec<PollLoop>,
    /// The latest ends that a callback or a thread learnt of while a call was under way, each with
    /// its time and queue. That call may have been waiting for the same commands.
    ends: VecDeque<(u64, Option<ObjectId>, CallId)>,
    /// When the commands that have left `commands` ended on each device.
    ran_until: FxHashMap<Option<DeviceId>, u64>,
}

#[derive(Default)]
struct Totals {
    clock: WallClock,
    shares: Shares,
    /// How much of [`WallClock::outside`] has been looked at for spinning threads.
    spun_until: f64,
    /// By the function's id.
    functions: Vec<FunctionRow>,
    kernels: Kernels,
    transfers: Transfers,
    devices: BTreeMap<DeviceId, DeviceRow>,
    splitter: WaitSplitter,
    advisor: Advisor,
}

#[derive(Default)]
struct FunctionRow {
    durations: Durations,
    lines: Lines,
    /// Its share, where it neither builds nor waits.
    other_share: f64,
}

#[derive(Default)]
struct DeviceRow {
    commands: u64,
    timed: u64,
    busy: Busy,
}

/// How many calls of the program a record stands for, and how long they took together.
#[inline]
fn calls_and_time(call: &Call, now: u64) -> (u64, u64) {
    match call.outcome {
        Outcome::Returned { time, .. } => (1, time.saturating_sub(call.entered())),
        Outcome::Unfinished => (1, now.saturating_sub(call.entered())),
        Outcome::Lost => (1, 0),
    }
}

fn blocks(call: &Call) -> bool {
    match call.action() {
        Action::Finish | Action::Wait => true,
        Action::Enqueue(_) => call.args().is_blocking(),
        _ => false,
    }
}

impl Collector {
    pub fn new(trace: &Trace) -> Self {
        Self { awaits_start: trace.lacks_start(), ..Self::default() }
    }

    #[inline]
    pub fn observe(&mut self, step: &Step) {
        let (event, totals) = (step.event, &mut self.totals);
        // These calls stand for the dropped start of a run, and have no times of their own.
        if event.thread == Resumed::THREAD && !matches!(event.kind, EventKind::Ended(_)) {
            return;
        }
        if std::mem::take(&mut self.awaits_start) {
            (self.began, totals.clock.now) = (event.time, event.time);
        }
        // The recorder writes these when it has fetched what they hold.
        let was_recording = matches!(&event.kind, EventKind::Fact(fact)
            if matches!(**fact, Fact::Done(_) | Fact::Seen(_) | Fact::Timing(_)));
        totals.clock.advance(event.time, was_recording, &mut totals.shares);
        let state = self.processes.entry(event.process).or_default();
        match &event.kind {
            EventKind::Enter(call) => state.enter(step, call, totals),
            EventKind::Exit(call) => state.exit(step, call, totals),
            EventKind::Fact(fact) => {
                if let Fact::Timing(timing) = &**fact {
                    self.was_timed = true;
                    state.time(timing, event.time, totals);
                }
                if let Fact::Repeated(repeated) = &**fact {
                    state.repeat_poll(step, repeated, totals);
                }
                state.note_unawaited(step);
                state.note_ends(step, totals);
                totals.advisor.learn(step, fact);
            }
            EventKind::Ended(_) => std::mem::take(state).end(step, totals),
        }
    }

    pub fn conclude(self, trace: &Trace, model: &Model, sources: &Inspector) -> Stats {
        let Totals { clock, mut shares, functions, kernels, transfers, devices, advisor, .. } =
            self.totals;
        let (callers, seconds) = (&Callers::of(trace, |_, _| true), Nanos(clock.now - self.began));
        let conclusion = Conclusion { trace, sources, callers, kernels: &kernels, seconds };
        let (advice, advice_gaps) = advisor.conclude(&conclusion);
        let kernels = kernels.report(callers, &mut shares);

        let called = (0..=u16::MAX).map(Function).zip(&functions);
        let called = called.filter(|(_, row)| row.durations.count > 0);
        let dearest = called.clone().max_by(|a, b| a.1.other_share.total_cmp(&b.1.other_share));
        let dearest = dearest.filter(|(_, row)| row.other_share > shares.other_calls / 2.0);
        let functions = called.map(|(function, row)| FunctionTime {
            function: function.name(),
            calls: row.durations.count,
            times: Times::of(&row.durations, &row.lines, callers),
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_by_key(|row| Reverse(row.times.seconds));

        let devices = devices.into_iter().map(|(id, DeviceRow { commands, timed, busy })| {
            let device = model.devices().iter().find(|&(known, _)| known == id);
            let device = device.map_or(format!("device {id}"), |(_, device)| device.to_string());
            DeviceTime { device, commands, timed, busy: (timed > 0).then(|| Nanos(busy.total())) }
        });
        let mut stats = Stats {
            trace: trace.path().display().to_string(),
            seconds,
            calls: functions.iter().map(|row| row.calls).fold(0, u64::saturating_add),
            processes: model.processes().count() as u64,
            split: Split::of(&shares, dearest.map(|(function, _)| function.name())),
            devices: devices.collect(),
            functions,
            kernels,
            transfers: transfers.report(callers),
            advice,
            not_known: Vec::new(),
        };
        stats.note_gaps(trace, model, self.was_timed);
        stats.not_known.extend(advice_gaps);
        stats
    }
}

impl ProcessState {
    #[inline]
    fn enter(&mut self, step: &Step, call: &Call, totals: &mut Totals) {
        let lane = step.event.lane;
        if let Some(place) = self.waits.iter().position(|wait| wait.lane == lane) {
            let wait = self.waits.remove(place);
            totals.splitter.split(&wait, &mut self.commands, &mut totals.shares);
        }
        if !self.polls.is_empty() && !is_poll(call) && call.function != Function::clFlush {
            self.end_polls(lane, Vec::new(), totals);
        }
        match call.outcome {
            Outcome::Lost => drop(totals.count(step, call)),
            _ => totals.clock.enter(call.id),
        }
        if call.action() == Action::SetArg {
            return;
        }
        totals.advisor.enter(step, call, totals.clock.outside);
        if let Some(Effect::Submitted(command)) = step.effects.first()
            && call.error().is_none()
        {
            self.submit(step, command, totals);
        }
        self.note_unawaited(step);
    }

    fn submit(&mut self, step: &Step, command: &Command, totals: &mut Totals) {
        let call = &command.call;
        let (subject, size, is_first) = match (command.work, TransferKind::of(command)) {
            (Work::Launch | Work::Run | Work::Native, _) => {
                let (row, is_first) = totals.kernels.count(command);
                let items = command.launches.first().map_or(1, |launch| launch.items().1);
                // What a user event holds back is late for that reason.
                (Subject::Kernel(row), items, is_first && command.position().is_some())
            }
            (_, Some(kind)) => {
                let bytes = command.accesses.first().map_or(0, |access| access.layout.bytes());
                (Subject::Transfer(kind), bytes, false)
            }
            _ => (Subject::Other, 0, false),
        };
        if let Some(device) = command.device.filter(|_| subject != Subject::Other) {
            totals.devices.entry(device).or_default().commands += 1;
        }
        let mut tracked = Tracked {
            id: call.id,
            exited: call.entered().saturating_add(calls_and_time(call, u64::MAX).1),
            site: step.site(call),
            device: command.device,
            subject,
            size,
            is_first,
            progress: Progress::Pending,
            ran: None,
            estimate: None,
            in_call: 0.0,
            waited: 0.0,
            latency: 0.0,
            guessed: 0.0,
            shares_compilation: false,
            marks: Marks::default(),
        };
        totals.advisor.submit(step, command, &mut tracked, &mut self.commands);
        self.commands.push(tracked);
        while let Some(finished) = self.commands.pop_finished() {
            self.finish(&finished, totals);
        }
    }

    #[inline]
    fn exit(&mut self, step: &Step, call: &Call, totals: &mut Totals) {
        let share = totals.clock.exit(call.id);
        let (calls, duration) = totals.count(step, call);
        let (action, now) = (call.action(), step.event.time);
        if blocks(call) {
            let has_returned = call.returned().is_some();
            let commands = match has_returned {
                true => self.awaited_by(step, call),
                false => step.process.pending().map(|(it, _)| it.call.id).collect(),
            };
            let (lane, start) = (step.event.lane, call.entered());
            self.add_wait(Wait { lane, start, end: now, share, commands, has_returned }, totals);
            self.note_ends(step, totals);
            return totals.advisor.wait(step, call, share);
        }
        if action.runs_compiler() {
            totals.shares.builds += share;
        } else if is_poll(call) {
            return self.poll(step, call, (calls, share), totals);
        } else {
            totals.shares.other_calls += share;
            totals.functions[usize::from(call.function.0)].other_share += share;
        }
        match action {
            Action::SetArg => return,
            Action::Enqueue(_) => {
                self.commands.find(call.id).into_iter().for_each(|it| it.in_call = share)
            }
            _ if action.creates_memory()
                && call.succeeded()
                && call.args().int(Arg::flags) & CL_MEM_COPY_HOST_PTR != 0 =>
            {
                let bytes = call.args().requested_size().unwrap_or(0);
                totals.transfers.add(
                    TransferKind::Creation,
                    step.site(call),
                    bytes,
                    Some(duration),
                );
            }
            _ => {}
        }
        self.note_unawaited(step);
        totals.advisor.exit(step, call, share);
    }

    /// What has ended during a wait that returns.
    fn awaited_by(&self, step: &Step, call: &Call) -> Vec<CallId> {
        let mut commands: Vec<_> = step.completed().map(|it| it.call.id).collect();
        let queue = call.args().queue();
        if queue.is_some() || commands.is_empty() {
            let meanwhile = self.ends.iter().rev().take_while(|&&(time, ..)| time > call.entered());
            let awaited = meanwhile.filter(|&&(_, own, _)| queue.is_none() || own == queue);
            commands.extend(awaited.map(|&(.., id)| id).filter(|id| id.1 < call.entered()));
        }
        commands
    }

    fn note_ends(&mut self, step: &Step, totals: &Totals) {
        if totals.clock.has_open_calls() {
            self.ends.extend(step.completed().map(|it| (step.event.time, it.queue, it.call.id)));
            self.ends.drain(..self.ends.len().saturating_sub(ENDS_KEPT));
        }
    }

    fn poll(&mut self, step: &Step, call: &Call, (polls, share): (u64, f64), totals: &mut Totals) {
        let (lane, outside) = (step.event.lane, totals.clock.outside);
        if self.polls.len() == THREADS_KEPT {
            self.end_polls(self.polls[0].lane, Vec::new(), totals);
        }
        let place = self.polls.iter().position(|it| it.lane == lane).unwrap_or_else(|| {
            let (site, start, outside) = (step.site(call), call.entered(), [outside; 2]);
            self.polls.push(PollLoop {
                lane,
                site,
                polls: 0,
                start,
                end: 0,
                in_calls: 0.0,
                outside,
            });
            self.polls.len() - 1
        });
        let polling = &mut self.polls[place];
        polling.polls = polling.polls.saturating_add(polls);
        polling.in_calls += share;
        (polling.end, polling.outside[1]) = (step.event.time, outside);
        if !step.effects.is_empty() {
            self.end_polls(lane, step.completed().map(|it| it.call.id).collect(), totals);
            totals.advisor.follow_completions(step);
        }
    }

    /// The repeats have no records, so their time has passed as the program's own.
    fn repeat_poll(&mut self, step: &Step, repeated: &Repeated, totals: &mut Totals) {
        if let Some(row) = totals.functions.get_mut(usize::from(repeated.function)) {
            row.durations.add(repeated.count, repeated.nanoseconds);
        }
        if let Some(polling) = self.polls.iter_mut().find(|it| it.lane == step.event.lane) {
            polling.polls = polling.polls.saturating_add(repeated.count);
            (polling.end, polling.outside[1]) = (step.event.time, totals.clock.outside);
        }
    }

    /// A thread that spins is waiting, also between its calls.
    fn end_polls(&mut self, lane: u32, commands: Vec<CallId>, totals: &mut Totals) {
        let Some(place) = self.polls.iter().position(|it| it.lane == lane) else { return };
        let polling = self.polls.remove(place);
        if !polling.is_spinning() {
            totals.shares.other_calls += polling.in_calls;
            for id in commands {
                self.commands.find(id).into_iter().for_each(|it| it.progress = Progress::Over);
            }
            return;
        }
        let between = (polling.outside[1] - polling.outside[0].max(totals.spun_until)).max(0.0);
        totals.spun_until = totals.spun_until.max(polling.outside[1]);
        totals.shares.program -= between;
        let (start, end, share) = (polling.start, polling.end, polling.in_calls + between);
        // A query has no caller in the trace, so the line is that of the command.
        let awaited = commands.last().and_then(|&id| self.commands.find(id));
        totals.advisor.spin(&polling, awaited.map_or(polling.site, |it| it.site), share);
        self.add_wait(Wait { lane, start, end, share, commands, has_returned: true }, totals);
    }

    fn add_wait(&mut self, wait: Wait, totals: &mut Totals) {
        if self.waits.len() == THREADS_KEPT {
            totals.splitter.split(&self.waits.remove(0), &mut self.commands, &mut totals.shares);
        }
        self.waits.push(wait);
    }

    #[inline]
    fn note_unawaited(&mut self, step: &Step) {
        for command in step.completed() {
            self.commands
                .find(command.call.id)
                .into_iter()
                .for_each(|it| it.progress = Progress::Over);
        }
    }

    fn time(&mut self, timing: &Timing, now: u64, totals: &mut Totals) -> Option<()> {
        let command = self.commands.find(timing.call).filter(|it| it.ran.is_none())?;
        let ran = self.clocks.place(command.device, timing, command.exited, now)?;
        command.ran = Some(ran);
        if command.subject != Subject::Other {
            let device = totals.devices.get_mut(&command.device?)?;
            device.timed += 1;
            device.busy.add(ran);
        }
        Some(())
    }

    fn finish(&mut self, command: &Tracked, totals: &mut Totals) {
        let mut idle = 0;
        if let Some([start, end]) = command.ran {
            let until = self.ran_until.entry(command.device).or_default();
            idle = start.saturating_sub(command.id.1.max(*until));
            *until = end.max(*until);
        }
        let mut compilation = 0.0;
        match command.subject {
            Subject::Kernel(row) => {
                compilation = totals.kernels.add(row, command, idle, &mut totals.shares);
            }
            Subject::Transfer(kind) => {
                totals.shares.transfers += command.waited;
                totals.transfers.add(kind, command.site, command.size, command.duration());
            }
            Subject::Other => {}
        }
        totals.advisor.finish(command, compilation);
    }

    #[cold]
    fn end(mut self, step: &Step, totals: &mut Totals) {
        while let Some(polling) = self.polls.first() {
            let pending = step.process.pending().map(|(it, _)| it.call.id).collect();
            self.end_polls(polling.lane, pending, totals);
        }
        for call in step.process.unfinished.iter().rev() {
            self.exit(step, call, totals);
        }
        totals.shares.other_calls += self.polls.iter().map(|it| it.in_calls).sum::<f64>();
        for wait in std::mem::take(&mut self.waits) {
            totals.splitter.split(&wait, &mut self.commands, &mut totals.shares);
        }
        while let Some(command) = self.commands.pop() {
            self.finish(&command, totals);
        }
        totals.advisor.end(step);
    }
}

impl Totals {
    /// Adds a call to its function's row, and returns what it has added.
    #[inline]
    fn count(&mut self, step: &Step, call: &Call) -> (u64, u64) {
        let id = usize::from(call.function.0);
        if id >= self.functions.len() {
            self.functions.resize_with(id + 1, FunctionRow::default);
        }
        let (calls, duration) = calls_and_time(call, step.event.time);
        self.functions[id].durations.add(calls, duration);
        self.functions[id].lines.add(step.site(call), duration as f64);
        (calls, duration)
    }
}
