//! What the trace file needs from the operating system. This is the version for Linux.

use std::fs::{File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{Disk, FileState};

/// Nanoseconds of a clock that all processes on the machine share.
#[inline(always)]
pub fn monotonic_clock() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Whether an exit has killed the other threads. Here they live as long as the process.
#[inline(always)]
pub fn is_last_thread() -> bool {
    false
}

/// For a child whose crash is an answer, and needs no core file.
pub fn crash_quietly() {
    // SAFETY: it only reads the structure.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

pub fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the buffer is longer than is said, so it stays terminated.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Differs between machines and between boots; 0 where that cannot be told.
pub(crate) fn boot() -> u64 {
    let id = std::fs::read("/proc/sys/kernel/random/boot_id");
    id.map_or(0, |id| crate::data::block_hash(&id) as u64)
}

/// Opens a file to read and write, creating it for its owner alone.
pub fn open_private(path: &Path, create: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(create).mode(0o600).custom_flags(libc::O_NOCTTY);
    let _plugs = plug_standard_streams();
    Ok(out_of_the_way(options.open(path)?.into()).into())
}

/// While these live, a new descriptor cannot get the number of a standard stream that the program
/// has closed, and with it what another thread prints. They refuse all use as a closed one does.
pub fn plug_standard_streams() -> Vec<File> {
    let plug = || OpenOptions::new().read(true).custom_flags(libc::O_PATH).open("/").ok();
    std::iter::from_fn(plug).take_while(|plug| plug.as_raw_fd() <= libc::STDERR_FILENO).collect()
}

/// For a folder that only its owner may enter.
pub fn private_folder_permissions() -> io::Result<Permissions> {
    Ok(Permissions::from_mode(0o700))
}

/// Creates a file for its owner alone, and fails where the name is taken.
pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

pub(crate) fn make_private(file: &File) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(0o600))
}

/// Moves a descriptor to a high number, so that the program's own get the numbers they had.
pub fn out_of_the_way(descriptor: OwnedFd) -> OwnedFd {
    // The limit on open files may be below the first of these.
    const LOWEST: [i32; 5] = [700, 200, 50, 10, 3];
    // SAFETY: the descriptor is open.
    let copy_to =
        |low: i32| unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_DUPFD_CLOEXEC, low) };
    match LOWEST.into_iter().map(copy_to).find(|&copy| copy != -1) {
        // SAFETY: nothing else owns the copy.
        Some(copy) => unsafe { OwnedFd::from_raw_fd(copy) },
        None => descriptor,
    }
}

/// Files that are open are no obstacle here.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)
}

impl FileState {
    pub fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(Self::from_metadata)
    }

    /// `None` where the descriptor no longer leads to the file with this identity.
    pub fn if_still(file: &File, identity: (u64, u64)) -> Option<Self> {
        Self::of(file).ok().filter(|state| state.identity == identity)
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        path.metadata().map(Self::from_metadata)
    }

    fn from_metadata(metadata: Metadata) -> Self {
        Self { identity: file_identity(&metadata), has_name: metadata.nlink() > 0 }
    }
}

/// Takes one of a file's numbered locks, until the file is closed and unmapped. They hinder no
/// reading or writing.
pub fn try_lock_slot(file: &File, slot: u32) -> Result<(), TryLockError> {
    control_slot(file, slot, libc::F_OFD_SETLK, libc::F_WRLCK).map(drop).map_err(
        |error| match error.raw_os_error() {
            Some(libc::EAGAIN | libc::EACCES) => TryLockError::WouldBlock,
            _ => TryLockError::Error(error),
        },
    )
}

/// Takes a lock that others may have too.
pub(crate) fn share_slot(file: &File, slot: u32) -> io::Result<()> {
    control_slot(file, slot, libc::F_OFD_SETLK, libc::F_RDLCK).map(drop)
}

pub fn unlock_slot(file: &File, slot: u32) -> io::Result<()> {
    control_slot(file, slot, libc::F_OFD_SETLK, libc::F_UNLCK).map(drop)
}

/// Not for a lock that `file` has itself.
pub(crate) fn is_slot_locked(file: &File, slot: u32) -> bool {
    control_slot(file, slot, libc::F_OFD_GETLK, libc::F_WRLCK)
        .is_ok_and(|found| found != libc::F_UNLCK)
}

/// Returns the type of lock that the system has left in the request.
fn control_slot(file: &File, slot: u32, command: i32, kind: i32) -> io::Result<i32> {
    // Locks are mandatory on SMB, so they are put on bytes that no file has.
    let start = libc::off_t::MAX - 1 - slot as libc::off_t;
    let (l_type, l_whence) = (kind as _, libc::SEEK_SET as _);
    let mut request = libc::flock { l_type, l_whence, l_start: start, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and each of the commands takes such a request.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut request) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(request.l_type.into()),
    }
}

/// `None` where the file system gives no figures.
pub(crate) fn disk_of(file: &File, _path: &Path) -> Option<Disk> {
    // SAFETY: zeros are a valid value of the structure, which is a valid place for the result.
    let figures = unsafe {
        let mut figures = std::mem::zeroed();
        (libc::fstatvfs64(file.as_raw_fd(), &raw mut figures) == 0).then_some(figures)?
    };
    let bytes = |blocks: u64| blocks.saturating_mul(figures.f_frsize as _);
    (figures.f_blocks > 0)
        .then(|| Disk { total: bytes(figures.f_blocks), free: bytes(figures.f_bavail) })
}

/// Puts on the disk what was written to the file, through mappings too.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// Equal for two descriptors of one file.
pub fn file_identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Fails where growing a file to `end` would raise SIGXFSZ.
pub fn check_size_limit(end: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    if end > limit.rlim_cur { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

/// Reserves disk space, so that a full disk is an error now and no SIGBUS later. Writing zeros
/// does that on every file system, and fills the page cache faster than faults would.
pub(crate) fn allocate(file: &File, offset: u64, len: u64) -> io::Result<()> {
    const STEP: usize = 256 << 10;
    let zeros = vec![0; STEP.min(len as usize)];
    (offset..offset + len).step_by(STEP).try_for_each(|at| {
        file.write_all_at(&zeros[..zeros.len().min((offset + len - at) as usize)], at)
    })
}

/// Readies a new mapping for writing. It maps all pages in at once, which costs a fraction of a
/// fault for each. Older kernels refuse.
pub(crate) fn prepare_mapping(map: &memmap2::MmapRaw) {
    map.advise(memmap2::Advice::PopulateWrite).ok();
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Writes several pieces as one, which takes one system call unless it is interrupted.
pub(crate) fn write_pieces_at(
    file: &File,
    mut pieces: &mut [IoSlice<'_>],
    mut offset: u64,
) -> io::Result<()> {
    while !pieces.is_empty() {
        // SAFETY: on Unix an `IoSlice` is laid out as an `iovec`.
        let written = unsafe {
            libc::pwritev(file.as_raw_fd(), pieces.as_ptr().cast(), pieces.len() as _, offset as _)
        };
        match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => {
                IoSlice::advance_slices(&mut pieces, written);
                offset += written as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
