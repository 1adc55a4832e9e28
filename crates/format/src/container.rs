//! The bytes of the file's header and of its chunks' headers, for the writer and the reader.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;
use std::{fmt, io};

/// The version of the format that this code writes.
pub const VERSION: u32 = 1;

/// That of a ring, and of what is made from one that has dropped its start. Readers of version 1
/// would take it for a whole run.
pub(crate) const TRIMMED_VERSION: u32 = 2;

/// The header's flags.
const PACKED: u64 = 1;
const LACKS_START: u64 = 2;

pub(crate) const MAGIC: &[u8; 8] = b"\x89CLTAPE\n";

/// The header's size, and the unit of every chunk's position and size.
pub(crate) const PAGE: u64 = 4096;

/// The same unit in a packed trace, which nobody maps.
pub(crate) const PACKED_UNIT: u64 = 64;

/// No chunk is larger, so a reader need not trust a size that it cannot hold.
pub(crate) const MAX_CHUNK: u64 = 256 << 20;

/// The offsets of the header's counters, which writers change atomically.
pub(crate) mod counter {
    /// Where the next chunk goes.
    pub const CLAIMED: usize = 64;
    /// How long the file is known to have been.
    pub const ALLOCATED: usize = 72;
    pub const PROCESSES: usize = 80;
    pub const LANES: usize = 88;
    /// Why some process stopped recording, or zero.
    pub const STOPPED: usize = 96;
    /// A reader can do without all from here on.
    pub const END: usize = 104;
    /// The length that no writer may take the file beyond, or zero.
    pub const LIMIT: usize = 104;
    /// One more than the chunks that have a payload, or zero where they were not counted.
    pub const CHUNKS: usize = 112;
    /// The job whose ranks record into it, or zero.
    pub const JOB: usize = 120;
    /// A bit for each of those ranks.
    pub const RANKS: std::ops::Range<usize> = 128..128 + 2048;
    /// The size of a ring, or zero for any other trace.
    pub const RING: usize = 2176;
    /// Not zero once the ring has dropped calls.
    pub const DROPPED: usize = 2184;
    /// The chunk from which the search for free ones goes on.
    pub const CURSOR: usize = 2192;
    /// The bytes that cannot be dropped, or more.
    pub const PINNED: usize = 2200;
    /// The processes that are alive, or more.
    pub const LIVING: usize = 2208;
}

/// The numbers of the file's locks.
pub(crate) mod slot {
    /// Each writer shares it.
    pub const WRITING: u32 = 0;
    /// Whoever decides if the file is joined, begun or replaced has it alone.
    pub const TURN: u32 = 1;

    /// In a ring, whoever may still write for a process shares it.
    pub const fn of_process(process: u32) -> u32 {
        TURN.saturating_add(process)
    }
}

/// What the processes of one recording have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunId(u128);

impl RunId {
    pub fn random() -> Self {
        let half = || u128::from(RandomState::new().hash_one(cltape_system::wall_clock()));
        Self(half() << 64 | half())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for RunId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(Self)
    }
}

/// Why a process went on without being recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Stop {
    #[error("the disk was full")]
    DiskFull = 1,
    #[error("the file reached its size limit")]
    SizeLimit = 2,
    /// Any other reason.
    #[error("the recorder met an error")]
    Fault = 3,
    /// The trace was made from one that was cut or damaged.
    #[error("the trace that this one was made from is cut or damaged")]
    Copied = 4,
    /// A process could not open the trace, or it was deleted.
    #[error("a process could not reach the file")]
    OutOfReach = 5,
}

impl Stop {
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        let named = [Self::DiskFull, Self::SizeLimit, Self::Copied, Self::OutOfReach];
        let reason = named.into_iter().find(|&reason| reason as u64 == code);
        (code != 0).then_some(reason.unwrap_or(Self::Fault))
    }
}

/// The part of the file's header that never changes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub run: RunId,
    /// Nanoseconds since 1970 at time zero.
    pub wall_clock: u64,
    /// The monotonic clock at time zero.
    pub monotonic_clock: u64,
    /// Tells machines and boots apart, whose clocks and page caches have nothing in common.
    pub boot: u64,
    pub is_packed: bool,
    /// Whether the start of the run has been dropped.
    pub lacks_start: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error("the file is empty, so it is no cltape trace")]
    Empty,
    #[error("this is not a cltape trace")]
    Foreign,
    #[error("the trace has format version {0}, in a form that this cltape cannot read: upgrade it")]
    Newer(u32),
    #[error("the trace is cut short inside its header")]
    Cut,
    #[error("the trace's header is damaged")]
    Damaged,
}

impl Header {
    pub const PACKED_SIZE: u64 = 2 * PACKED_UNIT;

    pub fn encode(&self) -> Vec<u8> {
        let mut page = Vec::from(MAGIC);
        page.extend(if self.lacks_start { TRIMMED_VERSION } else { VERSION }.to_le_bytes());
        page.extend([0; 4]);
        page.extend(self.run.0.to_le_bytes());
        let flags = u64::from(self.is_packed) * PACKED + u64::from(self.lacks_start) * LACKS_START;
        for field in [self.wall_clock, self.monotonic_clock, self.boot, flags] {
            page.extend(field.to_le_bytes());
        }
        let checksum = crc32c::crc32c(&page[16..counter::CLAIMED]);
        page[12..16].copy_from_slice(&checksum.to_le_bytes());
        page.extend([PAGE.to_le_bytes(), PAGE.to_le_bytes()].as_flattened());
        page.resize(PAGE as usize, 0);
        page[counter::CHUNKS] = u8::from(!self.is_packed);
        page
    }

    /// Reads the header from the first bytes of a file.
    pub fn decode(bytes: &[u8]) -> Result<Self, HeaderError> {
        let flags = word_in(bytes, 56);
        let is_trimmed = flags & LACKS_START != 0 || ring_size(bytes).is_some();
        let newest = if is_trimmed { TRIMMED_VERSION } else { VERSION };
        match bytes.len() {
            0 => return Err(HeaderError::Empty),
            len if !bytes.starts_with(&MAGIC[..len.min(8)]) => return Err(HeaderError::Foreign),
            12.. if u32_at(bytes, 8) > newest => return Err(HeaderError::Newer(u32_at(bytes, 8))),
            1..counter::END => return Err(HeaderError::Cut),
            _ => {}
        }
        let checksum = crc32c::crc32c(&bytes[16..counter::CLAIMED]);
        if u32_at(bytes, 8) == 0 || u32_at(bytes, 12) != checksum {
            return Err(HeaderError::Damaged);
        }
        Ok(Self {
            run: RunId(u128::from_le_bytes(field(bytes, 16))),
            wall_clock: u64_at(bytes, 32),
            monotonic_clock: u64_at(bytes, 40),
            boot: u64_at(bytes, 48),
            is_packed: flags & PACKED != 0,
            lacks_start: flags & LACKS_START != 0 || has_dropped(bytes),
        })
    }
}

/// The size of the ring that has this header, if it is one. A packed trace's header is shorter.
pub(crate) fn ring_size(page: &[u8]) -> Option<u64> {
    let may_be = word_in(page, 56) & PACKED == 0 && word_in(page, 8) as u32 == TRIMMED_VERSION;
    Some(word_in(page, counter::RING)).filter(|&size| size != 0 && may_be)
}

fn has_dropped(page: &[u8]) -> bool {
    ring_size(page).is_some() && word_in(page, counter::DROPPED) != 0
}

/// Zero where the bytes end before it.
fn word_in(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..at + 8).map_or(0, |word| u64_at(word, 0))
}

/// As much of the header as the file has.
pub(crate) fn first_page(file: &File) -> io::Result<Vec<u8>> {
    let mut page = vec![0; file.metadata()?.len().min(PAGE) as usize];
    cltape_system::read_at(file, &mut page, 0).map(|()| page)
}

pub(crate) const RECORDS: u32 = 1;
pub(crate) const BLOCKS: u32 = 2;
pub(crate) const NOTES: u32 = 3;
/// Only in a ring: the records that make the state before a segment, the mark that they are
/// complete, and room to use again.
pub(crate) const STATE: u32 = 4;
pub(crate) const START: u32 = 5;
pub(crate) const FREE: u32 = 6;

/// The segment of the chunks that stay for as long as anything of their process does.
pub(crate) const LASTING: u32 = u32::MAX;

/// In a chunk of blocks, each block follows its hash and its length.
pub(crate) const BLOCK_HEAD: usize = 20;

pub(crate) fn block_head(hash: u128, len: u32) -> [u8; BLOCK_HEAD] {
    let mut head = [0; BLOCK_HEAD];
    head[..16].copy_from_slice(&hash.to_le_bytes());
    head[16..].copy_from_slice(&len.to_le_bytes());
    head
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ChunkHeader {
    /// Its own position, which tells it from a chunk of a trace that is stored as data.
    pub offset: u64,
    pub size: u32,
    /// [`RECORDS`], [`BLOCKS`], [`NOTES`] or one of a ring's.
    pub kind: u32,
    pub process: u32,
    pub lane: u32,
    /// Its place in its lane, from 0, which shows when a chunk is missing. In a ring, the upper
    /// half is its segment.
    pub sequence: u64,
    /// The time from which its first record counts.
    pub time: u64,
}

impl ChunkHeader {
    const MAGIC: &[u8; 4] = b"CHNK";

    /// The offset of the word that holds the payload's length and checksum. One atomic store
    /// changes both, so they agree whenever the writer dies.
    pub const COMMIT: usize = 48;

    pub const SIZE: usize = 56;

    pub fn segment(&self) -> u32 {
        (self.sequence >> 32) as u32
    }

    #[inline(always)]
    pub fn commit(len: usize, checksum: u32) -> u64 {
        u64::from(checksum) << 32 | len as u64
    }

    pub fn encode(&self) -> [u8; Self::COMMIT] {
        let mut fields = Vec::from(self.offset.to_le_bytes());
        fields
            .extend([self.size, self.kind, self.process, self.lane].map(u32::to_le_bytes).concat());
        fields.extend([self.sequence, self.time].map(u64::to_le_bytes).concat());
        field(&[Self::MAGIC, &crc32c::crc32c(&fields).to_le_bytes(), &fields[..]].concat(), 0)
    }

    /// The header found at `offset`, if it is a sound one.
    pub fn decode(bytes: &[u8; Self::SIZE], offset: u64, unit: u64) -> Option<Self> {
        bytes.starts_with(Self::MAGIC).then_some(())?;
        let header = Self {
            offset,
            size: u32_at(bytes, 16),
            kind: u32_at(bytes, 20),
            process: u32_at(bytes, 24),
            lane: u32_at(bytes, 28),
            sequence: u64_at(bytes, 32),
            time: u64_at(bytes, 40),
        };
        let size = u64::from(header.size);
        let sound = (unit..=MAX_CHUNK).contains(&size) && size.is_multiple_of(unit);
        (sound && header.encode() == bytes[..Self::COMMIT]).then_some(header)
    }
}

pub(crate) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(field(bytes, at))
}

pub(crate) fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(field(bytes, at))
}
