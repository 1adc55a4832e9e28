//! Each device's memory over time, by process.

use std::collections::BTreeMap;

use cltape_model::residency::{PoolId, ProcessId};

use super::curve::{Curve, CurveValue};
use crate::run::{MergedRun, TraceStep, total};

/// So many processes get a band of their own on a device. Later ones share one more.
pub(crate) const OWN_BANDS: usize = 6;

pub(crate) type Bands = [u64; OWN_BANDS + 1];

impl CurveValue for Bands {
    fn height(&self) -> u64 {
        total(*self)
    }
}

#[derive(Debug, Default)]
pub(crate) struct MemoryHistory {
    pub devices: BTreeMap<PoolId, DeviceHistory>,
}

#[derive(Debug, Default)]
pub(crate) struct DeviceHistory {
    /// What the calls ask for. It includes, for an instant, what the driver refuses.
    pub asked: Curve<Bands>,
    pub holders: BTreeMap<ProcessId, ProcessBand>,
    now: Bands,
}

#[derive(Debug)]
pub(crate) struct ProcessBand {
    pub band: usize,
    /// Known once the run has ended.
    pub peak: u64,
}

impl MemoryHistory {
    pub fn observe(&mut self, step: &TraceStep, now: u64) {
        for change in step.changes {
            let resident = change.resident();
            let device = self.devices.entry(resident.pool).or_default();
            let band = device.holders.len().min(OWN_BANDS);
            let holder =
                device.holders.entry(resident.process).or_insert(ProcessBand { band, peak: 0 });
            device.now[holder.band] = change.applied_to(device.now[holder.band]);
            device.asked.push(now, device.now);
        }
    }

    pub fn close(&mut self, run: &MergedRun) {
        for (&pool, device) in &mut self.devices {
            for (&process, holder) in &mut device.holders {
                holder.peak = run.shares.of(pool, process).predicted.peak;
            }
        }
    }
}
