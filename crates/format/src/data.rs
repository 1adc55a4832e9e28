//! Bulk bytes, named by their content so that a trace stores them once.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use twox_hash::XxHash3_128;

/// Data is stored in blocks of this size, so that a barely changed upload costs little.
pub const BLOCK_SIZE: usize = 64 * 1024;

/// Up to this many bytes stand in the record itself: a block would cost more.
const INLINE_LIMIT: u64 = 64;

const HASH_SIZE: usize = size_of::<u128>();

pub(crate) fn block_hash(block: &[u8]) -> u128 {
    crate::memcheck::defined(XxHash3_128::oneshot(block))
}

/// Two lower-case digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A reference to bytes in a trace. Equal bytes have equal references.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "(u64, ByteBuf)", into = "(u64, ByteBuf)")]
pub struct Data {
    len: u64,
    /// The bytes themselves, or the hash of each block.
    parts: Box<[u8]>,
}

impl Data {
    /// Names `bytes` without storing them.
    pub fn of(bytes: &[u8]) -> Self {
        Self::gather([bytes])
    }

    /// Names the concatenation of `pieces`.
    pub fn gather<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hashes = Vec::new();
        Self::split(pieces, |block| hashes.push(block_hash(&block))).with_hashes(&hashes)
    }

    /// Hands each block of that to `finish_block`. The result still needs their hashes.
    pub(crate) fn split<'a>(
        pieces: impl IntoIterator<Item = &'a [u8]>,
        mut finish_block: impl FnMut(Cow<'a, [u8]>),
    ) -> Self {
        let (mut len, mut partial) = (0, Vec::new());
        for mut piece in pieces {
            len += piece.len() as u64;
            while !piece.is_empty() {
                let (head, rest) = piece.split_at(piece.len().min(BLOCK_SIZE - partial.len()));
                piece = rest;
                if head.len() == BLOCK_SIZE {
                    finish_block(head.into());
                    continue;
                }
                partial.extend_from_slice(head);
                if partial.len() == BLOCK_SIZE {
                    let full = std::mem::replace(&mut partial, Vec::with_capacity(BLOCK_SIZE));
                    finish_block(full.into());
                }
            }
        }
        if len <= INLINE_LIMIT {
            return Self { len, parts: partial.into() };
        }
        if !partial.is_empty() {
            finish_block(partial.into());
        }
        Self { len, parts: Default::default() }
    }

    pub(crate) fn with_hashes(self, hashes: &[u128]) -> Self {
        let parts = || Vec::from_iter(hashes.iter().flat_map(|hash| hash.to_le_bytes())).into();
        if self.len <= INLINE_LIMIT { self } else { Self { parts: parts(), ..self } }
    }

    /// Divides so many bytes into pieces that can be named apart, and then [joined](Self::join).
    /// Each has this many blocks, and the last also has the remainder.
    pub fn pieces(len: usize, blocks: usize) -> impl Iterator<Item = Range<usize>> {
        let size = blocks * BLOCK_SIZE;
        let count = (len / size).max(1);
        (0..count).map(move |at| at * size..if at + 1 == count { len } else { (at + 1) * size })
    }

    pub fn join(pieces: &[Self]) -> Self {
        let parts: Vec<_> = pieces.iter().map(Self::parts).collect();
        Self { len: pieces.iter().map(Self::len).sum(), parts: parts.concat().into() }
    }

    pub(crate) fn from_parts(len: u64, parts: &[u8]) -> Option<Self> {
        let expected = match len {
            ..=INLINE_LIMIT => len,
            _ => len.div_ceil(BLOCK_SIZE as u64) * HASH_SIZE as u64,
        };
        (parts.len() as u64 == expected).then(|| Self { len, parts: parts.into() })
    }

    pub(crate) fn parts(&self) -> &[u8] {
        &self.parts
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes, where they are few enough to stand in the record.
    pub fn inline(&self) -> Option<&[u8]> {
        (self.len <= INLINE_LIMIT).then_some(&self.parts)
    }

    pub fn block_count(&self) -> usize {
        self.len.div_ceil(BLOCK_SIZE as u64) as usize
    }

    /// The hash of a block; none where the bytes are inline.
    pub fn block(&self, index: usize) -> Option<u128> {
        let hashes = self.parts.as_chunks::<HASH_SIZE>().0;
        hashes.get(index).filter(|_| self.inline().is_none()).map(|hash| u128::from_le_bytes(*hash))
    }

    /// One hash for all the bytes.
    pub fn digest(&self) -> u64 {
        block_hash(&self.parts) as u64
    }
}

impl TryFrom<(u64, ByteBuf)> for Data {
    type Error = &'static str;

    fn try_from((len, parts): (u64, ByteBuf)) -> Result<Self, Self::Error> {
        Self::from_parts(len, &parts).ok_or("the blocks do not add up to the length")
    }
}

impl From<Data> for (u64, ByteBuf) {
    fn from(data: Data) -> Self {
        (data.len, ByteBuf::from(data.parts))
    }
}
