//! What each process asked of each device, beside what was measured.

use std::collections::BTreeMap;
use std::fmt;

use cltape_model::measured::{CardUse, Series};
use cltape_model::residency::{Change, Pool, PoolId, ProcessId};
use cltape_model::text::{Printable, Size};
use serde::Serialize;

use crate::run::{Run, describe_device};

/// The peaks on one device, in bytes.
#[derive(Debug, Serialize)]
pub struct DeviceMemory {
    pub device: String,
    pub limit: Option<u64>,
    /// The allocations that were resident at one time.
    pub asked: u64,
    /// The same with the driver's reserves.
    pub predicted: u64,
    /// How far the use of the whole device rose during the run.
    pub measured: Option<u64>,
    /// What was in use on it when the run began.
    pub others: Option<u64>,
    pub processes: Vec<ProcessMemory>,
}

#[derive(Debug, Serialize)]
pub struct ProcessMemory {
    pub trace: usize,
    pub process: u32,
    pub name: String,
    pub asked: u64,
    pub predicted: u64,
    /// On this device.
    pub measured: Option<u64>,
    /// Its resident set, for all its devices and its own data.
    pub host: Option<u64>,
}

/// Each process's share of each device.
#[derive(Default)]
pub(crate) struct Shares(BTreeMap<(PoolId, ProcessId), Share>);

#[derive(Default, Clone, Copy)]
pub(crate) struct Share {
    pub asked: Level,
    pub predicted: Level,
}

#[derive(Default, Clone, Copy)]
pub(crate) struct Level {
    now: u64,
    pub peak: u64,
}

impl Level {
    fn change(&mut self, change: &Change, bytes: u64) {
        self.now = match change {
            Change::Placed(_) => self.now.saturating_add(bytes),
            Change::Evicted(_) => self.now.saturating_sub(bytes),
        };
        self.peak = self.peak.max(self.now);
    }
}

impl Shares {
    pub fn follow(&mut self, changes: &[Change]) {
        for change @ (Change::Placed(resident) | Change::Evicted(resident)) in changes {
            let share = self.0.entry((resident.pool, resident.process)).or_default();
            share.predicted.change(change, resident.bytes);
            if resident.allocation().is_some() {
                share.asked.change(change, resident.bytes);
            }
        }
    }

    pub fn of(&self, pool: PoolId, process: ProcessId) -> Share {
        self.0.get(&(pool, process)).copied().unwrap_or_default()
    }

    fn iter(&self) -> impl Iterator<Item = (PoolId, ProcessId, Share)> {
        self.0.iter().map(|(&(pool, process), &share)| (pool, process, share))
    }
}

/// The devices that held anything.
pub(crate) fn summarize(run: &Run) -> Vec<DeviceMemory> {
    let shares: Vec<_> = run.shares.iter().collect();
    let devices = shares.chunk_by(|a, b| a.0 == b.0).map(|shares| {
        let pool = run.residency.pool(shares[0].0);
        // Every trace has sampled the whole card, and the earliest saw it before the others did.
        let traces = shares.iter().map(|&(_, id, _)| id);
        let earliest = traces.min_by_key(|&id| run.trace(id).started());
        let total = earliest.and_then(|id| run.card(id, pool)?.total.as_ref());
        let others = total.and_then(|total| total.samples().first()).map(|first| first.bytes);
        let processes = shares.iter().map(|&(_, id, share)| ProcessMemory {
            trace: id.trace,
            process: id.number,
            name: run.describe_process(id),
            asked: share.asked.peak,
            predicted: share.predicted.peak,
            measured: run
                .card(id, pool)
                .and_then(|card| card.processes.get(&id.number))
                .map(Series::peak),
            host: run.recordings[id.trace].measured.resident.get(&id.number).map(Series::peak),
        });
        DeviceMemory {
            device: describe_device(&pool.device),
            limit: pool.device.memory,
            asked: pool.peak_allocated(),
            predicted: pool.peak(),
            measured: total.zip(others).map(|(total, before)| total.peak().saturating_sub(before)),
            others,
            processes: processes.collect(),
        }
    });
    devices.collect()
}

impl Run<'_> {
    /// What a process's trace has measured of a device. Of a profile nothing is measured.
    pub fn card(&self, id: ProcessId, pool: &Pool) -> Option<&CardUse> {
        let measured = &self.recordings[id.trace].measured;
        measured.card_of(&pool.device.info).filter(|_| !pool.device.is_profile())
    }
}

/// Displays a line for each device, and under it for each of its largest processes.
pub(crate) struct Table<'a>(pub &'a [DeviceMemory]);

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PROCESSES_SHOWN: usize = 4;
        let size = |bytes: Option<u64>| bytes.map_or("-".into(), |bytes| Size(bytes).to_string());
        let mut row = |cells: [String; 4], what: &str| {
            let cells = cells.map(|cell| format!("{cell:>10}"));
            writeln!(f, "{}  {}", cells.join(" "), Printable(what))
        };
        row(
            ["asked for", "predicted", "measured", "on host"].map(String::from),
            "memory at its peak",
        )?;
        for device in self.0 {
            let DeviceMemory { asked, predicted, measured, limit, others, .. } = *device;
            let mut what = device.device.clone();
            what.extend(limit.map(|limit| format!(" of {}", Size(limit))));
            let others = others.filter(|&bytes| bytes > 0);
            what.extend(others.map(|bytes| format!(", {} in use before", Size(bytes))));
            let [asked, predicted, measured] = [Some(asked), Some(predicted), measured].map(size);
            row([asked, predicted, measured, String::new()], &what)?;

            let mut processes: Vec<_> = device.processes.iter().collect();
            processes.sort_by_key(|process| std::cmp::Reverse(process.predicted));
            for process in processes.iter().take(PROCESSES_SHOWN) {
                let ProcessMemory { asked, predicted, measured, host, .. } = **process;
                let cells = [Some(asked), Some(predicted), measured, host].map(size);
                row(cells, &format!("  {}", process.name))?;
            }
            if let Some(more @ 1..) = processes.len().checked_sub(PROCESSES_SHOWN) {
                row(Default::default(), &format!("  and {more} more"))?;
            }
        }
        Ok(())
    }
}
