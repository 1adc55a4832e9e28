//! Processes, for the parts of cltape that run outside the recorded program.

pub mod child;
pub mod interrupt;
pub mod server;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

use std::io;

use tempfile::TempDir;

/// In bytes. Windows calls it the working set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResidentSet {
    pub now: u64,
    pub peak: u64,
}

/// A temporary folder to share with children, which no other user may enter.
pub fn private_temporary_folder(prefix: &str) -> io::Result<TempDir> {
    let private = cltape_system::private_folder_permissions()?;
    tempfile::Builder::new().prefix(prefix).permissions(private).tempdir()
}
