//! Files that several processes write at once.

use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::io::{fcntl_dupfd_cloexec, pwritev, retry_on_intr};
use rustix::process::{Resource, getrlimit};

use crate::{Disk, FileState};

/// A file that these create is for its owner alone.
pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Opens a file to read and write, creating it for its owner alone.
pub fn open_private(path: &Path, create: bool) -> io::Result<File> {
    let mut options = private_options();
    options.read(true).write(true).create(create).custom_flags(libc::O_NOCTTY);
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

pub fn make_private(file: &File) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(0o600))
}

/// Moves a descriptor to a high number, so that the program's own get the numbers they had.
pub fn out_of_the_way(descriptor: OwnedFd) -> OwnedFd {
    // The limit on open files may be below the first of these.
    const LOWEST: [i32; 5] = [700, 200, 50, 10, 3];
    let copy = LOWEST.into_iter().find_map(|low| fcntl_dupfd_cloexec(&descriptor, low).ok());
    copy.unwrap_or(descriptor)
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
        Self { identity: (metadata.dev(), metadata.ino()), has_name: metadata.nlink() > 0 }
    }
}

/// `None` where the file system gives no figures.
pub fn disk_of(file: &File, _path: &Path) -> Option<Disk> {
    let figures = rustix::fs::fstatvfs(file).ok()?;
    let bytes = |blocks: u64| blocks.saturating_mul(figures.f_frsize);
    (figures.f_blocks > 0)
        .then(|| Disk { total: bytes(figures.f_blocks), free: bytes(figures.f_bavail) })
}

/// Puts on the disk what was written to the file, through mappings too.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// Fails where growing a file to `end` would raise SIGXFSZ.
pub fn check_size_limit(end: u64) -> io::Result<()> {
    let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if end > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

/// Readies a new mapping for writing. It maps all pages in at once, which costs a fraction of a
/// fault for each. Older kernels refuse.
pub fn prepare_mapping(map: &memmap2::MmapRaw) {
    map.advise(memmap2::Advice::PopulateWrite).ok();
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Writes several pieces as one, which takes one system call unless it is interrupted.
pub fn write_pieces_at(
    file: &File,
    mut pieces: &mut [IoSlice<'_>],
    mut offset: u64,
) -> io::Result<()> {
    while !pieces.is_empty() {
        let written = retry_on_intr(|| pwritev(file, pieces, offset))?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        IoSlice::advance_slices(&mut pieces, written);
        offset += written as u64;
    }
    Ok(())
}

/// The name that an open file has now, wherever it has been moved. `None` once it is deleted.
pub fn present_path(file: &File) -> Option<PathBuf> {
    let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    crate::leads_to(&path, FileState::of(file).ok()?.identity).then_some(path)
}

/// Differs for any other file, and for this one once it has changed.
pub fn file_version(path: &Path) -> io::Result<String> {
    let file = path.metadata()?;
    Ok(format!("{:?}", (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
}

/// Whether it is a pipe or a device that holds nothing, such as a terminal.
pub fn is_stream(path: &Path) -> bool {
    let found = path.metadata().map(|found| found.file_type());
    found.is_ok_and(|found| found.is_fifo() || found.is_char_device())
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// A copy of a standard stream, as a file.
pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
