//! The version for Windows, with what the other crates' versions have in common.

mod files;
mod process;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::LazyLock;

use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemTimeOfDayInformation,
};
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::SystemInformation::{
    ComputerNamePhysicalDnsHostname, GetComputerNameExW,
};
use windows_sys::core::BOOL;

pub use files::*;
pub use process::*;

pub const OPENCL_LOADER: &str = "OpenCL.dll";
/// The variable that names the folder for temporary files.
pub const TEMPORARY_FOLDER: &str = "TMP";
/// The most that a path can have, in units of UTF-16.
pub const LONGEST_PATH: usize = 1 << 15;

/// Nanoseconds of a clock that all processes on the machine share.
#[inline(always)]
pub fn monotonic_clock() -> u64 {
    const SECOND: u64 = 1_000_000_000;
    static RATE: LazyLock<u64> = LazyLock::new(|| ask(QueryPerformanceFrequency));
    fn ask(query: unsafe extern "system" fn(*mut i64) -> BOOL) -> u64 {
        let mut answer = 0;
        // SAFETY: `answer` is a valid place for the result.
        unsafe { query(&raw mut answer) };
        answer as u64
    }
    let (ticks, rate) = (ask(QueryPerformanceCounter), *RATE);
    ticks / rate * SECOND + ticks % rate * SECOND / rate
}

pub fn host_name() -> String {
    let mut name = [0; 256];
    let mut len = name.len() as u32;
    // SAFETY: the buffer is as long as is said.
    let result = unsafe {
        GetComputerNameExW(ComputerNamePhysicalDnsHostname, name.as_mut_ptr(), &raw mut len)
    };
    check(result).map(|()| String::from_utf16_lossy(&name[..len as usize])).unwrap_or_default()
}

/// Differs between machines and between boots; 0 where that cannot be told.
pub fn boot() -> u64 {
    let mut words = [0_u64; 6];
    let (room, size) = (words.as_mut_ptr().cast(), size_of_val(&words) as u32);
    // SAFETY: the room is as large as is said.
    let status =
        unsafe { NtQuerySystemInformation(SystemTimeOfDayInformation, room, size, null_mut()) };
    // Setting the clock moves the time of the boot, and the bias by as much.
    let [time, _, _, _, bias, _] = words;
    if status < 0 { 0 } else { time.wrapping_sub(bias) }
}

/// The error behind a call that has returned zero.
pub fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` must be what a call has just returned for its caller to close.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the caller vouches for it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// The text as Windows takes it, with its terminator.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// For a call that is given room and its length, and returns the length of the path put there.
pub fn read_path(call: impl FnOnce(*mut u16, u32) -> u32) -> Option<PathBuf> {
    let mut room = vec![0; LONGEST_PATH];
    let len = call(room.as_mut_ptr(), LONGEST_PATH as u32) as usize;
    Some(OsString::from_wide(room.get(..len).filter(|path| !path.is_empty())?).into())
}
