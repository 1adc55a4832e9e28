//! The memory that was really in use, as it was sampled during the recording.

use std::collections::BTreeMap;

use cltape_format::device::DeviceInfo;
use cltape_format::notes::Usage;
pub use cltape_format::notes::{Card, Source};
use cltape_format::read::Trace;
use cltape_format::record::Note;

/// A series with more samples keeps the higher of each two.
const MAX_SAMPLES: usize = 1 << 16;

/// All that was measured in one trace. Times are the trace's, and processes go by their numbers.
#[derive(Debug, Default)]
pub struct Measured {
    /// By PCI address. They include cards that the program never saw.
    pub cards: Vec<CardUse>,
    /// The host memory of each process.
    pub resident: BTreeMap<u32, Series>,
}

#[derive(Debug)]
pub struct CardUse {
    pub card: Card,
    /// What it has for programs, used or free.
    pub capacity: Option<u64>,
    /// What all programs together use, recorded or not.
    pub total: Option<Series>,
    /// A process that is absent may still have held memory: in a container, NVML cannot tell.
    pub processes: BTreeMap<u32, Series>,
}

/// Bytes over time. It has at least one sample, and each holds until the next.
#[derive(Debug)]
pub struct Series {
    pub source: Source,
    samples: Vec<MemorySample>,
    peak: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemorySample {
    pub time: u64,
    pub bytes: u64,
}

impl Measured {
    /// Reads only the trace's notes, so it is quick however many calls there are.
    pub fn of(trace: &Trace) -> Self {
        let (mut cards, mut resident) = (BTreeMap::new(), BTreeMap::new());
        for (time, note) in trace.notes() {
            let Note::Usage(usage) = note else { continue };
            let series = match (&usage.card, usage.process) {
                (Some(card), _) => {
                    let key = card.pci.as_ref().or(card.uuid.as_ref()).unwrap_or(&card.name);
                    cards.entry(key.clone()).or_insert_with(|| CardUse::new(card)).series(&usage)
                }
                (None, Some(process)) => resident.entry(process).or_insert(Series::new(&usage)),
                (None, None) => continue,
            };
            series.add(time, &usage);
        }
        let mut cards: Vec<CardUse> = cards.into_values().collect();
        for CardUse { total, processes, .. } in &mut cards {
            total.iter_mut().chain(processes.values_mut()).for_each(Series::sort);
        }
        resident.values_mut().for_each(Series::sort);
        Self { cards, resident }
    }

    /// The card that is this device of the same trace.
    pub fn card_of(&self, device: &DeviceInfo) -> Option<&CardUse> {
        self.cards.iter().find(|measured| measured.card.describes(device))
    }
}

impl CardUse {
    fn new(card: &Card) -> Self {
        Self { card: card.clone(), capacity: None, total: None, processes: BTreeMap::new() }
    }

    fn series(&mut self, usage: &Usage) -> &mut Series {
        self.capacity = usage.capacity.or(self.capacity);
        match usage.process {
            Some(process) => self.processes.entry(process).or_insert(Series::new(usage)),
            None => self.total.get_or_insert(Series::new(usage)),
        }
    }
}

impl Series {
    fn new(usage: &Usage) -> Self {
        Self { source: usage.source, samples: Vec::new(), peak: 0 }
    }

    /// In order of time.
    pub fn samples(&self) -> &[MemorySample] {
        &self.samples
    }

    /// The most that was seen. For the resident set, that includes peaks between samples.
    pub fn peak(&self) -> u64 {
        self.peak
    }

    /// The figure that held at a time; `None` before the first sample.
    pub fn at(&self, time: u64) -> Option<u64> {
        self.sample_at(time).map(|sample| sample.bytes)
    }

    pub fn sample_at(&self, time: u64) -> Option<MemorySample> {
        self.samples[..self.samples.partition_point(|sample| sample.time <= time)].last().copied()
    }

    fn add(&mut self, time: u64, usage: &Usage) {
        self.peak = self.peak.max(usage.bytes).max(usage.peak.unwrap_or(0));
        if self.samples.len() >= MAX_SAMPLES {
            self.sort();
            // The first stays, since it tells what was there before the program.
            let pairs = self.samples[1..].chunks(2);
            let higher = pairs.filter_map(|pair| pair.iter().max_by_key(|sample| sample.bytes));
            self.samples = self.samples[..1].iter().chain(higher).copied().collect();
        }
        self.samples.push(MemorySample { time, bytes: usage.bytes });
    }

    fn sort(&mut self) {
        self.samples.sort_by_key(|sample| sample.time);
    }
}
