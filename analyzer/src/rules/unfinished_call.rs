//! A process died or hung inside a call, or with commands pending.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_format::Outcome;
use cltape_format::facts::End;
use cltape_model::residency::{Pool, ProcessId};
use cltape_model::text::{Count, Size};
use cltape_model::{Command, Launch};
use rustc_hash::FxHashSet;

use super::{
    Check, Rule, allocation_too_large, context_mismatch, oversubscription, private_array, start,
    use_after_release,
};
use crate::run::{Run, Step, describe_device};
use crate::text::list;
use crate::{Finding, Launched, Report, Severity, Standing};

pub(super) const RULE: Rule = Rule {
    name: "unfinished-call",
    explanation: include_str!("unfinished_call.md"),
    start: start::<UnfinishedCall>,
};

const CALLS_SHOWN: usize = 3;
const KERNELS_SHOWN: usize = 4;
/// A call that is interrupted sooner than this, in nanoseconds, may well have been on its way.
const PATIENCE: u64 = 1_000_000_000;

#[derive(Default)]
struct UnfinishedCall {
    /// The processes whose main thread never left a call.
    stuck_in_main: FxHashSet<ProcessId>,
    cases: Vec<Case>,
}

struct Case {
    process: ProcessId,
    end: End,
    is_in_call: bool,
    is_memory_exhausted: bool,
    /// Every kernel in flight.
    kernels: BTreeSet<Rc<str>>,
    /// Its message lacks the subject, so that those of several processes can be compared.
    finding: Finding,
}

/// A pending command, and whether it waits for a user event.
type Pending<'a> = (&'a Rc<Command>, bool);

impl Check for UnfinishedCall {
    fn observe(&mut self, step: &Step) {
        let facts = &step.process.facts;
        if step.entered().is_some_and(|call| call.outcome == Outcome::Unfinished)
            && step.event.thread == facts.main_thread.unwrap_or(facts.pid.into())
        {
            self.stuck_in_main.insert(step.id);
        }
        let Some(end) = step.ended() else { return };
        let pending: Vec<_> = step.process.pending().collect();
        let in_main = self.stuck_in_main.remove(&step.id);
        if let Some(severity) = severity(step, end, &pending, in_main) {
            self.cases.push(Case::new(step, end, &pending, severity));
        }
    }

    fn conclude(self: Box<Self>, run: &Run, report: &mut Report) {
        let mut folded = BTreeMap::<_, Finding>::new();
        for mut case in self.cases {
            if !case.is_in_call && !run.is_whole(case.process) {
                // The calls that waited for its commands may be in the part that is missing.
                if case.end == End::default() {
                    continue;
                }
                case.finding.severity = case.finding.severity.min(Severity::Warning);
                case.finding.note("the trace is incomplete, so these commands may have finished");
            }
            let key = (case.finding.severity, case.finding.message.clone());
            folded.entry(key).and_modify(|finding| finding.count += 1).or_insert_with(|| {
                case.point_to_cause(&report.findings);
                let message =
                    format!("{} {}", run.describe_process(case.process), case.finding.message);
                Finding { message, ..case.finding }
            });
        }
        report.findings.extend(folded.into_values());
    }
}

fn severity(step: &Step, end: End, pending: &[Pending], in_main: bool) -> Option<Severity> {
    const SIGHUP: i32 = 1;
    const SIGINT: i32 = 2;
    const SIGPIPE: i32 = 13;
    const SIGTERM: i32 = 15;
    let calls = &step.process.unfinished;
    if calls.is_empty() && pending.is_empty() {
        return None;
    }
    let error_if = |is_certain| Some(if is_certain { Severity::Error } else { Severity::Warning });
    let in_call = !calls.is_empty();
    match end {
        End { timed_out: true, .. } => Some(Severity::Error),
        // These ask a process to stop, which people also do to one that works.
        End { signal: Some(SIGHUP | SIGINT | SIGPIPE | SIGTERM), .. } => {
            let waited = calls.first().map(|call| step.event.time.saturating_sub(call.entered()));
            error_if(waited >= Some(PATIENCE))
        }
        End { signal: Some(_), .. } => Some(Severity::Error),
        End { replaced: true, .. } | End { exit_code: Some(0), .. } => {
            in_call.then_some(Severity::Note)
        }
        // The main thread cannot have returned, so a driver or a watchdog gave up.
        End { exit_code: Some(_), .. } if in_main => Some(Severity::Error),
        End { exit_code: Some(_), .. } => in_call.then_some(Severity::Note),
        _ if may_be_running(step, end) => in_call.then_some(Severity::Note),
        _ if in_call => error_if(in_main),
        _ => pending
            .iter()
            .any(|(command, _)| !command.launches.is_empty())
            .then_some(Severity::Warning),
    }
}

fn may_be_running(step: &Step, end: End) -> bool {
    end == End::default() && step.trace.is_live()
}

impl Case {
    fn new(step: &Step, end: End, pending: &[Pending], severity: Severity) -> Self {
        let (calls, launches) = (&step.process.unfinished, first_launches(pending));
        let is_live = may_be_running(step, end);
        let mut message = if is_live { "may still be running".into() } else { end.to_string() };
        if let Some(call) = calls.first() {
            message += &format!(" inside {}", call.function);
        }
        let names = list(launches.iter().map(|(_, launch)| format!("`{}`", launch.kernel.name)), 2);
        match launches.len() {
            0 if pending.is_empty() => {}
            0 => message += " with commands pending",
            1 => message += &format!(" with kernel {names} in flight"),
            _ => message += &format!(" with kernels {names} in flight"),
        }
        let mut finding = Finding::new(&RULE, severity, message);
        finding.kernel = launches.first().map(|(_, launch)| launch.kernel.name.to_string());

        for call in calls.iter().take(CALLS_SHOWN) {
            finding
                .cite(step.site(call), if is_live { "has not returned" } else { "never returns" });
        }
        for (command, launch) in launches.iter().take(KERNELS_SHOWN) {
            let launched = describe(step, command, launch);
            let role = format!("launches {launched}");
            match finding.sites.iter_mut().find(|site| site.call == command.call.number) {
                Some(site) => site.role += &format!("; it {role}"),
                None => finding.cite(step.site(&command.call), role),
            }
            finding.launches.push(launched);
        }
        if let Some((oldest, _)) = pending.first().filter(|_| launches.is_empty()) {
            finding.cite(step.site(&oldest.call), "is not known to have finished");
        }
        explain(&mut finding, end, is_live, pending);

        let mut is_memory_exhausted = false;
        for pool in step.residency.pools().iter().filter(|pool| step.evicted(pool).next().is_some())
        {
            is_memory_exhausted |= account_for_memory(&mut finding, step, pool);
        }
        let kernels = launches.iter().map(|(_, launch)| Rc::clone(&launch.kernel.name)).collect();
        let is_in_call = !calls.is_empty();
        Self { process: step.id, end, is_in_call, is_memory_exhausted, kernels, finding }
    }

    fn point_to_cause(&mut self, earlier: &[Finding]) {
        let explains = |other: &&Finding| match other.rule {
            rule if rule == private_array::RULE.name => {
                other.kernel.as_deref().is_some_and(|kernel| self.kernels.contains(kernel))
            }
            rule if [
                allocation_too_large::RULE,
                context_mismatch::RULE,
                use_after_release::RULE,
            ]
            .iter()
            .any(|it| it.name == rule) =>
            {
                other.sites.iter().any(|site| site.process_id() == self.process)
            }
            rule => rule == oversubscription::RULE.name && self.is_memory_exhausted,
        };
        let Some(cause) = earlier.iter().filter(explains).rev().max_by_key(|other| other.severity)
        else {
            return;
        };
        let finding = &mut self.finding;
        finding.cause = Some(cause.rule);
        finding.kernel = cause.kernel.clone().or(finding.kernel.take());
        let advice = format!("start with the {}[{}] in this report", cause.severity, cause.rule);
        if cause.severity == Severity::Error {
            finding.help = Some(format!("{advice}, which is the likely cause"));
        } else {
            finding.note(format!("{advice}, which may be the cause"));
        }
    }
}

/// The oldest pending launch of each kernel, led by one that the process is still enqueuing.
fn first_launches<'a>(pending: &[Pending<'a>]) -> Vec<(&'a Command, &'a Launch)> {
    let mut commands: Vec<&Command> = pending.iter().map(|&(command, _)| &**command).collect();
    commands.sort_by_key(|command| command.call.outcome != Outcome::Unfinished);
    let mut seen = FxHashSet::default();
    let launches = commands.into_iter().flat_map(|c| c.launches.iter().map(move |l| (c, l)));
    launches.filter(|(_, launch)| seen.insert(&launch.kernel.name)).collect()
}

/// Most drivers name a kernel's parameters only on request, so the source may have to.
fn describe(step: &Step, command: &Command, launch: &Launch) -> Launched {
    let objects = &step.process.objects;
    let named = step.device_of(command).and_then(|device| {
        let describe = |params: &[_]| Launched::with_params(launch, params, objects);
        step.sources.with_params(step.trace, &launch.kernel, device, describe).ok()
    });
    named.unwrap_or_else(|| Launched::new(launch, objects))
}

fn explain(finding: &mut Finding, end: End, is_live: bool, pending: &[Pending]) {
    if pending.len() > finding.launches.len().max(1) {
        let commands = Count(pending.len() as u64, "command");
        finding.note(format!("in all, {commands} had not been seen to finish"));
    }
    if is_live {
        finding.note("the trace was still being written when it was read");
    } else if end == End::default() {
        finding.note(
            "it may have died, left through _exit, or still been running when the trace was read",
        );
    }
    let gated = pending.iter().find(|(_, is_gated)| *is_gated);
    if let Some((command, _)) = gated {
        let call = command.call.number;
        finding.note(format!("the command of call {call} waits for a user event that nobody set"));
    }
    let help = match (gated, finding.launches.is_empty()) {
        _ if is_live => "analyze the trace again later; if the same call is still open, it hangs",
        _ if finding.severity == Severity::Note => {
            "join the threads that use OpenCL before the process ends"
        }
        (Some(_), _) => {
            "call clSetUserEventStatus on every path, and before waiting for the commands"
        }
        (None, false) => {
            "check the kernel for accesses out of bounds and for endless loops; if it has none, \
             replay the trace on another device to see whether the driver is at fault"
        }
        (None, true) => {
            "check the pointers and sizes that these calls were given; if they are right, replay \
             the trace on another device to see whether the driver is at fault"
        }
    };
    finding.help = Some(help.into());
}

/// Says how full a device was when the process ended. Returns whether it was overfull.
fn account_for_memory(finding: &mut Finding, step: &Step, pool: &Pool) -> bool {
    let Some(memory) = pool.device.memory else { return false };
    let (used, device) = (step.demand(pool), describe_device(&pool.device));
    if finding.bytes.is_none() {
        finding.set_bytes("resident", used, Standing::Estimated);
        finding.set_limit("device memory", memory, Standing::Reported);
    }
    let sizes = || step.evicted(pool).filter_map(|resident| resident.allocation()?.size);
    let mut note = format!(
        "memory was {}exhausted: the recorded processes held {} of {} on {device}",
        if used > memory { "" } else { "not " },
        Size(used),
        Size(memory)
    );
    if let Some((largest, limit)) = sizes().max().zip(pool.device.max_allocation) {
        let count = Count(sizes().count() as u64, "allocation");
        note += &format!(
            "; this one had {count} of at most {}, where {} is allowed",
            Size(largest),
            Size(limit)
        );
    }
    finding.note(note);
    used > memory
}
