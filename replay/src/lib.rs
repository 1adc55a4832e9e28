//! Reruns a trace on any device: against the recording with [`replay`], or against another device
//! with [`diff`]. [`reduce`] reruns ever smaller parts of it.
//!
//! A trace's kernels can crash or hang a driver, so each recorded process is played in a child,
//! whose side is [`play`]. Children only play and keep bytes; all judging is done out here.

mod call_site;
mod caveats;
mod diff;
mod driver_output;
mod fetch;
mod job;
mod judge;
mod local_size;
mod machine;
mod obstacles;
mod opencl;
mod outputs;
mod placement;
mod player;
mod printed;
mod read_backs;
pub mod reduce;
mod reference;
mod replay;
mod report;
mod run;
mod sandbox;
mod selector;
mod shared_progress;
mod supervisor;
mod survey;
mod sys;
mod timing;
mod tuning;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cltape_source::Compiler;

pub use cltape_compare::{Difference, Tolerance};
pub use cltape_edit::Edited;
pub use diff::{DiffReport, Sides, diff};
pub use fetch::{Fetched, fetch, fetch_within};
pub use obstacles::Obstacle;
pub use opencl::{Device, OpenCl};
pub use outputs::is_read_back_name;
pub use placement::Placed;
pub use player::play;
pub use reference::{contrast, correct};
pub use replay::replay;
pub use report::{Checks, Outcome, Problem, RecordedFailures, Remarks, Report};
pub use sandbox::{Sandbox, check_confinement, confine};
pub use selector::select;
use supervisor::Stage;
pub use timing::{KernelTiming, Total};
pub use tuning::{KernelTimes, Tuning, time_kernels};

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
    #[error(
        "this system cannot confine a replay ({reason}), and the trace was not recorded here; on \
         {device} its kernels would run with all your rights, so give --no-sandbox if you trust it"
    )]
    Unconfined { reason: String, device: String },
    #[error("the trace holds no OpenCL call, so there is nothing to replay")]
    NoCalls,
    #[error("cannot save the read-backs in {0}: {1}")]
    Saving(PathBuf, io::Error),
    #[error("the replay could not be run: {0}")]
    Io(io::Error),
    #[error("it was interrupted")]
    Interrupted,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

#[derive(Debug)]
pub struct Options {
    /// The command that starts a child, which must call [`play`].
    pub player: Vec<OsString>,
    /// Variables for the children.
    pub environment: Vec<(OsString, OsString)>,
    /// The profile that those variables emulate, as the user named it.
    pub emulated: Option<String>,
    /// `None` where the user has turned it off.
    pub sandbox: Option<Sandbox>,
    /// It tells the types that drivers leave unresolved.
    pub compiler: Compiler,
    /// Puts the whole trace on this device.
    pub device: Option<String>,
    /// Pairs of a recorded device and the device to put it on.
    pub map: Vec<(String, String)>,
    /// For each pass over the trace.
    pub timeout: Option<Duration>,
    pub tolerance: Tolerance,
    pub timing: bool,
    pub save_outputs: Option<PathBuf>,
}

/// Whoever wants to know what is going on before the result is there.
pub trait Observer {
    /// Told before anything runs.
    fn obstacle(&self, obstacle: &Obstacle);

    /// Told again and again in each pass over the trace, which count from 1.
    fn progress(&self, pass: u32, played: u64, calls: u64);

    /// Asked as often. Once it is true, the children are ended and the temporary files removed.
    fn is_interrupted(&self) -> bool;
}
