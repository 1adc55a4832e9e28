//! What this crate needs from the operating system. Each system's module has the same names.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

/// No system has smaller pages.
pub const PAGE: u64 = 4096;

#[derive(Debug, Clone, Copy)]
pub struct Frame {
    pub return_address: usize,
    /// The word of the stack that holds it.
    pub slot: usize,
}

/// # Safety
/// `slot` must be an aligned address on the calling thread's stack.
#[inline(always)]
pub unsafe fn stack_word(slot: usize) -> usize {
    // SAFETY: the caller vouches for it.
    unsafe { (slot as *const usize).read_volatile() }
}
