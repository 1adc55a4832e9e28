//! A process crashed, was killed or timed out, and `unfinished-call` does not cover it.

use cltape_format::facts::End;
use cltape_model::Process;
use cltape_model::residency::ProcessId;
use cltape_model::text::{Size, list};

use super::death::{self, SIGKILL, was_asked_to_stop};
use super::{
    Check, Rule, allocation_too_large, context_mismatch, failed_call, host_memory_race,
    oversubscription, unfinished_call, use_after_release,
};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity};

pub(super) const RULE: Rule =
    Rule { name: "process-died", explanation: include_str!("process_died.md") };

/// What they find can bring a program down after its calls have returned.
const CAUSES: [&Rule; 6] = [
    &allocation_too_large::RULE,
    &context_mismatch::RULE,
    &failed_call::RULE,
    &host_memory_race::RULE,
    &oversubscription::RULE,
    &use_after_release::RULE,
];

#[derive(Default)]
pub(super) struct ProcessDied {
    deaths: Vec<Death>,
    /// The processes of which only that they ended is known.
    vanished: Vec<ProcessId>,
}

struct Death {
    process: ProcessId,
    end: End,
    /// Its message lacks the subject, so that those of several processes can be compared.
    finding: Finding,
}

impl Check for ProcessDied {
    fn observe(&mut self, step: &TraceStep) {
        let Some(end) = step.ended() else { return };
        if end == End::default() && !step.trace.is_live() {
            self.vanished.push(step.id);
        }
        if !end.timed_out && end.signal.is_none() {
            return;
        }
        let severity = if was_asked_to_stop(end) { Severity::Warning } else { Severity::Error };
        let mut finding = Finding::new(&RULE, severity, end.to_string());
        if let Some(call) = &step.process.last_call {
            let seconds = step.event.time.saturating_sub(step.process.last_active) as f64 / 1e9;
            let role = format!("is its last recorded call, {seconds:.2} s before its end");
            finding.cite(step.site(call), role);
        }
        // Reading the suspects' sources takes a while, and is of no use to a covered death.
        let is_idle = step.process.unfinished.is_empty() && step.process.pending().next().is_none();
        let has_suspects = end.is_crash() && is_idle && step.overruns.cite(step, &mut finding);
        finding.help = Some(help(end, has_suspects).into());
        self.deaths.push(Death { process: step.id, end, finding });
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let mut folded = Repeats::default();
        for mut death in self.deaths {
            if unfinished_call::covers_death(run, death.process) {
                continue;
            }
            death.explain(run, &report.findings);
            let Death { process, finding, .. } = death;
            folded.add((finding.severity, finding.message.clone()), || {
                death::of(run, process, finding)
            });
        }
        report.findings.extend(folded.findings());
        // The report says of a partial trace that its end is missing.
        let vanished = self.vanished.into_iter().filter(|&id| run.is_whole(id));
        let names = list(vanished.map(|id| run.describe_process(id)), 4);
        if !names.is_empty() {
            report.gap(&RULE, format!("the trace does not say how {names} ended"));
        }
    }
}

fn help(end: End, has_suspects: bool) -> &'static str {
    match end {
        End { timed_out: true, .. } => {
            "if it needs longer, raise --timeout; if it hangs, a debugger shows where"
        }
        _ if has_suspects => {
            "`cltape sanitize` names a kernel's accesses out of bounds; if there are none, \
             run the program under valgrind, which also finds a read into too small an array"
        }
        _ if end.is_crash() => {
            "run the program under a debugger or valgrind, which also finds a read into too small \
             an array"
        }
        _ if was_asked_to_stop(end) => "if that was meant, pass --allow process-died",
        _ => "find out who ended it: a person, its parent, a job scheduler, or the system",
    }
}

impl Death {
    fn explain(&mut self, run: &MergedRun, earlier: &[Finding]) {
        let Self { process, end, ref mut finding } = *self;
        if run.is_whole(process) {
            finding.message += " outside any OpenCL call";
        } else {
            finding.note("the trace is incomplete, so what the process did last may be missing");
        }
        if end.signal == Some(SIGKILL) && !end.timed_out {
            match (end.windows_status, run.host_peak(process)) {
                (Some(_), _) if has_successful_parent(run, process) => {
                    finding.severity = Severity::Warning;
                    finding.note("its parent then exited with status 0, and may have stopped it");
                }
                (None, Some(resident)) => finding.note(format!(
                    "Linux also sends SIGKILL when the host runs out of memory; the process was \
                     seen to hold {}",
                    Size(resident)
                )),
                _ => {}
            }
        }
        let explains = |other: &&Finding| {
            CAUSES.iter().any(|rule| rule.name == other.rule)
                && other.severity == Severity::Error
                && other.sites.iter().any(|site| site.process_id() == process)
        };
        let cause = death::gravest(earlier.iter().filter(explains));
        if let Some(cause) = cause.filter(|_| end.is_crash()) {
            // Nothing but their order ties the two together.
            death::point_to(cause, false, finding);
        }
    }
}

/// Whether its parent was recorded, and exited with status 0.
fn has_successful_parent(run: &MergedRun, id: ProcessId) -> bool {
    let Some(Process { facts: child, .. }) = run.process(id) else { return false };
    run.recordings[id.trace].model.processes().any(|(_, Process { facts, end, .. })| {
        (facts.pid, &facts.host) == (child.parent_pid, &child.host)
            && end.is_some_and(|end| end.exit_code == Some(0))
    })
}
