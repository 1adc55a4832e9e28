//! What Linux tells about processes that need not be children.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use cltape_format::facts::End;
use cltape_format::sys::file_identity;
use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, waitid};

/// The meaning of a status as `wait` gives it.
pub fn end_of(status: i32) -> End {
    let status = ExitStatus::from_raw(status);
    End { exit_code: status.code(), signal: status.signal(), ..End::default() }
}

/// The program's status as cltape's own, as a shell would give it.
pub fn pass_on_status(end: End) -> ExitCode {
    let after_signal = end.signal.map(|signal| 128 + signal);
    ExitCode::from(after_signal.or(end.exit_code).unwrap_or_default() as u8)
}

/// From `/proc/PID/stat`.
#[derive(Debug, Clone, Copy)]
pub struct Stat {
    parent: Option<Pid>,
    /// In clock ticks since the boot.
    started: u64,
    /// Whether it has begun to exit. Giving back a device's memory can make that slow.
    pub is_exiting: bool,
    /// Whether its main thread is running, or waiting for a core or a disk.
    pub is_busy: bool,
    /// The status of a process that has ended and is yet to be reaped.
    pub status: Option<i32>,
}

impl Stat {
    pub fn of(pid: Pid) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is a name in parentheses, which may hold anything.
        let rest = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied().unwrap_or_default();
        // A main thread that has left before the others is a zombie too.
        let has_ended = matches!(field(3), "Z" | "X") && matches!(field(20), "0" | "1");
        Some(Self {
            parent: Pid::from_raw(field(4).parse().ok()?),
            started: field(22).parse().ok()?,
            is_exiting: field(9).parse::<u32>().ok()? & libc::PF_EXITING as u32 != 0,
            is_busy: matches!(field(3), "R" | "D"),
            status: field(52).parse().ok().filter(|_| has_ended),
        })
    }
}

/// The status of a process that another has reaped. Linux keeps it since 6.15.
pub fn reaped_status(pidfd: BorrowedFd<'_>) -> Option<i32> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the structure is all integers, and is the one that this request fills.
    let (result, info) = unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = wanted;
        (libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info), info)
    };
    (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
}

/// Whether the process runs on with no part of this file mapped.
pub fn lives_without(pid: Pid, file: &Path) -> bool {
    let Ok((inode, path)) = file.metadata().and_then(|m| Ok((m.ino(), file.canonicalize()?)))
    else {
        return false;
    };
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let (inode, path) = (inode.to_string(), path.to_string_lossy());
    // An overlay file system may show another inode here, and a container another path.
    let is_file = |line: &str| line.ends_with(&*path) || line.split(' ').nth(4) == Some(&inode);
    // A dying process loses its memory first, which can cut the list short or leave it empty.
    !String::from_utf8_lossy(&maps).lines().any(is_file)
        && !maps.is_empty()
        && Stat::of(pid).is_some_and(|stat| !stat.is_exiting)
}

/// This process's descendants, parents first, without the `spared` ones and their own.
pub fn descendants(spared: &[Pid]) -> Vec<Pid> {
    let without_waiting = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, without_waiting).is_err() {
        return Vec::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    for pid in all.filter(|pid| !spared.contains(pid)) {
        if let Some(parent) = Stat::of(pid).and_then(|stat| stat.parent) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut family = children.remove(&getpid()).unwrap_or_default();
    let mut visited = 0;
    while let Some(parent) = family.get(visited) {
        family.extend(children.remove(parent).unwrap_or_default());
        visited += 1;
    }
    family
}

/// The process at the other end of an inherited socket, with the time at which it started.
pub fn peer_of(descriptor: i32) -> Option<(i32, u64)> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (place, mut len) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the place is as large as is said. It fails for a number that is no socket.
    unsafe {
        libc::getsockopt(descriptor, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut len)
    };
    Some((peer.pid, Stat::of(Pid::from_raw(peer.pid)?).map_or(0, |stat| stat.started)))
}

/// The name that an open file has now, wherever it has been moved. `None` once it is deleted.
pub fn present_path(file: &fs::File) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    (file_identity(&path.metadata().ok()?) == file_identity(&file.metadata().ok()?)).then_some(path)
}
