//! This process, and its children.

use std::io;
use std::os::unix::process::CommandExt;
pub use std::os::unix::process::parent_id;
use std::process::{Child, Command};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, getrlimit, setrlimit};

/// Terminals obey escape sequences without being asked.
pub fn prepare_console() {}

/// Whether an exit has killed the other threads. Here they live as long as the process.
#[inline(always)]
pub fn is_last_thread() -> bool {
    false
}

/// Keeps Ctrl-C from a child, and lets [`kill`] reach all that it starts.
pub fn isolate(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Kills an [isolated](isolate) child with all that it started, and does not wait.
pub fn kill(child: &mut Child) {
    process::kill_process_group(Pid::from_child(child), Signal::KILL).ok();
}

/// From now on this process dies with the thread that started it, leaves no core file, and is the
/// first to be killed when memory runs out.
pub fn become_expendable() -> io::Result<()> {
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    lower(Resource::Core, 0)
}

/// Holds this process to so many bytes for the rest of its life. Code does not count.
pub fn limit_memory(bytes: u64) -> io::Result<()> {
    lower(Resource::Data, bytes)
}

/// Ends this process without exit handlers.
pub fn end_abruptly() -> ! {
    loop {
        process::kill_process(process::getpid(), Signal::KILL).ok();
    }
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).current.map_or(limit, |current| current.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}
