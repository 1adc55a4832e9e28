//! The bulk data of a trace.

use super::trace::{BlockIndex, BlockLocation, Chunk};
use super::{Flaw, Trace};
use crate::container::{BLOCK_HEAD, field, u32_at};
use crate::data::block_hash;
use crate::limits::{self, ExceededLimit};
use crate::packing::{DEFLATED, inflate_block};
use crate::{BLOCK_SIZE, Data};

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

    /// The same for a source or a binary, whose length nothing else bounds.
    pub fn read_code(&self, data: &Data) -> Result<Vec<u8>, MissingData> {
        if data.len() > limits::CODE {
            self.note(Flaw::Beyond(ExceededLimit::Code));
            return Err(MissingData);
        }
        self.read(data)
    }

    /// The bytes from `index` times [`BLOCK_SIZE`] on, and at most that many.
    pub fn read_block(&self, data: &Data, index: usize) -> Result<Vec<u8>, MissingData> {
        let Some(hash) = data.block(index) else {
            return data.inline().filter(|_| index == 0).map(Vec::from).ok_or(MissingData);
        };
        let expected = (data.len() - (index * BLOCK_SIZE) as u64).min(BLOCK_SIZE as u64);
        let block = self.load(hash, *self.blocks().get(&hash).ok_or(MissingData)?)?;
        (block.len() as u64 == expected).then_some(block).ok_or(MissingData)
    }

    /// Reads every block and note, so that [`Self::flaws`] covers them. Returns the blocks' size.
    pub fn check_data(&self) -> u64 {
        self.notes().for_each(drop);
        let blocks = self.blocks_in_order().into_iter();
        blocks.filter_map(|(place, hash)| Some(self.load(hash, place).ok()?.len() as u64)).sum()
    }

    /// Each distinct block with its hash, as they lie in the file.
    pub(super) fn blocks_in_order(&self) -> Vec<(BlockLocation, u128)> {
        let mut blocks: Vec<_> = self.blocks().iter().map(|(&hash, &at)| (at, hash)).collect();
        blocks.sort_unstable();
        blocks
    }

    pub(super) fn load(&self, hash: u128, place: BlockLocation) -> Result<Vec<u8>, MissingData> {
        let mut stored = vec![0; place.len as usize];
        let read = self.read_at(&mut stored, place.offset).ok();
        let block = read
            .and_then(|()| if place.is_deflated { inflate_block(&stored) } else { Some(stored) });
        block.filter(|block| block_hash(block) == hash).ok_or_else(|| {
            self.note(Flaw::Damaged { offset: place.offset });
            MissingData
        })
    }

    fn blocks(&self) -> &BlockIndex {
        self.block_index.get_or_init(|| {
            let mut index = BlockIndex::new();
            for chunk in &self.block_chunks {
                if self.index_chunk(chunk, &mut index) != chunk.checksum {
                    self.note_damage(chunk);
                }
            }
            index
        })
    }

    /// Returns the checksum of the blocks' heads, if they fill the chunk exactly.
    fn index_chunk(&self, chunk: &Chunk, index: &mut BlockIndex) -> Option<u32> {
        let (mut offset, end) = (chunk.payload_offset(), chunk.payload_offset() + chunk.len);
        let mut checksum = 0;
        while offset < end {
            let mut head = [0; BLOCK_HEAD];
            self.read_at(&mut head, offset).ok()?;
            checksum = crc32c::crc32c_append(checksum, &head);
            let word = u32_at(&head, 16);
            let (len, is_deflated) = (word & !DEFLATED, word & DEFLATED != 0);
            let place = BlockLocation { offset: offset + BLOCK_HEAD as u64, len, is_deflated };
            offset = place.offset + u64::from(len);
            if place.len as usize > BLOCK_SIZE || offset > end {
                return None;
            }
            index.insert(u128::from_le_bytes(field(&head, 0)), place);
        }
        Some(checksum)
    }
}
