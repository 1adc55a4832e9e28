//! A series of mapped chunks that one writer fills.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapRaw;

use super::TraceFile;
use super::room::Purpose;
use crate::container::{ChunkHeader, LASTING, MAX_CHUNK, PAGE};
use crate::{CallId, Encoder};

#[derive(Debug)]
pub(super) struct Chunks {
    pub file: Arc<TraceFile>,
    pub purpose: Purpose,
    /// The header of the next chunk, but for its place, size and time.
    next: ChunkHeader,
    /// The size to which chunks grow. It bounds the writer's resident memory.
    limit: u64,
    claimed: u64,
    open: Option<OpenChunk>,
    /// A chunk that waits for its first record.
    ahead: Option<MmapRaw>,
    /// Of the last record.
    pub time: u64,
    /// The record that is being written.
    record: Encoder,
}

#[derive(Debug)]
struct OpenChunk {
    map: MmapRaw,
    used: usize,
    checksum: u32,
    /// The time from which its first record counts.
    opened: u64,
}

impl Chunks {
    pub fn new(file: Arc<TraceFile>, kind: u32, process: u32, lane: u32, limit: u64) -> Self {
        let sequence = file.first_sequence();
        let next = ChunkHeader { kind, process, lane, sequence, ..ChunkHeader::default() };
        let (claimed, open, ahead, time, record) = Default::default();
        Self { file, purpose: Purpose::Recording, next, limit, claimed, open, ahead, time, record }
    }

    pub fn lane(&self) -> u32 {
        self.next.lane
    }

    /// In a ring, its chunks stay for as long as anything of their process does.
    pub fn make_lasting(&mut self) {
        if self.file.ring().is_some() {
            self.next.sequence = u64::from(LASTING) << 32;
        }
    }

    #[inline(always)]
    pub fn is_of_older_segment(&self) -> bool {
        self.file.ring().is_some_and(|ring| self.next.segment() < ring.segment())
    }

    /// The next record begins a chunk in a ring's present segment.
    pub fn resume(&mut self) {
        (self.open, self.claimed, self.next.sequence) = (None, 0, self.file.first_sequence());
    }

    /// Whether a call's entry is in the open chunk.
    pub fn holds(&self, call: CallId) -> bool {
        call.0 == self.lane() && self.open.as_ref().is_some_and(|open| call.1 > open.opened)
    }

    /// The bytes that the open chunk has left.
    pub fn room(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.map.len() - ChunkHeader::SIZE - open.used)
    }

    /// Writes the `nth` word from the open chunk's end, unless the payload has reached it.
    #[inline(always)]
    pub fn put_at_end(&mut self, nth: usize, word: u64) {
        let back = nth * size_of::<u64>();
        if let Some(OpenChunk { map, .. }) = &self.open
            && (1..=self.room()).contains(&back)
        {
            // SAFETY: it is an aligned word within the chunk, which is this writer's alone.
            let place =
                unsafe { AtomicU64::from_ptr(map.as_mut_ptr().add(map.len() - back).cast()) };
            place.store(word.to_le(), Ordering::Release);
        }
    }

    /// Writes a record, with a later time than the one before.
    #[inline(always)]
    pub fn append(
        &mut self,
        tag: u64,
        time: u64,
        body: impl FnOnce(&mut Encoder),
    ) -> io::Result<()> {
        let elapsed = time.saturating_sub(self.time).max(1);
        self.record.frame(tag, elapsed, body);
        match &mut self.open {
            Some(open) if ChunkHeader::SIZE + open.used + self.record.0.len() <= open.map.len() => {
                // SAFETY: the chunk has the room.
                unsafe { open.put(&self.record.0) };
            }
            _ => self.append_first()?,
        }
        self.time += elapsed;
        Ok(())
    }

    /// Takes the first chunk now, for a record that must find room whenever it comes.
    pub fn claim_ahead(&mut self) -> io::Result<()> {
        self.ahead = Some(self.begin_chunk(0)?);
        Ok(())
    }

    #[cold]
    fn append_first(&mut self) -> io::Result<()> {
        let len = self.record.0.len();
        let map = match self.ahead.take() {
            Some(map) if ChunkHeader::SIZE + len <= map.len() => map,
            _ => self.begin_chunk(len)?,
        };
        let open = self.open.insert(OpenChunk { map, used: 0, checksum: 0, opened: self.time });
        // SAFETY: the chunk has the room.
        unsafe { open.put(&self.record.0) };
        self.file.count_chunk();
        Ok(())
    }

    /// Chunks grow with what was written, so that their unused ends are a small part of any trace.
    fn begin_chunk(&mut self, len: usize) -> io::Result<MmapRaw> {
        let needed = (ChunkHeader::SIZE + len) as u64;
        let size = needed.max((self.claimed / 8).min(self.limit)).next_multiple_of(PAGE);
        if size > MAX_CHUNK {
            return Err(io::Error::other("one record is larger than the format allows"));
        }
        let like = ChunkHeader { size: size as u32, time: self.time, ..self.next };
        let header = match self.file.ring() {
            Some(ring) => ring.claim(like, needed.next_multiple_of(PAGE)..=size, self.purpose)?,
            None => ChunkHeader { offset: self.file.reserve(size, self.purpose)?, ..like },
        };
        let map = self.file.map_chunk(header.offset, header.size.into())?;
        let header = header.encode();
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

impl OpenChunk {
    /// # Safety
    /// It must have room for the record.
    #[inline(always)]
    unsafe fn put(&mut self, record: &[u8]) {
        let (map, len) = (self.map.as_mut_ptr(), record.len());
        self.checksum = super::checksum::extend(self.checksum, record);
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
}
