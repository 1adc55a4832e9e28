//! An open trace, and the index of its chunks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{Flaw, tallies};
use crate::container::{
    BLOCKS, ChunkHeader, FREE, Header, HeaderError, NOTES, PACKED_UNIT, PAGE, RECORDS, START,
    STATE, counter, field, first_page, ring_size, slot, u32_at, u64_at,
};
use crate::limits::{self, ExceededLimit};
use crate::tally::Tally;
use crate::{RunId, Stop, packing};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is not a regular file")]
    NotAFile,
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error("the trace passes the limit of {0}")]
    Beyond(ExceededLimit),
}

/// A chunk as it was when the trace was opened.
#[derive(Debug, Clone, Copy)]
pub(super) struct Chunk {
    pub header: ChunkHeader,
    /// The bytes of payload that the file holds.
    pub len: u64,
    /// `None` where the file ends inside the payload, which then cannot be checked.
    pub checksum: Option<u32>,
}

impl Chunk {
    pub fn payload_offset(&self) -> u64 {
        self.header.offset + ChunkHeader::SIZE as u64
    }
}

pub(super) type BlockIndex = HashMap<u128, BlockLocation>;

/// Where a block's bytes are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BlockLocation {
    pub offset: u64,
    pub len: u32,
    pub is_deflated: bool,
}

#[derive(Debug)]
pub struct Trace {
    path: PathBuf,
    file: File,
    len: u64,
    /// How far writers had claimed the file.
    allocated: u64,
    pub(super) header: Header,
    /// The chunks of records, by process and lane.
    pub(super) lanes: BTreeMap<(u32, u32), Vec<Chunk>>,
    pub(super) block_chunks: Vec<Chunk>,
    pub(super) note_chunks: Vec<Chunk>,
    /// Those of a later version.
    pub(super) unknown_chunks: Vec<Chunk>,
    pub(super) block_index: OnceLock<BlockIndex>,
    /// The polls that were still being repeated, by their chunks' offsets.
    pub(super) tallies: HashMap<u64, Vec<Tally>>,
    is_ring: bool,
    flaws: Mutex<BTreeSet<Flaw>>,
    is_live: OnceLock<bool>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let (file, page) = open_first_page(path)?;
        let mut trace = Self {
            header: Header::decode(&page)?,
            // Taken after the header, so that a trace that is still growing does not seem cut.
            len: file.metadata()?.len(),
            allocated: u64_at(&page, counter::ALLOCATED),
            path: path.to_owned(),
            file,
            lanes: BTreeMap::new(),
            block_chunks: Vec::new(),
            note_chunks: Vec::new(),
            unknown_chunks: Vec::new(),
            block_index: OnceLock::new(),
            tallies: HashMap::new(),
            is_ring: ring_size(&page).is_some(),
            flaws: Mutex::default(),
            is_live: OnceLock::new(),
        };
        if trace.len < trace.allocated {
            trace.note(Flaw::Cut { len: trace.len, expected: trace.allocated });
        }
        if let Some(reason) = Stop::from_code(u64_at(&page, counter::STOPPED)) {
            trace.note(Flaw::Stopped(reason));
        }
        let blank = trace.find_chunks()?;
        if !trace.is_ring {
            trace.find_losses(&page, &blank);
        } else if let Some(&offset) =
            blank.first().filter(|&&at| at < u64_at(&page, counter::CLAIMED))
        {
            // A ring's writer begins a chunk before it claims it.
            trace.note(Flaw::Erased { offset });
        }
        if trace.header.is_packed {
            trace.check_expansion()?;
        } else {
            trace.find_tallies();
        }
        Ok(trace)
    }

    /// Returns the offsets of the blank pages between them.
    fn find_chunks(&mut self) -> io::Result<Vec<u64>> {
        let (mut blank, mut marks) = (Vec::new(), Vec::new());
        let (mut offset, unit) =
            if self.header.is_packed { (Header::PACKED_SIZE, PACKED_UNIT) } else { (PAGE, PAGE) };
        // One read serves all the places in a page where a chunk may start.
        let (mut window, mut window_start, mut in_damage) = (Vec::new(), 0, false);
        while offset + ChunkHeader::SIZE as u64 <= self.len {
            if offset + ChunkHeader::SIZE as u64 > window_start + window.len() as u64 {
                window.resize((self.len - offset).min(PAGE / unit * PACKED_UNIT) as usize, 0);
                cltape_system::read_at(&self.file, &mut window, offset)?;
                window_start = offset;
            }
            let bytes = field(&window, (offset - window_start) as usize);
            let Some(header) = ChunkHeader::decode(&bytes, offset, unit) else {
                // A writer that died before it began its chunk leaves pages without a magic number.
                let unused = u64_at(&bytes, 0) == 0 && u64_at(&bytes, ChunkHeader::COMMIT) == 0;
                if unused && !self.header.is_packed {
                    blank.push(offset);
                } else if !std::mem::replace(&mut in_damage, true) {
                    self.note(Flaw::Damaged { offset });
                }
                offset += unit;
                continue;
            };
            let committed = u64::from(u32_at(&bytes, ChunkHeader::COMMIT));
            let present = self.len - offset - ChunkHeader::SIZE as u64;
            let room = u64::from(header.size) - ChunkHeader::SIZE as u64;
            let chunk = Chunk {
                header,
                len: committed.min(room).min(present),
                checksum: (committed.min(room) <= present)
                    .then(|| u32_at(&bytes, ChunkHeader::COMMIT + 4)),
            };
            match header.kind {
                RECORDS => self.lanes.entry((header.process, header.lane)).or_default().push(chunk),
                BLOCKS => self.block_chunks.push(chunk),
                NOTES => self.note_chunks.push(chunk),
                STATE if self.is_ring => {
                    self.lanes.entry((header.process, header.lane)).or_default().push(chunk)
                }
                START if self.is_ring => marks.push(header),
                FREE if self.is_ring => {}
                _ => self.unknown_chunks.push(chunk),
            }
            (offset, in_damage) = (offset + u64::from(header.size), false);
        }
        if self.is_ring {
            self.unroll_ring(marks);
        }
        Ok(blank)
    }

    /// Refuses a small file that claims to unpack to much, before any of it is unpacked.
    fn check_expansion(&self) -> Result<(), OpenError> {
        let mut open_at_once = 0;
        for chunks in self.lanes.values() {
            let mut largest = 0;
            for chunk in chunks.iter().filter(|chunk| chunk.checksum.is_some()) {
                let mut prefix = [0; packing::PREFIX];
                self.read_at(&mut prefix, chunk.payload_offset())?;
                let len = u64::from(u32::from_le_bytes(prefix));
                // A length that is merely damaged costs only its chunk.
                if len <= chunk.len * limits::EXPANSION {
                    largest = largest.max(len);
                } else if self.read_stored(chunk, &mut Vec::new()) {
                    return Err(OpenError::Beyond(ExceededLimit::Expansion));
                }
            }
            open_at_once += largest;
        }
        (open_at_once <= limits::UNPACKED)
            .then_some(())
            .ok_or(OpenError::Beyond(ExceededLimit::Unpacked))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file_size(&self) -> u64 {
        self.len
    }

    pub fn run(&self) -> RunId {
        self.header.run
    }

    /// Nanoseconds since 1970 at the trace's time zero.
    pub fn started(&self) -> u64 {
        self.header.wall_clock
    }

    /// Whether `--keep-last` has dropped the start of the run. That is no flaw: the trace holds the
    /// state before its first call.
    pub fn lacks_start(&self) -> bool {
        self.header.lacks_start
    }

    /// Whether it was still being written when it was opened, so that a process without an end may
    /// simply not have reached it.
    pub fn is_live(&self) -> bool {
        // Each writer holds a shared lock.
        let has_writer = || cltape_system::is_slot_locked(&self.file, slot::WRITING);
        // In this order, a writer that leaves in between has left its last records to be seen.
        *self.is_live.get_or_init(|| !self.header.is_packed && (has_writer() || self.has_grown()))
    }

    fn has_grown(&self) -> bool {
        let word_at = |offset| {
            let mut word = [0; 8];
            self.read_at(&mut word, offset).ok().map(|()| word)
        };
        let has_changed = |chunk: &Chunk| {
            let commit = word_at(chunk.header.offset + ChunkHeader::COMMIT as u64);
            chunk.checksum.zip(commit).is_some_and(|(checksum, now)| checksum != u32_at(&now, 4))
        };
        word_at(counter::ALLOCATED as u64).is_some_and(|now| u64_at(&now, 0) != self.allocated)
            || self.lanes.values().filter_map(|chunks| chunks.last()).any(has_changed)
    }

    /// Of its processes, and of its lanes of records.
    pub(crate) fn highest_numbers(&self) -> (u32, u32) {
        self.lanes.keys().fold((0, 0), |most, key| (most.0.max(key.0), most.1.max(key.1)))
    }

    /// What has been found wrong so far. Checksums are tested as their chunks are read, so ask
    /// after reading.
    pub fn flaws(&self) -> Vec<Flaw> {
        self.flaws.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().collect()
    }

    pub(super) fn note(&self, mut flaw: Flaw) {
        let is_damage = matches!(flaw, Flaw::Damaged { .. } | Flaw::Erased { .. });
        if is_damage && self.is_ring && cltape_system::is_slot_locked(&self.file, slot::WRITING) {
            flaw = Flaw::Overwritten;
        }
        self.flaws.lock().unwrap_or_else(PoisonError::into_inner).insert(flaw);
    }

    /// A chunk without a checksum ends at the cut, which is a flaw of its own.
    pub(super) fn note_damage(&self, chunk: &Chunk) {
        if chunk.checksum.is_some() {
            self.note(Flaw::Damaged { offset: chunk.header.offset });
        }
    }

    /// Returns whether the payload is sound. One that is not is left empty, and noted as damaged.
    pub(super) fn read_records(&self, chunk: &Chunk, payload: &mut Vec<u8>) -> bool {
        let unpack =
            |payload: &mut Vec<u8>| packing::unpack_records(payload).map(|all| *payload = all);
        let is_sound = self.read_stored(chunk, payload)
            && (!self.header.is_packed || unpack(payload).is_some());
        if !is_sound {
            self.note_damage(chunk);
            payload.clear();
        } else if let Some(open) = self.tallies.get(&chunk.header.offset) {
            tallies::append(&chunk.header, open, payload);
        }
        is_sound
    }

    fn read_stored(&self, chunk: &Chunk, payload: &mut Vec<u8>) -> bool {
        payload.resize(chunk.len as usize, 0);
        self.read_at(payload, chunk.payload_offset()).is_ok()
            && chunk.checksum.is_none_or(|checksum| checksum == crc32c::crc32c(payload))
    }

    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        cltape_system::read_at(&self.file, buffer, offset)
    }
}

/// The file, and as much of its header as it has.
pub(super) fn open_first_page(path: &Path) -> Result<(File, Vec<u8>), OpenError> {
    // Opening a pipe would wait for its writer.
    if !path.metadata()?.is_file() {
        return Err(OpenError::NotAFile);
    }
    let file = File::open(path)?;
    let page = first_page(&file)?;
    Ok((file, page))
}
