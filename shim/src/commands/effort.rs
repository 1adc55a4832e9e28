//! What a process may spend on memory that, by the specification, needs no watching.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use cltape_format::BLOCK_SIZE;

/// Looking at memory in which the host writes nothing may take this long, and a share of the run.
const FREE_TIME: Duration = Duration::from_millis(500);
const SHARE_OF_RUN: u32 = 10;

/// Until this much has been captured, every result is.
const FREE_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub struct Effort {
    nanoseconds: AtomicU64,
    captured: AtomicU64,
    has_stopped_looking: AtomicBool,
}

impl Effort {
    pub fn spend<T>(&self, look: impl FnOnce() -> T) -> T {
        let (start, found) = (Instant::now(), look());
        self.nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        found
    }

    /// Whether a watch must end for lack of time. The trace may then lack writes of the host.
    pub fn stop_if_out_of_time(&self, run_began: Instant) -> bool {
        let spent = Duration::from_nanos(self.nanoseconds.load(Relaxed));
        let is_out = spent > FREE_TIME && spent - FREE_TIME > run_began.elapsed() / SHARE_OF_RUN;
        if is_out {
            self.has_stopped_looking.store(true, Relaxed);
        }
        is_out
    }

    pub fn has_stopped_looking(&self) -> bool {
        self.has_stopped_looking.load(Relaxed)
    }

    /// Whether to capture the `nth` result in some memory. In a long run the gaps double, so that
    /// the trace grows only with the logarithm of its length.
    pub fn affords(&self, nth: u64, bytes: u64) -> bool {
        let before = self.captured.fetch_add(bytes.max(BLOCK_SIZE as u64), Relaxed);
        before < FREE_BYTES || nth.is_power_of_two()
    }
}
