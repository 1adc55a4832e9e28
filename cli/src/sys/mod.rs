//! What this crate needs from the operating system. Each system's module has the same names.

use std::time::Duration;

use cltape_format::facts::End;

mod end_note;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

/// A child that is at work may be winding up, and would else be analyzed in mid-call.
const WINDING_UP: Duration = Duration::from_secs(2);
/// How long a process may take to die. One that is stuck in a driver never does.
const DYING: Duration = Duration::from_secs(10);

/// What a [`Supervisor`] has seen of a run's end.
#[derive(Debug, Clone, Copy)]
pub struct Ending {
    pub end: End,
    /// The recorded processes that live on, or after a timeout all that could not be killed.
    pub survivors: usize,
    /// Whether a process ran on unrecorded. Why has been said.
    pub has_loss: bool,
}

/// In bytes. Windows calls it the working set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResidentSet {
    pub now: u64,
    pub peak: u64,
}
