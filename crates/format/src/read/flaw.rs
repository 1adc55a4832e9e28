//! The ways in which a trace that opens can be less than whole.

use crate::Stop;
use crate::limits::ExceededLimit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Flaw {
    /// The file is shorter than its writers left it.
    #[error(
        "the trace is cut short (truncated at {len} of {expected} bytes) and was read up to the cut"
    )]
    Cut { len: u64, expected: u64 },
    /// A process stopped recording and ran on.
    #[error("the trace is partial: {}", why_partial(*.0))]
    Stopped(Stop),
    /// The chunk or block here fails its checksum or makes no sense, and was skipped.
    #[error("the trace is damaged at byte {offset} (bad checksum); that part is skipped")]
    Damaged { offset: u64 },
    /// A chunk that was written is gone, probably from here.
    #[error("the trace is damaged at byte {offset} (zeroed); that part is lost")]
    Erased { offset: u64 },
    /// A ring's writers have used room again while it was read.
    #[error(
        "the trace is still being recorded, and --keep-last has overwritten parts as they were read"
    )]
    Overwritten,
    /// What lies beyond the limit was not read.
    #[error("the trace passes the limit of {0}, and was read only in part")]
    Beyond(ExceededLimit),
}

impl Flaw {
    /// How a trace that is made from the flawed one says so.
    pub(crate) fn in_a_copy(&self) -> Stop {
        if let Self::Stopped(reason) = self { *reason } else { Stop::Copied }
    }
}

fn why_partial(stop: Stop) -> String {
    match stop {
        Stop::Copied => stop.to_string(),
        _ => format!("recording stopped early because {stop}"),
    }
}
