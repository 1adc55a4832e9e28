//! Runs a trace for the bytes that it reads, and not for a verdict.

use std::io;

use cltape_edit::{Edited, NewResults, Upload};
use cltape_format::CallId;
use cltape_format::notes::{DeviceName, Reference};
use cltape_format::read::Trace;
use cltape_format::record::Note;

use crate::job::{Pattern, Task};
use crate::reference::results_of;
use crate::run::Run;
use crate::{Error, Observer, Options, Outcome, Problem, Stage};

pub struct Fetched {
    /// The first device that did work.
    pub device: DeviceName,
    /// Why the run did not get to the end of the trace, if it did not.
    pub problem: Option<(Outcome, Problem)>,
    run: Run,
}

/// Keeps what these reads deliver, or with `None` what all do. Fresh memory is zeroed, so that a
/// second run gives the same bytes.
pub fn fetch(
    trace: &Trace,
    reads: Option<&[CallId]>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Fetched, Error> {
    let stage = Stage::new(trace, options, observer)?;
    let placement = stage.cast(options.device.as_deref(), &options.map)?;
    let task = reads.map_or(Task::KEEP_ALL, |reads| Task::Fetch(reads.iter().copied().collect()));
    let run = stage.run(&placement, task, Some(Pattern::Zero))?;
    Ok(Fetched { device: stage.name_of(&placement), problem: run.problem(trace), run })
}

impl Fetched {
    /// `None` where the run did not get that far.
    pub fn delivered(&self, read: CallId) -> Option<Upload> {
        self.run.delivered(read)
    }

    /// The trace that was run, with this device's results in the place of its own.
    pub fn into_results(self, trace: &Trace) -> io::Result<Edited> {
        let reference = Reference { device: self.device, is_good: false, disagreement: None };
        let (fetch, notes) = (&results_of(&self.run), vec![Note::Reference(reference)]);
        Edited::new(trace, &mut NewResults { fetch, fills_gaps: true, notes })
    }
}
