//! Which device's results a trace holds, and where another device differs from them.
//!
//! A recording is no proof of being right. The user can name a good device, whose results then
//! take the place of the recorded ones.

use std::io;
use std::path::Path;

use cltape_format::facts::{Done, Snapshot};
use cltape_format::notes::{self, DeviceName, Disagreement, Reference};
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::{Fact, Note};
use cltape_format::write::Rewriter;
use tempfile::{NamedTempFile, TempPath};

use crate::job::{Pattern, Piece, Task};
use crate::placement::Placement;
use crate::replay::compare_on;
use crate::run::Run;
use crate::{Difference, Error, Observer, Options, Stage, printed};

/// A copy of a trace with the results of a good device. Dropping it removes the file.
pub struct Corrected {
    pub trace: Trace,
    _file: TempPath,
}

/// Runs the trace on a device that is known to be right. The copy's [`Reference`] says where the
/// results that it replaces had differed.
pub fn correct(
    trace: &Trace,
    good: &str,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Corrected, Error> {
    let mut stage = Stage::new(trace, options, observer)?;
    let placement = stage.cast(Some(good), &[])?;
    let (device, replaced) = (stage.name_of(&placement), stage.source_of_results(&placement));
    // Whatever was in fresh memory here is no part of a right result.
    let task = Task::Replay { keep_all: true, timing: false };
    let run = stage.run(&placement, task, Some(Pattern::Zero))?;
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
    let file = NamedTempFile::with_prefix("cltape-good-")?.into_temp_path();
    write(trace, &run, Reference { device, is_good: true, disagreement }, &file)?;
    Ok(Corrected { trace: Trace::open(&file).map_err(io::Error::other)?, _file: file })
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

fn write(trace: &Trace, run: &Run, reference: Reference, path: &Path) -> io::Result<()> {
    let mut out = Rewriter::create(path, trace)?;
    for event in trace.events() {
        let EventKind::Fact(fact) = &event.kind else {
            out.write(&event)?;
            continue;
        };
        let result = |piece| {
            let bytes = run.read(piece).transpose().map_err(io::Error::other)?;
            bytes.map(|bytes| out.store([&bytes[..]])).transpose()
        };
        let fact = match Fact::clone(fact) {
            Fact::Done(done @ Done { data: Some(_), .. }) => {
                Some(Fact::Done(Done { data: result(Piece::Delivery(done.call))?, ..done }))
            }
            Fact::Seen(seen) => result(Piece::Snapshot(event.time))?
                .map(|data| Fact::Seen(Snapshot { data, ..seen })),
            other => Some(other),
        };
        if let Some(fact) = fact {
            out.write(&Event { kind: EventKind::Fact(fact.into()), ..event })?;
        }
    }
    let is_replaced = |note: &Note| matches!(note, Note::Reference(_) | Note::Printed(_));
    let printed = printed::recorded(trace).into_keys().map(|process| {
        Note::Printed(notes::Printed { process, text: printed::text_of(run, process) })
    });
    let new = printed.chain([Note::Reference(reference)]).map(|note| (0, note));
    for (time, note) in trace.notes().filter(|(_, note)| !is_replaced(note)).chain(new) {
        out.note(time, &note)?;
    }
    out.finish();
    Ok(())
}
