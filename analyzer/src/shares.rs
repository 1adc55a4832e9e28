//! How much each process holds on each device.

use std::collections::BTreeMap;

use cltape_model::residency::{Change, PoolId, ProcessId};

#[derive(Debug, Default, Clone)]
pub(crate) struct Shares(BTreeMap<(PoolId, ProcessId), Share>);

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Share {
    pub asked: PeakCounter,
    pub predicted: PeakCounter,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct PeakCounter {
    pub now: u64,
    pub peak: u64,
}

impl PeakCounter {
    fn change(&mut self, change: &Change) {
        self.now = change.applied_to(self.now);
        self.peak = self.peak.max(self.now);
    }
}

impl Shares {
    pub fn follow(&mut self, changes: &[Change]) {
        for change in changes {
            let resident = change.resident();
            let share = self.0.entry((resident.pool, resident.process)).or_default();
            share.predicted.change(change);
            if resident.allocation().is_some() {
                share.asked.change(change);
            }
        }
    }

    pub fn of(&self, pool: PoolId, process: ProcessId) -> Share {
        self.0.get(&(pool, process)).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (PoolId, ProcessId, Share)> {
        self.0.iter().map(|(&(pool, process), &share)| (pool, process, share))
    }
}
