//! Files that several processes write at once.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, IoSlice};
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::{self, Path, PathBuf};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::time::Duration;

use windows_sys::Wdk::Storage::FileSystem::{
    FILE_INFORMATION_CLASS, FILE_INTERNAL_INFORMATION, FILE_STANDARD_INFORMATION,
    FileInternalInformation, FileStandardInformation, NtQueryInformationFile,
};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_PIPE_NOT_CONNECTED, ERROR_SHARING_VIOLATION,
    STATUS_SUCCESS,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, GetDiskFreeSpaceExW,
    GetFileInformationByHandle, GetFinalPathNameByHandleW, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::{IO_STATUS_BLOCK, OVERLAPPED};
use windows_sys::Win32::System::Memory::FlushViewOfFile;

use super::{check, read_path, wide};
use crate::{Disk, FileState, locks, retry};

/// Locks are mandatory here, so they are put on bytes that no file has: this is the upper half of
/// their offsets.
const BEYOND: u32 = 1 << 30;

/// Where this process has mapped traces. The addresses of closed mappings get used again.
static MAPPINGS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// A file inherits the rights of its folder.
pub fn private_options() -> OpenOptions {
    OpenOptions::new()
}

/// Opens a file to read and write. A new one is as private as its folder.
pub fn open_private(path: &Path, create: bool) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(create).open(path)
}

/// A file keeps the rights that its folder gave it.
pub fn make_private(_: &File) -> io::Result<()> {
    Ok(())
}

/// For a folder in the temporary one, which is the user's own.
pub fn private_folder_permissions() -> io::Result<Permissions> {
    let mut permissions = env::temp_dir().metadata()?.permissions();
    #[expect(clippy::permissions_set_readonly_false, reason = "it grants nothing on Windows")]
    permissions.set_readonly(false);
    Ok(permissions)
}

/// Virus scanners and the indexer open new files for a moment, in which nothing can be renamed.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const PATIENCE: Duration = Duration::from_secs(5);
    let is_busy = |error: &io::Error| {
        let code = error.raw_os_error().map(i32::cast_unsigned);
        matches!(code, Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION))
    };
    let nap = Duration::from_millis(50);
    retry(PATIENCE, nap, || fs::rename(from, to), |result| result.as_ref().is_err_and(is_busy))
}

impl FileState {
    pub fn of(file: &File) -> io::Result<Self> {
        let mut info = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and `info` is a valid place for the result.
        check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut info) })?;
        let index = u64::from(info.nFileIndexHigh) << 32 | u64::from(info.nFileIndexLow);
        let identity = (info.dwVolumeSerialNumber.into(), index);
        Ok(Self { identity, has_name: info.nNumberOfLinks > 0 })
    }

    /// `None` where the handle no longer leads to the file with this identity. The volume is taken
    /// on trust: Wine asks another process for it, and can hang in an exit that meets the answer.
    pub fn if_still(file: &File, identity: (u64, u64)) -> Option<Self> {
        let index: FILE_INTERNAL_INFORMATION = query(file, FileInternalInformation)?;
        let links: FILE_STANDARD_INFORMATION = query(file, FileStandardInformation)?;
        (index.IndexNumber.cast_unsigned() == identity.1)
            .then_some(Self { identity, has_name: links.NumberOfLinks > 0 })
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        Self::of(&options.access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?)
    }
}

/// `T` is the plain structure that Windows fills for this class.
fn query<T: Default>(file: &File, class: FILE_INFORMATION_CLASS) -> Option<T> {
    let (mut answer, mut outcome) = (T::default(), IO_STATUS_BLOCK::default());
    let (handle, place, size) = (file.as_raw_handle(), &raw mut answer, size_of::<T>() as u32);
    // SAFETY: the place is as large as is said, and a handle that is not open makes it fail.
    let status = unsafe { NtQueryInformationFile(handle, &mut outcome, place.cast(), size, class) };
    (status == STATUS_SUCCESS).then_some(answer)
}

/// Takes one of a file's numbered locks, until the handle is closed or its process ends. They
/// hinder no reading or writing.
pub fn try_lock_slot(file: &File, slot: u32) -> Result<(), TryLockError> {
    lock(file, slot, LOCKFILE_EXCLUSIVE_LOCK)
}

/// Takes a lock that others may have too. It outwaits those who only ask about it.
pub fn share_slot(file: &File, slot: u32) -> io::Result<()> {
    const TRIES: usize = 1000;
    for _ in 1..TRIES {
        match lock(file, slot, 0) {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            result => return Ok(result?),
        }
    }
    Ok(lock(file, slot, 0)?)
}

/// Not for a lock that `file` has itself. Asking takes the lock for a moment.
pub fn is_slot_locked(file: &File, slot: u32) -> bool {
    let attempt = try_lock_slot(file, slot).map(|()| unlock_slot(file, slot));
    matches!(attempt, Err(TryLockError::WouldBlock))
}

pub fn unlock_slot(file: &File, slot: u32) -> io::Result<()> {
    // SAFETY: the handle is open.
    check(unsafe { UnlockFile(file.as_raw_handle(), slot, BEYOND, 1, 0) })
}

pub(crate) fn try_lock_byte(file: &File, offset: u64) -> Result<(), TryLockError> {
    try_lock_slot(file, offset as u32)
}

pub fn unlock_byte(file: &File, offset: u64) -> io::Result<()> {
    unlock_slot(file, offset as u32)
}

/// Not for a byte that this process has.
pub fn is_locked_by_another(file: &File, offset: u64) -> io::Result<bool> {
    Ok(is_slot_locked(file, offset as u32))
}

fn lock(file: &File, slot: u32, kind: u32) -> Result<(), TryLockError> {
    let (mut place, flags) = (OVERLAPPED::default(), kind | LOCKFILE_FAIL_IMMEDIATELY);
    place.Anonymous.Anonymous.Offset = slot;
    place.Anonymous.Anonymous.OffsetHigh = BEYOND;
    // SAFETY: the handle is open and synchronous, so `place` is not used after the call.
    let result = unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &raw mut place) };
    check(result).map_err(|error| match error.raw_os_error().map(i32::cast_unsigned) {
        Some(ERROR_LOCK_VIOLATION) => TryLockError::WouldBlock,
        _ => TryLockError::Error(error),
    })
}

/// `None` where the file system gives no figures.
pub fn disk_of(_file: &File, path: &Path) -> Option<Disk> {
    let (folder, mut total, mut free) = (wide(path.with_file_name("")), 0, 0);
    // SAFETY: the name is terminated, and both are valid places for a result.
    let result =
        unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &raw mut free, &raw mut total, null_mut()) };
    (result != 0 && total > 0).then_some(Disk { total, free })
}

/// Puts on the disk what was written to the file, through mappings too.
pub fn sync(file: &File) -> io::Result<()> {
    // SAFETY: it changes no memory, and fails for an address at which no file is mapped.
    let flush = |&start: &usize| unsafe { FlushViewOfFile(start as _, 0) } != 0;
    locks::lock(&MAPPINGS).retain(flush);
    file.sync_data()
}

/// Readies a new mapping for writing. Flushing a file alone would miss what is written to it.
pub fn prepare_mapping(map: &memmap2::MmapRaw) {
    locks::lock(&MAPPINGS).insert(map.as_ptr() as usize);
}

/// Windows has no limit on the size of a process's files.
pub fn check_size_limit(_end: u64) -> io::Result<()> {
    Ok(())
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match file.seek_read(&mut buffer[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => done += read,
        }
    }
    Ok(())
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => done += written,
        }
    }
    Ok(())
}

/// Writes several pieces as one. Windows gathers only whole pages, so they are copied together.
pub fn write_pieces_at(file: &File, pieces: &mut [IoSlice<'_>], offset: u64) -> io::Result<()> {
    let pieces: Vec<&[u8]> = pieces.iter().map(|piece| &**piece).collect();
    write_at(file, &pieces.concat(), offset)
}

/// The name that an open file has now, wherever it has been moved. `None` once it is deleted.
pub fn present_path(file: &File) -> Option<PathBuf> {
    // SAFETY: the handle is open, and the room is as large as is said.
    let path = read_path(|room, len| unsafe {
        GetFinalPathNameByHandleW(file.as_raw_handle(), room, len, 0)
    })?;
    crate::leads_to(&path, FileState::of(file).ok()?.identity).then_some(path)
}

/// Differs for any other file, and for this one once it has changed.
pub fn file_version(path: &Path) -> io::Result<String> {
    let (path, file) = (path.canonicalize()?, path.metadata()?);
    Ok(format!("{:?}", (path, file.len(), file.creation_time(), file.last_write_time())))
}

/// A copy of a standard stream, as a file.
pub fn duplicate(stream: impl AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}

/// Whether it is a pipe or a device that holds nothing, such as the console.
pub fn is_stream(path: &Path) -> bool {
    let path = path::absolute(path).unwrap_or_default().to_string_lossy().to_ascii_uppercase();
    path.strip_prefix(r"\\.\").is_some_and(|device| {
        matches!(device, "NUL" | "CON" | "CONOUT$") || device.starts_with(r"PIPE\")
    })
}

/// Wine has a code of its own for it.
pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
        || error.raw_os_error() == Some(ERROR_PIPE_NOT_CONNECTED.cast_signed())
}
