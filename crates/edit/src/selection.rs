//! What becomes of each call and process in a [`Subset`](crate::Subset).

use cltape_format::CallId;
use cltape_model::Process;

/// It must keep the [`Prerequisites`](crate::Prerequisites) of the calls that it keeps. The
/// defaults change nothing.
pub trait Selection {
    fn treatment(&self, _call: CallId) -> Treatment {
        Treatment::Keep
    }

    /// Whether a command now works on other bytes, so that its recorded results must go.
    fn is_stale(&self, _call: CallId) -> bool {
        false
    }

    /// The number of the call after which a process's stores to shared memory go. `None` drops the
    /// whole process.
    fn last_call(&self, _process: u32) -> Option<u64> {
        Some(u64::MAX)
    }

    fn end(&self, _process: u32) -> ProcessEnd {
        ProcessEnd::AsRecorded
    }

    /// Whether a process makes all its calls from one thread. None of them may overlap.
    fn joins_threads(&self, _process: u32) -> bool {
        false
    }

    /// Whether the samples of memory in use stay. They are of the whole program.
    fn keeps_samples(&self) -> bool {
        true
    }
}

/// For an edit that only adds calls.
pub struct Everything;

impl Selection for Everything {}

impl Default for &dyn Selection {
    fn default() -> Self {
        &Everything
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Treatment {
    Keep,
    /// Its event also leaves all wait lists.
    Drop,
    /// It uploads zeros.
    Zero,
    NoWaitList,
    /// It asks for no event.
    NoEvent,
}

/// A process that stays in a call that never returned ends as recorded in any case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProcessEnd {
    AsRecorded,
    /// It waits for its commands. If it died, it does so in that wait.
    InWait,
    /// It waits for its commands, and exits.
    Clean,
}

/// Whether a process that has ended did so otherwise than by its own exit.
pub fn has_died(process: &Process) -> bool {
    process.end.is_some_and(|end| end.exit_code.is_none() && !end.replaced)
        || !process.unfinished.is_empty()
}
