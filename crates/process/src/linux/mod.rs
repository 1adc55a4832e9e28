//! The version for Linux, which reads `/proc`.

mod headroom;
mod signals;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use procfs_core::FromRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMaps, Stat};

pub use headroom::host_headroom;
pub(crate) use signals::{catch_interrupts, die_of};

use crate::ResidentSet;

impl ResidentSet {
    /// `None` for a process that has ended.
    pub fn of(pid: u32) -> Option<Self> {
        let status = read_text(format!("/proc/{pid}/status"))?;
        let bytes = |key| figure(&status, key)?.checked_mul(1024);
        let now = bytes("VmRSS:")?;
        Some(Self { now, peak: bytes("VmHWM:").unwrap_or(now) })
    }
}

/// `None` for a process that has been reaped.
pub fn stat_of(pid: impl Display) -> Option<Stat> {
    parse(format!("/proc/{pid}/stat"))
}

pub fn maps_of(pid: impl Display) -> Option<MemoryMaps> {
    parse(format!("/proc/{pid}/maps"))
}

/// The files of this process's code.
pub fn loaded_files() -> impl Iterator<Item = PathBuf> {
    maps_of("self").into_iter().flatten().filter_map(|map| match map.pathname {
        MMapPath::Path(path) if map.perms.contains(MMPermissions::EXECUTE) => Some(path),
        _ => None,
    })
}

fn parse<T: FromRead>(file: impl AsRef<Path>) -> Option<T> {
    T::from_read(read_text(file)?.as_bytes()).ok()
}

/// Names of processes and files need not be UTF-8.
fn read_text(file: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned())
}

/// The number after a key. `procfs_core` would refuse the whole of `status` or `meminfo` on a
/// kernel that leaves out any of a dozen other keys.
fn figure(text: &str, key: &str) -> Option<u64> {
    text.split_whitespace().skip_while(|&word| word != key).nth(1)?.parse().ok()
}
