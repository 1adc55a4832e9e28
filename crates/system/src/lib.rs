//! Files, locks, clocks and processes, with the same names on Linux and Windows.
//!
//! The shim links this crate into other people's programs, so its dependencies stay few. On Linux
//! all of cltape makes system calls through `rustix`. `libc` serves only where the C library must
//! take part, as in signals and dynamic linking, and for the few calls that `rustix` lacks.

pub mod locks;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

/// Which file a descriptor or a path leads to.
#[derive(Debug, Clone, Copy)]
pub struct FileState {
    /// Equal for two ways to one file.
    pub identity: (u64, u64),
    /// Whether any folder still lists it.
    pub has_name: bool,
}

/// A file system's bytes, as far as this user may have them.
#[derive(Debug, Clone, Copy)]
pub struct Disk {
    pub total: u64,
    pub free: u64,
}

/// Nanoseconds since 1970.
pub fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    FileState::at(a).is_ok_and(|a| leads_to(b, a.identity))
}

/// Whether `path` leads to the file with this [identity](FileState::identity).
pub fn leads_to(path: &Path, identity: (u64, u64)) -> bool {
    FileState::at(path).is_ok_and(|found| found.identity == identity)
}

/// Creates a file for its owner alone, and fails where the name is taken.
pub fn create_private(path: &Path) -> io::Result<File> {
    private_options().read(true).write(true).create_new(true).open(path)
}

/// Reserves disk space, so that a full disk is an error now and no fault in a mapping later.
/// Writing zeros works on every file system, and cannot undo another process's growth.
pub fn allocate(file: &File, offset: u64, len: u64) -> io::Result<()> {
    const STEP: usize = 256 << 10;
    let zeros = vec![0; STEP.min(len as usize)];
    (offset..offset + len).step_by(STEP).try_for_each(|at| {
        write_at(file, &zeros[..zeros.len().min((offset + len - at) as usize)], at)
    })
}

/// Locks one byte until this process unlocks it or ends. It waits while another process has it.
pub fn lock_byte(file: &File, offset: u64) -> io::Result<()> {
    /// A process that has a byte for longer has been stopped, and must not stall the others.
    const PATIENCE: Duration = Duration::from_secs(5);
    let is_taken = |result: &_| matches!(result, Err(TryLockError::WouldBlock));
    match retry(PATIENCE, Duration::from_micros(50), || try_lock_byte(file, offset), is_taken) {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::other("one of them does not let go of a lock"))
        }
        result => Ok(result?),
    }
}

/// Makes attempts, a `nap` apart, for as long as they fall short. The last result is returned even
/// where `patience` has run out.
pub fn retry<T>(
    patience: Duration,
    nap: Duration,
    mut attempt: impl FnMut() -> T,
    falls_short: impl Fn(&T) -> bool,
) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            result if falls_short(&result) && began.elapsed() < patience => std::thread::sleep(nap),
            result => return result,
        }
    }
}
