//! Writing to the program's stderr without harm to the program.

use std::io::{self, Write};
use std::ptr;
use std::sync::OnceLock;

/// What writing raises where a pipe has no reader, or a file is at the limit on sizes.
const SIGNALS: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

static AT_LOAD: OnceLock<Option<(u64, u64)>> = OnceLock::new();

pub fn remember_stderr() {
    AT_LOAD.get_or_init(identity);
}

/// Writes nothing where stderr has changed since the shim was loaded: a program that has closed it
/// gets its number for the next file that it opens.
pub fn write_to_stderr(line: &str) {
    if AT_LOAD.get_or_init(identity).is_none_or(|at_load| identity() != Some(at_load)) {
        return;
    }
    // SAFETY: the sets are valid places, and only the calling thread's mask changes, for a moment.
    unsafe {
        let [mut blocked, mut before, mut pending] = [std::mem::zeroed::<libc::sigset_t>(); 3];
        SIGNALS.into_iter().for_each(|signal| _ = libc::sigaddset(&raw mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
        libc::sigpending(&raw mut pending);
        // One write, so that the line stays whole among other processes' output.
        if io::stderr().write_all(line.as_bytes()).is_err() {
            // A signal that was pending before is the program's own.
            for signal in SIGNALS {
                if libc::sigismember(&raw const pending, signal) == 1 {
                    libc::sigdelset(&raw mut blocked, signal);
                }
            }
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            libc::sigtimedwait(&raw const blocked, ptr::null_mut(), &raw const at_once);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
    }
}

fn identity() -> Option<(u64, u64)> {
    rustix::fs::fstat(io::stderr()).ok().map(|status| (status.st_dev, status.st_ino))
}
