//! Ctrl-C for commands that have children to end and temporary files to remove.

use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

static RECEIVED: AtomicI32 = AtomicI32::new(0);

extern "C" fn remember(signal: i32) {
    RECEIVED.store(signal, Ordering::Relaxed);
}

/// The signal that has asked this process to stop, if one has.
pub fn received() -> Option<Signal> {
    Signal::try_from(RECEIVED.load(Ordering::Relaxed)).ok()
}

/// While it lives, a request to stop only shows in [`received`]. It takes effect when this is
/// dropped, which should be after all that has something to clean up, or when it comes again.
pub struct Deferred(());

impl Deferred {
    pub fn begin() -> Self {
        let flags = SaFlags::SA_RESTART | SaFlags::SA_RESETHAND;
        let action = SigAction::new(SigHandler::Handler(remember), flags, SigSet::empty());
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            // SAFETY: the handler only stores a number. What was ignored, as under `nohup`, stays so.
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
            raise(signal).ok();
        }
    }
}
