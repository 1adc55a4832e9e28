//! Each device's memory over time, by process.

use std::collections::BTreeMap;

use cltape_model::residency::{Change, ProcessId};

use super::curve::Curve;

/// So many processes get a band of their own on a device. Later ones share one more.
pub(crate) const OWN_BANDS: usize = 6;

#[derive(Debug, Default)]
pub(crate) struct DeviceHistory {
    /// What the calls ask for. It includes, for an instant, what the driver refuses.
    pub asked: Curve<{ OWN_BANDS + 1 }>,
    /// The band of each process.
    pub holders: BTreeMap<ProcessId, usize>,
    now: [u64; OWN_BANDS + 1],
}

impl DeviceHistory {
    pub fn follow(&mut self, change: &Change, now: u64) {
        let unused = self.holders.len().min(OWN_BANDS);
        let band = *self.holders.entry(change.resident().process).or_insert(unused);
        self.now[band] = change.applied_to(self.now[band]);
        self.asked.push(now, self.now);
    }
}
