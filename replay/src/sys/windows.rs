//! What replay needs from the operating system. This is the version for Windows.

use std::ffi::{CStr, OsString, c_char};
use std::io;
use std::path::Path;

use cltape_system::wide;
use libloading::Library;
use windows_sys::Win32::System::Memory::{GetProcessHeap, HeapFree};

use crate::sandbox::Policy;

/// A process has no common table of symbols, into which another OpenCL could have been put.
pub fn own_symbols() -> Option<Library> {
    None
}

/// Why this system cannot confine.
pub fn check_confinement() -> Result<(), String> {
    Err("cltape has no sandbox for Windows".to_owned())
}

pub fn run_confined(_policy: &Policy, _command: &[OsString]) -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// Under Wine the driver may be one of Linux, which knows neither this system's paths nor the
/// player's working folder. Not every driver takes quotes, so a name with a space is of no use.
pub fn second_name(folder: &Path) -> Option<String> {
    type Translate = unsafe extern "C" fn(*const u16) -> *const c_char;
    let system = libloading::os::windows::Library::open_already_loaded("kernel32.dll").ok()?;
    // SAFETY: that is the function's type, and it returns null or a string that is the caller's.
    let name = unsafe {
        let name = system.get::<Translate>("wine_get_unix_file_name").ok()?(wide(folder).as_ptr());
        let copy = (!name.is_null()).then(|| CStr::from_ptr(name).to_owned())?;
        HeapFree(GetProcessHeap(), 0, name.cast());
        copy
    };
    name.into_string().ok().filter(|name| !name.contains(char::is_whitespace))
}
