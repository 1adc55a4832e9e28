//! The bulk data of one process.

use std::borrow::Cow;
use std::io;
use std::sync::{Arc, Mutex};

use cltape_system::locks::lock;
use rustc_hash::FxHashSet;

use super::TraceFile;
use super::carrying::Carrier;
use super::ring::is_full;
use super::room::Purpose;
use crate::container::{BLOCK_HEAD, BLOCKS, ChunkHeader, PAGE, block_head};
use crate::data::block_hash;
use crate::{BLOCK_SIZE, Data};

const CHUNK_LIMIT: u64 = 4 << 20;

/// How many blocks are written at once: enough that the file system works on large pieces, and
/// few enough that their copy stays in the processor's cache.
const BATCH: usize = 8;

type HashedBlock<'a> = (u128, &'a [u8]);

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
    checksum: u32,
    claimed: u64,
    carrier: Carrier,
    /// It serves the next data too. A thread that finds it taken makes its own.
    staging: Staging,
}

/// A program with a race changes its bytes meanwhile, so new ones are hashed and written from a
/// copy. A block that differs from its hash would count as damage.
#[derive(Debug, Default)]
struct Staging {
    copy: Vec<u8>,
    /// Whether the last batch had a new block. The next is then likely to have one too.
    is_new: bool,
}

impl Blocks {
    pub fn new(file: Arc<TraceFile>, process: u32) -> Self {
        let lane = file.add_lane();
        let header = ChunkHeader { kind: BLOCKS, process, lane, ..ChunkHeader::default() };
        let (hashes, used, committed, checksum, claimed, carrier, staging) = Default::default();
        let stored =
            Stored { file, hashes, header, used, committed, checksum, claimed, carrier, staging };
        Self(Mutex::new(stored))
    }

    /// Stores the concatenation of `pieces`.
    pub fn store<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Data> {
        let (data, result) = self.store_for(Purpose::Recording, pieces);
        result.map(|()| data)
    }

    /// The same for the contents of memory, with whether all are stored. A full ring leaves some out.
    pub fn store_contents<'a>(
        &self,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) -> io::Result<(Data, bool)> {
        match self.store_for(Purpose::Contents, pieces) {
            (data, Err(error)) if is_full(&error) => Ok((data, false)),
            (data, result) => result.map(|()| (data, true)),
        }
    }

    fn store_for<'a>(
        &self,
        purpose: Purpose,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) -> (Data, io::Result<()>) {
        let (mut batch, mut hashes, mut result) = (Vec::new(), Vec::new(), Ok(()));
        let mut add = |batch: &[Cow<'_, [u8]>]| match result {
            Ok(()) => result = self.add_batch(batch, purpose, &mut hashes),
            Err(_) => hashes.extend(batch.iter().map(|block| block_hash(block))),
        };
        let data = Data::split(pieces, |block| {
            batch.push(block);
            if batch.len() == BATCH {
                add(&batch);
                batch.clear();
            }
        });
        if !batch.is_empty() {
            add(&batch);
        }
        if !hashes.is_empty() {
            result = result.and(lock(&self.0).commit());
        }
        (data.with_hashes(&hashes), result)
    }

    /// Adds the hashes even where it fails.
    fn add_batch(
        &self,
        batch: &[Cow<'_, [u8]>],
        purpose: Purpose,
        hashes: &mut Vec<u128>,
    ) -> io::Result<()> {
        let first = hashes.len();
        if !lock(&self.0).staging.is_new {
            hashes.extend(batch.iter().map(|block| block_hash(block)));
            if lock(&self.0).has_all(hashes[first..].iter().copied()) {
                return Ok(());
            }
            hashes.truncate(first);
        }
        let mut copy = std::mem::take(&mut lock(&self.0).staging.copy);
        copy.clear();
        for block in batch {
            copy.extend_from_slice(block);
            hashes.push(block_hash(&copy[copy.len() - block.len()..]));
        }
        let (own, mut stored) = (hashes[first..].iter().copied(), lock(&self.0));
        let is_new = !stored.has_all(own.clone());
        let result = stored.add(&Vec::from_iter(own.zip(copy.chunks(BLOCK_SIZE))), purpose);
        stored.staging = Staging { copy, is_new };
        result
    }

    /// Whether a record may name this data without its being stored again.
    pub fn has(&self, data: &Data) -> io::Result<bool> {
        let mut stored = lock(&self.0);
        let has_all = stored.has_all((0..).map_while(|index| data.block(index)));
        // Another thread may be in the middle of storing the same.
        stored.commit().map(|()| has_all)
    }

    /// A ring has begun a segment, which must hold all blocks that it names. Until
    /// [`Self::forget_older`], it takes over those of the segment before.
    pub fn begin_segment(&self) {
        let stored = &mut *lock(&self.0);
        stored.hashes.clear();
        stored.carrier.begin_segment();
        stored.header.size = 0;
    }

    /// Call it before the older segment can be dropped. Returns the bytes that were taken over.
    pub fn forget_older(&self) -> u64 {
        lock(&self.0).carrier.forget_older()
    }

    /// Stores the block with this hash, which is loaded only if it is not there yet.
    pub(super) fn add_once(
        &self,
        hash: u128,
        load: impl FnOnce() -> Option<Vec<u8>>,
    ) -> io::Result<()> {
        let mut stored = lock(&self.0);
        let block = if stored.hashes.contains(&hash) { None } else { load() };
        block.map_or(Ok(()), |block| stored.add(&[(hash, &block)], Purpose::Recording))?;
        stored.commit()
    }
}

impl Stored {
    fn has_all(&self, mut hashes: impl Iterator<Item = u128>) -> bool {
        hashes.all(|hash| self.hashes.contains(&hash))
    }

    /// Writes those that are new.
    fn add(&mut self, blocks: &[HashedBlock<'_>], purpose: Purpose) -> io::Result<()> {
        let (mut run, mut len) = (Vec::<&HashedBlock<'_>>::new(), 0);
        for block @ (hash, bytes) in blocks {
            if self.hashes.contains(hash) || run.iter().any(|(earlier, _)| earlier == hash) {
                continue;
            }
            if let Some(ring) = self.file.ring()
                && self.carrier.carry(ring, *hash, bytes.len())?
            {
                self.hashes.insert(*hash);
                continue;
            }
            let needed = BLOCK_HEAD + bytes.len();
            if ChunkHeader::SIZE + self.used + len + needed > self.header.size as usize {
                self.write(&run)?;
                self.begin_chunk(needed, purpose)?;
                (run, len) = (Vec::new(), 0);
            }
            run.push(block);
            len += needed;
        }
        self.write(&run)
    }

    /// The open chunk must have the room.
    fn write(&mut self, blocks: &[&HashedBlock<'_>]) -> io::Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let heads: Vec<_> =
            blocks.iter().map(|(hash, bytes)| block_head(*hash, bytes.len() as u32)).collect();
        let pieces: Vec<&[u8]> =
            heads.iter().zip(blocks).flat_map(|(head, (_, bytes))| [&head[..], bytes]).collect();
        self.file.write_at(&pieces, self.header.offset + (ChunkHeader::SIZE + self.used) as u64)?;
        self.checksum = crc32c::crc32c_append(self.checksum, heads.as_flattened());
        self.used += pieces.iter().map(|piece| piece.len()).sum::<usize>();
        if self.hashes.len() + blocks.len() > MAX_REMEMBERED {
            self.hashes.clear();
        }
        self.hashes.extend(blocks.iter().map(|(hash, _)| hash));
        if self.file.ring().is_some() {
            for (hash, bytes) in blocks {
                self.carrier.add(self.header, *hash, bytes.len(), false);
            }
        }
        Ok(())
    }

    /// Makes the blocks so far part of the trace, which they must be before a record names them.
    fn commit(&mut self) -> io::Result<()> {
        let before = std::mem::replace(&mut self.committed, self.used);
        if before == self.used {
            return Ok(());
        }
        let word = ChunkHeader::commit(self.used, self.checksum).to_le_bytes();
        self.file.write_at(&[&word], self.header.offset + ChunkHeader::COMMIT as u64)?;
        if before == 0 {
            self.file.count_chunk();
        }
        Ok(())
    }

    /// Chunks grow with what was written, so that their unused ends are a small part of any trace.
    fn begin_chunk(&mut self, len: usize, purpose: Purpose) -> io::Result<()> {
        self.commit()?;
        let needed = (ChunkHeader::SIZE + len) as u64;
        let size = needed.max((self.claimed / 8).min(CHUNK_LIMIT)).next_multiple_of(PAGE);
        let header = if let Some(ring) = self.file.ring() {
            let like = ChunkHeader { sequence: self.file.first_sequence(), ..self.header };
            // Whole blocks and a page for their heads leave no room unused.
            let (least, block) = (needed.next_multiple_of(PAGE), BLOCK_SIZE as u64);
            let most = size.min(ring.size / 64) / block * block + PAGE;
            ring.claim(like, least..=most.max(least), purpose)?
        } else {
            let sequence = self.header.sequence + u64::from(self.claimed > 0);
            let offset = self.file.reserve(size, purpose)?;
            let header = ChunkHeader { offset, size: size as u32, sequence, ..self.header };
            let empty = ChunkHeader::commit(0, 0).to_le_bytes();
            self.file.write_at(&[&header.encode(), &empty], header.offset)?;
            header
        };
        (self.header, self.used, self.committed, self.checksum) = (header, 0, 0, 0);
        self.claimed += u64::from(header.size);
        Ok(())
    }
}
