//! Ctrl-C, for commands that have children to end and temporary files to remove.

use std::sync::OnceLock;

/// The signal or the status that the first request to stop brought.
pub(crate) static REQUEST: OnceLock<i32> = OnceLock::new();

/// Whether this process has been asked to stop.
pub fn is_requested() -> bool {
    REQUEST.get().is_some()
}

/// While it lives, a request to stop only shows in [`is_requested`]. It takes effect when this is
/// dropped, which should be after all that has something to clean up, or when it comes again.
pub struct Deferred(());

impl Deferred {
    pub fn begin() -> Self {
        crate::catch_interrupts();
        Self(())
    }

    /// For work that never looks for a request. At a request, another thread runs `clean_up` and
    /// ends the process. What `clean_up` returns lives until then.
    pub fn until_cleaned_up<T>(clean_up: impl FnOnce() -> T + Send + 'static) -> Self {
        std::thread::spawn(move || {
            let request = *REQUEST.wait();
            let _held = clean_up();
            crate::die_of(request);
        });
        Self::begin()
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        if let Some(&request) = REQUEST.get() {
            crate::die_of(request);
        }
    }
}
