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
    pub curve: Curve<1>,
    /// It can lie between two samples, and so above the curve.
    pub peak: u64,
}

impl RunHistory {
    pub(super) fn read_gauges(&mut self, run: &MergedRun) {
        let measured: Vec<_> = run.recordings.iter().map(|recording| &recording.measured).collect();
        let mut shares = BTreeMap::<GaugeTarget, Vec<(ProcessId, &Series)>>::new();
        for (trace, measured) in measured.iter().enumerate() {
            let id = |number| ProcessId { trace, number };
            for used in &measured.cards {
                let mut devices = run.recordings[trace].model.devices().iter().map(|(_, it)| it);
                let device = devices.find(|device| used.card.describes(&device.info));
                let pool = device.and_then(|device| run.residency.pool_of(device)).map(|it| it.id);
                let place =
                    pool.map_or(GaugeTarget::Unseen(used.card.clone()), GaugeTarget::Device);
                let is_asked = pool.is_some_and(|pool| self.memory.contains_key(&pool));
                if used.processes.is_empty() && !is_asked {
                    continue;
                }
                let all = used.total.as_ref().map(|series| self.sum(&[(id(0), series)]));
                let gauges = self.gauges.entry(place.clone()).or_default();
                gauges.capacity = gauges.capacity.or(used.capacity);
                let candidates = gauges.all.take().into_iter().chain(all);
                gauges.all = candidates.max_by_key(|gauge| gauge.peak);
                let own = used.processes.iter().map(|(&number, series)| (id(number), series));
                shares.entry(place).or_default().extend(own);
            }
        }
        let resident = |id: &ProcessId| Some((*id, measured[id.trace].resident.get(&id.number)?));
        for (id, process) in &mut self.processes {
            process.resident_peak = run.host_peak(*id);
        }
        // A CPU's memory is the host's.
        for (&pool, memory) in &self.memory {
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

    /// Adds up one series or more, each of which stops with its process.
    fn sum(&self, shares: &[(ProcessId, &Series)]) -> GaugeCurve {
        let mut samples = Vec::new();
        for (share, (id, series)) in shares.iter().enumerate() {
            let end = self.processes.get(id).map(|process| process.ended);
            // A sample can come just after the last record, while the process is still exiting.
            let (offset, latest) = (self.offset(*id), end.unwrap_or(self.duration));
            let time_of = |time: u64| time.saturating_add(offset).min(latest);
            samples.extend(series.samples().iter().map(|it| (time_of(it.time), share, it.bytes)));
            samples.extend(end.map(|end| (end, share, 0)));
        }
        samples.sort_by_key(|&(time, ..)| time);
        let (mut curve, mut levels, mut sum) = (Curve::default(), vec![0; shares.len()], 0_u128);
        for (time, share, bytes) in samples {
            sum = sum + u128::from(bytes) - u128::from(levels[share]);
            levels[share] = bytes;
            curve.push(time, [sum.try_into().unwrap_or(u64::MAX)]);
        }
        let peak = shares.iter().map(|(_, series)| series.peak()).fold(curve.peak(), u64::max);
        GaugeCurve { source: shares[0].1.source, curve, peak }
    }
}
