//! What each process asked of each device, beside what was measured.

use std::fmt;

use cltape_model::text::{Printable, Size};
use serde::Serialize;

use crate::run::MergedRun;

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

/// The devices that held anything.
pub(crate) fn summarize(run: &MergedRun) -> Vec<DeviceMemory> {
    let pools = run.residency.pools().iter().filter(|pool| !pool.shares.is_empty());
    let devices = pools.map(|pool| {
        // Every trace has sampled the whole card, and the earliest saw it before the others did.
        let earliest = pool.shares.keys().copied().min_by_key(|&id| run.trace(id).started());
        let total = earliest.and_then(|id| run.card(id, pool)?.total.as_ref());
        let others = total.and_then(|total| total.samples().first()).map(|first| first.bytes);
        let processes = pool.shares.iter().map(|(&id, share)| ProcessMemory {
            trace: id.trace,
            process: id.number,
            name: run.describe_process(id),
            asked: share.asked.peak(),
            predicted: share.predicted.peak(),
            measured: run.measured_peak(id, pool),
            host: run.host_peak(id),
        });
        DeviceMemory {
            device: pool.device.to_string(),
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

/// A line for each device, and under it for each of its largest processes.
pub(crate) fn write_table(f: &mut fmt::Formatter<'_>, devices: &[DeviceMemory]) -> fmt::Result {
    const PROCESSES_SHOWN: usize = 4;
    let size = |bytes: Option<u64>| bytes.map_or("-".into(), |bytes| Size(bytes).to_string());
    let mut row = |cells: [String; 4], what: &str| {
        let cells = cells.map(|cell| format!("{cell:>10}"));
        writeln!(f, "{}  {}", cells.join(" "), Printable(what))
    };
    let headings = ["asked for", "predicted", "measured", "on host"];
    row(headings.map(String::from), "memory at its peak")?;
    for device in devices {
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
