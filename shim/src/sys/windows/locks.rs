//! Locks on single bytes of a file, which end with the process that took them.

use std::fs::{File, TryLockError};
use std::io;
use std::time::{Duration, Instant};

use cltape_format::sys::{try_lock_slot, unlock_slot};

/// A process that has a byte for longer has been stopped, and must not stall the others.
const PATIENCE: Duration = Duration::from_secs(5);

/// Waits while another process has the byte, but not for good.
pub fn lock_byte(file: &File, offset: u64) -> io::Result<()> {
    let began = Instant::now();
    while !try_lock_byte(file, offset)? {
        if began.elapsed() >= PATIENCE {
            return Err(io::Error::other("one of them does not let go of a lock"));
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    Ok(())
}

pub fn unlock_byte(file: &File, offset: u64) -> io::Result<()> {
    unlock_slot(file, offset as u32)
}

/// Not for a byte that this process has. Asking takes the lock for a moment.
pub fn is_locked_by_another(file: &File, offset: u64) -> io::Result<bool> {
    if try_lock_byte(file, offset)? { unlock_byte(file, offset).map(|()| false) } else { Ok(true) }
}

fn try_lock_byte(file: &File, offset: u64) -> io::Result<bool> {
    match try_lock_slot(file, offset as u32) {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
