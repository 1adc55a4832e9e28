//! A launch takes nearly as long as the device's watchdog allows, or longer.

mod backlog;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use cltape_format::api::Action;
use cltape_format::facts::Timing;
use cltape_format::read::EventKind;
use cltape_format::record::Fact;
use cltape_format::{Call, CallId, Outcome};
use cltape_model::driver::{Known, Watchdog};
use cltape_model::residency::ProcessId;
use cltape_model::text::Count;
use cltape_model::{Command, Device, DeviceId, Effect, InFlight, KernelLaunches};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Check, Rule};
use crate::handles::is_wait;
use crate::run::{MergedRun, TraceStep, total};
use crate::{AnalysisReport, Finding, Severity, Site};
use backlog::Backlog;

pub(crate) const RULE: Rule =
    Rule { name: "long-kernel", explanation: include_str!("explanation.md") };

/// Device times come late, and nothing says whether they will. So many launches wait for theirs.
const LAUNCHES_KEPT: usize = 1 << 16;
/// Below any watchdog's time. A shorter wait is not looked into.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// Transfers that share a wait are taken to be this slow, so that no launch is blamed for them.
const NANOS_PER_BYTE: u64 = 1;

#[derive(Default)]
pub(super) struct LongKernel {
    /// The latest launches on devices with a watchdog, by time of entry, lane and trace.
    recent: BTreeMap<(u64, u32, usize), SlowKernel>,
    /// When each process last set a user event. A wait before that was not the device's doing.
    last_gate: FxHashMap<ProcessId, u64>,
    timed: FxHashSet<ProcessId>,
    /// By process, device, and whether the device measured the times.
    backlogs: BTreeMap<(ProcessId, DeviceId, bool), Backlog>,
    /// By device and kernels.
    found: BTreeMap<(String, Vec<String>), Overrun>,
}

struct SlowKernel {
    site: Site,
    /// Where several share a time, any of them may have taken it.
    kernels: InFlight,
    device: Rc<Device>,
    watchdog: &'static Known<Watchdog>,
}

struct Overrun {
    launch: SlowKernel,
    evidence: TimingEvidence,
    time: Duration,
    /// The wait that the time was shared out of, and among how many launches.
    wait: Option<(Site, u64)>,
    count: u64,
}

/// The weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TimingEvidence {
    Wait,
    DeviceTime,
    EndlessWait,
    FailedWait,
}

impl Check for LongKernel {
    fn observe(&mut self, step: &TraceStep) {
        match &step.event.kind {
            EventKind::Enter(call) => self.enter(step, call),
            EventKind::Exit(call) if call.succeeded() && !step.effects.is_empty() => {
                let done = step.effects.iter().filter_map(|effect| match effect {
                    Effect::Completed(command) => Some(&**command),
                    _ => None,
                });
                self.estimate(step, call, step.event.time, TimingEvidence::Wait, || done.collect());
            }
            EventKind::Ended(_) => {
                if let Some(call) = step.process.unfinished.iter().find(|call| is_wait(call)) {
                    let evidence = TimingEvidence::EndlessWait;
                    self.estimate(step, call, step.event.time, evidence, || in_flight(step));
                }
            }
            _ => {}
        }
        if let Some(Fact::Timing(timing)) = step.fact() {
            self.measure(step, timing);
        }
    }

    fn conclude(mut self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        for mut backlog in std::mem::take(&mut self.backlogs).into_values() {
            backlog.take().into_iter().for_each(|batch| self.add(batch));
        }
        // Device times overrule a wait, which also holds the time that a driver takes to compile.
        let stands = |overrun: &Overrun| {
            overrun.evidence != TimingEvidence::Wait
                || !self.timed.contains(&overrun.launch.site.process_id())
        };
        report.findings.extend(self.found.into_values().filter(stands).map(Overrun::finding));
    }
}

fn in_flight<'a>(step: &TraceStep<'a>) -> Vec<&'a Command> {
    step.process.pending().filter(|(_, is_gated)| !is_gated).map(|(c, _)| &**c).collect()
}

impl LongKernel {
    fn enter(&mut self, step: &TraceStep, call: &Call) {
        if call.action() == Action::SetUserEvent {
            self.last_gate.insert(step.id, step.event.time);
        }
        let evidence = TimingEvidence::FailedWait;
        if let Outcome::Returned { time, .. } = call.outcome
            && call.error().is_some()
            && is_wait(call)
            && self.estimate(step, call, time, evidence, || in_flight(step)).is_some()
        {
            step.claim(&RULE);
        }
        if let Some(suspect) = step.accepted.and_then(|(command, _)| SlowKernel::of(step, command))
        {
            self.recent.insert((call.id.1, call.id.0, step.id.trace), suspect);
            if self.recent.len() > LAUNCHES_KEPT {
                self.recent.pop_first();
            }
        }
    }

    fn measure(&mut self, step: &TraceStep, timing: &Timing) {
        self.timed.insert(step.id);
        let CallId(lane, entered) = timing.call;
        let time = Duration::from_nanos(timing.ended.saturating_sub(timing.started));
        let Some(launch) = self.recent.remove(&(entered, lane, step.id.trace)) else { return };
        let (watchdog, allowed) = (launch.watchdog, launch.allowed());
        let evidence = TimingEvidence::DeviceTime;
        let overrun = Overrun { launch, evidence, time, wait: None, count: 1 };
        if watchdog.counts_backlog {
            self.queue(overrun, timing.queued..timing.ended);
        } else if time >= allowed / 2 {
            self.add(overrun);
        }
    }

    /// Shares a wait out among its launches: one of them took at least its share.
    fn estimate<'a>(
        &mut self,
        step: &TraceStep,
        wait: &Call,
        end: u64,
        evidence: TimingEvidence,
        awaited: impl FnOnce() -> Vec<&'a Command>,
    ) -> Option<()> {
        (Duration::from_nanos(end.saturating_sub(wait.entered())) >= SHORTEST_WAIT).then_some(())?;
        let commands = awaited();
        let first = commands.iter().find_map(|command| SlowKernel::of(step, command))?;
        let kernels = commands.iter().flat_map(|command| KernelLaunches::of(command)).collect();
        let launch = SlowKernel { kernels, ..first };
        let launches = total(commands.iter().map(|command| command.launches.len() as u64));
        let moved = total(commands.iter().filter_map(|command| command.transferred()));
        let start = wait.entered().max(self.last_gate.get(&step.id).copied().unwrap_or(0));
        let nanos = end.saturating_sub(start).saturating_sub(moved.saturating_mul(NANOS_PER_BYTE));
        let wait = Some((step.site(wait), launches));
        if launch.watchdog.counts_backlog {
            let launched = commands.iter().filter(|command| !command.launches.is_empty());
            let enqueued = launched.map(|command| command.call.entered()).max()?;
            let time = Duration::from_nanos(nanos);
            return self.queue(Overrun { launch, evidence, time, wait, count: 1 }, enqueued..end);
        }
        let time = Duration::from_nanos(nanos / launches);
        // A reset comes on the dot, and the launch began a little before the wait.
        (time >= launch.allowed() * 9 / 10)
            .then(|| self.add(Overrun { launch, evidence, time, wait, count: 1 }))
    }

    /// Adds launches to their device's backlog. `Some` where their wait failed or never ended, and
    /// the backlog explains that.
    fn queue(&mut self, part: Overrun, lifetime: Range<u64>) -> Option<()> {
        let (SlowKernel { site, device, .. }, evidence) = (&part.launch, part.evidence);
        let key = (site.process_id(), device.id, evidence == TimingEvidence::DeviceTime);
        let backlog = self.backlogs.entry(key).or_default();
        let earlier = backlog.add(part, lifetime);
        let fatal = if evidence >= TimingEvidence::EndlessWait { backlog.take() } else { None };
        earlier.into_iter().for_each(|batch| self.add(batch));
        fatal.map(|batch| self.add(batch))
    }

    fn add(&mut self, mut overrun: Overrun) {
        let names = overrun.launch.kernels.kernels().iter().map(|it| it.kernel.clone());
        let key = (overrun.launch.device.identity.clone(), names.collect());
        if let Some(earlier) = self.found.remove(&key) {
            let is_alike = earlier.evidence == overrun.evidence;
            let count = earlier.count + 1;
            if (earlier.evidence, earlier.time) >= (overrun.evidence, overrun.time) {
                overrun = earlier;
            }
            overrun.count = if is_alike { count } else { overrun.count };
        }
        self.found.insert(key, overrun);
    }
}

impl SlowKernel {
    fn of(step: &TraceStep, command: &Command) -> Option<Self> {
        let device = step.device_of(command).filter(|_| !command.launches.is_empty())?;
        Some(Self {
            watchdog: device.watchdog?,
            site: step.site(&command.call),
            kernels: KernelLaunches::of(command).collect(),
            device: Rc::clone(device),
        })
    }

    fn allowed(&self) -> Duration {
        Duration::from_secs(self.watchdog.seconds)
    }
}

impl Overrun {
    fn finding(self) -> Finding {
        let SlowKernel { site, kernels, device, watchdog } = self.launch;
        let only = kernels.only();
        let launches = total(kernels.kernels().iter().map(|kernel| kernel.launches));
        let is_batch = watchdog.counts_backlog && launches > 1;
        let (subject, scope) = match only {
            _ if is_batch => (format!("a batch of {kernels}"), " for all that is queued"),
            Some(name) => (format!("one launch of kernel `{name}`"), ""),
            None => (format!("one launch among {kernels}"), ""),
        };
        let about = match self.evidence {
            TimingEvidence::DeviceTime => "",
            TimingEvidence::EndlessWait => "over ",
            TimingEvidence::Wait | TimingEvidence::FailedWait => "about ",
        };
        let message = format!(
            "{subject} takes {about}{:.2} s, where {} allows {} s{scope}",
            self.time.as_secs_f64(),
            watchdog.name,
            watchdog.seconds
        );
        let was_reset = self.evidence == TimingEvidence::FailedWait && !device.is_profile();
        let severity = if was_reset { Severity::Error } else { Severity::Warning };
        let mut finding = Finding::new(&RULE, severity, message);
        (finding.count, finding.kernel) = (self.count, only.map(String::from));
        let is_single = only.is_some() && !is_batch;
        finding.cite(site, if is_single { "launches it" } else { "launches the first of them" });
        match self.wait {
            Some((wait, launches)) => {
                finding.cite(wait, "waits for it");
                finding.note(format!(
                    "the time is estimated from a wait for {}, and may include compiling; `record \
                     --timing` has the device measure each",
                    Count(launches, "launch")
                ));
            }
            None => finding.note("the time is the device's own measurement"),
        }
        let effect = match watchdog.counts_backlog {
            true => format!("cancels what {device} has not finished so long after its submission"),
            false => format!("resets {device}, and every context on it is lost"),
        };
        finding.note(format!("the watchdog {effect} ({})", watchdog.basis));
        if device.is_profile() {
            let recorded = device.recorded().info.name();
            finding.note(format!("the launch ran on {recorded}, whose speed differs"));
        }
        let raise = watchdog.setting.as_ref().map(|setting| format!(", or raise {setting}"));
        let help = match is_batch {
            true => "wait for the queue after every few seconds of work",
            false => "split the work into shorter launches, with a global offset for each",
        };
        finding.with_help(format!("{help}{}", raise.unwrap_or_default()))
    }
}
