//! What this crate needs from the operating system. Each system's module has the same names.

use std::path::PathBuf;
use std::time::Duration;

use cltape_format::facts::End;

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

/// The shim, in a folder that is named for its contents.
pub struct Shim {
    folder: PathBuf,
    /// The running binary, which the shim starts to list a program's includes.
    helper: PathBuf,
}

/// What a [`Supervisor`] has seen of a run's end.
#[derive(Debug, Clone, Copy)]
pub struct RunEnd {
    pub end: End,
    /// The recorded processes that live on, or after a timeout all that could not be killed.
    pub survivors: usize,
    /// Whether a process ran on unrecorded. Why has been said.
    pub has_loss: bool,
}
