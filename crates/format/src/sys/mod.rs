//! What this crate needs from the operating system. Each system's module has the same names.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

/// Which file a descriptor or a path leads to.
#[derive(Debug, Clone, Copy)]
pub struct FileState {
    /// Equal for two ways to one file.
    pub identity: (u64, u64),
    /// Whether any folder still lists it.
    pub has_name: bool,
}

/// A file system's bytes, as far as this user may have them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Disk {
    pub total: u64,
    pub free: u64,
}

/// Nanoseconds since 1970.
pub(crate) fn wall_clock() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}
