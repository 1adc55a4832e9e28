//! A call failed, and no other rule explains why.

mod cause;
mod empty;
mod failure;
mod history;
mod meaning;
mod nature;

use std::collections::BTreeMap;

use cltape_format::Outcome;
use cltape_format::facts::Build;
use cltape_format::record::Fact;
use cltape_model::Stamp;
use cltape_model::residency::ProcessId;
use cltape_model::text::Count;
use rustc_hash::FxHashMap;

use super::{Check, Rule, unfinished_call};
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Site};
use empty::EmptyCommands;
use failure::FailureGroup;
use history::ProcessFailures;
use nature::Nature;

pub(super) const RULE: Rule =
    Rule { name: "failed-call", explanation: include_str!("explanation.md") };

/// Of each severity. A test suite of drivers fails in every way there is.
const MAX_FINDINGS: usize = 100;

#[derive(Default)]
pub(super) struct FailedCall {
    /// Only the living processes in which something has failed.
    histories: FxHashMap<ProcessId, ProcessFailures>,
    /// The failures of those that have ended, by their message and the rule that claims them.
    judged: BTreeMap<Severity, BTreeMap<(String, Option<&'static str>), FailureGroup>>,
    left_out: u64,
    empty_commands: EmptyCommands,
}

impl Check for FailedCall {
    fn follows_arguments(&self) -> bool {
        true
    }

    fn observe(&mut self, step: &TraceStep) {
        self.empty_commands.observe(step);
        if let Some(call) = step.entered() {
            if let Some(code) = call.failure() {
                self.histories.entry(step.id).or_default().fail(step, call, code);
            } else if call.outcome == Outcome::Unfinished {
                self.histories.entry(step.id).or_default().die(step, call);
            } else if nature::cancels(call) {
                self.histories.entry(step.id).or_default().cancelled_by = Some(Stamp::of(call));
            } else if let Some(history) = self.histories.get_mut(&step.id) {
                history.proceed(step, call);
            }
        } else if let Some(Fact::Build(build @ Build { succeeded: false, .. })) = step.fact() {
            self.histories.entry(step.id).or_default().add_log(build);
        } else if let Some(end) = step.ended() {
            let Some(history) = self.histories.remove(&step.id) else { return };
            self.left_out += history.left_out;
            history.judge(end).for_each(|(severity, failure)| self.fold(severity, failure));
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let mut failures: Vec<_> = (self.judged.into_iter())
            .flat_map(|(severity, like)| like.into_values().map(move |it| (severity, it)))
            .collect();
        failures.sort_by_key(|(_, failure)| failure.first.key());
        let mut findings = Vec::new();
        for (severity, failure) in failures {
            if failure.explained_by.is_some_and(|rule| report.allowed.contains(&rule)) {
                continue;
            }
            let mut other = explanation(&failure, &mut report.findings);
            let is_claimed = failure.explained_by.is_some();
            if let Some(other) = other.take_if(|it| is_claimed || it.severity == Severity::Error) {
                failure.cite_consequences(other);
                continue;
            }
            let other = other.filter(|_| failure.nature != Nature::Invalid);
            let mut finding = failure.finding(severity, run);
            if let Some(Finding { rule, severity, .. }) = other {
                finding.cause = Some(rule);
                finding.note(format!("the {severity}[{rule}] in this report may be the cause"));
            }
            blame_for_death(&finding, &mut report.findings);
            findings.push(finding);
        }
        report.findings.extend(findings);
        report.findings.extend(self.empty_commands.findings());
        // A death comes after the failure that led to it.
        report.findings.sort_by_key(|finding| finding.cause == Some(RULE.name));
        if self.left_out > 0 {
            let calls = Count(self.left_out, "more failed call");
            report.gap(&RULE, format!("{calls} of too many kinds to list; cltape dump shows all"));
        }
    }
}

impl FailedCall {
    fn fold(&mut self, severity: Severity, failure: FailureGroup) {
        let (like, key) = (self.judged.entry(severity).or_default(), failure.message());
        let (has_room, key) = (like.len() < MAX_FINDINGS, (key, failure.explained_by));
        match like.get_mut(&key) {
            Some(first) => first.count += failure.count,
            None if has_room => drop(like.insert(key, failure)),
            None => self.left_out += failure.count,
        }
    }
}

/// The gravest finding that cites the failed call, or else one of the rule that has claimed it.
fn explanation<'a>(failure: &FailureGroup, findings: &'a mut [Finding]) -> Option<&'a mut Finding> {
    let candidates = findings.iter_mut().filter(|it| match failure.explained_by {
        Some(rule) => it.rule == rule,
        None => it.cites(&failure.first),
    });
    let causes = candidates.filter(|it| it.rule != unfinished_call::RULE.name);
    causes.rev().max_by_key(|it| (it.cites(&failure.first), it.severity))
}

/// Points the finding on a call that never returned to the failure that cites this call too.
fn blame_for_death(failure: &Finding, findings: &mut [Finding]) {
    for death in findings.iter_mut().filter(|it| it.rule == unfinished_call::RULE.name) {
        let last_call = death.sites.first().map(Site::key);
        let is_cited = |site: &Site| Some(site.key()) == last_call && site.error.is_none();
        if failure.sites.iter().any(is_cited) {
            let severity = failure.severity;
            death.cause = Some(RULE.name);
            death.help = Some(format!("start with the {severity}[{}] in this report", RULE.name));
        }
    }
}
