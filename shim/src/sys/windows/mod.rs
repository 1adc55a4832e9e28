//! What the shim needs from the operating system. This is the version for Windows on x86-64.

mod exit_monitor;
mod helper;
mod lifetime;
mod loader;
mod stack;

use std::io::{self, Write};
use std::ops::Range;

use cltape_system::threads_of;
use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar};
use windows_sys::Win32::System::Memory::IsBadReadPtr;
use windows_sys::Win32::System::Threading::GetCurrentThreadId;

use super::PAGE;
pub use exit_monitor::MonitorLink;
pub use helper::{helper_folders, run_unnoticed};
pub use lifetime::{at_process_exit, at_thread_exit, claim_process, settle_in};
pub use loader::{library_at, open_loader};
pub use stack::frames_above;

/// A DLL's exports have no versions.
macro_rules! version_export {
    ($name:ident, $origin:ident) => {};
}
pub(crate) use version_export;

/// Whether every byte can be read. It touches each page and catches the fault, as a driver would
/// touch it: `VirtualQuery` takes as long as the heap around the range is large, and under Wine
/// does not know the memory that drivers map.
pub fn is_readable(range: Range<u64>) -> bool {
    // SAFETY: any address may be asked about.
    let can_read = |start: u64, len: u64| unsafe { IsBadReadPtr(start as _, len as usize) } == 0;
    let len = range.end.saturating_sub(range.start).max(1);
    // A wild size is refused by its last page, before all the memory up to there is touched.
    range.start >= PAGE && can_read(range.start + (len - 1), 1) && can_read(range.start, len)
}

/// A program's text, such as its build options. What is not UTF-8 is in the system's code page.
pub fn decode(text: &[u8]) -> String {
    String::from_utf8(text.to_vec()).unwrap_or_else(|_| {
        let (mut units, len) = (vec![0; text.len()], text.len() as i32);
        // SAFETY: both are as long as is said.
        let filled =
            unsafe { MultiByteToWideChar(CP_ACP, 0, text.as_ptr(), len, units.as_mut_ptr(), len) };
        String::from_utf16_lossy(&units[..filled as usize])
    })
}

pub fn thread_id() -> u64 {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { GetCurrentThreadId() }.into()
}

pub fn main_thread() -> Option<u64> {
    threads_of(std::process::id()).ok()?.first().copied().map(u64::from)
}

/// A program without a console has nowhere to show it.
pub fn write_to_stderr(line: &str) {
    io::stderr().write_all(line.as_bytes()).ok();
}

/// No driver is tapped here, so traces do not hold what kernels print.
///
/// # Safety
/// As on Linux, `object` must be a valid handle.
pub unsafe fn tap_driver(_object: u64, _listener: fn(&[u8])) -> Vec<String> {
    Vec::new()
}

/// Windows gives a console's events a thread of their own.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    start()
}
