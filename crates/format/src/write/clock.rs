//! The time of a lane's records, taken cheaply where calls follow each other closely.

use super::TraceFile;

/// Reading the system's clock costs as much as the rest of a short call's record. So for a moment
/// after each reading, the time is worked out from the processor's cycle counter instead. That
/// counter's rate is measured here, and nothing rests on it for longer than the moment.
///
/// With the system's clock alone, writing a `clSetKernelArg` takes 1.8 times as long, and recording
/// it misses its target in `docs/reference/performance.md`.
#[derive(Debug, Default)]
pub(super) struct CycleClock {
    /// The last reading, in nanoseconds and in cycles.
    anchor: (u64, u64),
    /// The reading from which the rate is being measured.
    baseline: (u64, u64),
    /// Nanoseconds for each cycle, times 2³². Zero unless the last two measurements agree.
    rate: u64,
    measured: u64,
}

/// A few microseconds, over which the estimate strays by nanoseconds.
const MOMENT: u64 = 1 << 14;

/// The rate is measured over this many nanoseconds, against which a reading's own jitter is small.
const MEASURING: std::ops::Range<u64> = 100_000..10_000_000;

impl CycleClock {
    /// Close enough for a call whose order among other threads' calls is not decided by
    /// nanoseconds.
    #[inline(always)]
    pub fn roughly(&mut self, file: &TraceFile) -> u64 {
        match cycles().wrapping_sub(self.anchor.1) {
            since @ 1..MOMENT if self.rate != 0 => self.anchor.0 + ((since * self.rate) >> 32),
            _ => self.read(file),
        }
    }

    #[inline(never)]
    pub fn read(&mut self, file: &TraceFile) -> u64 {
        // In this order an interruption between the two makes estimates early, and never late.
        self.anchor = (file.now(), cycles());
        let nanoseconds = self.anchor.0.saturating_sub(self.baseline.0);
        if nanoseconds >= MEASURING.start {
            let cycles = self.anchor.1.wrapping_sub(self.baseline.1);
            let measured =
                (nanoseconds < MEASURING.end).then(|| (nanoseconds << 32).checked_div(cycles));
            // A counter that is slower than the clock is of no use.
            let measured = measured.flatten().filter(|&rate| rate < 1 << 32).unwrap_or(0);
            // An interruption can spoil one measurement, but hardly two alike.
            let is_confirmed = measured.abs_diff(self.measured) <= measured / 256;
            (self.rate, self.measured) = (if is_confirmed { measured } else { 0 }, measured);
            self.baseline = self.anchor;
        }
        self.anchor.0
    }
}

/// Zero where there is no such counter, which leaves the system's clock.
#[inline(always)]
fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RunId;

    #[test]
    fn estimates_are_never_ahead_of_the_clock() {
        let folder = tempfile::tempdir().unwrap();
        let file = TraceFile::open(&folder.path().join("trace"), RunId::random()).unwrap();
        let mut clock = CycleClock::default();
        for _ in 0..200_000 {
            let (estimate, after) = (clock.roughly(&file), file.now());
            assert!(estimate <= after + 100, "{estimate} is ahead of {after}");
        }
    }
}
