//! The trace file, as its writers share it.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cltape_system::locks::lock;
use cltape_system::{self as sys, FileState};
use memmap2::{MmapOptions, MmapRaw};

use super::admission::{self, AdmissionError, Admitted, Opener};
use super::ring::{Member, ThreadTurn};
use super::room::Purpose;
use crate::container::{ChunkHeader, Header, PAGE, counter};
use crate::read::Trace;
use crate::{RunId, Stop, memcheck};

/// An open trace. It holds a shared lock, which tells others that the trace is being written.
/// The lock belongs to the mapping too, so it holds even if the program closes the descriptor.
#[derive(Debug)]
pub struct TraceFile {
    path: PathBuf,
    draft: Option<PathBuf>,
    run: RunId,
    identity: (u64, u64),
    /// Not closed by dropping: the number may be one of the program's files by then.
    file: Mutex<ManuallyDrop<File>>,
    page: MmapRaw,
    epoch: u64,
    pub(super) member: Member,
}

impl TraceFile {
    /// Opens the trace at `path` as a process that is recorded by hand does.
    pub fn open(path: &Path, run: RunId) -> Result<Arc<Self>, AdmissionError> {
        Self::open_as(Opener::ByHand, path, run)
    }

    /// Joins the trace at `path` where the writer belongs to it, and otherwise starts one of this
    /// run. An older trace is replaced; a file of any other kind never is.
    pub fn open_as(opener: Opener, path: &Path, run: RunId) -> Result<Arc<Self>, AdmissionError> {
        Ok(Self::map(path, admission::admit(path, run, opener)?)?)
    }

    /// Opens a trace to add to it. It starts and replaces nothing.
    pub fn rejoin(path: &Path) -> Result<Arc<Self>, AdmissionError> {
        Ok(Self::map(path, admission::readmit(path)?)?)
    }

    /// Starts a trace of another run, with the same time zero, processes and lanes as `source`.
    pub(super) fn create_like(path: &Path, source: &Trace) -> io::Result<Arc<Self>> {
        let (run, wall_clock) = (RunId::random(), source.started());
        let (is_packed, lacks_start) = (false, source.lacks_start());
        let header =
            Header { run, wall_clock, monotonic_clock: 0, boot: 0, is_packed, lacks_start };
        let file = sys::open_private(path, true)?;
        admission::write_header(&file, &header)?;
        let file = Self::map(path, Admitted { file, header, draft: None })?;
        let (processes, lanes) = source.highest_numbers();
        file.counter(counter::PROCESSES).store(processes.into(), Ordering::Relaxed);
        file.counter(counter::LANES).store(lanes.into(), Ordering::Relaxed);
        Ok(file)
    }

    fn map(path: &Path, Admitted { file, header, draft }: Admitted) -> io::Result<Arc<Self>> {
        let page = MmapOptions::new().len(PAGE as usize).map_raw(&file)?;
        sys::prepare_mapping(&page);
        Ok(Arc::new(Self {
            path: path.to_owned(),
            draft,
            run: header.run,
            identity: FileState::of(&file)?.identity,
            page,
            file: Mutex::new(ManuallyDrop::new(file)),
            epoch: header.monotonic_clock,
            member: Member::default(),
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where it was when it was opened, if an older trace had its path then.
    pub fn draft(&self) -> Option<&Path> {
        self.draft.as_deref()
    }

    /// Whether `path` leads to it now. Asking its descriptor would not do: Wine forgets the volume of
    /// a file that another process has renamed.
    pub fn is_at(&self, path: &Path) -> bool {
        sys::leads_to(path, self.identity)
    }

    /// The run that began it.
    pub fn run(&self) -> RunId {
        self.run
    }

    /// Another way to the same file, which shares its lock.
    pub fn duplicate(&self) -> io::Result<File> {
        self.with_file(File::try_clone)
    }

    /// Nanoseconds since the trace began.
    #[inline(always)]
    pub fn now(&self) -> u64 {
        sys::monotonic_clock().saturating_sub(self.epoch)
    }

    /// Gives a process its number, from 1.
    pub fn add_process(&self) -> u32 {
        self.counter(counter::PROCESSES).fetch_add(1, Ordering::Relaxed) as u32 + 1
    }

    /// How many processes have joined.
    pub fn processes(&self) -> u32 {
        self.counter(counter::PROCESSES).load(Ordering::Relaxed) as u32
    }

    pub(super) fn add_lane(&self) -> u32 {
        (self.counter(counter::LANES).fetch_add(1, Ordering::Relaxed) as u32).wrapping_add(1)
    }

    /// The sequence of a new lane's first chunk.
    pub(super) fn first_sequence(&self) -> u64 {
        self.ring().map_or(0, |ring| u64::from(ring.segment()) << 32)
    }

    /// Call it after a chunk's first commit, so that a reader finds no fewer whenever a writer dies.
    pub(super) fn count_chunk(&self) {
        self.counter(counter::CHUNKS).fetch_add(1, Ordering::Release);
    }

    /// Marks the trace as partial. Returns whether this is the first time.
    pub fn mark_stopped(&self, reason: Stop) -> bool {
        let stopped = self.counter(counter::STOPPED);
        stopped.compare_exchange(0, reason as u64, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    /// From now on no writer, of any process, makes the file longer than `bytes`.
    pub fn limit_size(&self, bytes: u64) {
        let lower = |limit| (limit == 0 || bytes < limit).then_some(bytes);
        self.counter(counter::LIMIT).fetch_update(Ordering::Relaxed, Ordering::Relaxed, lower).ok();
    }

    /// Puts all that was written on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.with_file(sys::sync)
    }

    /// Puts the file's name on the disk, without which its contents are lost in a crash too.
    pub fn sync_name(&self) -> io::Result<()> {
        File::open(sys::folder_of(&self.path))?.sync_all()
    }

    /// Claims `size` bytes for a chunk, and returns their offset. A claim that is refused takes
    /// nothing, so that a smaller one may still succeed.
    pub(super) fn reserve(&self, size: u64, purpose: Purpose) -> io::Result<u64> {
        let claimed = self.counter(counter::CLAIMED);
        loop {
            let offset = claimed.load(Ordering::Relaxed);
            let end = offset.saturating_add(size);
            self.with_file(|file| self.check_growth(file, end, size, purpose))?;
            if claimed.compare_exchange(offset, end, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
                return Ok(offset);
            }
        }
    }

    /// Fails where the file may not grow by `size` bytes, to `end`.
    pub(super) fn check_growth(
        &self,
        file: &File,
        end: u64,
        size: u64,
        purpose: Purpose,
    ) -> io::Result<()> {
        let needed = end.saturating_add(purpose.margin(end));
        let limit = self.counter(counter::LIMIT).load(Ordering::Relaxed);
        if limit != 0 && needed > limit {
            let reason = format!("it has reached its maximum size of {limit} bytes");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
        }
        sys::check_size_limit(needed)?;
        if sys::disk_of(file, &self.path).is_some_and(|disk| !purpose.spares(disk, size, end)) {
            let reason = "the disk is nearly full, and the remaining space is left to others";
            return Err(io::Error::new(io::ErrorKind::StorageFull, reason));
        }
        Ok(())
    }

    /// Writes into what has been reserved.
    pub(super) fn write_at(&self, pieces: &[&[u8]], offset: u64) -> io::Result<()> {
        let end = offset + pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        self.with_file(|file| {
            let mut pieces: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
            memcheck::unreported(|| sys::write_pieces_at(file, &mut pieces, offset))
        })?;
        self.counter(counter::ALLOCATED).fetch_max(end, Ordering::Relaxed);
        Ok(())
    }

    /// Clears and maps a chunk that has been reserved. A ring has written its header already.
    pub(super) fn map_chunk(&self, offset: u64, size: u64) -> io::Result<MmapRaw> {
        let kept = if self.ring().is_some() { ChunkHeader::SIZE as u64 } else { 0 };
        let map = self.with_file(|file| {
            sys::allocate(file, offset + kept, size - kept)?;
            MmapOptions::new().offset(offset).len(size as usize).map_raw(file)
        })?;
        sys::prepare_mapping(&map);
        self.counter(counter::ALLOCATED).fetch_max(offset + size, Ordering::Relaxed);
        Ok(map)
    }

    /// The program may have closed the descriptor, and even opened something else under its
    /// number, so each use checks it first. Another thread may close it during the use too.
    pub(super) fn with_file<T>(&self, action: impl Fn(&File) -> io::Result<T>) -> io::Result<T> {
        let mut file = lock(&self.file);
        loop {
            let open = FileState::if_still(&file, self.identity);
            // To write on into a deleted file would fill the disk with what nobody can read.
            if !open.is_some_and(|open| open.has_name) {
                let gone = || io::Error::new(io::ErrorKind::NotFound, "it was deleted or moved");
                let reopened = match sys::open_private(&self.path, false) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(gone()),
                    other => other?,
                };
                if FileState::of(&reopened)?.identity != self.identity {
                    return Err(gone());
                }
                // Some file systems count no links, and the old descriptor is then still good.
                if open.is_none() {
                    *file = ManuallyDrop::new(reopened);
                }
            }
            match action(&file) {
                Err(_) if !self.is_same(&file) => {}
                result => return result,
            }
        }
    }

    fn is_same(&self, file: &File) -> bool {
        FileState::if_still(file, self.identity).is_some()
    }

    #[inline(always)]
    pub(super) fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: counters are aligned words of the mapped page, and only ever used atomically.
        unsafe { AtomicU64::from_ptr(self.page.as_mut_ptr().add(offset).cast()) }
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        let mut file = lock(&self.file);
        let _turn = self.ring().map(|_| ThreadTurn::take());
        if self.is_same(&file) {
            // SAFETY: the descriptor is still the trace's, and is not used again.
            unsafe { ManuallyDrop::drop(&mut file) };
        }
    }
}
