//! The trace file, as its writers share it.

use std::fs::{File, TryLockError};
use std::io::{self, IoSlice};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use memmap2::{MmapOptions, MmapRaw};

use crate::container::{Header, HeaderError, PAGE, counter};
use crate::locks::lock;
use crate::read::Trace;
use crate::sys::FileState;
use crate::{RunId, Stop, memcheck, sys};

/// How long to wait for a process that is starting the trace. Emptying a large one takes seconds.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same once the header is there, and only its lock is in the way.
const PATIENCE_WITH_HEADER: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it exists and is not a cltape trace, so it is left alone")]
    Foreign,
    #[error("another machine is recording into it; put %h in its name")]
    OtherMachine,
    #[error("another recorder is writing it: {0}")]
    Unjoinable(HeaderError),
    #[error("another process has locked it, and does not let go")]
    Locked,
}

/// An open trace. It holds a shared lock, which tells others that the trace is being written.
/// The lock belongs to the mapping too, so it holds even if the program closes the descriptor.
#[derive(Debug)]
pub struct TraceFile {
    path: PathBuf,
    identity: (u64, u64),
    /// Not closed by dropping: the number may be one of the program's files by then.
    file: Mutex<ManuallyDrop<File>>,
    page: MmapRaw,
    epoch: u64,
}

impl TraceFile {
    /// Joins the trace at `path` if it is of this run or is being written, and starts a new one
    /// otherwise. An older trace is replaced; a file of any other kind never is.
    pub fn open(path: &Path, run: RunId) -> Result<Arc<Self>, OpenError> {
        let file = sys::open_private(path, true)?;
        if !file.metadata()?.is_file() {
            return Err(OpenError::NotAFile);
        }
        let header = join_or_start(&file, run)?;
        let boot = sys::boot();
        if header.boot != boot && header.boot != 0 && boot != 0 {
            return Err(OpenError::OtherMachine);
        }
        sys::try_lock_shared(&file).ok();
        Ok(Self::map(path, file, &header)?)
    }

    /// Starts a trace of another run, with the same time zero, processes and lanes as `source`.
    pub(super) fn create_like(path: &Path, source: &Trace) -> io::Result<Arc<Self>> {
        let (run, wall_clock) = (RunId::random(), source.started());
        let header = Header { run, wall_clock, monotonic_clock: 0, boot: 0, is_packed: false };
        let file = sys::open_private(path, true)?;
        write_header(&file, &header)?;
        let file = Self::map(path, file, &header)?;
        let (processes, lanes) = source.highest_numbers();
        file.counter(counter::PROCESSES).store(processes.into(), Ordering::Relaxed);
        file.counter(counter::LANES).store(lanes.into(), Ordering::Relaxed);
        Ok(file)
    }

    fn map(path: &Path, file: File, header: &Header) -> io::Result<Arc<Self>> {
        let page = MmapOptions::new().len(PAGE as usize).map_raw(&file)?;
        sys::prepare_mapping(&page);
        Ok(Arc::new(Self {
            path: path.to_owned(),
            identity: FileState::of(&file)?.identity,
            page,
            file: Mutex::new(ManuallyDrop::new(file)),
            epoch: header.monotonic_clock,
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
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
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        File::open(folder.unwrap_or(Path::new(".")))?.sync_all()
    }

    /// Claims `size` bytes for a chunk, and returns their offset.
    pub(super) fn reserve(&self, size: u64) -> io::Result<u64> {
        let offset = self.counter(counter::CLAIMED).fetch_add(size, Ordering::Relaxed);
        let limit = self.counter(counter::LIMIT).load(Ordering::Relaxed);
        if limit != 0 && offset.saturating_add(size) > limit {
            let reason = format!("it has reached its maximum size of {limit} bytes");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
        }
        sys::check_size_limit(offset + size)?;
        Ok(offset)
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

    /// Claims and maps `size` bytes, and returns their offset too.
    pub(super) fn claim(&self, size: u64) -> io::Result<(u64, MmapRaw)> {
        let offset = self.reserve(size)?;
        let map = self.with_file(|file| {
            sys::allocate(file, offset, size)?;
            MmapOptions::new().offset(offset).len(size as usize).map_raw(file)
        })?;
        sys::prepare_mapping(&map);
        self.counter(counter::ALLOCATED).fetch_max(offset + size, Ordering::Relaxed);
        Ok((offset, map))
    }

    /// The program may have closed the descriptor, and even opened something else under its
    /// number, so each use checks it first. Another thread may close it during the use too.
    fn with_file<T>(&self, action: impl Fn(&File) -> io::Result<T>) -> io::Result<T> {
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

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: counters are aligned words of the mapped page, and only ever used atomically.
        unsafe { AtomicU64::from_ptr(self.page.as_mut_ptr().add(offset).cast()) }
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        let mut file = lock(&self.file);
        if self.is_same(&file) {
            // SAFETY: the descriptor is still the trace's, and is not used again.
            unsafe { ManuallyDrop::drop(&mut file) };
        }
    }
}

/// Whoever is alone with the file has it locked while it writes the header. It may be stopped or
/// killed there, so the others wait only for a while, and take over from the dead.
fn join_or_start(file: &File, run: RunId) -> Result<Header, OpenError> {
    let began = Instant::now();
    loop {
        // Without locks there is no telling, and only the run decides.
        let is_alone = !matches!(sys::try_lock(file), Err(TryLockError::WouldBlock));
        if is_alone || sys::try_lock_shared(file).is_ok() {
            match read_header(file)? {
                Err(HeaderError::Foreign) => return Err(OpenError::Foreign),
                Ok(header) if !header.is_packed && (header.run == run || !is_alone) => {
                    return Ok(header);
                }
                _ if is_alone => return Ok(start(file, run)?),
                Err(HeaderError::Empty) | Ok(_) => sys::unlock(file)?,
                Err(error) => return Err(OpenError::Unjoinable(error)),
            }
        } else if began.elapsed() >= PATIENCE_WITH_HEADER
            && let Ok(Ok(header)) = read_header(file)
            && header.run == run
        {
            return Ok(header);
        }
        if began.elapsed() >= PATIENCE {
            return Err(OpenError::Locked);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn read_header(file: &File) -> io::Result<Result<Header, HeaderError>> {
    let mut bytes = vec![0; file.metadata()?.len().min(PAGE) as usize];
    sys::read_at(file, &mut bytes, 0)?;
    Ok(Header::decode(&bytes))
}

fn start(file: &File, run: RunId) -> io::Result<Header> {
    let (wall_clock, monotonic_clock) = (sys::wall_clock(), sys::monotonic_clock());
    let header = Header { run, wall_clock, monotonic_clock, boot: sys::boot(), is_packed: false };
    write_header(file, &header).map(|()| header)
}

fn write_header(file: &File, header: &Header) -> io::Result<()> {
    sys::check_size_limit(PAGE)?;
    // Some file systems have no modes, which is no reason to give up.
    sys::make_private(file).ok();
    file.set_len(0)?;
    sys::write_at(file, &header.encode(), 0)
}
