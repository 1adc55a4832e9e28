//! Runs a trace for the bytes that it reads, and not for a verdict.

use std::io;
use std::time::Duration;

use cltape_edit::{Edited, NewResults, Upload};
use cltape_format::CallId;
use cltape_format::notes::{DeviceName, Reference};
use cltape_format::read::Trace;
use cltape_format::record::Note;

use crate::job::{Pattern, Piece, Task};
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
    fetch_within(trace, reads, None, options, observer)
}

/// The same, but it gives up where no call ends for as long as `patience`.
pub fn fetch_within(
    trace: &Trace,
    reads: Option<&[CallId]>,
    patience: Option<Duration>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Fetched, Error> {
    let mut stage = Stage::new(trace, options, observer)?;
    stage.patience = patience;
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

    /// The same even after the run had departed from what the program did.
    pub fn delivered_anyway(&self, read: CallId) -> Option<Upload> {
        let doubtful = || self.run.upload(self.run.doubtful.get(&Piece::Delivery(read))?);
        self.delivered(read).or_else(doubtful)
    }

    /// The call at which a process stopped early.
    pub fn stopped_in(&self) -> Option<CallId> {
        self.run.halt.as_ref().map(|&(_, call)| call)
    }

    /// Whether the device refused the local size of that call.
    pub fn is_local_size_refused(&self) -> bool {
        self.stopped_in().is_some_and(|call| self.run.refused_sizes.contains_key(&call))
    }

    /// The trace that was run, with this device's results in the place of its own.
    pub fn into_results(self, trace: &Trace) -> io::Result<Edited> {
        let reference = Reference { device: self.device, is_good: false, disagreement: None };
        let (fetch, notes) = (&results_of(&self.run), vec![Note::Reference(reference)]);
        Edited::new(trace, &mut NewResults { fetch, fills_gaps: true, notes })
    }
}
