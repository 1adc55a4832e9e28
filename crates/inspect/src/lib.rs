//! Opens the launches of a trace: [`show`] gives their data, [`cut`] makes a small trace of some,
//! and [`sources`] puts edited kernels in the place of the recorded ones.
//!
//! Each is an edit of the trace, followed by a replay where bytes are needed that it does not hold.

mod cut;
pub mod launches;
pub mod show;
pub mod sources;

use std::io;
use std::path::PathBuf;

use cltape_edit::{MemoryRange, MemoryState, Upload};
use cltape_format::notes::DeviceName;
use cltape_format::read::{MissingData, Trace};
use cltape_replay::{Observer, Options, Problem, fetch};

pub use cut::{CutSummary, cut};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request does not fit the trace. It says what there is.
    #[error("{0}")]
    Request(String),
    #[error(transparent)]
    Replay(#[from] cltape_replay::Error),
    #[error(transparent)]
    Missing(#[from] MissingData),
    #[error("{path}: {error}", path = .0.display(), error = .1)]
    File(PathBuf, io::Error),
    #[error("a temporary trace cannot be written: {0}")]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

type Result<T = ()> = std::result::Result<T, Error>;

const NO_DATA: &str = "the trace holds the calls, sizes and sources, but no contents of buffers: it \
                       was recorded with --no-data, or redacted";

/// A trace, and the means to run it.
#[derive(Clone, Copy)]
pub struct Replayer<'a> {
    pub trace: &'a Trace,
    pub options: &'a Options,
    pub observer: &'a dyn Observer,
    /// Whether its kernels were edited, so that its own results no longer count.
    pub is_edited: bool,
}

/// What a device has read around some launches. `None` stands where it did not get that far.
struct Probed {
    device: DeviceName,
    before: Vec<Option<Upload>>,
    after: Vec<Option<Upload>>,
    problem: Option<Problem>,
}

impl Replayer<'_> {
    /// Whether bytes that the trace holds may stand in for those of a replay.
    fn trusts_trace(self) -> bool {
        !self.is_edited && self.options.device.is_none()
    }

    fn probe(
        self,
        state: &MemoryState,
        before: &[MemoryRange],
        after: &[MemoryRange],
    ) -> Result<Probed> {
        let (mut all, mut device, mut problem) = (Vec::new(), DeviceName::default(), None);
        for probe in state.probes(self.trace, before, after)? {
            let run = fetch(&probe.edited.trace, Some(&probe.reads), self.options, self.observer)?;
            all.extend(probe.reads.iter().map(|&read| run.delivered(read)));
            problem = problem.or(run.problem.map(|(_, problem)| problem));
            device = run.device;
        }
        all.resize(before.len() + after.len(), None);
        Ok(Probed { device, after: all.split_off(before.len()), before: all, problem })
    }
}

impl Probed {
    /// Why some bytes are missing. It gives no call's number, which the added reads have moved.
    fn why_short(&self) -> String {
        let Some(problem) = &self.problem else {
            return format!("{} did not hand out the memory", self.device);
        };
        let launch = problem.in_flight.kernels().first().map(|oldest| oldest.first_launch);
        let place = match (problem.launch_number.or(launch), &problem.kernel) {
            (Some(launch), Some(kernel)) => format!("at launch {launch} of `{kernel}`"),
            (Some(launch), None) => format!("at or after launch {launch}"),
            (None, _) => format!("in {}", problem.function),
        };
        let log = problem.log.iter().flat_map(|log| log.lines()).find(|it| it.contains("error"));
        let log = log.map(|line| format!(": {line}")).unwrap_or_default();
        format!("on {}, {place}, {}{log}", self.device, problem.message)
    }
}

fn is_without_device(error: &Error) -> bool {
    matches!(
        error,
        Error::Replay(cltape_replay::Error::NoLoader(_) | cltape_replay::Error::NoDevice)
    )
}
