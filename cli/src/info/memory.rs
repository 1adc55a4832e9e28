//! The most memory that was measured in use.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::iter::repeat;

use cltape_model::measured::{Card, CardUse, Measured, Series, Source};
use cltape_model::text::{Printable, Size};
use cltape_model::{DeviceId, Devices};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct CardMemory {
    /// `None` for a card that the program never saw.
    device: Option<usize>,
    #[serde(flatten)]
    card: Card,
    capacity: Option<u64>,
    /// Of all programs together.
    total: Option<CardPeak>,
    processes: Vec<ProcessPeak>,
}

#[derive(Debug, Serialize)]
struct CardPeak {
    source: Source,
    first: Option<u64>,
    peak: u64,
}

#[derive(Debug, Serialize)]
struct ProcessPeak {
    process: u32,
    source: Source,
    peak: u64,
}

impl CardMemory {
    pub fn all(measured: &Measured, devices: &Devices) -> Vec<Self> {
        // A stranger's trace may list any number of both, so no card searches the devices.
        let names = |card: Card| [card.uuid, card.pci].into_iter().flatten();
        let named = devices
            .iter()
            .flat_map(|(_, device)| names(Card::of(&device.info)).zip(repeat(device)));
        let by_name: HashMap<_, _> = named.collect();
        let device_of = |card: &Card| {
            let mut candidates = names(card.clone()).filter_map(|name| by_name.get(&name));
            candidates.find(|device| card.describes(&device.info)).map(|device| device.id)
        };
        measured.cards.iter().map(|card| Self::new(card, device_of(&card.card))).collect()
    }

    fn new(card: &CardUse, device: Option<DeviceId>) -> Self {
        let total = |series: &Series| CardPeak {
            source: series.source,
            first: series.samples().first().map(|sample| sample.bytes),
            peak: series.peak(),
        };
        let processes = card.processes.iter().map(|(&process, series)| ProcessPeak {
            process,
            source: series.source,
            peak: series.peak(),
        });
        Self {
            device: device.map(DeviceId::number),
            card: card.card.clone(),
            capacity: card.capacity,
            total: card.total.as_ref().map(total),
            processes: processes.collect(),
        }
    }
}

impl Display for CardMemory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = Printable(&self.card.name);
        match (self.device, &self.card.pci) {
            (Some(device), _) => writeln!(f, "Memory in use on device {device}: {name}")?,
            (None, Some(pci)) => writeln!(f, "Memory in use at PCI {}: {name}", Printable(pci))?,
            (None, None) => writeln!(f, "Memory in use on {name}")?,
        }
        if let Some(CardPeak { source, first, peak }) = self.total {
            write!(f, "  all programs at most {}", Size(peak))?;
            self.capacity.map_or(Ok(()), |capacity| write!(f, " of {}", Size(capacity)))?;
            first.map_or(Ok(()), |first| write!(f, ", and {} at first", Size(first)))?;
            writeln!(f, ", by {source}")?;
        }
        self.processes.iter().try_for_each(|ProcessPeak { process, source, peak }| {
            writeln!(f, "  process {process:<4} at most {}, by {source}", Size(*peak))
        })
    }
}
