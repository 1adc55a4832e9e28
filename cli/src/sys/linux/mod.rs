//! What recording needs from Linux: a way into the program, and a watch over its processes.

pub mod advice;
mod cache;
mod headroom;
pub mod interrupt;
mod loaders;
mod memory;
mod private_folder;
mod process;
mod sentinel;
mod shim;
mod signals;
mod supervisor;
mod witness;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

pub use cache::{cache_folder, file_version, private_options};
pub use headroom::{host_headroom, volunteer_for_oom_kill};
pub use loaders::{LOADER, NVML, icd_files, installed_loaders};
pub use memory::DrmClients;
pub use process::{pass_on_status, peer_of, present_path};
pub use shim::{Shim, Way};
pub use supervisor::Supervisor;

// The hidden commands that this system needs. Clap would print a doc comment as help.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    #[command(hide = true, name = sentinel::COMMAND)]
    Sentinel,
}

impl Command {
    pub fn run(self) -> io::Result<()> {
        sentinel::serve()
    }
}

/// A process starts here as cltape needs it.
pub fn prepare_process() {}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// Whether it is a pipe or a device that holds nothing, such as a terminal.
pub fn is_stream(path: &Path) -> bool {
    let found = path.metadata().map(|found| found.file_type());
    found.is_ok_and(|found| found.is_fifo() || found.is_char_device())
}

/// Copies of stdout and stderr.
pub fn standard_outputs() -> impl Iterator<Item = File> {
    let copies =
        [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    copies.into_iter().flatten().map(File::from)
}
