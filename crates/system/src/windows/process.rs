//! Processes, and the jobs that hold them together with their descendants.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::System::Console::{
    ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode, SetConsoleMode,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_PROCESS_MEMORY,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, GetCurrentProcess, INFINITE, OpenProcess, PROCESS_BASIC_INFORMATION,
    PROCESS_SYNCHRONIZE, TerminateProcess, WaitForSingleObject,
};

use super::{check, own};

/// Processes, and all that they start.
#[derive(Debug)]
pub struct JobObject(OwnedHandle);

impl JobObject {
    /// `flags` are of the `JOB_OBJECT_LIMIT` family, and `memory` is in bytes for each process.
    pub fn new(flags: u32, memory: Option<usize>) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags =
            flags | memory.map_or(0, |_| JOB_OBJECT_LIMIT_PROCESS_MEMORY);
        limits.ProcessMemoryLimit = memory.unwrap_or(0);
        // SAFETY: the handle is new, and the structure is the one that the class names.
        unsafe {
            let job = own(CreateJobObjectW(null(), null()))?;
            let (place, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
            let class = JobObjectExtendedLimitInformation;
            check(SetInformationJobObject(job.as_raw_handle(), class, place, size))?;
            Ok(Self(job))
        }
    }

    pub fn add(&self, process: BorrowedHandle<'_>) -> io::Result<()> {
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process.as_raw_handle()) })
    }

    /// It does not wait for the processes to die.
    pub fn terminate(&self, status: u32) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), status) })
    }

    pub fn living(&self) -> io::Result<usize> {
        let mut account = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (place, size) = ((&raw mut account).cast(), size_of_val(&account) as u32);
        let (job, class) = (self.0.as_raw_handle(), JobObjectBasicAccountingInformation);
        // SAFETY: the handle is open, and the structure is the one that the class names.
        check(unsafe { QueryInformationJobObject(job, class, place, size, null_mut()) })?;
        Ok(account.ActiveProcesses as usize)
    }
}

fn this_process() -> BorrowedHandle<'static> {
    // SAFETY: this handle is a constant, which is never closed.
    unsafe { BorrowedHandle::borrow_raw(GetCurrentProcess()) }
}

/// Has the console obey the escape sequences for colour and for the progress line.
pub fn prepare_console() {
    for stream in [io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        let mut mode = 0;
        // SAFETY: both fail for a handle that is no console.
        unsafe {
            if GetConsoleMode(stream, &raw mut mode) != 0 {
                SetConsoleMode(stream, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
            }
        }
    }
}

/// Keeps Ctrl-C from a child.
pub fn isolate(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

/// Kills a child, and does not wait. One that is [expendable](become_expendable) takes all that it
/// started along.
pub fn kill(child: &mut Child) {
    child.kill().ok();
}

/// From now on this process crashes without a dialog, dies with its parent, and takes its own
/// children along.
pub fn become_expendable() -> io::Result<()> {
    // SAFETY: it only sets a mode.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
    // SAFETY: the handle is new.
    let parent = unsafe { own(OpenProcess(PROCESS_SYNCHRONIZE, 0, parent_id())) }?;
    std::thread::Builder::new().spawn(move || {
        has_ended_within(&parent, None);
        terminate(this_process(), 1);
    })?;
    let flags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    join_for_good(JobObject::new(flags, None)?)
}

/// Holds this process to so many bytes for the rest of its life.
pub fn limit_memory(bytes: u64) -> io::Result<()> {
    join_for_good(JobObject::new(0, Some(bytes as usize))?)
}

fn join_for_good(job: JobObject) -> io::Result<()> {
    job.add(this_process()).map(|()| std::mem::forget(job))
}

/// Ends this process without exit handlers.
pub fn end_abruptly() -> ! {
    loop {
        terminate(this_process(), 0);
    }
}

pub fn terminate(process: impl AsHandle, status: u32) {
    // SAFETY: the handle is open.
    unsafe { TerminateProcess(process.as_handle().as_raw_handle(), status) };
}

/// Waits for a process, for good where there is no limit.
pub fn has_ended_within(process: impl AsHandle, limit: Option<Duration>) -> bool {
    let limit = limit.and_then(|limit| limit.as_millis().try_into().ok()).unwrap_or(INFINITE);
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(process.as_handle().as_raw_handle(), limit) == WAIT_OBJECT_0 }
}

/// Whether this process has begun to exit, which kills all threads but one wherever they are.
pub fn is_last_thread() -> bool {
    #[link(name = "ntdll", kind = "raw-dylib")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    RtlDllShutdownInProgress() != 0
}

pub fn parent_id() -> u32 {
    basics(this_process()).map_or(0, |basics| basics.InheritedFromUniqueProcessId as u32)
}

pub fn basics(process: BorrowedHandle<'_>) -> Option<PROCESS_BASIC_INFORMATION> {
    let mut basics = PROCESS_BASIC_INFORMATION::default();
    let (place, size) = ((&raw mut basics).cast(), size_of_val(&basics) as u32);
    let (process, class) = (process.as_raw_handle(), ProcessBasicInformation);
    // SAFETY: the handle is open, and the structure is the one that the class names.
    let status = unsafe { NtQueryInformationProcess(process, class, place, size, null_mut()) };
    (status >= 0).then_some(basics)
}

/// The ids of a process's threads, oldest first.
pub fn threads_of(pid: u32) -> io::Result<Vec<u32>> {
    let mut entry = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..<_>::default() };
    let mut threads = Vec::new();
    // SAFETY: the handle is new, and the entry states its size.
    unsafe {
        let snapshot = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        let mut is_filled = Thread32First(snapshot.as_raw_handle(), &raw mut entry);
        while is_filled != 0 {
            threads.extend((entry.th32OwnerProcessID == pid).then_some(entry.th32ThreadID));
            is_filled = Thread32Next(snapshot.as_raw_handle(), &raw mut entry);
        }
    }
    Ok(threads)
}
