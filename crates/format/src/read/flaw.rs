//! The ways in which a trace that opens can be less than whole.

use std::fmt;

use crate::Stop;
use crate::limits::ExceededLimit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// The file is shorter than its writers left it.
    Cut { len: u64, expected: u64 },
    /// A process stopped recording and ran on.
    Stopped(Stop),
    /// The chunk or block here fails its checksum or makes no sense, and was skipped.
    Damaged { offset: u64 },
    /// A chunk that was written is gone, probably from here.
    Erased { offset: u64 },
    /// What lies beyond the limit was not read.
    Beyond(ExceededLimit),
}

impl Flaw {
    /// How a trace that is made from the flawed one says so.
    pub(crate) fn in_a_copy(&self) -> Stop {
        if let Self::Stopped(reason) = self { *reason } else { Stop::Copied }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cut { len, expected } => write!(
                f,
                "the trace is cut short (truncated at {len} of {expected} bytes) and was read up \
                 to the cut"
            ),
            Self::Stopped(reason @ Stop::Copied) => write!(f, "the trace is partial: {reason}"),
            Self::Stopped(reason) => {
                write!(f, "the trace is partial: recording stopped early because {reason}")
            }
            Self::Beyond(limit) => write!(f, "{limit}, and was read only in part"),
            Self::Erased { offset } => {
                write!(f, "the trace is damaged at byte {offset} (zeroed); that part is lost")
            }
            Self::Damaged { offset } => {
                write!(
                    f,
                    "the trace is damaged at byte {offset} (bad checksum); that part is skipped"
                )
            }
        }
    }
}
