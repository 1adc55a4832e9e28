//! The shim's arrival in a process, and the ends of that process and of its threads.

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, OnceLock};

use cltape_format::facts::End;
use cltape_system::{is_last_thread, own, wide};
use windows_sys::Win32::Foundation::{ERROR_ALREADY_EXISTS, GetLastError, HMODULE, STILL_ACTIVE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::SystemServices::DLL_PROCESS_DETACH;
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, CreateEventW, CreateThread, FlsAlloc, FlsSetValue, GetExitCodeThread,
};

use super::exit_monitor;

struct Exit {
    handler: fn(End),
    /// Nothing tells a library the process's status, but `ExitProcess` gives that to each thread
    /// that it kills. This one never runs.
    sleeper: OwnedHandle,
}

static EXIT: OnceLock<Exit> = OnceLock::new();

/// Runs when the shim is loaded.
pub fn settle_in(_on_fork_in_child: unsafe extern "C" fn(), open_loader: fn()) {
    // Libraries are shut down in the reverse order of their start, and Khronos's loader refuses
    // all calls after that. So it must start before the libraries that link the shim.
    open_loader();
    // Drivers keep pointers to the shim's callbacks, so it must never go. This comes second, as
    // of two modules with one name Wine gives later libraries the one that it has last looked up.
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: the address is one of this library's.
    unsafe { GetModuleHandleExW(flags, (&raw const EXIT).cast(), &mut null_mut()) };
}

/// Whether this copy of the shim is the one to record. One that stands beside the program and
/// `record`'s layer are two libraries, and each call passes through both.
pub fn claim_process() -> bool {
    let name = wide(format!(r"Local\cltape-shim-{}", std::process::id()));
    // SAFETY: the name is terminated. The handle stays open, so the name lasts as the process does.
    unsafe {
        CreateEventW(null(), 0, 0, name.as_ptr()).is_null()
            || GetLastError() != ERROR_ALREADY_EXISTS
    }
}

/// Runs `handler` when the process exits in order.
pub fn at_process_exit(handler: fn(End)) {
    extern "system" fn never_run(_: *mut c_void) -> u32 {
        0
    }
    // SAFETY: the handle is new, and the function does nothing.
    let sleeper = unsafe {
        own(CreateThread(null(), 0, Some(never_run), null(), CREATE_SUSPENDED, null_mut()))
    };
    if let Ok(sleeper) = sleeper {
        EXIT.get_or_init(|| Exit { handler, sleeper });
    }
}

#[unsafe(no_mangle)]
extern "system" fn DllMain(_: HMODULE, reason: u32, _: *mut c_void) -> i32 {
    if reason == DLL_PROCESS_DETACH {
        if let Some(Exit { handler, sleeper }) = EXIT.get() {
            let mut status = STILL_ACTIVE as u32;
            // SAFETY: `status` is a valid place for the result.
            unsafe { GetExitCodeThread(sleeper.as_raw_handle(), &raw mut status) };
            if status != STILL_ACTIVE as u32 {
                handler(End::on_windows(status, true));
            }
        }
        exit_monitor::say_goodbye();
    }
    1
}

/// Runs `handler` when the calling thread ends. `DllMain` would hear of that too late, when the
/// thread's variables are gone.
pub fn at_thread_exit(handler: fn()) {
    extern "system" fn run(handler: *const c_void) {
        if !handler.is_null() && !is_last_thread() {
            // SAFETY: it is the pointer given below.
            unsafe { std::mem::transmute::<*const c_void, fn()>(handler)() };
        }
    }
    // SAFETY: the shim is never unloaded, so the function stays valid.
    static INDEX: LazyLock<u32> = LazyLock::new(|| unsafe { FlsAlloc(Some(run)) });
    // SAFETY: it fails for an index that could not be had.
    unsafe { FlsSetValue(*INDEX, handler as *const c_void) };
}
