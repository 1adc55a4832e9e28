//! Confines a process: Landlock for its files, and seccomp for all else that leads out of it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags, path_beneath_rules,
};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::system_calls;
use crate::sandbox::{Policy, Right};

/// The first version that lets a file move between folders, as PoCL's do in its cache.
const OLDEST: ABI = ABI::V2;
const NEWEST: ABI = ABI::V9;

/// What the dynamic linker, the loaders and the drivers read to learn of the machine.
const SETTINGS: &[&str] = &[
    "/etc/OpenCL",
    "/etc/drirc",
    "/etc/ld.so.cache",
    "/etc/ld.so.preload",
    "/etc/localtime",
    "/etc/nvidia",
    "/etc/os-release",
    "/sys/bus",
    "/sys/class",
    "/sys/dev",
    "/sys/devices",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/sys/module",
];
const PROC: &[&str] = &[
    "/proc/cpuinfo",
    "/proc/devices",
    "/proc/driver",
    "/proc/filesystems",
    "/proc/meminfo",
    "/proc/modules",
    "/proc/stat",
    "/proc/sys/kernel",
    "/proc/sys/vm",
    "/proc/version",
];
/// NVIDIA's driver does not start unless it can name its threads there.
const OWN_PROC: &str = "/proc/self";

const PLAIN_DEVICES: [&str; 5] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
/// The folders of accelerators' nodes, and how their names start. Those of displays are not here.
const ACCELERATORS: [(&str, &[&str]); 2] = [
    ("/dev", &["accel", "dxg", "galcore", "kfd", "kgsl", "mali", "nvidia"]),
    ("/dev/dri", &["renderD"]),
];

/// Why this system cannot confine, if it cannot. It is tried on a thread that then ends.
pub fn check_confinement() -> Result<(), String> {
    let attempt = thread::spawn(|| confine_thread(&Policy::default()));
    attempt.join().expect("confining does not panic").map_err(|error| error.to_string())
}

/// Becomes `command`, confined. Only the calling thread lives on, so none that a preloaded library
/// has started stays outside.
pub fn run_confined(policy: &Policy, command: &[OsString]) -> io::Error {
    let Some((program, arguments)) = command.split_first() else {
        return io::ErrorKind::InvalidInput.into();
    };
    match close_descriptors_on_exec().map(|()| pin_proc()).and_then(|()| confine_thread(policy)) {
        Ok(()) => Command::new(program).args(arguments).exec(),
        Err(error) => error,
    }
}

fn close_descriptors_on_exec() -> io::Result<()> {
    let (first, flags) = (libc::STDERR_FILENO + 1, libc::CLOSE_RANGE_CLOEXEC);
    // SAFETY: it only sets a flag on each descriptor.
    match unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Rules belong to inodes, and `/proc` makes new ones for entries that nothing has kept open.
fn pin_proc() {
    for entry in PROC.iter().chain([&OWN_PROC]).flat_map(File::open) {
        fcntl_setfd(&entry, FdFlags::empty()).ok();
        let _kept = entry.into_raw_fd();
    }
}

fn confine_thread(policy: &Policy) -> io::Result<()> {
    let oldest = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))
        .map_err(|_| {
            io::Error::other("it lacks the Landlock of Linux 5.19, or has it turned off")
        })?;
    rules(oldest, policy).and_then(RulesetCreated::restrict_self).map_err(io::Error::other)?;
    drop_capabilities()?;
    system_calls::restrict().map_err(io::Error::other)
}

fn rules(oldest: Ruleset, policy: &Policy) -> Result<RulesetCreated, RulesetError> {
    let granted = policy.paths().map(|(path, right)| path_beneath_rules([path], access(right)));
    let devices = access(Right::Change) | AccessFs::IoctlDev | AccessFs::ReadDir;
    oldest
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(granted.flatten())?
        .add_rules(path_beneath_rules(SETTINGS.iter().chain(PROC), access(Right::Read)))?
        .add_rules(path_beneath_rules([OWN_PROC], access(Right::Write)))?
        .add_rules(path_beneath_rules(["/dev/dri"], access(Right::List)))?
        .add_rules(path_beneath_rules(PLAIN_DEVICES, devices))?
        .add_rules(path_beneath_rules(accelerators(), devices))
}

fn access(right: Right) -> BitFlags<AccessFs> {
    match right {
        Right::List => AccessFs::ReadDir.into(),
        Right::Read => AccessFs::from_read(NEWEST),
        Right::Change => AccessFs::ReadFile | AccessFs::WriteFile,
        // No symbolic link, pipe or device, which could mislead whoever looks there later.
        Right::Write => {
            AccessFs::from_read(NEWEST)
                | make_bitflags!(AccessFs::{
                    WriteFile | Truncate | MakeReg | MakeDir | RemoveFile | RemoveDir | Refer
                })
        }
    }
}

fn accelerators() -> impl Iterator<Item = PathBuf> {
    ACCELERATORS.into_iter().flat_map(|(folder, starts)| {
        let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.file_name());
        names
            .filter(|name| starts.iter().any(|start| name.to_string_lossy().starts_with(start)))
            .map(move |name| Path::new(folder).join(name))
    })
}

/// The superuser keeps only the way past files' modes, which Landlock's rules still bound.
fn drop_capabilities() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.effective &= CapabilitySet::DAC_OVERRIDE;
    sets.permitted &= CapabilitySet::DAC_OVERRIDE;
    sets.inheritable &= CapabilitySet::DAC_OVERRIDE;
    Ok(set_capabilities(None, sets)?)
}
