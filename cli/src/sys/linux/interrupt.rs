//! Ctrl-C for commands that have children to end and temporary files to remove.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use cltape_format::sys::monotonic_clock;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};

/// A signal that comes again within this many nanoseconds is the same request: `timeout` sends
/// one to its child, and one to the group.
const ECHO: u64 = 250_000_000;

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static RECEIVED_AT: AtomicU64 = AtomicU64::new(0);

extern "C" fn remember(signal: i32) {
    let now = monotonic_clock();
    match RECEIVED_AT.compare_exchange(0, now, Ordering::Relaxed, Ordering::Relaxed) {
        Ok(_) => RECEIVED.store(signal, Ordering::Relaxed),
        Err(first) if now.saturating_sub(first) > ECHO => die_of(signal),
        Err(_) => {}
    }
}

fn die_of(signal: i32) {
    // SAFETY: no handler is installed, and a handler may call both.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// The signal that has asked this process to stop, if one has.
pub fn received() -> Option<Signal> {
    Signal::try_from(RECEIVED.load(Ordering::Relaxed)).ok()
}

/// Starts a thread that takes no signal: it would swallow those that another thread has blocked in
/// order to wait for them.
pub fn spawn_without_signals(work: fn()) {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).expect("the mask is valid");
    std::thread::spawn(work);
    mask.thread_set_mask().expect("the mask is valid");
}

/// While it lives, a request to stop only shows in [`received`]. It takes effect when this is
/// dropped, which should be after all that has something to clean up, or when it comes again.
pub struct Deferred(());

impl Deferred {
    pub fn begin() -> Self {
        let flags = SaFlags::SA_RESTART;
        let action = SigAction::new(SigHandler::Handler(remember), flags, SigSet::empty());
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            // SAFETY: the handler is async-signal-safe. What was ignored, as under `nohup`, stays so.
            unsafe {
                if let Ok(before) = sigaction(signal, &action)
                    && matches!(before.handler(), SigHandler::SigIgn)
                {
                    sigaction(signal, &before).ok();
                }
            }
        }
        Self(())
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        // Dying of the signal tells a shell to leave its loop.
        if let Some(signal) = received() {
            die_of(signal as i32);
        }
    }
}
