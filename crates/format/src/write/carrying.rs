//! The blocks that a ring's new segment takes over from the one before, without writing them again.

use std::io;

use rustc_hash::FxHashMap;

use super::Ring;
use crate::container::ChunkHeader;

/// A smaller block is quicker to write again than to remember.
const LEAST_BLOCK: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Carrier {
    /// The chunks of the present segment, by offset.
    present: FxHashMap<u64, BlockChunk>,
    /// While its state is written, the chunk of each block of the segment before.
    older: FxHashMap<u128, ChunkHeader>,
}

#[derive(Debug)]
struct BlockChunk {
    header: ChunkHeader,
    /// The blocks that the segment needs, and their bytes.
    hashes: Vec<u128>,
    bytes: u64,
    is_carried: bool,
}

impl Carrier {
    pub fn add(&mut self, header: ChunkHeader, hash: u128, len: usize, is_carried: bool) {
        if len >= LEAST_BLOCK {
            let new = || BlockChunk { header, hashes: Vec::new(), bytes: 0, is_carried };
            let chunk = self.present.entry(header.offset).or_insert_with(new);
            chunk.hashes.push(hash);
            chunk.bytes += len as u64;
        }
    }

    /// A chunk that was carried for the sake of a few blocks is not carried again.
    pub fn begin_segment(&mut self) {
        for (_, BlockChunk { header, hashes, bytes, is_carried }) in self.present.drain() {
            if !is_carried || bytes >= u64::from(header.size) / 2 {
                self.older.extend(hashes.into_iter().map(|hash| (hash, header)));
            }
        }
    }

    /// Returns whether the block was there to take over.
    pub fn carry(&mut self, ring: Ring<'_>, hash: u128, len: usize) -> io::Result<bool> {
        let Some(mut header) = self.older.remove(&hash) else { return Ok(false) };
        if !self.present.contains_key(&header.offset) {
            header = ring.carry(header)?;
        }
        self.add(header, hash, len, true);
        Ok(true)
    }

    /// Returns the bytes that were taken over.
    pub fn forget_older(&mut self) -> u64 {
        self.older = FxHashMap::default();
        self.present.values().filter(|chunk| chunk.is_carried).map(|chunk| chunk.bytes).sum()
    }
}
