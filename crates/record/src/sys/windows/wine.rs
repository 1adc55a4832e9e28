//! Passing the DLL folder on to all descendants, which Windows does and Wine does not.
//!
//! A debugger hears of each new process before it has loaded anything. So under Wine `record` is
//! one, does to each process what inheritance would have done, and otherwise lets it be.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString, c_void};
use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::{env, io, mem, thread};

use cltape_system::{basics, check, own, wide};
use windows_sys::Win32::Foundation::{
    DBG_CONTINUE, DBG_EXCEPTION_NOT_HANDLED, FARPROC, PAPCFUNC, UNICODE_STRING,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    CREATE_PROCESS_DEBUG_EVENT, CREATE_PROCESS_DEBUG_INFO, ContinueDebugEvent, DEBUG_EVENT,
    DebugSetProcessKillOnExit, EXCEPTION_DEBUG_EVENT, EXIT_PROCESS_DEBUG_EVENT,
    LOAD_DLL_DEBUG_EVENT, ReadProcessMemory, WaitForDebugEvent, WriteProcessMemory,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Memory::{MEM_COMMIT, PAGE_READWRITE, VirtualAllocEx};
use windows_sys::Win32::System::Threading::{
    DEBUG_PROCESS, INFINITE, IsWow64Process, PEB, QueueUserAPC,
};
use windows_sys::core::{PCSTR, PCWSTR, s, w};

/// Offsets in a process's parameters, of which Windows documents only a part.
const DLL_PATH: usize = 0x50;
const IMAGE_PATH: usize = 0x60;
const ENVIRONMENT: usize = 0x80;
const ENVIRONMENT_SIZE: usize = 0x3f0;

pub fn is_here() -> bool {
    export(w!("ntdll"), s!("wine_get_version")).is_some()
}

/// Starts the command with these creation flags, on the thread that then has to attend to it.
pub fn spawn(
    mut command: Command,
    flags: u32,
    folder: OsString,
    remark: fn(&str),
) -> io::Result<Child> {
    let (sender, started) = mpsc::channel();
    thread::Builder::new().name("debugger".into()).spawn(move || {
        let child = command.creation_flags(flags | DEBUG_PROCESS).spawn();
        let is_running = child.is_ok();
        if sender.send(child).is_ok() && is_running {
            handle_events(&folder, remark);
        }
    })?;
    started.recv().map_err(io::Error::other)?
}

/// Returns when the last process has ended.
fn handle_events(folder: &OsStr, remark: fn(&str)) {
    // No count would do: a process that cannot start reports only its end.
    let (mut living, mut event) = (HashSet::new(), DEBUG_EVENT::default());
    // SAFETY: each event's code says which part of it is filled, and its file is this thread's to
    // close.
    unsafe {
        DebugSetProcessKillOnExit(0);
        while WaitForDebugEvent(&raw mut event, INFINITE) != 0 {
            let (pid, mut verdict) = (event.dwProcessId, DBG_CONTINUE);
            match event.dwDebugEventCode {
                CREATE_PROCESS_DEBUG_EVENT => {
                    living.insert(pid);
                    drop(own(event.u.CreateProcessInfo.hFile));
                    if let Err(error) = pass_on(&event.u.CreateProcessInfo, folder) {
                        remark(&format!("process {pid} may run unrecorded: {error}"));
                    }
                }
                LOAD_DLL_DEBUG_EVENT => drop(own(event.u.LoadDll.hFile)),
                EXIT_PROCESS_DEBUG_EVENT => drop(living.remove(&pid)),
                EXCEPTION_DEBUG_EVENT => verdict = DBG_EXCEPTION_NOT_HANDLED,
                _ => {}
            }
            ContinueDebugEvent(pid, event.dwThreadId, verdict);
            if living.is_empty() {
                return;
            }
        }
    }
}

/// # Safety
/// The process must be stopped at its creation.
unsafe fn pass_on(created: &CREATE_PROCESS_DEBUG_INFO, folder: &OsStr) -> io::Result<()> {
    // SAFETY: the event's handles stay open until the process has ended.
    let process = Remote(unsafe { BorrowedHandle::borrow_raw(created.hProcess) });
    if process.is_32_bit() {
        return Ok(());
    }
    let block = basics(process.0).ok_or(io::ErrorKind::PermissionDenied)?.PebBaseAddress as usize;
    // Or the program would see a debugger, and send it each exception, which Wine 8 can garble.
    process.write(block + mem::offset_of!(PEB, BeingDebugged), &[0_u8])?;
    let parameters = process.word(block + mem::offset_of!(PEB, ProcessParameters))?;

    // The libraries that the program links are searched for on a path that is made only once.
    let path = process.text(&search_path(&process, parameters, folder)?)?;
    process.write(parameters + DLL_PATH, &[path])?;

    // Later ones heed the folder, which the main thread sets before the program's first statement.
    let set_folder = export(w!("kernel32"), s!("SetDllDirectoryW"));
    let folder = process.text(folder)?.Buffer as usize;
    // SAFETY: the function takes one pointer, and has the same address in all processes.
    let queued = unsafe {
        QueueUserAPC(mem::transmute::<FARPROC, PAPCFUNC>(set_folder), created.hThread, folder)
    };
    check(queued.cast_signed())
}

/// The order that Windows has with a DLL folder.
fn search_path(process: &Remote<'_>, parameters: usize, folder: &OsStr) -> io::Result<OsString> {
    let image = parameters + IMAGE_PATH;
    let image_size = usize::from(process.word(image)? as u16);
    let image = process.read_text(process.word(image + size_of::<usize>())?, image_size)?;
    let environment = process.word(parameters + ENVIRONMENT)?;
    let environment =
        process.read_text(environment, process.word(parameters + ENVIRONMENT_SIZE)?)?;
    let mut variables = environment.split('\0').filter_map(|variable| variable.split_once('='));
    let path = variables.find(|(name, _)| name.eq_ignore_ascii_case("PATH")).unwrap_or_default().1;

    let windows = PathBuf::from(env::var_os("SystemRoot").unwrap_or_default());
    let own = image.rsplit_once('\\').unwrap_or_default().0;
    let folders: [OsString; 6] = [
        own.into(),
        folder.into(),
        windows.join("system32").into(),
        windows.join("system").into(),
        windows.into(),
        path.into(),
    ];
    Ok(folders.join(OsStr::new(";")))
}

fn export(module: PCWSTR, name: PCSTR) -> FARPROC {
    // SAFETY: both names are literals, and these modules are never unloaded.
    unsafe { GetProcAddress(GetModuleHandleW(module), name) }
}

/// Another process's memory.
struct Remote<'a>(BorrowedHandle<'a>);

impl Remote<'_> {
    fn is_32_bit(&self) -> bool {
        let mut answer = 0;
        // SAFETY: the handle is open, and `answer` is a valid place for the result.
        unsafe { IsWow64Process(self.0.as_raw_handle(), &raw mut answer) };
        answer != 0
    }

    fn read(&self, address: usize, room: &mut [u8]) -> io::Result<()> {
        let (from, to) = (address as *const c_void, room.as_mut_ptr().cast());
        // SAFETY: the room is as large as is said.
        check(unsafe {
            ReadProcessMemory(self.0.as_raw_handle(), from, to, room.len(), null_mut())
        })
    }

    fn word(&self, address: usize) -> io::Result<usize> {
        let mut word = [0; _];
        self.read(address, &mut word).map(|()| usize::from_ne_bytes(word))
    }

    fn read_text(&self, address: usize, size: usize) -> io::Result<String> {
        let mut bytes = vec![0; size];
        self.read(address, &mut bytes)?;
        let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_ne_bytes(unit));
        Ok(String::from_utf16_lossy(&units.collect::<Vec<_>>()))
    }

    fn write<T>(&self, address: usize, values: &[T]) -> io::Result<()> {
        let (to, from, size) =
            (address as *const c_void, values.as_ptr().cast(), size_of_val(values));
        // SAFETY: the values are as large as is said.
        check(unsafe { WriteProcessMemory(self.0.as_raw_handle(), to, from, size, null_mut()) })
    }

    /// Puts a text into new memory of the process.
    fn text(&self, text: &OsStr) -> io::Result<UNICODE_STRING> {
        let units = wide(text);
        let size = u16::try_from(size_of_val(&units[..])).map_err(io::Error::other)?;
        // SAFETY: it takes addresses that nothing has.
        let room = unsafe {
            VirtualAllocEx(self.0.as_raw_handle(), null(), size.into(), MEM_COMMIT, PAGE_READWRITE)
        };
        self.write(room as usize, &units)?;
        Ok(UNICODE_STRING { Length: size - 2, MaximumLength: size, Buffer: room.cast() })
    }
}
