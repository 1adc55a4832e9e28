//! The system calls that a confined process may make.
//!
//! They are the same on every kernel, so they also close what an older Landlock leaves open:
//! sockets, signals and truncation. No Landlock guards files' modes, owners, times or attributes.

use std::collections::BTreeMap;
use std::{env, process};

use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp,
    SeccompCondition, SeccompFilter, SeccompRule,
};

macro_rules! numbers {
    ($($name:ident)*) => { &[$(libc::$name),*] };
}

/// Any other call seems not to exist, which libraries are prepared for. `setsid` and `setpgid`
/// are among those, so that ending the process group ends all.
const KNOWN: &[c_long] = numbers! {
    // Memory
    SYS_brk SYS_get_mempolicy SYS_madvise SYS_mbind SYS_membarrier SYS_memfd_create SYS_mincore
    SYS_mlock SYS_mlock2 SYS_mmap SYS_mprotect SYS_mremap SYS_msync SYS_munlock SYS_munmap
    SYS_set_mempolicy
    // Paths
    SYS_chdir SYS_faccessat SYS_faccessat2 SYS_fchdir SYS_getcwd SYS_linkat SYS_mkdirat
    SYS_newfstatat SYS_openat SYS_readlinkat SYS_renameat SYS_renameat2 SYS_statfs SYS_statx
    SYS_umask SYS_unlinkat
    // Descriptors
    SYS_close SYS_close_range SYS_copy_file_range SYS_dup SYS_dup3 SYS_epoll_create1 SYS_epoll_ctl
    SYS_epoll_pwait SYS_eventfd2 SYS_fallocate SYS_fcntl SYS_fdatasync SYS_flock SYS_fstat
    SYS_fstatfs SYS_fsync SYS_ftruncate SYS_getdents64 SYS_ioctl SYS_lseek SYS_pipe2 SYS_ppoll
    SYS_pread64 SYS_preadv SYS_pselect6 SYS_pwrite64 SYS_pwritev SYS_read SYS_readv SYS_write
    SYS_writev
    // NVIDIA's driver listens on a Unix socket. Without `connect` and `accept` it leads nowhere.
    SYS_bind SYS_getsockname SYS_getsockopt SYS_listen SYS_recvfrom SYS_recvmsg SYS_sendmsg
    SYS_sendto SYS_setsockopt SYS_shutdown SYS_socket SYS_socketpair
    // Threads and children
    SYS_clone SYS_execve SYS_exit SYS_exit_group SYS_futex SYS_prctl SYS_prlimit64 SYS_rseq
    SYS_sched_setaffinity SYS_sched_yield SYS_seccomp SYS_set_robust_list SYS_set_tid_address
    SYS_wait4 SYS_waitid
    // Signals
    SYS_kill SYS_restart_syscall SYS_rt_sigaction SYS_rt_sigpending SYS_rt_sigprocmask
    SYS_rt_sigreturn SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_sigaltstack SYS_tgkill
    // Time
    SYS_clock_getres SYS_clock_gettime SYS_clock_nanosleep SYS_getitimer SYS_gettimeofday
    SYS_nanosleep SYS_setitimer SYS_timer_create SYS_timer_delete SYS_timer_settime
    SYS_timerfd_create SYS_timerfd_settime SYS_times
    // Questions
    SYS_capget SYS_getcpu SYS_getegid SYS_geteuid SYS_getgid SYS_getgroups SYS_getpgid SYS_getpid
    SYS_getppid SYS_getpriority SYS_getrandom SYS_getresgid SYS_getresuid SYS_getrusage SYS_gettid
    SYS_getuid SYS_sched_get_priority_max SYS_sched_get_priority_min SYS_sched_getaffinity
    SYS_sched_getparam SYS_sched_getscheduler SYS_sysinfo SYS_uname
};

/// Older forms of those, which later processors never had.
#[cfg(target_arch = "x86_64")]
const OLDER: &[c_long] = numbers! {
    SYS_access SYS_alarm SYS_arch_prctl SYS_dup2 SYS_epoll_create SYS_epoll_wait SYS_eventfd
    SYS_fork SYS_getdents SYS_getpgrp SYS_getrlimit SYS_link SYS_lstat SYS_mkdir SYS_open SYS_pause
    SYS_pipe SYS_poll SYS_readlink SYS_rename SYS_rmdir SYS_select SYS_stat SYS_time SYS_unlink
    SYS_vfork
};
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[c_long] = &[];

/// The calls that open a file, with the place of their flags.
const OPENING: &[(c_long, u8)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

const F_SETOWN_EX: c_int = 15;
const SOCKET_TYPE: u64 = 0xf;
const IOCTL_GROUP: u64 = 0xff00;
/// Those of file systems, which change a file that is open only for reading, and those of sockets.
const REFUSED_IOCTL_GROUPS: [c_int; 4] = [0x6600, 0x5800, 0x9400, 0x8900];

/// An argument's place, how it is compared, and with what.
type ArgumentTest = (u8, SeccompCmpOp, c_int);

/// Applies to the calling thread, and to all that it starts.
pub fn restrict() -> Result<(), Error> {
    let known = KNOWN.iter().chain(OLDER).map(|&call| (call, Vec::new())).collect();
    apply(known, failure(libc::ENOSYS), SeccompAction::Allow)?;
    let mut refused = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in refusals() {
        refused.entry(call).or_default().push(rule(conditions)?);
    }
    // For this one, a driver expects a refusal rather than a missing call.
    refused.insert(libc::SYS_connect, Vec::new());
    apply(refused, SeccompAction::Allow, failure(libc::EACCES))
}

/// Known calls that are refused where all of the conditions hold.
fn refusals() -> Vec<(c_long, Vec<ArgumentTest>)> {
    let own = process::id().cast_signed();
    let mut all = vec![
        (libc::SYS_kill, vec![(0, Ne, own)]),
        (libc::SYS_tgkill, vec![(0, Ne, own)]),
        // The owner of a descriptor gets signals from it.
        (libc::SYS_fcntl, vec![(1, Eq, libc::F_SETOWN)]),
        (libc::SYS_fcntl, vec![(1, Eq, F_SETOWN_EX)]),
        (libc::SYS_prlimit64, vec![(0, Ne, 0)]),
        (libc::SYS_clone, vec![has_flag(0, libc::CLONE_NEWUSER)]),
    ];
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        all.push((call, vec![(0, Ne, libc::AF_UNIX)]));
        // These send to any address without connecting.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            all.push((call, vec![(1, MaskedEq(SOCKET_TYPE), kind)]));
        }
    }
    for group in REFUSED_IOCTL_GROUPS {
        all.push((libc::SYS_ioctl, vec![(1, MaskedEq(IOCTL_GROUP), group)]));
    }
    // Linux empties a file even where it is not opened for writing.
    for &(call, flags) in OPENING {
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            let has_mode = (flags, MaskedEq(libc::O_ACCMODE as u64), mode);
            all.push((call, vec![has_mode, has_flag(flags, libc::O_TRUNC)]));
        }
    }
    all
}

fn has_flag(place: u8, flag: c_int) -> ArgumentTest {
    (place, MaskedEq(flag as u64), flag)
}

/// Only the lower half of each argument is compared, as only that counts for the kernel.
fn rule(conditions: Vec<ArgumentTest>) -> Result<SeccompRule, BackendError> {
    let conditions = conditions.into_iter().map(|(place, comparison, value)| {
        SeccompCondition::new(place, SeccompCmpArgLen::Dword, comparison, value as u64)
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

fn failure(error: c_int) -> SeccompAction {
    SeccompAction::Errno(error.cast_unsigned())
}

fn apply(
    rules: BTreeMap<c_long, Vec<SeccompRule>>,
    otherwise: SeccompAction,
    on_match: SeccompAction,
) -> Result<(), Error> {
    let filter = SeccompFilter::new(rules, otherwise, on_match, env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
