//! What becomes of the file at a recording's path: it is joined, begun, replaced or refused.
//!
//! An older trace is never written to. Its successor begins as a draft beside it, and takes its
//! name when a process is about to record a call.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cltape_system::{self as sys, FileState, leads_to};

use crate::RunId;
use crate::container::{Header, HeaderError, PAGE, counter, first_page, slot, u64_at};
use crate::data::block_hash;

/// How long to wait for a process that is starting the trace.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same once the header is there, and only its lock is in the way.
const PATIENCE_WITH_HEADER: Duration = Duration::from_millis(200);

/// The length of a trace with a first call and its process's end.
const LEAST_TRACE: u64 = 4 * PAGE;

#[derive(Debug, thiserror::Error)]
pub enum AdmissionError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it exists and is not a cltape trace, so it is left alone")]
    Foreign,
    #[error("another machine is recording into it; put %h in its name")]
    OtherMachine,
    #[error("another run is recording into it")]
    OtherRun,
    #[error("another recorder is writing it: {0}")]
    Unjoinable(HeaderError),
    #[error("another process has locked it, and does not let go")]
    Locked,
}

/// Who opens a trace. Each joins a trace of its own run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opener {
    /// A process that is recorded by hand. It also joins any trace that is being written.
    ByHand,
    /// A process that `record` has started.
    Supervised,
    /// `record` itself, which makes no call. It also joins a trace of its job that lacks its rank.
    Supervisor(Option<Rank>),
}

/// One of the processes that a launcher such as `mpirun` starts together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rank {
    /// Equal for the ranks of one job, and not zero.
    pub job: u64,
    pub number: u32,
}

impl Rank {
    /// Its byte in the header, and its bit there.
    fn place(self) -> (usize, u8) {
        let byte = self.number as usize / 8 % counter::RANKS.len();
        (counter::RANKS.start + byte, 1 << (self.number % 8))
    }

    fn is_awaited_in(self, page: &[u8]) -> bool {
        let (byte, bit) = self.place();
        page.get(byte)
            .is_some_and(|ranks| ranks & bit == 0 && u64_at(page, counter::JOB) == self.job)
    }

    fn sign(self, file: &File) -> io::Result<()> {
        let (byte, bit) = self.place();
        let ranks = first_page(file)?.get(byte).copied().unwrap_or_default();
        sys::write_at(file, &self.job.to_le_bytes(), counter::JOB as u64)?;
        sys::write_at(file, &[ranks | bit], byte as u64)
    }
}

/// A trace that is open for writing, and locked as such.
pub(super) struct Admitted {
    pub file: File,
    pub header: Header,
    /// Where it is, if an older trace still has its name.
    pub draft: Option<PathBuf>,
}

enum ExistingFile {
    Nothing,
    Older,
    Joinable(Header),
}

pub(super) fn admit(path: &Path, run: RunId, opener: Opener) -> Result<Admitted, AdmissionError> {
    loop {
        let file = take_turn(path, true, Some(run))?;
        let found = examine(&file, run, opener)?;
        if !matches!(found, ExistingFile::Older) {
            let header = enter(&file, found, run, opener)?;
            sys::unlock_slot(&file, slot::TURN).ok();
            return Ok(Admitted { file, header, draft: None });
        }
        let older = FileState::of(&file)?.identity;
        sys::unlock_slot(&file, slot::TURN).ok();
        // Windows may refuse to replace a file that is open.
        drop(file);

        let target = path.canonicalize()?;
        let name = block_hash(target.file_name().unwrap_or_default().as_encoded_bytes()) as u64;
        let draft = target.with_file_name(format!(".cltape-next-{name:016x}"));
        match succeed(&target, older, &draft, run, opener).transpose() {
            Some(Ok(admitted)) => return Ok(admitted),
            failure => {
                remove_unused(&draft).ok();
                failure.transpose()?;
            }
        }
    }
}

/// Opens the successor of the file `older`. `None` where that has been replaced meanwhile.
fn succeed(
    target: &Path,
    older: (u64, u64),
    draft: &Path,
    run: RunId,
    opener: Opener,
) -> Result<Option<Admitted>, AdmissionError> {
    // Only the holder of the draft's turn renames it.
    let file = take_turn(draft, true, None)?;
    if !leads_to(target, older) {
        return Ok(None);
    }
    let header = enter(&file, examine(&file, run, opener)?, run, opener)?;
    let is_waiting = matches!(opener, Opener::Supervisor(_));
    if !is_waiting {
        // A trace that has no room for a call must not cost the older one.
        sys::check_size_limit(LEAST_TRACE)?;
        sys::allocate(&file, PAGE, LEAST_TRACE - PAGE)?;
        // Windows refuses while `record` has the header mapped. The zeros do no harm.
        file.set_len(PAGE).ok();
        sys::rename(draft, target)?;
    }
    sys::unlock_slot(&file, slot::TURN).ok();
    Ok(Some(Admitted { file, header, draft: is_waiting.then(|| draft.to_owned()) }))
}

/// Opens a trace to add to it, whatever its run.
pub(super) fn readmit(path: &Path) -> Result<Admitted, AdmissionError> {
    let file = sys::open_private(path, false)?;
    let header = Header::decode(&first_page(&file)?).map_err(AdmissionError::Unjoinable)?;
    if header.is_packed {
        return Err(AdmissionError::OtherRun);
    }
    sys::share_slot(&file, slot::WRITING).ok();
    Ok(Admitted { file, header, draft: None })
}

/// Removes a trace that no process has joined and nobody has open for writing.
pub fn remove_unused(path: &Path) -> Result<(), AdmissionError> {
    let file = take_turn(path, false, None)?;
    let page = first_page(&file)?;
    let is_unused = match Header::decode(&page) {
        Ok(_) => u64_at(&page, counter::PROCESSES) == 0,
        Err(error) => matches!(error, HeaderError::Empty),
    };
    if is_unused && !sys::is_slot_locked(&file, slot::WRITING) {
        fs::remove_file(path)?;
    }
    Ok(())
}

/// Opens the file with the lock under which its fate is decided. The lock's holder may be stopped,
/// so the wait is limited, and a process goes on without the lock into a trace of its `own` run.
fn take_turn(path: &Path, create: bool, own: Option<RunId>) -> Result<File, AdmissionError> {
    let began = Instant::now();
    loop {
        let file = sys::open_private(path, create)?;
        if !file.metadata()?.is_file() {
            return Err(AdmissionError::NotAFile);
        }
        let is_own = || {
            let header = first_page(&file).ok().and_then(|page| Header::decode(&page).ok());
            header.is_some_and(|header| Some(header.run) == own)
        };
        // Without locks there is no telling, and only the run decides.
        let has_turn =
            !matches!(sys::try_lock_slot(&file, slot::TURN), Err(TryLockError::WouldBlock));
        if (has_turn || began.elapsed() >= PATIENCE_WITH_HEADER && is_own())
            && leads_to(path, FileState::of(&file)?.identity)
        {
            return Ok(file);
        }
        if began.elapsed() >= PATIENCE {
            return Err(AdmissionError::Locked);
        }
        drop(file);
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn examine(file: &File, run: RunId, opener: Opener) -> Result<ExistingFile, AdmissionError> {
    let (page, is_live) = (first_page(file)?, sys::is_slot_locked(file, slot::WRITING));
    let header = match Header::decode(&page) {
        Ok(header) if !header.is_packed => header,
        Err(HeaderError::Foreign) => return Err(AdmissionError::Foreign),
        Err(error) if is_live => return Err(AdmissionError::Unjoinable(error)),
        Err(HeaderError::Empty) => return Ok(ExistingFile::Nothing),
        _ => return Ok(ExistingFile::Older),
    };
    let belongs = header.run == run
        || match opener {
            Opener::ByHand => is_live,
            Opener::Supervisor(Some(rank)) => rank.is_awaited_in(&page),
            Opener::Supervisor(None) | Opener::Supervised => false,
        };
    let boot = sys::boot();
    if !belongs && !is_live {
        Ok(ExistingFile::Older)
    } else if header.boot != boot && header.boot != 0 && boot != 0 {
        Err(AdmissionError::OtherMachine)
    } else if belongs {
        Ok(ExistingFile::Joinable(header))
    } else {
        Err(AdmissionError::OtherRun)
    }
}

/// Becomes one of the file's writers. What cannot be joined is overwritten.
fn enter(file: &File, found: ExistingFile, run: RunId, opener: Opener) -> io::Result<Header> {
    let header = match found {
        ExistingFile::Joinable(header) => header,
        ExistingFile::Nothing | ExistingFile::Older => {
            let (wall_clock, monotonic_clock) = (sys::wall_clock(), sys::monotonic_clock());
            let boot = sys::boot();
            let (is_packed, lacks_start) = (false, false);
            let header = Header { run, wall_clock, monotonic_clock, boot, is_packed, lacks_start };
            write_header(file, &header)?;
            header
        }
    };
    if let Opener::Supervisor(Some(rank)) = opener {
        rank.sign(file)?;
    }
    sys::share_slot(file, slot::WRITING).ok();
    Ok(header)
}

pub(super) fn write_header(file: &File, header: &Header) -> io::Result<()> {
    sys::check_size_limit(PAGE)?;
    // Some file systems have no modes, which is no reason to give up.
    sys::make_private(file).ok();
    file.set_len(0)?;
    sys::write_at(file, &header.encode(), 0)
}
