//! The version for Windows.

use std::os::windows::io::AsRawHandle;
use std::path::PathBuf;
use std::time::Duration;

use cltape_system::{check, has_ended_within, own};
use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
};
use windows_sys::core::BOOL;

use crate::ResidentSet;
use crate::interrupt::REQUEST;

impl ResidentSet {
    /// `None` for a process that has ended.
    pub fn of(pid: u32) -> Option<Self> {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        let size = size_of_val(&counters) as u32;
        let rights = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE;
        // SAFETY: the handle is new, and the room is as large as is said.
        let process = unsafe {
            let process = own(OpenProcess(rights, 0, pid)).ok()?;
            check(K32GetProcessMemoryInfo(process.as_raw_handle(), &raw mut counters, size))
                .ok()?;
            process
        };
        let (now, peak) = (counters.WorkingSetSize as u64, counters.PeakWorkingSetSize as u64);
        (now > 0 && !has_ended_within(process, Some(Duration::ZERO))).then_some(Self { now, peak })
    }
}

/// The bytes that are free, and that the system will still promise.
pub fn host_headroom() -> Option<u64> {
    let size = size_of::<MEMORYSTATUSEX>() as u32;
    let mut status = MEMORYSTATUSEX { dwLength: size, ..<_>::default() };
    // SAFETY: the structure states its size.
    check(unsafe { GlobalMemoryStatusEx(&raw mut status) }).ok()?;
    Some(status.ullAvailPhys.min(status.ullAvailPageFile))
}

/// Only the sandbox needs them, and there is none here.
pub fn loaded_files() -> impl Iterator<Item = PathBuf> {
    std::iter::empty()
}

/// Whether a console's event is Ctrl-C or Ctrl-Break.
pub fn is_interrupt(event: u32) -> bool {
    matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT)
}

pub(crate) fn catch_interrupts() {
    extern "system" fn remember(event: u32) -> BOOL {
        (is_interrupt(event) && REQUEST.set(STATUS_CONTROL_C_EXIT).is_ok()).into()
    }
    // SAFETY: the handler may run on any thread.
    unsafe { SetConsoleCtrlHandler(Some(remember), 1) };
}

/// This status tells a shell to leave its loop.
pub(crate) fn die_of(status: i32) {
    std::process::exit(status);
}
