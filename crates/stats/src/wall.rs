//! Gives each moment of the run to the calls that are under way, or else to the program.

use cltape_format::CallId;

/// Shares of the wall time, in nanoseconds. Time moves between them, and their sum stays.
#[derive(Debug, Default)]
pub(crate) struct Shares {
    pub program: f64,
    pub recording: f64,
    pub builds: f64,
    pub first_launches: f64,
    pub other_calls: f64,
    pub kernels: f64,
    pub transfers: f64,
    pub unsplit: f64,
}

#[derive(Debug, Default)]
pub(crate) struct WallClock {
    pub now: u64,
    /// All time so far in which no call was under way, and the recorder was not seen at work.
    pub outside: f64,
    /// What a call would have got that was under way from the start.
    share_so_far: f64,
    /// Each with that figure at its entry.
    open: Vec<(CallId, f64)>,
}

impl WallClock {
    /// `was_recording` says that the recorder has worked until `time`.
    #[inline]
    pub fn advance(&mut self, time: u64, was_recording: bool, shares: &mut Shares) {
        let passed = time.saturating_sub(self.now) as f64;
        self.now = self.now.max(time);
        match self.open.len() {
            0 if was_recording => shares.recording += passed,
            0 => {
                self.outside += passed;
                shares.program += passed;
            }
            1 => self.share_so_far += passed,
            calls => self.share_so_far += passed / calls as f64,
        }
    }

    pub fn has_open_calls(&self) -> bool {
        !self.open.is_empty()
    }

    #[inline]
    pub fn enter(&mut self, call: CallId) {
        self.open.push((call, self.share_so_far));
    }

    /// Returns the call's share.
    #[inline]
    pub fn exit(&mut self, call: CallId) -> f64 {
        let place = self.open.iter().rposition(|&(open, _)| open == call);
        place.map_or(0.0, |place| self.share_so_far - self.open.swap_remove(place).1)
    }
}
