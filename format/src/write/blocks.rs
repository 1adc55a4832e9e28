//! The bulk data of one process.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::TraceFile;
use crate::Data;
use crate::container::{BLOCK_HEAD, BLOCKS, ChunkHeader, PAGE, block_head};

const CHUNK_LIMIT: u64 = 4 << 20;

/// How many blocks are remembered. Forgetting them costs space in the trace and nothing else,
/// whereas remembering without end would grow the program.
const MAX_REMEMBERED: usize = 900_000;

/// Stores each block once. Any thread may use it.
///
/// Unlike records, blocks go through system calls: a mapping's pages would first have to be
/// allocated and cleared, which costs more than the copy.
#[derive(Debug)]
pub struct Blocks(Mutex<Stored>);

#[derive(Debug)]
struct Stored {
    file: Arc<TraceFile>,
    hashes: FxHashSet<u128>,
    /// The open chunk; of size 0 before the first.
    header: ChunkHeader,
    used: usize,
    committed: usize,
    checksum: crc32fast::Hasher,
    claimed: u64,
}

impl Blocks {
    pub fn new(file: Arc<TraceFile>, process: u32) -> Self {
        let lane = file.add_lane();
        let header = ChunkHeader { kind: BLOCKS, process, lane, ..ChunkHeader::default() };
        let (hashes, used, committed, checksum, claimed) = Default::default();
        Self(Mutex::new(Stored { file, hashes, header, used, committed, checksum, claimed }))
    }

    /// Stores the concatenation of `pieces`.
    pub fn store<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Data> {
        let mut result = Ok(());
        let data = Data::gather(pieces, |hash, block| {
            if result.is_ok() {
                result = self.lock().add(hash, block);
            }
        });
        result?;
        if data.inline().is_none() {
            self.lock().commit()?;
        }
        Ok(data)
    }

    /// Stores the block with this hash, which is loaded only if it is not there yet.
    pub(super) fn add_once(
        &self,
        hash: u128,
        load: impl FnOnce() -> Option<Vec<u8>>,
    ) -> io::Result<()> {
        let mut stored = self.lock();
        let block = if stored.hashes.contains(&hash) { None } else { load() };
        block.map_or(Ok(()), |block| stored.add(hash, &block))?;
        stored.commit()
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Stored> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stored {
    fn add(&mut self, hash: u128, block: &[u8]) -> io::Result<()> {
        if self.hashes.contains(&hash) {
            return Ok(());
        }
        let (head, len) = (block_head(hash, block.len() as u32), BLOCK_HEAD + block.len());
        if ChunkHeader::SIZE + self.used + len > self.header.size as usize {
            self.begin_chunk(len)?;
        }
        let at = self.header.offset + (ChunkHeader::SIZE + self.used) as u64;
        self.file.write_at([&head, block], at)?;
        self.checksum.update(&head);
        self.used += len;
        if self.hashes.len() == MAX_REMEMBERED {
            self.hashes.clear();
        }
        self.hashes.insert(hash);
        Ok(())
    }

    /// Makes the blocks so far part of the trace, which they must be before a record names them.
    fn commit(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.committed, self.used) == self.used {
            return Ok(());
        }
        let word = ChunkHeader::commit(self.used, self.checksum.clone().finalize()).to_le_bytes();
        self.file.write_at([&word, &[]], self.header.offset + ChunkHeader::COMMIT as u64)
    }

    /// Chunks grow with what was written, so that their unused ends are a small part of any trace.
    fn begin_chunk(&mut self, len: usize) -> io::Result<()> {
        self.commit()?;
        let needed = (ChunkHeader::SIZE + len) as u64;
        let size = needed.max((self.claimed / 8).min(CHUNK_LIMIT)).next_multiple_of(PAGE);
        let sequence = self.header.sequence + u64::from(self.claimed > 0);
        let header = ChunkHeader {
            offset: self.file.reserve(size)?,
            size: size as u32,
            sequence,
            ..self.header
        };
        let empty = ChunkHeader::commit(0, 0).to_le_bytes();
        self.file.write_at([&header.encode(), &empty], header.offset)?;
        (self.header, self.used, self.committed) = (header, 0, 0);
        self.claimed += size;
        self.checksum.reset();
        Ok(())
    }
}
