//! Data or work is on one device where it belongs on another.

mod bounce;
mod crowd;
mod misplaced;
mod stray;

use super::{Check, Rule};
use crate::AnalysisReport;
use crate::run::{MergedRun, TraceStep};

pub(super) const RULE: Rule =
    Rule { name: "wrong-device", explanation: include_str!("explanation.md") };

/// Less than this costs too little to mention.
const THRESHOLD: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct WrongDevice {
    strays: stray::Strays,
    bounces: bounce::Bounces,
    crowds: crowd::Crowds,
    misplacements: misplaced::Misplacements,
}

impl Check for WrongDevice {
    fn observe(&mut self, step: &TraceStep) {
        self.misplacements.observe(step);
        if step.effects.is_empty() && step.ended().is_none() {
            return;
        }
        self.strays.observe(step);
        self.bounces.observe(step);
        self.crowds.observe(step);
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let before = report.findings.len();
        report.findings.extend(self.strays.findings());
        report.findings.extend(self.bounces.findings());
        report.findings.extend(self.crowds.findings(run));
        let are_calls_right = report.findings.len() == before;
        report.findings.extend(self.misplacements.findings(run, are_calls_right));
        let has_choice = run.residency.pools().len() > 1;
        let is_used = run.residency.pools().iter().any(|pool| pool.peak_allocated() >= THRESHOLD);
        let is_known =
            !are_calls_right || run.recordings.iter().all(|it| it.trace.flaws().is_empty());
        report.calls_place_rightly = (has_choice && is_used && is_known).then_some(are_calls_right);
    }
}
