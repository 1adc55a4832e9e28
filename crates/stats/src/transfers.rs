//! The table of transfers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cltape_format::api::Work;
use cltape_model::Command;
use cltape_model::callers::Callers;

use crate::durations::Durations;
use crate::lines::{Lines, Site};
use crate::{Times, TransferTime};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TransferKind {
    Upload,
    Download,
    Copy,
    Fill,
    Map,
    Unmap,
    Migration,
    /// Memory that starts with a copy of the host's bytes.
    Creation,
}

impl TransferKind {
    pub fn of(command: &Command) -> Option<Self> {
        let is_host =
            |end: Option<&cltape_model::Access>| end.is_some_and(|it| it.allocation.is_none());
        Some(match command.work {
            Work::Copy(..) if is_host(command.accesses.first()) => Self::Upload,
            Work::Copy(..) if is_host(command.accesses.last()) => Self::Download,
            Work::Copy(..) => Self::Copy,
            Work::Fill(_) => Self::Fill,
            Work::Map(_) => Self::Map,
            Work::Unmap => Self::Unmap,
            Work::Migrate => Self::Migration,
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Upload => "upload",
            Self::Download => "download",
            Self::Copy => "copy",
            Self::Fill => "fill",
            Self::Map => "map",
            Self::Unmap => "unmap",
            Self::Migration => "migration",
            Self::Creation => "creation with data",
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Transfers(BTreeMap<TransferKind, Row>);

#[derive(Debug, Default)]
struct Row {
    count: u64,
    bytes: u64,
    /// These two are of the transfers whose duration is known.
    durations: Durations,
    timed_bytes: f64,
    lines: Lines,
}

impl Transfers {
    pub fn add(&mut self, kind: TransferKind, site: Site, bytes: u64, duration: Option<u64>) {
        let row = self.0.entry(kind).or_default();
        row.count += 1;
        row.bytes = row.bytes.saturating_add(bytes);
        row.lines.add(site, duration.unwrap_or(0) as f64);
        if let Some(duration) = duration {
            row.durations.add(1, duration);
            row.timed_bytes += bytes as f64;
        }
    }

    pub fn report(self, callers: &Callers) -> Vec<TransferTime> {
        let rows = self.0.into_iter().map(|(kind, row)| {
            let seconds = row.durations.total as f64 / 1e9;
            let is_known = seconds > 0.0 && row.timed_bytes > 0.0;
            TransferTime {
                transfer: kind.name(),
                count: row.count,
                bytes: row.bytes,
                bytes_per_second: is_known.then(|| (row.timed_bytes / seconds) as u64),
                times: Times::of(&row.durations, &row.lines, callers),
            }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse((row.times.seconds, row.bytes)));
        rows
    }
}
