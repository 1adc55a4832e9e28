//! Launches that are queued together, for a watchdog whose time runs while a launch waits.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::{LAUNCHES_KEPT, Overrun, TimingEvidence};

/// What one device has run since its latest launch was enqueued, oldest first.
#[derive(Default)]
pub(super) struct Backlog {
    /// Each with its end.
    parts: VecDeque<(Overrun, u64)>,
    time: Duration,
}

impl Backlog {
    /// Adds launches that ran until `lifetime` ends, having been enqueued at its start. Returns the
    /// batch before them, where that is over and took too long.
    pub fn add(&mut self, part: Overrun, lifetime: Range<u64>) -> Option<Overrun> {
        let is_over = |(_, end): &(Overrun, u64)| *end <= lifetime.start;
        let is_full = self.parts.len() == LAUNCHES_KEPT;
        let batch = (is_full || self.parts.front().is_some_and(is_over)).then(|| self.take());
        while (self.parts.len() == LAUNCHES_KEPT || self.parts.front().is_some_and(is_over))
            && let Some((gone, _)) = self.parts.pop_front()
        {
            self.time = self.time.saturating_sub(gone.time);
        }
        self.time = self.time.saturating_add(part.time);
        self.parts.push_back((part, lifetime.end));
        batch.flatten()
    }

    /// Removes all launches as one batch, if they took too long.
    pub fn take(&mut self) -> Option<Overrun> {
        let (last, _) = self.parts.back()?;
        let allowed = last.launch.allowed();
        // A wait may include compiling.
        let is_measured = last.evidence == TimingEvidence::DeviceTime;
        if self.time < if is_measured { allowed / 2 } else { allowed * 2 / 3 } {
            return None;
        }
        let Self { mut parts, time } = std::mem::take(self);
        let kernels = parts.iter().flat_map(|(part, _)| part.launch.kernels.kernels()).cloned();
        let (kernels, first) = (kernels.collect(), parts.front()?.0.launch.site.clone());
        let mut batch = Overrun { time, ..parts.pop_back()?.0 };
        (batch.launch.site, batch.launch.kernels) = (first, kernels);
        Some(batch)
    }
}
