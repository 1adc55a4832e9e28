//! Which device's results a trace holds, and where another device differs from them.
//!
//! A recording is no proof of being right. The user can name a good device, whose results then
//! take the place of the recorded ones.

use std::io;

use cltape_edit::{Edited, NewResults, ResultId};
use cltape_format::notes::{self, DeviceName, Disagreement, Reference};
use cltape_format::read::Trace;
use cltape_format::record::Note;

use crate::job::{Pattern, Piece, Task};
use crate::placement::Placement;
use crate::replay::compare_on;
use crate::run::Run;
use crate::{Difference, Error, Observer, Options, Stage, printed};

/// A copy of the trace with the results of a device that is known to be right. Its [`Reference`]
/// says where the results that it replaces had differed.
pub fn correct(
    trace: &Trace,
    good: &str,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Edited, Error> {
    let mut stage = Stage::new(trace, options, observer)?;
    let placement = stage.cast(Some(good), &[])?;
    let (device, replaced) = (stage.name_of(&placement), stage.source_of_results(&placement));
    // Whatever was in fresh memory here is no part of a right result.
    let run = stage.run(&placement, Task::KEEP_ALL, Some(Pattern::Zero))?;
    if let Some((_, problem)) = run.problem(trace) {
        return Err(Error::Choice(format!(
            "the good device, {device}, does not get past call {}: {}",
            problem.call, problem.message
        )));
    }
    let disagreement = first_difference(&mut stage, placement)?.map(|found| {
        let found = disagreement(replaced, &found);
        Disagreement { expected: found.actual, actual: found.expected, ..found }
    });
    let printed = printed::recorded(trace).into_keys().map(|process| {
        Note::Printed(notes::Printed { process, text: printed::text_of(&run, process) })
    });
    let reference = Note::Reference(Reference { device, is_good: true, disagreement });
    let (fetch, notes) = (&results_of(&run), printed.chain([reference]).collect());
    Ok(Edited::new(trace, &mut NewResults { fetch, fills_gaps: false, notes })?)
}

/// Replays the trace on `options.device`, which must differ from it.
pub fn contrast(
    trace: &Trace,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Reference, Error> {
    let mut stage = Stage::new(trace, options, observer)?;
    let placement = stage.cast(options.device.as_deref(), &[])?;
    let (other, device) = (stage.name_of(&placement), stage.source_of_results(&placement));
    let Some(found) = first_difference(&mut stage, placement)? else {
        return Err(Error::Choice(format!(
            "no result on {other} differs from those of {device}; `cltape replay` says more"
        )));
    };
    let is_good = trace.reference().is_some_and(|reference| reference.is_good);
    Ok(Reference { device, is_good, disagreement: Some(disagreement(other, &found)) })
}

fn first_difference(stage: &mut Stage<'_>, on: Placement) -> Result<Option<Difference>, Error> {
    Ok(compare_on(stage, on, Vec::new(), true)?.mismatch.and_then(|problem| problem.difference))
}

pub(crate) fn disagreement(device: DeviceName, found: &Difference) -> Disagreement {
    Disagreement {
        device,
        kernel: found.kernel.clone(),
        element_type: found.element_type.clone(),
        index: found.first.index,
        expected: found.first.expected.clone(),
        actual: found.first.actual.clone(),
    }
}

/// The results that a run has kept, for an edit to fetch.
pub(crate) fn results_of(run: &Run) -> impl Fn(ResultId) -> io::Result<Option<Vec<u8>>> {
    |id| {
        let piece = match id {
            ResultId::Done(call) => Piece::Delivery(call),
            ResultId::Seen(time) => Piece::Snapshot(time),
        };
        run.read(piece).transpose().map_err(io::Error::other)
    }
}
