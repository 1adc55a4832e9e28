//! Data or work is on one device where it belongs on another.

mod bounce;
mod crowd;
mod misplaced;
mod stray;
mod wide_context;

use cltape_format::facts::End;

use super::{Check, Rule};
use crate::AnalysisReport;
use crate::run::{MergedRun, TraceState, TraceStep};

pub(crate) const RULE: Rule =
    Rule { name: "wrong-device", explanation: include_str!("explanation.md") };

/// Less than this costs too little to mention.
const THRESHOLD: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct WrongDevice {
    strays: stray::Strays,
    bounces: bounce::Bounces,
    crowds: crowd::Crowds,
    contexts: wide_context::WideContexts,
    misplacements: misplaced::Misplacements,
}

impl Check for WrongDevice {
    fn observe(&mut self, step: &TraceStep) {
        self.misplacements.observe(step);
        self.contexts.observe(step);
        if step.effects.is_empty() && step.ended().is_none() {
            return;
        }
        self.strays.observe(step);
        self.bounces.observe(step);
        self.crowds.observe(step);
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        // What is too small for a finding, or was never computed on, is not right for that.
        let is_in_doubt = self.strays.has_any() || self.bounces.has_any();
        let before = report.findings.len();
        report.findings.extend(self.strays.findings());
        report.findings.extend(self.bounces.findings());
        report.findings.extend(self.crowds.findings(run));
        report.findings.extend(self.contexts.findings(run));
        let are_calls_wrong = report.findings.len() > before;
        let are_calls_right = !are_calls_wrong && !is_in_doubt && is_all_seen(run);
        report.findings.extend(self.misplacements.findings(run, are_calls_right));

        let pools = run.residency.pools();
        let mut used = pools.iter().filter(|pool| pool.peak_allocated() >= THRESHOLD).peekable();
        let is_spread_out = used.peek().is_some()
            && used.all(|pool| self.crowds.is_well_used(pool.id, run))
            && pools.len() > 1;
        report.calls_place_rightly = if are_calls_wrong {
            Some(false)
        } else {
            (are_calls_right && is_spread_out).then_some(true)
        };
    }
}

/// Whether no call can be missing, nor anything that a call did.
fn is_all_seen(run: &MergedRun) -> bool {
    run.recordings.iter().all(|TraceState { trace, model, .. }| {
        let goes_on = model.processes().any(|(_, process)| process.end == Some(End::default()));
        trace.flaws().is_empty()
            && model.unrecorded().caveat().is_none()
            && !(goes_on && trace.is_live())
    })
}
