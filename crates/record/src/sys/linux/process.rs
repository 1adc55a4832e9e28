//! What Linux tells about processes that need not be children.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use cltape_format::facts::End;
use cltape_process::{maps_of, stat_of};
use procfs_core::process::{MMapPath, Stat};
use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, waitid};

/// The meaning of a status as `wait` gives it.
pub fn end_of(status: i32) -> End {
    ExitStatus::from_raw(status).into()
}

/// The program's status as cltape's own, as a shell would give it.
pub fn pass_on_status(end: End) -> ExitCode {
    let after_signal = end.signal.map(|signal| 128 + signal);
    ExitCode::from(after_signal.or(end.exit_code).unwrap_or_default() as u8)
}

/// Whether it has begun to exit, or is gone. Giving back a device's memory can make an exit slow.
pub fn is_exiting(pid: Pid) -> bool {
    stat_of(pid).is_none_or(|stat| stat.flags & libc::PF_EXITING as u32 != 0)
}

/// Whether its main thread is running, or waiting for a core or a disk.
pub fn is_busy(pid: Pid) -> bool {
    stat_of(pid).is_some_and(|stat| matches!(stat.state, 'R' | 'D'))
}

/// The status of a process that has ended and is yet to be reaped.
pub fn unreaped_status(stat: &Stat) -> Option<i32> {
    // A main thread that has left before the others is a zombie too.
    stat.exit_code.filter(|_| matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1)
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
    let (Ok(metadata), Ok(path)) = (file.metadata(), file.canonicalize()) else { return false };
    let maps = maps_of(pid).map_or_else(Vec::new, |maps| maps.0);
    let path = MMapPath::Path(path.to_string_lossy().into_owned().into());
    // An overlay file system may show another inode here, and a container another path.
    let has_file = maps.iter().any(|map| map.pathname == path || map.inode == metadata.ino());
    // A dying process loses its memory first, which can cut the list short or leave it empty.
    !has_file && !maps.is_empty() && !is_exiting(pid)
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
        if let Some(parent) = stat_of(pid).and_then(|stat| Pid::from_raw(stat.ppid)) {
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
    Some((peer.pid, stat_of(Pid::from_raw(peer.pid)?).map_or(0, |stat| stat.starttime)))
}
