//! `replay`: one device's results against the recording's.

use std::time::Duration;

use cltape_compare::Types;
use cltape_format::read::Trace;
use cltape_model::text::Count;

use crate::job::{Pattern, Task};
use crate::judge::{Evidence, Idle, PATTERNS, SecondDriver, Verdict, judge};
use crate::placement::Placement;
use crate::printed::Printed;
use crate::report::{Problem, Remarks};
use crate::run::Run;
use crate::{Error, Observer, Obstacle, Options, Outcome, Report, Stage};
use crate::{caveats, outputs, timing};

/// A pattern can send a kernel into a long loop, and another device can be far slower. So a rerun
/// may be stuck in one call, and another device may take in all, only this long and ten times what
/// the first run took.
const RERUN_SLACK: Duration = Duration::from_secs(30);

pub fn replay(trace: &Trace, options: &Options, observer: &dyn Observer) -> Result<Report, Error> {
    let mut stage = Stage::new(trace, options, observer)?;
    let placement = stage.cast(options.device.as_deref(), &options.map)?;
    let obstacles = stage.announce_obstacles(&placement);
    compare_on(&mut stage, placement, obstacles, true)
}

/// Without `may_rerun`, bytes that were never written count like any others.
pub fn compare_on(
    stage: &mut Stage<'_>,
    placement: Placement,
    obstacles: Vec<Obstacle>,
    may_rerun: bool,
) -> Result<Report, Error> {
    let Stage { trace, options, .. } = *stage;
    let mut remarks = Remarks { obstacles, ..Remarks::default() };
    let task = Task::Replay { keep_all: options.save_outputs.is_some(), timing: options.timing };
    let first = stage.run(&placement, task, None)?;
    remarks.add(&first);
    stage.patience.get_or_insert(RERUN_SLACK + 10 * first.busy);

    let (devices, parameters) = (stage.survey.model.devices(), first.parameters.clone());
    let mut types = Types::new(trace, devices, &options.compiler, &parameters);
    let is_own_driver = stage.is_own_driver(&placement);
    let mut evidence = Evidence { first, is_own_driver, ..Evidence::default() };
    let mut verdict = judge(trace, &evidence, &types, options.tolerance);
    if verdict.gravest.is_some() {
        types.read_sources();
        let inquiry = Inquiry { stage, placement: &placement, notes: &mut remarks.notes };
        verdict = match may_rerun {
            true => inquiry.settle(&mut evidence, &types)?,
            false => judge(trace, &evidence, &types, options.tolerance),
        };
    }
    let first = evidence.first;
    if let Some(folder) = &options.save_outputs {
        let saved = outputs::save(folder, trace, &first, &types)
            .map_err(|error| Error::Saving(folder.clone(), error))?;
        remarks.notes.push(format!("saved {} in {}", Count(saved, "read-back"), folder.display()));
    }
    if verdict.unwritten > 0 {
        let read_backs = Count(verdict.unwritten, "read-back");
        remarks.notes.push(format!(
            "{read_backs} differed only in bytes that the replayed program never wrote"
        ));
    }

    let differs = verdict
        .gravest
        .as_ref()
        .map(|(call, finding)| (finding.outcome(), Problem::at(trace, *call, false).with(finding)));
    let mismatch = differs.clone().map(|(_, problem)| problem);
    let printed = Printed::against_recording(stage, &first);
    let problems = [first.problem(trace), differs, printed.as_ref().and_then(Printed::problem)];
    let (outcome, problem) = Outcome::gravest(trace, problems.into_iter().flatten());
    let mut checks = verdict.checks;
    checks.skipped =
        stage.survey.read_backs.saturating_sub(checks.exact + checks.close + checks.different);
    if outcome == Outcome::Match {
        remarks.caveats.extend(caveats::of_match(&verdict, checks));
        remarks.caveats.extend(printed.as_ref().and_then(Printed::caveat));
    }
    remarks.caveats.extend(caveats::of_failures(&first));
    remarks.caveats.extend(caveats::of_trace(stage, outcome, problem.as_ref()));
    remarks.caveats.extend(first.driver_output.caveat("the driver"));
    Ok(Report {
        outcome,
        calls: first.calls,
        launches: first.launches,
        checks,
        printed,
        unwritten: verdict.unwritten,
        problem,
        mismatch,
        within_tolerance: verdict.close.difference,
        recorded_failures: first.recorded_failures,
        devices: placement.shown,
        timing: options.timing.then(|| timing::table(trace, &first.timing)),
        tuning: None,
        remarks,
        driver_output: first.driver_output.text(),
    })
}

/// The reruns that follow a difference.
struct Inquiry<'a> {
    stage: &'a Stage<'a>,
    placement: &'a Placement,
    notes: &'a mut Vec<String>,
}

impl Inquiry<'_> {
    /// Gathers each kind of evidence only where the verdict so far has a use for it.
    fn settle(mut self, evidence: &mut Evidence, types: &Types<'_>) -> Result<Verdict, Error> {
        let Stage { trace, options, .. } = *self.stage;
        evidence.patterned = self.with_patterns(&evidence.first)?;
        evidence.has_failed_rerun = evidence.patterned.is_empty();
        evidence.idle = evidence.patterned.first().and_then(|run| Idle::find(trace, run, types));
        let mut verdict = judge(trace, evidence, types, options.tolerance);
        if verdict.wants_zeroed {
            evidence.zeroed = self.rerun(&evidence.first, Task::RERUN, Pattern::Zero)?;
        }
        if verdict.wants_second_driver {
            evidence.second_driver = self.second_driver(&evidence.first, types)?;
        }
        if evidence.zeroed.is_some() || evidence.second_driver.is_some() {
            verdict = judge(trace, evidence, types, options.tolerance);
        }
        Ok(verdict)
    }

    /// A run for each pattern, or none.
    fn with_patterns(&mut self, first: &Run) -> Result<Vec<Run>, Error> {
        let tasks = [Task::Watch, Task::RERUN, Task::RERUN];
        let runs = tasks.into_iter().zip(PATTERNS);
        let runs = runs.map(|(task, pattern)| self.rerun(first, task, pattern));
        Ok(runs.collect::<Result<Option<_>, _>>()?.unwrap_or_default())
    }

    /// `None` where it stops earlier than the first run.
    fn rerun(&mut self, first: &Run, task: Task, pattern: Pattern) -> Result<Option<Run>, Error> {
        let run = self.stage.run(self.placement, task, Some(pattern))?;
        let Some(halt) = run.halt_before(first) else { return Ok(Some(run)) };
        let fill = if pattern == Pattern::Zero { "zeros" } else { "a pattern" };
        let last_words = halt.log.as_deref().and_then(|log| log.lines().next_back());
        self.notes.push(format!(
            "bytes that were never written could not be told from the others: with fresh buffers \
             filled with {fill}, {}{}",
            halt.reason,
            last_words.map(|line| format!(" ({line})")).unwrap_or_default()
        ));
        Ok(None)
    }

    /// The first device of another driver that plays as much of the trace.
    fn second_driver(
        &mut self,
        first: &Run,
        types: &Types<'_>,
    ) -> Result<Option<SecondDriver>, Error> {
        self.stage.time_limit.set(self.stage.time_limit.get().or(self.stage.patience));
        for device in self.stage.other_drivers(self.placement) {
            let Ok(placement) = self.stage.cast(Some(&device.id()), &[]) else { continue };
            let run = self.stage.run(&placement, Task::Watch, Some(Pattern::First))?;
            if run.halt_before(first).is_none() && run.departure.is_none() {
                let (device, idle) = (device.describe(), Idle::find(self.stage.trace, &run, types));
                let note = format!("to see which bytes it writes, the trace also ran on {device}");
                self.notes.push(note);
                return Ok(Some(SecondDriver { device, run, idle }));
            }
        }
        Ok(None)
    }
}
