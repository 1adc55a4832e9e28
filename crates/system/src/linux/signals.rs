//! Sets of signals, and the calling thread's mask.

use std::os::fd::{FromRawFd, OwnedFd};
use std::{io, mem, ptr};

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        // SAFETY: zeros are the empty set, and a number that is no signal is refused.
        unsafe {
            let mut set = mem::zeroed();
            signals.into_iter().for_each(|signal| _ = libc::sigaddset(&raw mut set, signal));
            Self(set)
        }
    }

    pub fn all() -> Self {
        Self::of(1..=libc::SIGRTMAX())
    }

    pub fn is_pending(signal: i32) -> bool {
        let mut pending = Self::of([]).0;
        // SAFETY: the set is valid.
        unsafe {
            libc::sigpending(&raw mut pending);
            libc::sigismember(&raw const pending, signal) == 1
        }
    }

    /// Returns the mask as it was.
    pub fn block(&self) -> Self {
        self.change_mask(libc::SIG_BLOCK)
    }

    pub fn unblock(&self) {
        self.change_mask(libc::SIG_UNBLOCK);
    }

    pub fn set_as_mask(&self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    /// Takes one of these signals if it is pending. They must be blocked.
    pub fn take(&self) -> Option<i32> {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it only reads the set and the time.
        let signal = unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), &at_once) };
        (signal > 0).then_some(signal)
    }

    /// A descriptor that is readable while one of these signals is pending.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        // SAFETY: it only reads the set.
        match unsafe { libc::signalfd(-1, &self.0, libc::SFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new.
            new => Ok(unsafe { OwnedFd::from_raw_fd(new) }),
        }
    }

    fn change_mask(&self, how: i32) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are valid.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }
}
