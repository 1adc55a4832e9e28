//! The version for Linux.

mod file_locks;
mod files;
mod process;
mod signals;

pub use file_locks::*;
pub use files::*;
pub use process::*;
pub use signals::*;

pub const OPENCL_LOADER: &str = "libOpenCL.so.1";
/// The variable that names the folder for temporary files.
pub const TEMPORARY_FOLDER: &str = "TMPDIR";

/// Nanoseconds of a clock that all processes on the machine share.
#[inline(always)]
pub fn monotonic_clock() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Differs between machines and between boots; 0 where that cannot be told.
pub fn boot() -> u64 {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let id = u128::from_str_radix(&id.trim().replace('-', ""), 16).unwrap_or(0);
    (id ^ id >> 64) as u64
}
