//! Zeros in the place of data, with the few things that rules need to know of the real bytes.

use std::collections::{HashMap, VecDeque};
use std::{io, iter};

use cltape_edit::Sink;
use cltape_edit::uploads::zeros;
use cltape_format::{CallId, Data};

/// From this size on, `wrong-device` asks whether two uploads are the same.
const TOLD_APART: u64 = 1 << 20;
const LENGTHS_REMEMBERED: usize = 4096;

const SCALARS_REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Blanks {
    /// A number for each distinct large upload, in the order of their first appearance.
    serials: HashMap<u64, u64>,
    /// By length and serial.
    made: HashMap<(u64, u64), Data>,
    /// For each pending write, the digests of its real source and of the one that is written.
    sources: HashMap<CallId, [u64; 2]>,
    /// By an argument's index, its latest distinct values, each with the number in its place.
    scalars: HashMap<u64, VecDeque<(Vec<u8>, u8)>>,
}

impl Blanks {
    /// As many zeros. Large data starts with its serial instead.
    pub fn blank(&mut self, data: &Data, out: &Sink<'_>) -> io::Result<Data> {
        let (len, next) = (data.len(), self.serials.len() as u64 + 1);
        let serial =
            if len < TOLD_APART { 0 } else { *self.serials.entry(data.digest()).or_insert(next) };
        if let Some(known) = self.made.get(&(len, serial)) {
            return Ok(known.clone());
        }
        let head = &serial.to_le_bytes()[..len.min(8) as usize];
        let rest = zeros(len - head.len() as u64).map(|block| -> &[u8] { block });
        let blank = out.store(iter::once(head).chain(rest))?;
        if self.made.len() == LENGTHS_REMEMBERED {
            self.made.clear();
        }
        self.made.insert((len, serial), blank.clone());
        Ok(blank)
    }

    /// A small number that changes where the value does: to `queue-race`, launches with other
    /// scalars may work on other parts of a buffer. Zero stays, as it may be a null buffer.
    pub fn number_for(&mut self, index: u64, value: &[u8]) -> Vec<u8> {
        let mut bytes = vec![0; value.len()];
        if value != bytes {
            let recent = self.scalars.entry(index).or_default();
            let known = recent.iter().find(|(other, _)| other == value).map(|(_, number)| *number);
            bytes[0] = known.unwrap_or_else(|| {
                let number = recent.front().map_or(0, |(_, latest)| latest % 100) + 1;
                recent.push_front((value.to_vec(), number));
                recent.truncate(SCALARS_REMEMBERED);
                number
            });
        }
        bytes
    }

    pub fn begin_write(&mut self, call: CallId, real: &Data, blank: &Data) {
        self.sources.insert(call, [real.digest(), blank.digest()]);
    }

    /// A digest that says whether the write's source has changed, and nothing else.
    pub fn end_write(&mut self, call: CallId, now: Option<u64>) -> Option<u64> {
        let [real, blank] = self.sources.remove(&call)?;
        Some(if now? == real { blank } else { !blank })
    }
}
