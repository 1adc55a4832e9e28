//! Keeps the program's threads out of OpenCL while a snapshot is taken.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use cltape_system::{is_last_thread, retry};

pub const NAP: Duration = Duration::from_micros(50);

thread_local! {
    /// The calls and callbacks that the thread is in.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// Whoever closes it waits for nothing without a limit, so no thread is held for good.
#[derive(Default)]
pub struct Gate {
    inside: AtomicUsize,
    is_closed: AtomicBool,
    held_callbacks: AtomicUsize,
}

/// The calling thread is in a call or a callback for as long as this lives.
pub struct Pass<'a>(&'a Gate);

pub struct Closed<'a>(&'a Gate);

pub fn is_in_call() -> bool {
    DEPTH.get() > 0
}

impl Gate {
    pub fn pass(&self, is_callback: bool) -> Pass<'_> {
        if DEPTH.replace(DEPTH.get() + 1) == 0 {
            self.inside.fetch_add(1, SeqCst);
            // An exit on Windows may have killed the thread that closed it.
            while self.is_closed.load(SeqCst) && !is_last_thread() {
                self.inside.fetch_sub(1, SeqCst);
                self.held_callbacks.fetch_add(is_callback.into(), SeqCst);
                while self.is_closed.load(SeqCst) {
                    std::thread::sleep(NAP);
                }
                self.held_callbacks.fetch_sub(is_callback.into(), SeqCst);
                self.inside.fetch_add(1, SeqCst);
            }
        }
        Pass(self)
    }

    /// `None` where another thread has closed it. The calling one must not be in a call.
    pub fn close(&self) -> Option<Closed<'_>> {
        if self.is_closed.swap(true, SeqCst) {
            return None;
        }
        // A driver may run callbacks within the shim's own calls.
        DEPTH.set(1);
        Some(Closed(self))
    }
}

impl Closed<'_> {
    /// Returns whether the calls that were under way have ended in time.
    pub fn await_calls(&self, patience: Duration) -> bool {
        self.wait_for(patience, || self.0.inside.load(SeqCst) == 0)
    }

    /// A callback that is held may hold the driver up, so then the wait is a short one.
    pub fn wait_for(&self, patience: Duration, is_over: impl Fn() -> bool) -> bool {
        const WITH_CALLBACK: Duration = Duration::from_millis(100);
        let attempt = || (is_over(), self.0.held_callbacks.load(SeqCst) > 0);
        let first = patience.min(WITH_CALLBACK);
        retry(first, NAP, &is_over, |is_over| !is_over)
            || retry(patience - first, NAP, attempt, |&(is_over, is_held)| !is_over && !is_held).0
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            self.0.inside.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        DEPTH.set(0);
        self.0.is_closed.store(false, SeqCst);
    }
}
