//! The bulk data of a trace.

use std::collections::HashMap;

use super::trace::Chunk;
use super::{Flaw, Trace};
use crate::container::{BLOCK_HEAD, field, u32_at};
use crate::data::block_hash;
use crate::{BLOCK_SIZE, Data};

/// The offset and length of each block, by its hash.
pub(super) type BlockIndex = HashMap<u128, (u64, usize)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("its data is missing from the trace, or damaged")]
pub struct MissingData;

impl Trace {
    /// All the bytes at once. For data that may be large, see [`Self::read_block`].
    pub fn read(&self, data: &Data) -> Result<Vec<u8>, MissingData> {
        let mut bytes = Vec::new();
        for index in 0..data.block_count() {
            let block = self.read_block(data, index)?;
            bytes.try_reserve(block.len()).map_err(|_| MissingData)?;
            bytes.extend_from_slice(&block);
        }
        Ok(bytes)
    }

    /// The bytes from `index` times [`BLOCK_SIZE`] on, and at most that many.
    pub fn read_block(&self, data: &Data, index: usize) -> Result<Vec<u8>, MissingData> {
        let Some(hash) = data.block(index) else {
            return data.inline().filter(|_| index == 0).map(Vec::from).ok_or(MissingData);
        };
        let expected = (data.len() - (index * BLOCK_SIZE) as u64).min(BLOCK_SIZE as u64);
        match self.blocks().get(&hash) {
            Some(&(offset, len)) if len as u64 == expected => self.load(hash, offset, len),
            _ => Err(MissingData),
        }
    }

    /// Reads every block, so that [`Self::flaws`] covers them. Returns their size in bytes.
    pub fn check_data(&self) -> u64 {
        let mut blocks: Vec<_> =
            self.blocks().iter().map(|(&hash, &place)| (place, hash)).collect();
        blocks.sort_unstable();
        blocks.retain(|&((offset, len), hash)| self.load(hash, offset, len).is_ok());
        blocks.iter().map(|&((_, len), _)| len as u64).sum()
    }

    fn load(&self, hash: u128, at: u64, len: usize) -> Result<Vec<u8>, MissingData> {
        let mut block = vec![0; len];
        if self.read_at(&mut block, at).is_ok() && block_hash(&block) == hash {
            return Ok(block);
        }
        self.note(Flaw::Damaged { offset: at });
        Err(MissingData)
    }

    fn blocks(&self) -> &BlockIndex {
        self.block_index.get_or_init(|| {
            let mut index = BlockIndex::new();
            for chunk in &self.block_chunks {
                let checksum = self.index_chunk(chunk, &mut index);
                if chunk.checksum.is_some() && checksum != chunk.checksum {
                    self.note(Flaw::Damaged { offset: chunk.header.offset });
                }
            }
            index
        })
    }

    /// Returns the checksum of the blocks' heads, if they fill the chunk exactly.
    fn index_chunk(&self, chunk: &Chunk, index: &mut BlockIndex) -> Option<u32> {
        let (mut offset, end) = (chunk.payload_offset(), chunk.payload_offset() + chunk.len);
        let mut checksum = crc32fast::Hasher::new();
        while offset < end {
            let mut head = [0; BLOCK_HEAD];
            self.read_at(&mut head, offset).ok()?;
            checksum.update(&head);
            let (start, len) = (offset + BLOCK_HEAD as u64, u32_at(&head, 16) as usize);
            offset = start + len as u64;
            if len > BLOCK_SIZE || offset > end {
                return None;
            }
            index.insert(u128::from_le_bytes(field(&head, 0)), (start, len));
        }
        Some(checksum.finalize())
    }
}
