//! Ctrl-C and Ctrl-Break, which the console sends to all of its processes.

use std::sync::atomic::{AtomicBool, Ordering};

use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

static RECEIVED: AtomicBool = AtomicBool::new(false);

/// While it lives, it is asked first whether the process is to survive an event.
#[derive(Debug)]
pub(super) struct Handler(extern "system" fn(u32) -> BOOL);

impl Handler {
    /// Leaves the keys to the program. Ignoring them outright would be inherited.
    pub fn standing_by() -> Self {
        extern "system" fn survive(event: u32) -> BOOL {
            is_key(event).into()
        }
        Self::install(survive)
    }

    fn install(handler: extern "system" fn(u32) -> BOOL) -> Self {
        // SAFETY: the handlers here may run on any thread.
        unsafe { SetConsoleCtrlHandler(Some(handler), 1) };
        Self(handler)
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: it only takes the handler off the list.
        unsafe { SetConsoleCtrlHandler(Some(self.0), 0) };
    }
}

pub fn spawn_without_signals(work: fn()) {
    std::thread::spawn(work);
}

fn is_key(event: u32) -> bool {
    matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT)
}

/// What has asked this process to stop, if anything has.
pub fn received() -> Option<&'static str> {
    RECEIVED.load(Ordering::Relaxed).then_some("Ctrl-C")
}

/// While it lives, a request to stop only shows in [`received`]. It takes effect when this is
/// dropped, which should be after all that has something to clean up, or when it comes again.
pub struct Deferred {
    _handler: Handler,
}

impl Deferred {
    pub fn begin() -> Self {
        extern "system" fn remember(event: u32) -> BOOL {
            (is_key(event) && !RECEIVED.swap(true, Ordering::Relaxed)).into()
        }
        Self { _handler: Handler::install(remember) }
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        // This status tells a shell to leave its loop.
        if received().is_some() {
            std::process::exit(STATUS_CONTROL_C_EXIT);
        }
    }
}
