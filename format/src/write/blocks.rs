//! The bulk data of one process.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::TraceFile;
use super::chunks::Chunks;
use crate::Data;
use crate::container::{BLOCK_HEAD, BLOCKS};

const CHUNK_LIMIT: u64 = 4 << 20;

/// How many blocks are remembered. Forgetting them costs space in the trace and nothing else,
/// whereas remembering without end would grow the program.
const MAX_REMEMBERED: usize = 900_000;

/// Stores each block once. Any thread may use it.
#[derive(Debug)]
pub struct Blocks(Mutex<Stored>);

#[derive(Debug)]
struct Stored {
    chunks: Chunks,
    hashes: FxHashSet<u128>,
}

impl Blocks {
    pub fn new(file: Arc<TraceFile>, process: u32) -> Self {
        let chunks = Chunks::new(file, BLOCKS, process, CHUNK_LIMIT);
        Self(Mutex::new(Stored { chunks, hashes: FxHashSet::default() }))
    }

    /// Stores the concatenation of `pieces`.
    pub fn store<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Data> {
        let mut result = Ok(());
        let data = Data::gather(pieces, |hash, block| {
            if result.is_ok() {
                result = self.0.lock().unwrap_or_else(PoisonError::into_inner).add(hash, block);
            }
        });
        result.map(|()| data)
    }

    /// Stores the block with this hash, which is loaded only if it is not there yet.
    pub(super) fn add_once(
        &self,
        hash: u128,
        load: impl FnOnce() -> Option<Vec<u8>>,
    ) -> io::Result<()> {
        let mut stored = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let block = if stored.hashes.contains(&hash) { None } else { load() };
        block.map_or(Ok(()), |block| stored.add(hash, &block))
    }
}

impl Stored {
    fn add(&mut self, hash: u128, block: &[u8]) -> io::Result<()> {
        if self.hashes.contains(&hash) {
            return Ok(());
        }
        let mut head = [0; BLOCK_HEAD];
        head[..16].copy_from_slice(&hash.to_le_bytes());
        head[16..].copy_from_slice(&(block.len() as u32).to_le_bytes());
        self.chunks.append(&head, block, 0)?;
        if self.hashes.len() == MAX_REMEMBERED {
            self.hashes.clear();
        }
        self.hashes.insert(hash);
        Ok(())
    }
}
