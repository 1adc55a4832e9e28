//! Locks on single bytes of a file.
//!
//! A *slot* belongs to an open file. A *byte* belongs to a process: a forked child does not inherit
//! its lock, and a descriptor that closes on `exec` ends it.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;

use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_SETLK, F_UNLCK, F_WRLCK};

/// Takes one of a file's numbered locks, until the file is closed and unmapped. They hinder no
/// reading or writing.
pub fn try_lock_slot(file: &File, slot: u32) -> Result<(), TryLockError> {
    try_lock(file, offset_of(slot), F_OFD_SETLK)
}

/// Takes a lock that others may have too.
pub fn share_slot(file: &File, slot: u32) -> io::Result<()> {
    control(file, offset_of(slot), F_OFD_SETLK, F_RDLCK).map(drop)
}

pub fn unlock_slot(file: &File, slot: u32) -> io::Result<()> {
    control(file, offset_of(slot), F_OFD_SETLK, F_UNLCK).map(drop)
}

/// Not for a lock that `file` has itself.
pub fn is_slot_locked(file: &File, slot: u32) -> bool {
    control(file, offset_of(slot), F_OFD_GETLK, F_WRLCK).is_ok_and(|found| found != F_UNLCK)
}

pub(crate) fn try_lock_byte(file: &File, offset: u64) -> Result<(), TryLockError> {
    try_lock(file, offset, F_SETLK)
}

pub fn unlock_byte(file: &File, offset: u64) -> io::Result<()> {
    control(file, offset, F_SETLK, F_UNLCK).map(drop)
}

pub fn is_locked_by_another(file: &File, offset: u64) -> io::Result<bool> {
    Ok(control(file, offset, F_GETLK, F_WRLCK)? != F_UNLCK)
}

/// Locks are mandatory on SMB, so slots are bytes that no file has.
fn offset_of(slot: u32) -> u64 {
    libc::off_t::MAX as u64 - 1 - u64::from(slot)
}

fn try_lock(file: &File, offset: u64, command: i32) -> Result<(), TryLockError> {
    control(file, offset, command, F_WRLCK).map(drop).map_err(|error| match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EACCES) => TryLockError::WouldBlock,
        _ => TryLockError::Error(error),
    })
}

/// Returns the type of lock that the system has left in the request.
fn control(file: &File, offset: u64, command: i32, kind: i32) -> io::Result<i32> {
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
