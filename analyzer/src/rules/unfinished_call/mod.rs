//! A process died or hung inside a call, or with commands pending.

mod memory;

use std::rc::Rc;

use cltape_format::Outcome;
use cltape_format::facts::End;
use cltape_model::Command;
use cltape_model::residency::{ProcessId, ran_out_of_memory};
use cltape_model::text::Count;
use rustc_hash::FxHashSet;

use super::death::{self, was_asked_to_stop};
use super::{
    Check, Rule, allocation_too_large, context_mismatch, oversubscription, private_array,
    use_after_release,
};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity};

pub const RULE: Rule =
    Rule { name: "unfinished-call", explanation: include_str!("explanation.md") };

/// What they find in a process can bring it down inside a call.
const CAUSES: [&Rule; 3] =
    [&allocation_too_large::RULE, &context_mismatch::RULE, &use_after_release::RULE];

const CALLS_SHOWN: usize = 3;

#[derive(Default)]
pub(super) struct UnfinishedCallCheck {
    /// The processes whose main thread never left a call.
    stuck_in_main: FxHashSet<ProcessId>,
    /// The processes in which a call has failed for want of memory.
    short_of_memory: FxHashSet<ProcessId>,
    cases: Vec<Case>,
}

struct Case {
    process: ProcessId,
    is_memory_exhausted: bool,
    /// Its message lacks the subject, so that those of several processes can be compared.
    finding: Finding,
}

/// A process at its end.
struct LastMoment<'a> {
    step: &'a TraceStep<'a>,
    end: End,
    /// Each with whether it waits for a user event.
    pending: Vec<(&'a Rc<Command>, bool)>,
    /// Whether it may only seem to have ended, since its trace is still being written.
    is_live: bool,
}

impl Check for UnfinishedCallCheck {
    fn observe(&mut self, step: &TraceStep) {
        let facts = &step.process.facts;
        if step.entered().is_some_and(|call| call.outcome == Outcome::Unfinished)
            && step.event.thread == facts.main_thread.unwrap_or(facts.pid.into())
        {
            self.stuck_in_main.insert(step.id);
        }
        if step.entered().is_some_and(|call| ran_out_of_memory(call)) {
            self.short_of_memory.insert(step.id);
        }
        let Some(end) = step.ended() else { return };
        let is_live = end == End::default() && step.trace.is_live();
        let moment = LastMoment { step, end, pending: step.process.pending().collect(), is_live };
        let in_main = self.stuck_in_main.remove(&step.id);
        let has_run_out = self.short_of_memory.remove(&step.id);
        if let Some(severity) = severity(&moment, in_main) {
            let mut finding = describe(&moment, severity);
            explain(&mut finding, &moment);
            let is_memory_exhausted = memory::account(&mut finding, step, has_run_out);
            self.cases.push(Case { process: step.id, is_memory_exhausted, finding });
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let mut folded = Repeats::default();
        for mut case in self.cases.into_iter().filter(|case| covers_death(run, case.process)) {
            folded.add((case.finding.severity, case.finding.message.clone()), || {
                case.point_to_cause(&report.findings);
                death::of(run, case.process, case.finding)
            });
        }
        report.findings.extend(folded.findings());
    }
}

/// Whether this rule reports the death of a process. Where part of a trace is missing, so may be
/// the calls that waited for its commands.
pub(super) fn covers_death(run: &MergedRun, id: ProcessId) -> bool {
    run.process(id).is_some_and(|process| {
        !process.unfinished.is_empty() || run.is_whole(id) && process.pending().next().is_some()
    })
}

fn severity(moment: &LastMoment, in_main: bool) -> Option<Severity> {
    let LastMoment { step, end, ref pending, is_live } = *moment;
    let calls = &step.process.unfinished;
    if calls.is_empty() && pending.is_empty() {
        return None;
    }
    let error_if = |is_certain| Some(if is_certain { Severity::Error } else { Severity::Warning });
    let in_call = !calls.is_empty();
    match end {
        End { timed_out: true, .. } => Some(Severity::Error),
        _ if was_asked_to_stop(end) => {
            let waited = calls.first().map(|call| step.event.time.saturating_sub(call.entered()));
            error_if(waited >= Some(End::LONG_WAIT))
        }
        End { signal: Some(_), .. } => Some(Severity::Error),
        End { replaced: true, .. } | End { exit_code: Some(0), .. } => {
            in_call.then_some(Severity::Note)
        }
        // The main thread cannot have returned, so a driver or a watchdog gave up.
        End { exit_code: Some(_), .. } if in_main => Some(Severity::Error),
        End { exit_code: Some(_), .. } => in_call.then_some(Severity::Note),
        _ if is_live => in_call.then_some(Severity::Note),
        _ if in_call => error_if(in_main),
        _ if pending.iter().all(|(command, _)| command.launches.is_empty()) => None,
        _ => Some(Severity::Warning),
    }
}

fn describe(moment: &LastMoment, severity: Severity) -> Finding {
    let LastMoment { step, end, ref pending, is_live } = *moment;
    let calls = &step.process.unfinished;
    let in_flight = match step.process.in_flight() {
        none if none.is_empty() && !end.is_crash() => step.process.held_back(),
        running => running,
    };
    let mut message = if is_live { "may still be running".into() } else { end.to_string() };
    if let Some(call) = calls.first() {
        message += &format!(" inside {}", call.function);
    }
    if !in_flight.is_empty() {
        message += &format!(" with {in_flight} in flight");
    } else if !pending.is_empty() {
        message += " with commands pending";
    }
    let mut finding = Finding::new(&RULE, severity, message);
    for call in calls.iter().take(CALLS_SHOWN) {
        finding.cite(step.site(call), if is_live { "has not returned" } else { "never returns" });
    }
    if let Some((oldest, _)) = pending.first().filter(|_| in_flight.is_empty()) {
        finding.cite(step.site(&oldest.call), "is not known to have finished");
    }
    finding.name_in_flight(step, in_flight);
    finding
}

impl Case {
    fn point_to_cause(&mut self, earlier: &[Finding]) {
        let explains = |other: &&Finding| match other.rule {
            rule if rule == private_array::RULE.name => {
                let mut kernels = self.finding.in_flight.kernels().iter();
                kernels.any(|it| Some(&it.kernel) == other.kernel.as_ref())
            }
            rule if CAUSES.iter().any(|it| it.name == rule) => {
                other.sites.iter().any(|site| site.process_id() == self.process)
            }
            rule => rule == oversubscription::RULE.name && self.is_memory_exhausted,
        };
        let Some(cause) = death::gravest(earlier.iter().filter(explains)) else { return };
        let finding = &mut self.finding;
        let is_likely = cause.severity == Severity::Error;
        death::point_to(cause, is_likely, finding);
        if is_likely {
            finding.kernel = cause.kernel.clone().or(finding.kernel.take());
        }
    }
}

fn explain(finding: &mut Finding, moment: &LastMoment) {
    let LastMoment { step, end, ref pending, is_live } = *moment;
    let is_idle = finding.in_flight.is_empty();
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
        let is_all_seen = !is_live && step.trace.flaws().is_empty();
        let unset = if is_all_seen { "nobody set" } else { "is not set as far as the trace goes" };
        finding.note(format!("the command of call {call} waits for a user event that {unset}"));
    }
    let has_suspects = end.is_crash() && is_idle && step.overruns.cite(step, finding);
    let help = match gated {
        _ if is_live => "analyze the trace again later; if the same call is still open, it hangs",
        _ if finding.severity == Severity::Note => {
            "join the threads that use OpenCL before the process ends"
        }
        Some(_) if !end.is_crash() => {
            "call clSetUserEventStatus on every path, and before waiting for the commands"
        }
        _ if finding.in_flight.only().is_some() => {
            "check the kernel for accesses out of bounds and for endless loops; if it has none, \
             replay the trace on another device to see whether the driver is at fault"
        }
        _ if !is_idle => {
            "check the kernels for accesses out of bounds and for endless loops; `cltape reduce` \
             finds the launch, on a device that fails again"
        }
        _ if has_suspects => {
            "check the pointers and sizes that these calls were given, and with `cltape \
             sanitize` the kernels' accesses; if all are right, the driver may be at fault"
        }
        _ => {
            "check the pointers and sizes that these calls were given; if they are right, replay \
             the trace on another device to see whether the driver is at fault"
        }
    };
    finding.help = Some(help.into());
}
