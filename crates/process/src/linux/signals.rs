//! The signals that ask a process to stop.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::interrupt::REQUEST;

/// A signal that comes again within this many nanoseconds is the same request: `timeout` sends
/// one to its child, and one to the group.
const ECHO: u64 = 250_000_000;

pub(crate) fn catch_interrupts() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler is async-signal-safe. What was ignored, as under `nohup`, stays so.
        unsafe {
            if libc::signal(signal, remember as *const () as _) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

extern "C" fn remember(signal: i32) {
    static FIRST: AtomicU64 = AtomicU64::new(0);
    let now = cltape_system::monotonic_clock();
    match FIRST.compare_exchange(0, now, Relaxed, Relaxed) {
        // Only one handler gets here, so this never waits: it stores a word and wakes a futex.
        Ok(_) => _ = REQUEST.set(signal),
        Err(first) if now.saturating_sub(first) > ECHO => die_of(signal),
        Err(_) => {}
    }
}

/// Dying of the signal tells a shell to leave its loop.
pub(crate) fn die_of(signal: i32) {
    // SAFETY: no handler is installed, and a handler may call both.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
