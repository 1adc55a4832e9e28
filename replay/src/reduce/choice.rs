//! Finds what a trace shows, before anything is cut.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use cltape_format::CallId;
use cltape_format::read::EventKind;
use itertools::Itertools;

use super::candidate::Candidate;
use super::failure::RunFailure;
use super::runner::{CandidateRunner, Side};
use super::symptom::{Mismatch, Occurrence, RuleFinding, Symptom};
use super::{Goal, ReduceOptions, Result};
use crate::run::Run;
use crate::{Error, Outcome, printed};

/// A run that is to end by itself may be stuck in one call for this long, and for three times as
/// long as all of the first run took.
const SLACK: Duration = Duration::from_secs(10);
/// A candidate counts as hanging after this long, and twice what the first run took to get stuck.
const SHORT_WAIT: Duration = Duration::from_secs(1);

pub struct ChosenSymptom {
    pub symptom: Symptom,
    pub occurrence: Occurrence,
    /// The name of the device that shows it.
    pub device: Option<String>,
}

pub fn choose(input: &Candidate, runner: &CandidateRunner) -> Result<ChosenSymptom> {
    Chooser { input, runner, findings: OnceCell::new() }.choose()
}

struct Chooser<'a> {
    input: &'a Candidate,
    runner: &'a CandidateRunner<'a>,
    findings: OnceCell<Vec<RuleFinding>>,
}

/// What a device has shown, or else the end of a sentence on why it may show nothing.
type Shown = Result<(Symptom, CallId), String>;

impl Chooser<'_> {
    fn choose(&self) -> Result<ChosenSymptom> {
        let wanted = match self.runner.request.keep {
            Goal::Rule(rule) => {
                let absence = format!("the trace has no finding of {rule}");
                let found = self.finding(|found| found.rule == rule);
                return found.ok_or_else(|| self.refuse(&absence));
            }
            Goal::Finding => {
                let found = self.finding(|found| !found.is_note());
                return found.ok_or_else(|| self.refuse("the trace has no error and no warning"));
            }
            Goal::Failure => "fail",
            Goal::Mismatch => "give another result",
            Goal::Any => "fail or give another result",
        };
        let absence = match self.runner.announce(&self.input.trace) {
            Ok(device) => match self.reproduce()? {
                Ok((symptom, call)) => {
                    let (occurrence, device) = (Occurrence::at(call), Some(device));
                    return Ok(ChosenSymptom { symptom, occurrence, device });
                }
                Err(why) => {
                    format!("the trace does not reproduce on {device}: it does not {wanted}{why}")
                }
            },
            Err(error @ (Error::NoLoader(_) | Error::NoDevice)) => error.to_string(),
            Err(error) => return Err(error),
        };
        // A finding must not pass for the failure that the trace was recorded for.
        let may_be_finding = self.runner.request.keep == Goal::Any && !self.records_failure();
        let found = may_be_finding.then(|| self.finding(|found| !found.is_note()));
        let hint = "for a fault inside a kernel, give its rule to --keep";
        found.flatten().ok_or_else(|| self.refuse(&format!("{absence}; {hint}")))
    }

    fn findings(&self) -> &[RuleFinding] {
        self.findings.get_or_init(|| (self.runner.request.analyzer)(&self.input.trace))
    }

    fn refuse(&self, reason: &str) -> Error {
        let rules = self.findings().iter().map(|found| found.rule).sorted().dedup().join(", ");
        let hint = if rules.is_empty() { "" } else { "; it has findings to --keep: " };
        Error::Choice(format!("{reason}{hint}{rules}"))
    }

    /// The gravest finding that fits.
    fn finding(&self, fits: impl Fn(&RuleFinding) -> bool) -> Option<ChosenSymptom> {
        let found = self.findings().iter().find(|found| fits(found))?;
        let occurrence = found.occurrence(self.input);
        let symptom = Symptom::Finding(found.clone(), occurrence.anchors.clone());
        Some(ChosenSymptom { symptom, occurrence, device: None })
    }

    fn reproduce(&self) -> Result<Shown> {
        let trace = &self.input.trace;
        let (runner, &ReduceOptions { keep, runs, .. }) = (self.runner, self.runner.request);
        let mut remark = String::new();
        for _ in 0..runs {
            runner.patience.usual.set(None);
            let began = Instant::now();
            let run = runner.run(trace, false)?;
            let took = if run.is_overdue { run.busy } else { began.elapsed() };
            runner.patience.usual.set(Some(SLACK + 3 * took));
            if keep != Goal::Mismatch
                && let Some((failure, call)) = RunFailure::of(&run, trace, runner)?
            {
                let short = SHORT_WAIT + 2 * runner.patience.longest_busy.get();
                runner.patience.short.set(failure.is_hang().then_some(short));
                return Ok(Ok((Symptom::Failure(failure), call)));
            }
            if keep != Goal::Failure
                && !run.kept.is_empty()
                && let Some(problem) = runner.compare(trace, Side::Suspect)?.mismatch
                && let Some(call) = self.input.id_of(problem.call)
            {
                let symptom = Symptom::Mismatch(Mismatch::of(&problem), self.has_reference()?);
                return Ok(Ok((symptom, call)));
            }
            if keep != Goal::Mismatch
                && let Some((failure, call)) = self.gravest_refusal(&run)
            {
                return Ok(Ok((Symptom::Failure(failure), call)));
            }
            remark = match run.problem(trace) {
                Some((outcome, problem)) => {
                    let how = if outcome == Outcome::Incomplete { "stops" } else { "fails" };
                    format!(" before it {how} at call {}: {}", problem.call, problem.message)
                }
                None if printed::recorded(trace).values().any(|text| !text.is_empty()) => {
                    ", apart from what kernels print, which only `replay` and `diff` compare"
                        .to_owned()
                }
                None if runs == 1 => " (for what comes only sometimes, give --runs)".to_owned(),
                None => format!(" in {runs} runs"),
            };
        }
        Ok(Err(remark))
    }

    /// The rules tell a failure that matters from one with which the program only probed.
    fn gravest_refusal(&self, run: &Run) -> Option<(RunFailure, CallId)> {
        let ranked = RunFailure::refusals(run, &self.input.trace).filter_map(|(failure, id)| {
            let number = self.input.number_of(id)?;
            let rank = self.findings().iter().position(|found| found.calls.contains(&number));
            let only_probes = rank.is_some_and(|rank| self.findings()[rank].is_note());
            (!only_probes).then_some((rank.unwrap_or(usize::MAX), (failure, id)))
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, refusal)| refusal)
    }

    fn has_reference(&self) -> Result<bool> {
        match self.runner.has_two_sides(&self.input.trace) {
            Ok(true) => self.runner.reference_agrees(&self.input.trace),
            Ok(false) | Err(Error::Choice(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Whether the program crashed or hung, or a call that matters failed or never returned.
    fn records_failure(&self) -> bool {
        let grave = self.findings().iter().filter(|found| !found.is_note());
        let cited: BTreeSet<_> = grave.flat_map(|found| &found.calls).collect();
        self.input.trace.events().any(|event| match &event.kind {
            EventKind::Enter(call) => !call.succeeded() && cited.contains(&call.number),
            EventKind::Ended(end) => end.is_crash() || end.timed_out,
            _ => false,
        })
    }
}
