//! What Windows tells about the host's memory.

use std::collections::BTreeMap;
use std::os::windows::io::AsRawHandle;
use std::time::Duration;

use cltape_format::notes::Card;
use cltape_format::sys::{check, has_ended_within, own};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
};

use crate::sys::ResidentSet;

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

/// Linux's graphics drivers tell each process's share of a card. Here no card has such a figure.
#[derive(Debug, Default)]
pub struct DrmClients {}

impl DrmClients {
    pub fn of(&mut self, _pid: u32) -> BTreeMap<Card, u64> {
        BTreeMap::new()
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

/// Windows refuses memory that it does not have, and kills nobody for it.
pub fn volunteer_for_oom_kill() {}
