//! `replay`: one device's results against the recording's.

use cltape_format::read::Trace;
use cltape_model::text::Count;

use crate::compare::Types;
use crate::job::{Pattern, Task};
use crate::placement::Placement;
use crate::report::{Problem, Remarks};
use crate::{Error, Observer, Obstacle, Options, Outcome, Report, Stage, judge, outputs, timing};

pub fn replay(trace: &Trace, options: &Options, observer: &dyn Observer) -> Result<Report, Error> {
    let stage = Stage::new(trace, options, observer)?;
    let placement = stage.cast(options.device.as_deref(), &options.map)?;
    let obstacles = stage.announce_obstacles(&placement);
    compare_on(&stage, placement, obstacles, true)
}

/// Without `use_patterns`, bytes that were never written count like any others.
pub fn compare_on(
    stage: &Stage<'_>,
    placement: Placement,
    obstacles: Vec<Obstacle>,
    use_patterns: bool,
) -> Result<Report, Error> {
    let Stage { trace, options, .. } = *stage;
    let mut remarks = Remarks { obstacles, ..Remarks::default() };
    let task = Task::Replay { keep_all: options.save_outputs.is_some(), timing: options.timing };
    let first = stage.run(&placement, task, None)?;
    remarks.add(&first);
    let mut types =
        Types::new(trace, stage.survey.model.devices(), &options.compiler, &first.parameters);
    let mut verdict = judge::judge(trace, &first, &[], &mut types, options.tolerance);

    // A program may read back bytes that it never wrote. Those follow whatever fresh memory is
    // filled with, and a third run tells them from bytes that differ every time.
    let patterns = [Pattern::First, Pattern::Second, Pattern::First];
    let mut reruns = Vec::new();
    for pattern in patterns.into_iter().take_while(|_| use_patterns && verdict.checks.different > 0)
    {
        let run = stage.run(
            &placement,
            Task::Replay { keep_all: false, timing: false },
            Some(pattern),
        )?;
        if let Some((halt, _)) = run.halt.as_ref().filter(|_| run.calls < first.calls) {
            remarks.notes.push(format!(
                "bytes that were never written could not be told from the others: with fresh \
                 buffers filled with a pattern, {}",
                halt.reason
            ));
            break;
        }
        reruns.push(run);
    }
    if reruns.len() == patterns.len() {
        verdict = judge::judge(trace, &first, &reruns, &mut types, options.tolerance);
    }
    if verdict.unwritten > 0 {
        let read_backs = Count(verdict.unwritten, "read-back");
        remarks.notes.push(format!(
            "{read_backs} differed only in bytes that the replayed program never wrote"
        ));
    }
    if let Some(folder) = &options.save_outputs {
        let saved = outputs::save(folder, trace, &first, &mut types)
            .map_err(|error| Error::Saving(folder.clone(), error))?;
        remarks.notes.push(format!("saved {} in {}", Count(saved, "read-back"), folder.display()));
    }

    let mismatch = verdict.first.map(|(call, difference)| {
        let message = match &difference {
            Some(found) if found.unstable => {
                format!("{}; unstable: they also change from run to run here", found.summary())
            }
            Some(found) => found.summary(),
            None => "a read-back differs from the recording, whose bytes are missing".to_owned(),
        };
        let kernel = difference.as_ref().and_then(|found| found.kernel.clone());
        Problem { message, kernel, difference, ..Problem::at(trace, call, false) }
    });
    let differs = mismatch.clone().map(|problem| (Outcome::Mismatch, problem));
    let (outcome, problem) =
        Outcome::gravest(trace, first.problem(trace).into_iter().chain(differs));
    let mut checks = verdict.checks;
    checks.skipped =
        stage.survey.read_backs.saturating_sub(checks.exact + checks.close + checks.different);
    Ok(Report {
        outcome,
        calls: first.calls,
        launches: first.launches,
        checks,
        unwritten: verdict.unwritten,
        problem,
        mismatch,
        recorded_failures: first.recorded_failures,
        devices: placement.shown,
        timing: options.timing.then(|| timing::table(trace, &first.timing)),
        remarks,
        driver_output: first.driver_output.clone(),
    })
}
