//! Reruns a trace on any device, and compares every read-back with the recording.
//!
//! A trace's kernels can crash or hang a driver, so each recorded process is played in a child.
//! [`replay`] places the devices, supervises the children and judges what they read back;
//! [`play`] is the child's side.

mod board;
mod job;
mod judge;
mod opencl;
mod placement;
mod player;
mod report;
mod selector;
mod supervisor;
mod survey;
mod sys;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use cltape_format::read::Trace;

use job::Pattern;
pub use opencl::{Device, OpenCl};
pub use placement::Placed;
pub use player::play;
pub use report::{Checks, Difference, Outcome, Problem, RecordedFailures, Report};
use supervisor::Supervisor;
use survey::Survey;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no OpenCL loader was found ({0}); install one, such as Debian's ocl-icd-libopencl1, and \
         a driver, such as pocl-opencl-icd"
    )]
    NoLoader(String),
    #[error(
        "no OpenCL device was found; install a driver, such as Debian's pocl-opencl-icd for the \
         CPU, or run `cltape doctor`"
    )]
    NoDevice,
    #[error("{0}")]
    Choice(String),
    #[error("the trace holds no OpenCL call, so there is nothing to replay")]
    NoCalls,
    #[error("the replay could not be run: {0}")]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The command that starts a child, which must call [`play`].
    pub player: Vec<OsString>,
    /// Variables for the children, on top of this process's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Puts the whole trace on this device.
    pub device: Option<String>,
    /// Pairs of a recorded device and the device to put it on.
    pub map: Vec<(String, String)>,
    pub timeout: Option<Duration>,
}

pub fn replay(trace: &Trace, options: &Options) -> Result<Report, Error> {
    let survey = Survey::of(trace);
    if survey.calls == 0 {
        return Err(Error::NoCalls);
    }
    let placement = placement::place(&survey, &OpenCl::load()?, options)?;
    let supervisor = Supervisor::new(trace, &survey, &placement, options);
    let first = supervisor.run(None)?;
    let mut verdict = judge::judge(trace, &first, &[]);
    // A program may read back bytes that it never wrote. Those follow whatever fresh memory is
    // filled with, and a third run tells them from bytes that differ every time.
    let mut notes = Vec::new();
    if verdict.checks.different > 0 {
        let patterns = [Pattern::First, Pattern::Second, Pattern::First];
        let mut reruns = Vec::new();
        for pattern in patterns {
            let run = supervisor.run(Some(pattern))?;
            if let (Some((halt, _)), None) = (&run.halt, &first.halt) {
                notes.push(format!(
                    "bytes that were never written could not be told from the others: with fresh \
                     buffers filled with a pattern, {}",
                    halt.reason
                ));
                break;
            }
            reruns.push(run);
        }
        if reruns.len() == patterns.len() {
            verdict = judge::judge(trace, &first, &reruns);
        }
    }
    Ok(Report::new(trace, &survey, placement.shown, first, verdict, notes))
}
