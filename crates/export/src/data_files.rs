//! The folder `data/`. It is written last, when it is known how many pieces each name has.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::rc::Rc;

use cltape_format::Data;
use cltape_format::read::Trace;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::code::{Code, Hole};
use crate::files::{Bytes, Files};

/// More pieces of one name than this share a file, unless they are large on average.
const FEW: usize = 16;
const LARGE: u64 = 1 << 20;

pub struct DataFiles<'a> {
    trace: &'a Trace,
    /// `None` for zeros.
    known: FxHashMap<Data, Option<Code>>,
    /// By stem, in lower case for the systems that ignore case.
    series: BTreeMap<String, Series>,
}

/// The pieces of one name, which count from 1.
#[derive(Default)]
struct Series {
    pieces: Vec<(Rc<str>, Piece)>,
    bytes: u64,
}

enum Piece {
    Recorded(Data),
    Made(Vec<u8>),
}

impl<'a> DataFiles<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, known: FxHashMap::default(), series: BTreeMap::new() }
    }

    /// The call that loads the bytes; `None` where they are all zeros.
    pub fn add(&mut self, stem: &str, bytes: Bytes<'_>) -> Result<Option<Code>> {
        let name = bytes.name();
        if let Some(known) = self.known.get(&name) {
            return Ok(known.clone());
        }
        let blocks = bytes.blocks(self.trace);
        let are_zeros = blocks.process_results(|mut blocks| blocks.all(|it| is_zero(&it)))?;
        let call = (!are_zeros).then(|| {
            let series = self.series.entry(stem.to_lowercase()).or_default();
            let piece = match bytes {
                Bytes::Recorded(data) => Piece::Recorded(data.clone()),
                Bytes::Made(bytes) => Piece::Made(bytes.to_vec()),
            };
            series.pieces.push((stem.into(), piece));
            series.bytes = series.bytes.saturating_add(bytes.len());
            Hole::File(stem.into()).with(series.pieces.len() as u64)
        });
        self.known.insert(name, call.clone());
        Ok(call)
    }

    /// The path of the file that the pieces of this name share, without its extension.
    pub fn joined_name(&self, stem: &str) -> Option<String> {
        let stem = stem.to_lowercase();
        let Series { pieces, bytes } = self.series.get(&stem)?;
        let is_joined = pieces.len() > FEW && bytes / (pieces.len() as u64) < LARGE;
        is_joined.then(|| format!("data/{stem}-parts"))
    }

    pub fn write(&self, files: &Files<'_>) -> Result {
        for (key, Series { pieces, .. }) in &self.series {
            let Some(name) = self.joined_name(key) else {
                for ((stem, piece), number) in pieces.iter().zip(1..) {
                    self.fill(files.create(&format!("data/{stem}-{number}.bin"))?, [piece])?;
                }
                continue;
            };
            let pieces = pieces.iter().map(|(_, piece)| piece);
            let bounds = self.fill(files.create(&format!("{name}.bin"))?, pieces)?;
            // `runtime/data.c` finds a line by its width.
            let index = bounds.iter().map(|offset| format!("{offset:15}\n")).join("");
            files.write(&format!("{name}.txt"), index.as_bytes())?;
        }
        Ok(())
    }

    /// Returns where each piece starts, and where the last ends.
    fn fill<'p>(
        &self,
        file: File,
        pieces: impl IntoIterator<Item = &'p Piece>,
    ) -> Result<Vec<u64>> {
        let (mut out, mut bounds, mut end) = (BufWriter::new(file), vec![0], 0);
        for piece in pieces {
            let bytes = match piece {
                Piece::Recorded(data) => Bytes::Recorded(data),
                Piece::Made(bytes) => Bytes::Made(bytes),
            };
            for block in bytes.blocks(self.trace) {
                let block = block?;
                end += block.len() as u64;
                // Blocks of zeros are left as holes.
                if is_zero(&block) {
                    out.seek(SeekFrom::Start(end))?;
                } else {
                    out.write_all(&block)?;
                }
            }
            bounds.push(end);
        }
        out.flush()?;
        out.get_ref().set_len(end)?;
        Ok(bounds)
    }
}

fn is_zero(block: &[u8]) -> bool {
    block.iter().all(|&byte| byte == 0)
}
