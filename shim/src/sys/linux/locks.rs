//! Locks on single bytes of a file, which end with the process that took them.
//!
//! They are POSIX record locks, because a forked child does not inherit those. A descriptor that
//! closes on `exec` ends them there too.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

/// A process that has a byte for longer has been stopped, and must not stall the others.
const PATIENCE: Duration = Duration::from_secs(5);

/// Waits while another process has the byte, but not for good.
pub fn lock_byte(file: &File, offset: u64) -> io::Result<()> {
    let began = Instant::now();
    while let Err(error) = control(file, libc::F_SETLK, libc::F_WRLCK, offset) {
        if !matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) {
            return Err(error);
        } else if began.elapsed() >= PATIENCE {
            return Err(io::Error::other("one of them does not let go of a lock"));
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    Ok(())
}

pub fn unlock_byte(file: &File, offset: u64) -> io::Result<()> {
    control(file, libc::F_SETLK, libc::F_UNLCK, offset).map(drop)
}

pub fn is_locked_by_another(file: &File, offset: u64) -> io::Result<bool> {
    Ok(control(file, libc::F_GETLK, libc::F_WRLCK, offset)? != libc::F_UNLCK)
}

/// Returns the type of lock that the system has left in the request.
fn control(file: &File, command: c_int, kind: c_int, offset: u64) -> io::Result<c_int> {
    let (l_type, l_whence, l_start) = (kind as _, libc::SEEK_SET as _, offset as _);
    let mut request = libc::flock { l_type, l_whence, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and each of the commands takes such a request.
    while unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut request) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(request.l_type.into())
}
