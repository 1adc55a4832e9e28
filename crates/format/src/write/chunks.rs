//! A series of mapped chunks that one writer fills.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapRaw;

use super::room::Purpose;
use super::{TraceFile, checksum};
use crate::container::{ChunkHeader, MAX_CHUNK, PAGE};

#[derive(Debug)]
pub(super) struct Chunks {
    pub file: Arc<TraceFile>,
    pub purpose: Purpose,
    /// The header of the next chunk, but for its place, size and time.
    next: ChunkHeader,
    /// The size to which chunks grow. It bounds the writer's resident memory.
    usual_limit: u64,
    claimed: u64,
    open: Option<MmapRaw>,
    /// A chunk that waits for its first record.
    ahead: Option<MmapRaw>,
    used: usize,
    checksum: u32,
}

impl Chunks {
    pub fn new(file: Arc<TraceFile>, kind: u32, process: u32, usual_limit: u64) -> Self {
        let lane = file.add_lane();
        Self::numbered(file, kind, process, lane, usual_limit)
    }

    pub fn numbered(
        file: Arc<TraceFile>,
        kind: u32,
        process: u32,
        lane: u32,
        usual_limit: u64,
    ) -> Self {
        let next = ChunkHeader { offset: 0, size: 0, kind, process, lane, sequence: 0, time: 0 };
        let purpose = Purpose::Recording;
        Self {
            file,
            purpose,
            next,
            usual_limit,
            claimed: 0,
            open: None,
            ahead: None,
            used: 0,
            checksum: 0,
        }
    }

    pub fn lane(&self) -> u32 {
        self.next.lane
    }

    /// `time` goes into the header if the record takes a new chunk.
    #[inline(always)]
    pub fn append(&mut self, record: &[u8], time: u64) -> io::Result<()> {
        match &self.open {
            Some(map) if ChunkHeader::SIZE + self.used + record.len() <= map.len() => {
                // SAFETY: the chunk has the room.
                unsafe { self.put(map.as_mut_ptr(), record) };
                Ok(())
            }
            _ => self.append_first(record, time),
        }
    }

    /// Takes the first chunk now, for a record that must find room whenever it comes.
    pub fn claim_ahead(&mut self) -> io::Result<()> {
        self.ahead = Some(self.begin_chunk(0, 0)?);
        Ok(())
    }

    #[cold]
    fn append_first(&mut self, record: &[u8], time: u64) -> io::Result<()> {
        let map = match self.ahead.take() {
            Some(map) if ChunkHeader::SIZE + record.len() <= map.len() => map,
            _ => self.begin_chunk(record.len(), time)?,
        };
        let start = map.as_mut_ptr();
        (self.open, self.used, self.checksum) = (Some(map), 0, 0);
        // SAFETY: the chunk has the room.
        unsafe { self.put(start, record) };
        self.file.count_chunk();
        Ok(())
    }

    /// # Safety
    /// `map` must be the start of the open chunk, which must have room for the record.
    #[inline(always)]
    unsafe fn put(&mut self, map: *mut u8, record: &[u8]) {
        let len = record.len();
        self.checksum = checksum::extend(self.checksum, record);
        let commit = ChunkHeader::commit(self.used + len, self.checksum);
        // SAFETY: the chunk is this writer's alone and has the room, and its commit word is
        // aligned.
        unsafe {
            let end = map.add(ChunkHeader::SIZE + self.used);
            end.copy_from_nonoverlapping(record.as_ptr(), len);
            let word = AtomicU64::from_ptr(map.add(ChunkHeader::COMMIT).cast());
            word.store(commit.to_le(), Ordering::Release);
        }
        self.used += len;
    }

    /// Chunks grow with what was written, so that their unused ends are a small part of any trace.
    fn begin_chunk(&mut self, len: usize, time: u64) -> io::Result<MmapRaw> {
        let needed = (ChunkHeader::SIZE + len) as u64;
        let size = needed.max((self.claimed / 8).min(self.usual_limit)).next_multiple_of(PAGE);
        if size > MAX_CHUNK {
            return Err(io::Error::other("one record is larger than the format allows"));
        }
        let (offset, map) = self.file.claim(size, self.purpose)?;
        let header = ChunkHeader { offset, size: size as u32, time, ..self.next }.encode();
        let start = map.as_mut_ptr();
        // SAFETY: the mapping is fresh and longer than a header. The magic number goes last, so a
        // header that was cut off by death reads as an unused page.
        unsafe {
            start.add(8).copy_from_nonoverlapping(header[8..].as_ptr(), header.len() - 8);
            let magic = u64::from_ne_bytes(crate::container::field(&header, 0));
            AtomicU64::from_ptr(start.cast()).store(magic, Ordering::Release);
        }
        self.next.sequence += 1;
        self.claimed += size;
        Ok(map)
    }
}
