//! Each device's memory over time, by process.

use std::collections::BTreeMap;

use cltape_model::residency::{Change, PoolId, ProcessId};

use super::curve::{Curve, Level};
use crate::run::{Run, Step, total};

/// So many processes get a band of their own on a device. Later ones share one more.
pub(crate) const OWN_BANDS: usize = 6;

pub(crate) type Bands = [u64; OWN_BANDS + 1];

impl Level for Bands {
    fn height(&self) -> u64 {
        total(*self)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Memory {
    pub devices: BTreeMap<PoolId, DeviceMemory>,
}

#[derive(Debug, Default)]
pub(crate) struct DeviceMemory {
    /// What the calls ask for. It includes, for an instant, what the driver refuses.
    pub asked: Curve<Bands>,
    pub holders: BTreeMap<ProcessId, Holder>,
    now: Bands,
}

#[derive(Debug)]
pub(crate) struct Holder {
    pub band: usize,
    /// Known once the run has ended.
    pub peak: u64,
}

impl Memory {
    pub fn observe(&mut self, step: &Step, now: u64) {
        for change in step.changes {
            let (resident, apply): (_, fn(u64, u64) -> u64) = match change {
                Change::Placed(resident) => (resident, u64::saturating_add),
                Change::Evicted(resident) => (resident, u64::saturating_sub),
            };
            let device = self.devices.entry(resident.pool).or_default();
            let band = device.holders.len().min(OWN_BANDS);
            let holder = device.holders.entry(resident.process).or_insert(Holder { band, peak: 0 });
            device.now[holder.band] = apply(device.now[holder.band], resident.bytes);
            device.asked.push(now, device.now);
        }
    }

    pub fn close(&mut self, run: &Run) {
        for (&pool, device) in &mut self.devices {
            for (&process, holder) in &mut device.holders {
                holder.peak = run.shares.of(pool, process).predicted.peak;
            }
        }
    }
}
