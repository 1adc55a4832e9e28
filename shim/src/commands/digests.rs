//! A hash for each block of some memory, to find what has changed in it.

use std::ops::Range;

use cltape_format::{BLOCK_SIZE, Data};

use crate::memory;

const BLOCK: u64 = BLOCK_SIZE as u64;

#[derive(Clone, PartialEq, Eq)]
pub struct Digests {
    pub range: Range<u64>,
    /// Blocks are counted from here, so that a split leaves all but one as they are.
    origin: u64,
    /// `None` where a block has not been read, or could not be.
    hashes: Vec<Option<u64>>,
}

impl Digests {
    pub fn unread(range: Range<u64>) -> Self {
        Self { origin: range.start, range, hashes: Vec::new() }
    }

    /// Those of the same memory as it is now.
    pub fn now(&self) -> Self {
        let Range { start, end } = self.range;
        // SAFETY: a region is closed before its memory is freed or unmapped.
        let hashes = unsafe { memory::bulk(start, end - start) }.map(|bytes| {
            let within =
                |block: Range<u64>| (block.start - start) as usize..(block.end - start) as usize;
            self.blocks().map(|block| Some(Data::of(&bytes[within(block)]).digest())).collect()
        });
        Self { range: start..end, origin: self.origin, hashes: hashes.unwrap_or_default() }
    }

    /// The runs of blocks that are not known to be as they were `before`.
    pub fn changes_since(&self, before: &Self) -> Vec<Range<u64>> {
        let mut runs = Vec::<Range<u64>>::new();
        for (at, block) in self.blocks().enumerate().take(self.hashes.len()) {
            match runs.last_mut() {
                _ if self.hash(at) == before.hash(at) => {}
                Some(run) if run.end == block.start => run.end = block.end,
                _ => runs.push(block),
            }
        }
        runs
    }

    /// Whether a block is known to have changed.
    pub fn differs_from(&self, before: &Self) -> bool {
        let mut pairs = self.hashes.iter().zip(&before.hashes);
        pairs.any(|pair| matches!(pair, (Some(now), Some(before)) if now != before))
    }

    /// Keeps the memory before `address`, which must lie within, and returns the rest.
    pub fn split_off(&mut self, address: u64) -> Self {
        let Range { start, end } = self.range;
        let at = ((address - self.origin) / BLOCK - (start - self.origin) / BLOCK) as usize;
        let block = self.blocks().nth(at).unwrap_or(address..end);
        self.hashes.resize(self.hashes.len().max(at + 1), None);
        let mut hashes = self.hashes.split_off(at);
        if block.start < address {
            let hash = |part: Range<u64>| Self::unread(part).now().hash(0);
            // Halves of a block that has changed stay unread, so that the change is still found.
            let is_current = hashes[0] == hash(block.clone());
            let half = |part| if is_current { hash(part) } else { None };
            self.hashes.push(half(block.start..address));
            hashes[0] = half(address..block.end);
        }
        self.range.end = address;
        Self { range: address..end, origin: self.origin, hashes }
    }

    fn hash(&self, block: usize) -> Option<u64> {
        *self.hashes.get(block)?
    }

    fn blocks(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Range { start, end } = self.range;
        let first = start - (start - self.origin) % BLOCK;
        (first..end).step_by(BLOCK_SIZE).map(move |at| at.max(start)..end.min(at + BLOCK))
    }
}
