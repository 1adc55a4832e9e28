//! A series of mapped chunks that one writer fills.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapRaw;

use super::{TraceFile, checksum};
use crate::container::{ChunkHeader, MAX_CHUNK, PAGE};

#[derive(Debug)]
pub(super) struct Chunks {
    pub file: Arc<TraceFile>,
    /// The header of the next chunk, but for its place, size and time.
    next: ChunkHeader,
    /// The size to which chunks grow. It bounds the writer's resident memory.
    usual_limit: u64,
    claimed: u64,
    open: Option<MmapRaw>,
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
        Self { file, next, usual_limit, claimed: 0, open: None, used: 0, checksum: 0 }
    }

    pub fn lane(&self) -> u32 {
        self.next.lane
    }

    /// `time` goes into the header if the record takes a new chunk.
    #[inline(always)]
    pub fn append(&mut self, record: &[u8], time: u64) -> io::Result<()> {
        let len = record.len();
        let map = match &self.open {
            Some(map) if ChunkHeader::SIZE + self.used + len <= map.len() => map.as_mut_ptr(),
            _ => self.begin_chunk(len, time)?,
        };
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
        Ok(())
    }

    /// Chunks grow with what was written, so that their unused ends are a small part of any trace.
    #[cold]
    fn begin_chunk(&mut self, len: usize, time: u64) -> io::Result<*mut u8> {
        let needed = (ChunkHeader::SIZE + len) as u64;
        let size = needed.max((self.claimed / 8).min(self.usual_limit)).next_multiple_of(PAGE);
        if size > MAX_CHUNK {
            return Err(io::Error::other("one record is larger than the format allows"));
        }
        let (offset, map) = self.file.claim(size)?;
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
        (self.open, self.used, self.checksum) = (Some(map), 0, 0);
        Ok(start)
    }
}
