//! The memory that was measured, set beside the devices that it belongs to.

use std::collections::BTreeMap;

use cltape_model::measured::{Card, Series, Source};
use cltape_model::residency::{PoolId, ProcessId};
use opencl_sys::CL_DEVICE_TYPE_CPU;

use super::RunHistory;
use super::curve::Curve;
use crate::run::MergedRun;

/// A card with memory in use, whether or not the program saw it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GaugeTarget {
    Device(PoolId),
    Unseen(Card),
}

#[derive(Debug, Default)]
pub(crate) struct Gauges {
    /// What the recorded processes hold together.
    pub own: Option<GaugeCurve>,
    /// What all programs hold, recorded or not.
    pub all: Option<GaugeCurve>,
    pub peaks: BTreeMap<ProcessId, u64>,
    pub capacity: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct GaugeCurve {
    pub source: Source,
    pub curve: Curve<u64>,
}

impl RunHistory {
    pub(super) fn read_gauges(&mut self, run: &MergedRun) {
        let measured: Vec<_> = run.recordings.iter().map(|recording| &recording.measured).collect();
        let mut shares = BTreeMap::<GaugeTarget, Vec<(ProcessId, &Series)>>::new();
        for (trace, measured) in measured.iter().enumerate() {
            let id = |number| ProcessId { trace, number };
            for used in &measured.cards {
                let mut devices = run.recordings[trace].model.devices().iter();
                let device = devices.find(|(_, device)| used.card.describes(&device.info));
                let pool = device.and_then(|(_, device)| run.residency.pool_of(device));
                let place = pool
                    .map_or(GaugeTarget::Unseen(used.card.clone()), |p| GaugeTarget::Device(p.id));
                if used.processes.is_empty() && !self.asks_of(&place) {
                    continue;
                }
                let all = used.total.as_ref().map(|series| self.sum(&[(id(0), series)]));
                let gauges = self.gauges.entry(place.clone()).or_default();
                gauges.capacity = gauges.capacity.or(used.capacity);
                let candidates = gauges.all.take().into_iter().chain(all);
                gauges.all = candidates.max_by_key(|gauge| gauge.curve.peak());
                let own = used.processes.iter().map(|(&number, series)| (id(number), series));
                shares.entry(place).or_default().extend(own);
            }
        }
        let resident = |id: &ProcessId| Some((*id, measured[id.trace].resident.get(&id.number)?));
        for (id, process) in &mut self.processes {
            process.resident_peak = resident(id).map(|(_, series)| series.peak());
        }
        // A CPU's memory is the host's.
        for (&pool, memory) in &self.memory.devices {
            if run.residency.pool(pool).device.info.is_of_type(CL_DEVICE_TYPE_CPU) {
                let own = memory.holders.keys().filter_map(resident);
                shares.entry(GaugeTarget::Device(pool)).or_default().extend(own);
            }
        }
        for (place, shares) in shares.into_iter().filter(|(_, shares)| !shares.is_empty()) {
            let own = self.sum(&shares);
            let gauges = self.gauges.entry(place).or_default();
            gauges.own = Some(own);
            gauges.peaks = shares.iter().map(|(id, series)| (*id, series.peak())).collect();
        }
    }

    fn asks_of(&self, place: &GaugeTarget) -> bool {
        matches!(place, GaugeTarget::Device(pool) if self.memory.devices.contains_key(pool))
    }

    /// Adds up one series or more, each of which stops with its process.
    fn sum(&self, shares: &[(ProcessId, &Series)]) -> GaugeCurve {
        let mut samples = Vec::new();
        for (share, (id, series)) in shares.iter().enumerate() {
            let end = self.processes.get(id).map(|process| process.ended);
            let all = series.samples().iter();
            let all = all.map(|s| (s.time.saturating_add(self.clock.offset(*id)), share, s.bytes));
            // A sample can come just after the last record, while the process is still exiting.
            samples.extend(all.map(|(time, share, bytes)| {
                (time.min(end.unwrap_or(self.duration)), share, bytes)
            }));
            samples.extend(end.map(|end| (end, share, 0)));
        }
        samples.sort_by_key(|&(time, ..)| time);
        let (mut curve, mut levels, mut sum) = (Curve::default(), vec![0; shares.len()], 0_u128);
        for (time, share, bytes) in samples {
            sum =
                sum + u128::from(bytes) - u128::from(std::mem::replace(&mut levels[share], bytes));
            curve.push(time, sum.try_into().unwrap_or(u64::MAX));
        }
        GaugeCurve { source: shares[0].1.source, curve }
    }
}
