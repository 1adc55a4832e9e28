//! What replay needs from the operating system. This is the version for Linux.

mod confinement;
mod system_calls;

use std::ops::Range;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use cltape_format::api::abi::word;
use cltape_format::facts::End;
use libloading::Library;
use memmap2::{MmapMut, MmapOptions};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};

pub use confinement::{check_confinement, run_confined};

pub const LOADER: &str = "libOpenCL.so.1";

/// The symbols that this process already has, through `LD_PRELOAD` too.
pub fn own_symbols() -> Option<Library> {
    Some(libloading::os::unix::Library::this().into())
}

/// Gives a child a process group of its own, so that the compilers it starts end with it.
pub fn isolate(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Ends a child that [`isolate`] prepared, with all that it started.
pub fn kill(child: &mut Child) {
    process::kill_process_group(Pid::from_child(child), Signal::KILL).ok();
    child.wait().ok();
}

/// A player must not outlive its supervisor, and its crash is an outcome that needs no core file.
pub fn prepare_player() {
    process::set_parent_process_death_signal(Some(Signal::KILL)).ok();
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok();
}

/// Ends the player without exit handlers, in which drivers wait for kernels or crash.
pub fn end_player() -> ! {
    loop {
        process::kill_process(process::getpid(), Signal::KILL).ok();
    }
}

pub fn end_of(status: ExitStatus) -> End {
    End { exit_code: status.code(), signal: status.signal(), ..End::default() }
}

/// Drivers share the player's working folder, so a relative name does for them.
pub fn second_name(_folder: &Path) -> Option<String> {
    None
}

/// Zeroed address space, far more than there is memory for.
pub struct Sparse(MmapMut);

impl Sparse {
    pub fn new(size: u64) -> Option<Self> {
        MmapOptions::new().len(size as usize).no_reserve_swap().map_anon().ok().map(Self)
    }

    /// Makes these offsets usable, and returns the address of the first.
    pub fn open(&mut self, offsets: Range<u64>) -> Option<u64> {
        Some(word(self.0.as_mut_ptr()) + offsets.start)
    }
}
