//! A trace of a fixed size, whose oldest part gives its room to the newest.
//!
//! Each process divides its run into *segments*. One that has a start mark holds the state before
//! it, so that all earlier ones can go. Every change here is one write of a chunk's header, and
//! leaves a whole trace, whoever is killed after it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use cltape_system as sys;

use super::TraceFile;
use super::room::Purpose;
use crate::container::{ChunkHeader, FREE, LASTING, PAGE, START, TRIMMED_VERSION, counter, slot};

/// A byte that no file has, and whose lower half is no slot, for Windows. Its lock is the process's
/// own, so a forked child cannot keep it.
const LOCK: u64 = (1 << 62) + u32::MAX as u64;

/// Finding the oldest part takes a pass over all chunks, so this share of the ring goes at once.
const DROPPED_AT_ONCE: u64 = 16;

#[derive(Debug, thiserror::Error)]
#[error("what cannot be dropped fills the {0} bytes of --keep-last")]
struct Full(u64);

pub(super) fn is_full(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Full>())
}

/// One process's place in a ring.
#[derive(Debug)]
pub(super) struct Member {
    /// 0 for `record`.
    process: AtomicU32,
    pub segment: AtomicU32,
    /// What it has claimed since its last start mark.
    recent: AtomicU64,
}

impl Default for Member {
    fn default() -> Self {
        Self { process: 0.into(), segment: LASTING.into(), recent: 0.into() }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Ring<'a> {
    file: &'a TraceFile,
    /// The length that the file never passes.
    pub size: u64,
}

/// How near a ring is to having nothing left to drop.
#[derive(Debug, Clone, Copy)]
pub struct RingRoom {
    /// What the contents of memory may still take.
    pub spare: u64,
    /// What this process has taken since its last start mark.
    pub recent: u64,
    /// The processes that share it.
    pub living: u64,
}

/// Chunks that can be dropped together.
struct Stretch {
    /// The time at which its records end, or near that.
    until: u64,
    /// Whether it is all that is left of a process.
    is_last: bool,
    chunks: Vec<ChunkHeader>,
}

impl TraceFile {
    #[inline(always)]
    pub fn ring(&self) -> Option<Ring<'_>> {
        let size = self.counter(counter::RING).load(Relaxed);
        (size != 0).then_some(Ring { file: self, size })
    }

    /// Makes the trace a ring. Where it has been begun as a plain one, it only gets the limit.
    pub fn keep_last(&self, bytes: u64) -> io::Result<()> {
        self.with_turn(|file| {
            if self.counter(counter::CLAIMED).load(Relaxed) == PAGE && self.ring().is_none() {
                self.counter(counter::RING).store(bytes / PAGE * PAGE, Release);
            }
            match self.ring() {
                Some(_) => sys::write_at(file, &TRIMMED_VERSION.to_le_bytes(), 8),
                None => {
                    self.limit_size(bytes);
                    Ok(())
                }
            }
        })
    }

    /// Runs while no other thread or process changes a chunk's header.
    fn with_turn<T>(&self, action: impl Fn(&File) -> io::Result<T>) -> io::Result<T> {
        self.with_file(|file| {
            let _turn = ThreadTurn::take();
            // The first wait runs out at once where the whole job has been stopped meanwhile.
            sys::lock_byte(file, LOCK).or_else(|_| sys::lock_byte(file, LOCK))?;
            let result = action(file);
            sys::unlock_byte(file, LOCK).and(result)
        })
    }
}

/// Keeps the threads of a process apart, which have the file's lock in common, and end it by closing
/// any descriptor of the file. It holds a pid, so that a forked child finds it free.
pub(super) struct ThreadTurn;

static TURN_HOLDER: AtomicU32 = AtomicU32::new(0);

impl ThreadTurn {
    pub fn take() -> Self {
        let own = std::process::id();
        while TURN_HOLDER.swap(own, Acquire) == own {
            std::thread::sleep(Duration::from_micros(50));
        }
        Self
    }
}

impl Drop for ThreadTurn {
    fn drop(&mut self) {
        TURN_HOLDER.store(0, Release);
    }
}

impl Ring<'_> {
    /// Begins a process's first segment, which needs no state.
    pub fn join(self, process: u32) -> io::Result<()> {
        self.hold(process)?;
        self.file.member.process.store(process, Relaxed);
        self.file.member.segment.store(0, Relaxed);
        self.mark_start(true)
    }

    /// The process's last segment stays for as long as this trace is open.
    pub(super) fn hold(self, process: u32) -> io::Result<()> {
        self.file.with_file(|file| sys::share_slot(file, slot::of_process(process)))
    }

    /// Lanes, notes and blocks from here on belong to a new segment. No thread may be writing.
    pub fn begin_segment(self) {
        self.file.member.segment.fetch_add(1, Relaxed);
    }

    pub fn segment(self) -> u32 {
        self.file.member.segment.load(Relaxed)
    }

    /// Says that the segment's state is written, so that the earlier segments can go.
    pub fn mark_start(self, has_contents: bool) -> io::Result<()> {
        let process = self.file.member.process.load(Relaxed);
        let sequence = self.file.first_sequence() + u64::from(!has_contents);
        let time = self.file.now();
        let mark = ChunkHeader { kind: START, process, sequence, time, ..ChunkHeader::default() };
        self.claim(mark, PAGE..=PAGE, Purpose::Recording)?;
        self.file.member.recent.store(0, Relaxed);
        if self.segment() == 0 {
            self.file.counter(counter::LIVING).fetch_add(1, Relaxed);
            return Ok(());
        }
        self.file.with_turn(|file| self.survey(file).map(drop))
    }

    #[inline(always)]
    pub fn room(self) -> RingRoom {
        RingRoom {
            spare: self.spare(Purpose::Contents),
            recent: self.file.member.recent.load(Relaxed),
            living: self.file.counter(counter::LIVING).load(Relaxed).max(1),
        }
    }

    #[inline(always)]
    fn spare(self, purpose: Purpose) -> u64 {
        let pinned = PAGE + self.file.counter(counter::PINNED).load(Relaxed);
        purpose.share_of_ring(self.size).saturating_sub(pinned) / PAGE * PAGE
    }

    /// Begins an empty chunk like this one, as large as the room at hand allows.
    pub(super) fn claim(
        self,
        like: ChunkHeader,
        sizes: RangeInclusive<u64>,
        purpose: Purpose,
    ) -> io::Result<ChunkHeader> {
        let (least, full) = (*sizes.start(), || Full(self.size));
        let full = || io::Error::new(io::ErrorKind::FileTooLarge, full());
        self.file.with_turn(|file| {
            // A process may have ended since the last count.
            if self.spare(purpose) < least {
                self.survey(file)?;
            }
            // A chunk's unused end is lost to the others.
            let most = (self.size / 64).next_multiple_of(PAGE) + PAGE;
            let most = most.min(*sizes.end()).max(least).min(self.spare(purpose));
            if most < least {
                return Err(full());
            }
            let header = loop {
                if let Some(header) = self.place(file, like, least..=most, purpose)? {
                    break header;
                }
                if !self.drop_oldest(file)? {
                    return Err(full());
                }
            };
            self.file.counter(counter::PINNED).fetch_add(header.size.into(), Relaxed);
            self.file.member.recent.fetch_add(header.size.into(), Relaxed);
            Ok(header)
        })
    }

    /// Moves a chunk that cannot be dropped yet into the present segment.
    pub(super) fn carry(self, chunk: ChunkHeader) -> io::Result<ChunkHeader> {
        let carried = ChunkHeader { sequence: self.file.first_sequence(), ..chunk };
        self.file.with_turn(|file| sys::write_at(file, &carried.encode(), chunk.offset))?;
        Ok(carried)
    }

    /// Puts a chunk at the file's end, or else in the place of free ones.
    fn place(
        self,
        file: &File,
        like: ChunkHeader,
        sizes: RangeInclusive<u64>,
        purpose: Purpose,
    ) -> io::Result<Option<ChunkHeader>> {
        let [claimed, cursor] = [counter::CLAIMED, counter::CURSOR].map(|at| self.file.counter(at));
        let end = claimed.load(Relaxed);
        let size = self.size.saturating_sub(end).min(*sizes.end());
        if sizes.contains(&size) {
            self.file.check_growth(file, end + size, size, purpose)?;
            let header = begin(file, like, end, size)?;
            claimed.store(end + size, Release);
            self.file
                .counter(counter::ALLOCATED)
                .fetch_max(end + ChunkHeader::SIZE as u64, Relaxed);
            return Ok(Some(header));
        }
        for from in [cursor.load(Relaxed).max(PAGE), PAGE] {
            let Some((offset, free)) = self.find_free(file, from, &sizes)? else { continue };
            let size = free.min(*sizes.end());
            cursor.store(offset, Relaxed);
            // This header lies within a free chunk, until the one before it is written.
            if size < free {
                begin(file, free_chunk(), offset + size, free - size)?;
            }
            return begin(file, like, offset, size).map(Some);
        }
        Ok(None)
    }

    /// The offset and the length of the first run of free chunks that is long enough.
    fn find_free(
        self,
        file: &File,
        from: u64,
        sizes: &RangeInclusive<u64>,
    ) -> io::Result<Option<(u64, u64)>> {
        let (mut start, mut len) = (from, 0);
        for chunk in self.chunks(file, from) {
            let chunk = chunk?;
            if chunk.kind == FREE {
                len += u64::from(chunk.size);
            } else if len < *sizes.start() {
                (start, len) = (chunk.offset + u64::from(chunk.size), 0);
            } else {
                break;
            }
            if len >= *sizes.end() {
                break;
            }
        }
        Ok((len >= *sizes.start()).then_some((start, len)))
    }

    fn chunks(self, file: &File, mut offset: u64) -> impl Iterator<Item = io::Result<ChunkHeader>> {
        let end = self.file.counter(counter::CLAIMED).load(Relaxed);
        std::iter::from_fn(move || {
            let mut bytes = [0; ChunkHeader::SIZE];
            let read = (offset < end).then(|| sys::read_at(file, &mut bytes, offset))?;
            let damaged = || io::Error::other("something else has written into it");
            let chunk =
                read.and_then(|()| ChunkHeader::decode(&bytes, offset, PAGE).ok_or_else(damaged));
            offset = chunk.as_ref().map_or(end, |chunk| offset + u64::from(chunk.size));
            Some(chunk)
        })
    }

    /// Returns whether there was anything to drop.
    fn drop_oldest(self, file: &File) -> io::Result<bool> {
        let is_recorded = self.file.member.process.load(Relaxed) != 0;
        let mut freed = 0;
        for Stretch { is_last, mut chunks, .. } in self.survey(file)? {
            // What `record` adds after a crash must not cost the crash.
            if is_last && !is_recorded {
                continue;
            }
            let size: u64 = chunks.iter().map(|chunk| u64::from(chunk.size)).sum();
            if freed > 0 && freed + size > self.size / DROPPED_AT_ONCE {
                break;
            }
            // Without its mark, readers take no notice of the rest.
            chunks.sort_by_key(|chunk| chunk.kind != START);
            for chunk in chunks {
                if chunk.kind == START {
                    self.file.counter(counter::DROPPED).store(1, Release);
                }
                begin(file, free_chunk(), chunk.offset, chunk.size.into())?;
            }
            freed += size;
        }
        Ok(freed > 0)
    }

    /// Lists what can be dropped, oldest first, and counts the rest anew.
    fn survey(self, file: &File) -> io::Result<Vec<Stretch>> {
        let mut by_process = BTreeMap::<u32, Vec<ChunkHeader>>::new();
        for chunk in self.chunks(file, PAGE) {
            let chunk = chunk?;
            if chunk.kind != FREE {
                by_process.entry(chunk.process).or_default().push(chunk);
            }
        }
        let (own, mut stretches) = (self.file.member.process.load(Relaxed), Vec::new());
        let (mut pinned, mut living) = (0, 0);
        for (process, mut chunks) in by_process {
            if process == 0 {
                stretches.extend(take_old_samples(&mut chunks));
            } else {
                stretches.extend(take_old_segments(&mut chunks));
                if process != own && !sys::is_slot_locked(file, slot::of_process(process)) {
                    let until = chunks.iter().map(|chunk| chunk.time).max().unwrap_or(0);
                    stretches.push(Stretch { until, is_last: true, chunks });
                    continue;
                }
                living += 1;
            }
            pinned += chunks.iter().map(|chunk| u64::from(chunk.size)).sum::<u64>();
        }
        self.file.counter(counter::PINNED).store(pinned, Relaxed);
        self.file.counter(counter::LIVING).store(living, Relaxed);
        stretches.sort_by_key(|stretch| stretch.until);
        Ok(stretches)
    }
}

/// Takes out what comes before each start mark of a process.
fn take_old_segments(chunks: &mut Vec<ChunkHeader>) -> Vec<Stretch> {
    let mut marks: Vec<_> = chunks.iter().filter(|chunk| chunk.kind == START).copied().collect();
    marks.sort_by_key(|mark| mark.sequence);
    let before = marks.into_iter().map(|mark| Stretch {
        until: mark.time,
        is_last: false,
        chunks: chunks.extract_if(.., |chunk| chunk.segment() < mark.segment()).collect(),
    });
    before.filter(|stretch| !stretch.chunks.is_empty()).collect()
}

/// Takes out `record`'s notes, but for the first and the last chunk of each lane. The first shows
/// what other programs held, and the last is being written.
fn take_old_samples(chunks: &mut Vec<ChunkHeader>) -> Vec<Stretch> {
    chunks.sort_by_key(|chunk| (chunk.lane, chunk.sequence));
    let (all, mut stretches) = (std::mem::take(chunks), Vec::new());
    for lane in all.chunk_by(|a, b| a.lane == b.lane) {
        for (index, &chunk) in lane.iter().enumerate() {
            match lane.get(index + 1) {
                Some(next) if index > 0 => stretches.push(Stretch {
                    until: next.time,
                    is_last: false,
                    chunks: vec![chunk],
                }),
                _ => chunks.push(chunk),
            }
        }
    }
    stretches
}

fn free_chunk() -> ChunkHeader {
    ChunkHeader { kind: FREE, ..ChunkHeader::default() }
}

/// Writes the header of an empty chunk. It lies within a page, so no signal cuts the write short.
fn begin(file: &File, like: ChunkHeader, offset: u64, size: u64) -> io::Result<ChunkHeader> {
    let header = ChunkHeader { offset, size: size as u32, ..like };
    let mut bytes = [0; ChunkHeader::SIZE];
    bytes[..ChunkHeader::COMMIT].copy_from_slice(&header.encode());
    sys::write_at(file, &bytes, offset).map(|()| header)
}
