//! Keeps the program's threads out of the shim while a snapshot is taken.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use cltape_system::locks::lock;
use cltape_system::{is_last_thread, retry};

use super::open_call::OpenCall;

pub const NAP: Duration = Duration::from_micros(50);

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Outside) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// In no call and no callback.
    Outside,
    Shim,
    /// In an [`OpenCall`].
    Away,
    /// In the middle of the shim's own work, where a driver may run callbacks too.
    Nested,
}

/// Whoever closes it waits for nothing without a limit, so no thread is held for good.
#[derive(Default)]
pub struct Gate {
    /// The holds that are alive, but for those of the open calls.
    inside: AtomicUsize,
    is_closed: AtomicBool,
    held_callbacks: AtomicUsize,
    /// Oldest first. A snapshot keeps the lock, so that no thread comes back meanwhile.
    open: Mutex<Vec<OpenCall>>,
}

/// No snapshot is taken while this lives.
pub struct Hold<'a>(&'a Gate);

/// The calling thread is in a call or a callback for as long as this lives.
pub struct Pass<'a> {
    before: Place,
    _hold: Hold<'a>,
}

/// The call of this thread is open for as long as this lives.
pub struct Away<'a>(&'a Gate, u64);

/// With the place of the thread that closed it.
pub struct Closed<'a>(&'a Gate, Place);

pub fn is_outside() -> bool {
    PLACE.get() == Place::Outside
}

/// Only a callback makes calls from there.
pub fn is_in_callback() -> bool {
    PLACE.get() == Place::Away
}

impl Gate {
    pub fn pass(&self, is_callback: bool) -> Pass<'_> {
        let before = PLACE.get();
        let hold = match before {
            // An exit on Windows may have killed the thread that closed it.
            _ if is_last_thread() => self.hold(),
            Place::Outside => loop {
                let hold = self.hold();
                if !self.is_closed.load(SeqCst) {
                    break hold;
                }
                drop(hold);
                self.held_up(is_callback, || {
                    while self.is_closed.load(SeqCst) {
                        std::thread::sleep(NAP);
                    }
                });
            },
            Place::Away => {
                let _open = self.held_up(is_callback, || lock(&self.open));
                self.hold()
            }
            Place::Shim | Place::Nested => self.hold(),
        };
        let is_nested = matches!(before, Place::Shim | Place::Nested);
        PLACE.set(if is_nested { Place::Nested } else { Place::Shim });
        Pass { before, _hold: hold }
    }

    fn held_up<T>(&self, is_callback: bool, wait: impl FnOnce() -> T) -> T {
        self.held_callbacks.fetch_add(is_callback.into(), SeqCst);
        let result = wait();
        self.held_callbacks.fetch_sub(is_callback.into(), SeqCst);
        result
    }

    /// For the shim's work on another thread. The calling one must have a pass.
    pub fn hold(&self) -> Hold<'_> {
        self.inside.fetch_add(1, SeqCst);
        Hold(self)
    }

    /// Lets snapshots be taken beside a thread that has a pass. `None` where they must not be.
    pub fn leave(&self, call: OpenCall) -> Option<Away<'_>> {
        if PLACE.get() != Place::Shim || is_last_thread() {
            return None;
        }
        let thread = call.thread;
        lock(&self.open).push(call);
        self.inside.fetch_sub(1, SeqCst);
        PLACE.set(Place::Away);
        Some(Away(self, thread))
    }

    /// `None` where another thread has closed it. The calling one must be outside, or in a callback.
    pub fn close(&self) -> Option<Closed<'_>> {
        if self.is_closed.swap(true, SeqCst) {
            return None;
        }
        self.held_callbacks.fetch_add(is_in_callback().into(), SeqCst);
        Some(Closed(self, PLACE.replace(Place::Nested)))
    }
}

impl Pass<'_> {
    /// Whether a snapshot may have been taken since an open call of this thread began.
    pub fn comes_back(&self) -> bool {
        self.before == Place::Away
    }
}

impl Closed<'_> {
    pub fn is_in_callback(&self) -> bool {
        self.1 == Place::Away
    }

    /// Waits for the calls that keep the device, but only once for each. Returns those that are still
    /// open, which stay so while the result lives; `None` where a thread is still in the shim.
    pub fn await_calls(&self, patience: Duration) -> Option<MutexGuard<'_, Vec<OpenCall>>> {
        let open = || Some(lock(&self.0.open)).filter(|_| self.0.inside.load(SeqCst) == 0);
        let is_awaited = |call: &OpenCall| call.keeps_device() && !call.is_long && !call.is_own();
        let in_time = self.wait_for(patience, || open().filter(|it| !it.iter().any(is_awaited)));
        in_time.or_else(|| {
            let mut open = open()?;
            open.iter_mut().for_each(|call| call.is_long = true);
            Some(open)
        })
    }

    /// A callback that is held may hold the driver up, so then the wait is a short one.
    pub fn wait_for<T>(&self, patience: Duration, look: impl Fn() -> Option<T>) -> Option<T> {
        const WITH_CALLBACK: Duration = Duration::from_millis(100);
        let goes_on = |it: &Option<T>| it.is_none() && self.0.held_callbacks.load(SeqCst) == 0;
        let first = patience.min(WITH_CALLBACK);
        retry(first, NAP, &look, Option::is_none)
            .or_else(|| retry(patience - first, NAP, &look, goes_on))
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, SeqCst);
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        PLACE.set(self.before);
    }
}

impl Drop for Away<'_> {
    fn drop(&mut self) {
        let mut open = lock(&self.0.open);
        self.0.inside.fetch_add(1, SeqCst);
        if let Some(own) = open.iter().rposition(|call| call.thread == self.1) {
            open.remove(own);
        }
        PLACE.set(Place::Shim);
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        PLACE.set(self.1);
        self.0.held_callbacks.fetch_sub(self.is_in_callback().into(), SeqCst);
        self.0.is_closed.store(false, SeqCst);
    }
}
