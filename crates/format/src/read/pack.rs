//! Writes a trace again in its packed form, chunk for chunk, so that what a later version has
//! added is kept.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::num::NonZero;
use std::{panic, thread};

use super::trace::{BlockLocation, Chunk};
use super::{Flaw, Trace};
use crate::container::{BLOCKS, ChunkHeader, Header, PACKED_UNIT, block_head, counter};
use crate::packing::{DEFLATED, deflate_block, pack_records};

const BLOCKS_IN_CHUNK: usize = 32;
/// The chunks that each thread packs between two rounds of writing.
const BATCH: usize = 4;

/// A chunk that lacks only its place and size.
struct Packed {
    header: ChunkHeader,
    payload: Vec<u8>,
    checksum: u32,
}

impl Trace {
    /// What is damaged is left out, and the packed trace then says that it is partial.
    pub fn pack(&self, file: &File) -> io::Result<()> {
        let chunks = self.lanes.values().flatten().chain(&self.note_chunks);
        let chunks = Vec::from_iter(chunks.chain(&self.unknown_chunks));
        let blocks = self.blocks_in_order();
        let blocks = Vec::from_iter(blocks.chunks(BLOCKS_IN_CHUNK));
        let records = map_in_parallel(&chunks, |chunk| self.pack_records(chunk)).flatten();

        let (mut out, mut offset) = (BufWriter::new(file), Header::PACKED_SIZE);
        out.write_all(&[0; Header::PACKED_SIZE as usize])?;
        for packed in records.chain(map_in_parallel(&blocks, |blocks| self.pack_blocks(blocks))) {
            offset += packed.write(&mut out, offset)?;
        }
        out.rewind()?;
        out.write_all(&self.packed_header(offset))?;
        out.flush()
    }

    fn pack_records(&self, chunk: &Chunk) -> Option<Packed> {
        let mut records = Vec::new();
        let payload = self.read_records(chunk, &mut records).then(|| pack_records(&records))?;
        Some(Packed { header: chunk.header, checksum: crc32c::crc32c(&payload), payload })
    }

    fn pack_blocks(&self, blocks: &[(BlockLocation, u128)]) -> Packed {
        let (mut payload, mut checksum) = (Vec::new(), 0);
        for &(place, hash) in blocks {
            let Ok(block) = self.load(hash, place) else { continue };
            let (flag, bytes) = deflate_block(&block).map_or((0, block), |less| (DEFLATED, less));
            let head = block_head(hash, bytes.len() as u32 | flag);
            checksum = crc32c::crc32c_append(checksum, &head);
            payload.extend(head.iter().chain(&bytes));
        }
        Packed { header: ChunkHeader { kind: BLOCKS, ..ChunkHeader::default() }, payload, checksum }
    }

    fn packed_header(&self, len: u64) -> Vec<u8> {
        let mut bytes = Header { is_packed: true, ..self.header }.encode();
        bytes.truncate(Header::PACKED_SIZE as usize);
        let stop = self.flaws().first().map(Flaw::in_a_copy).map_or(0, |stop| stop as u64);
        let (processes, lanes) = self.highest_numbers();
        for (at, value) in [
            (counter::CLAIMED, len),
            (counter::ALLOCATED, len),
            (counter::PROCESSES, processes.into()),
            (counter::LANES, lanes.into()),
            (counter::STOPPED, stop),
        ] {
            bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        }
        bytes
    }
}

/// Keeps the order, and holds the results of only one round at a time.
fn map_in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Copy + Send,
) -> impl Iterator<Item = R> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    items.chunks(threads * BATCH).flat_map(move |round| {
        let results = thread::scope(|scope| {
            let batches = round.chunks(BATCH).map(|batch| batch.iter().map(work));
            let workers = Vec::from_iter(batches.map(|it| scope.spawn(|| Vec::from_iter(it))));
            Vec::from_iter(workers.into_iter().map(|worker| worker.join()))
        });
        results.into_iter().flat_map(|it| it.unwrap_or_else(|bug| panic::resume_unwind(bug)))
    })
}

impl Packed {
    /// Returns its size.
    fn write(self, out: &mut impl Write, offset: u64) -> io::Result<u64> {
        let used = (ChunkHeader::SIZE + self.payload.len()) as u64;
        let size = used.next_multiple_of(PACKED_UNIT);
        out.write_all(&ChunkHeader { offset, size: size as u32, ..self.header }.encode())?;
        out.write_all(&ChunkHeader::commit(self.payload.len(), self.checksum).to_le_bytes())?;
        out.write_all(&self.payload)?;
        out.write_all(&[0; PACKED_UNIT as usize][..(size - used) as usize])?;
        Ok(size)
    }
}
