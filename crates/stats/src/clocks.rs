//! From a device's clock to the trace's.

use cltape_format::facts::Timing;
use cltape_model::DeviceId;
use rustc_hash::FxHashMap;

/// The trace's time minus each device's, in one process.
#[derive(Debug, Default)]
pub struct DeviceClocks(FxHashMap<Option<DeviceId>, i128>);

impl DeviceClocks {
    /// When a command started and ended. `exited` is the end of the call that enqueued it, and
    /// `now` the time of its `timing`.
    ///
    /// The trace relates the two clocks only in that a command is queued during its call, and
    /// ends before its times are read. The offset moves no more than that demands, so that
    /// commands keep their distances and drift does not add up.
    pub fn place(
        &mut self,
        device: Option<DeviceId>,
        timing: &Timing,
        exited: u64,
        now: u64,
    ) -> Option<[u64; 2]> {
        let Timing { call, queued, started, ended, .. } = *timing;
        // A driver without a clock answers with constants.
        if queued == 0 || ![queued, started, ended].is_sorted() {
            return None;
        }
        let difference = |host: u64, device: u64| i128::from(host) - i128::from(device);
        let least = difference(call.1, queued);
        let most = difference(exited, queued).min(difference(now, ended));
        let offset = self.0.entry(device).or_insert(least);
        *offset = most.min(*offset).max(least);
        let in_trace = |time| u64::try_from(i128::from(time) + *offset).unwrap_or(u64::MAX);
        Some([started, ended].map(in_trace))
    }
}
