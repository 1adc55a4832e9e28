//! What this crate needs from the operating system. Each system's module has the same names.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

use std::path::PathBuf;

/// No system has smaller pages.
pub const PAGE: u64 = 4096;

#[derive(Debug, Clone, Copy)]
pub struct Frame {
    pub return_address: usize,
    /// The word of the stack that holds it.
    pub slot: usize,
}

/// An executable or a library in memory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LoadedFile {
    /// As the dynamic linker was given it; on Linux, empty for the executable.
    name: PathBuf,
    /// What loading has added to its addresses.
    pub bias: usize,
    pub build_id: Option<String>,
}

impl LoadedFile {
    pub fn path(&self) -> PathBuf {
        let is_executable = self.name.as_os_str().is_empty();
        let path = if is_executable { std::env::current_exe() } else { self.name.canonicalize() };
        path.unwrap_or_else(|_| self.name.clone())
    }
}

/// # Safety
/// `slot` must be an aligned address on the calling thread's stack.
#[inline(always)]
pub unsafe fn stack_word(slot: usize) -> usize {
    // SAFETY: the caller vouches for it.
    unsafe { (slot as *const usize).read_volatile() }
}
