//! What replay needs from the operating system. This is the version for Windows.

use std::ffi::{CStr, OsString, c_char};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::ptr::null;

use cltape_format::api::abi::word;
use cltape_system::wide;
use libloading::Library;
use windows_sys::Win32::System::Memory::{
    GetProcessHeap, HeapFree, MEM_COMMIT, MEM_RESERVE, PAGE_NOACCESS, PAGE_READWRITE, VirtualAlloc,
};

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

/// Zeroed address space, far more than there is memory for. It is never given back.
pub struct Sparse(u64);

impl Sparse {
    pub fn new(size: u64) -> Option<Self> {
        // SAFETY: it takes addresses that nothing has.
        let start = unsafe { VirtualAlloc(null(), size as usize, MEM_RESERVE, PAGE_NOACCESS) };
        (!start.is_null()).then(|| Self(word(start)))
    }

    /// Makes these offsets usable, and returns the address of the first. Windows promises no more
    /// memory than it has, so each part is asked for when it is needed.
    pub fn open(&mut self, offsets: Range<u64>) -> Option<u64> {
        let (start, len) = (self.0 + offsets.start, (offsets.end - offsets.start).max(1));
        // SAFETY: pages that are in use keep their contents, and it fails beyond the reservation.
        let pages = unsafe { VirtualAlloc(start as _, len as usize, MEM_COMMIT, PAGE_READWRITE) };
        (!pages.is_null()).then_some(start)
    }
}
