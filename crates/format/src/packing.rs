//! The payloads of a packed trace: DEFLATE, behind the length that it unpacks to.

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

use crate::container::u32_at;
use crate::{BLOCK_SIZE, limits};

/// The bytes of the length.
pub(crate) const PREFIX: usize = 4;
/// In the length of a block, it says that the block is deflated.
pub(crate) const DEFLATED: u32 = 1 << 31;

const THOROUGH: u8 = 7;
const QUICK: u8 = 2;
/// Enough of a block to tell whether the rest is worth the time. Without this test, data that does
/// not compress takes 15 times as long to pack.
const SAMPLE: usize = 4096;

pub(crate) fn pack_records(records: &[u8]) -> Vec<u8> {
    let mut packed = Vec::from((records.len() as u32).to_le_bytes());
    packed.extend(compress_to_vec(records, THOROUGH));
    // Readers refuse what expands too much. They ignore bytes after the stream's end.
    packed.resize(packed.len().max(records.len().div_ceil(limits::EXPANSION as usize)), 0);
    packed
}

pub(crate) fn unpack_records(packed: &[u8]) -> Option<Vec<u8>> {
    let len = u32_at(packed.get(..PREFIX)?, 0) as usize;
    let limit = len.min(packed.len().saturating_mul(limits::EXPANSION as usize));
    decompress_to_vec_with_limit(&packed[PREFIX..], limit).ok().filter(|found| found.len() == len)
}

/// `None` where that would save little.
pub(crate) fn deflate_block(block: &[u8]) -> Option<Vec<u8>> {
    let shrunk = |bytes: &[u8]| {
        Some(compress_to_vec(bytes, QUICK)).filter(|less| less.len() < bytes.len() / 16 * 15)
    };
    let middle = block.get(block.len() / 2..).and_then(|rest| rest.get(..SAMPLE));
    middle.is_none_or(|sample| shrunk(sample).is_some()).then(|| shrunk(block))?
}

pub(crate) fn inflate_block(deflated: &[u8]) -> Option<Vec<u8>> {
    decompress_to_vec_with_limit(deflated, BLOCK_SIZE).ok()
}
