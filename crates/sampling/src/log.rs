//! Writing samples to a trace, but only those that differ.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use cltape_format::notes::{Card, Source, Usage};
use cltape_format::record::Note;
use cltape_format::write::{Notes, TraceFile};

/// Smaller changes are not written.
const LEAST_CHANGE: u64 = 1 << 20;
/// A resident set never rests, so it must also change by this part of itself.
const RESIDENT_SHARE: u64 = 128;

type SeriesKey = (Source, Option<Card>, Option<u32>);

pub struct UsageLog {
    notes: Notes,
    written: BTreeMap<SeriesKey, Usage>,
}

impl UsageLog {
    pub fn open(trace: &Path) -> Option<Self> {
        Some(Self { notes: Notes::new(TraceFile::rejoin(trace).ok()?), written: BTreeMap::new() })
    }

    /// Takes all figures of one round. A process that had one and now has none holds nothing any
    /// more, unless its card is `silent`.
    pub fn update<'a>(&mut self, figures: impl Iterator<Item = &'a Usage>, silent: &HashSet<Card>) {
        let mut before = std::mem::take(&mut self.written);
        for usage in figures {
            let series = (usage.source, usage.card.clone(), usage.process);
            let unchanged = before.remove(&series).filter(|last| !differs(last, usage));
            let last = unchanged.unwrap_or_else(|| self.write(usage.clone()));
            self.written.insert(series, last);
        }
        for (series, last) in before {
            if last.process.is_none()
                || last.card.as_ref().is_some_and(|card| silent.contains(card))
            {
                self.written.insert(series, last);
            } else {
                self.write(Usage { bytes: 0, peak: None, ..last });
            }
        }
    }

    /// A trace that is full goes without, and the shim has said why.
    fn write(&mut self, usage: Usage) -> Usage {
        self.notes.write(&Note::Usage(usage.clone())).ok();
        usage
    }
}

fn differs(last: &Usage, next: &Usage) -> bool {
    let noise = if last.source == Source::ResidentSet { last.bytes / RESIDENT_SHARE } else { 0 };
    let peak_change = last.peak.zip(next.peak).map_or(0, |(last, next)| last.abs_diff(next));
    last.bytes.abs_diff(next.bytes).max(peak_change) >= noise.max(LEAST_CHANGE)
}
