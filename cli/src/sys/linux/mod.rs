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

pub use cache::{cache_folder, file_version, private_options};
pub use headroom::{host_headroom, volunteer_for_oom_kill};
pub use loaders::{LOADER, NVML, icd_files, installed_loaders};
pub use memory::DrmClients;
pub use process::{pass_on_status, present_path};
pub use shim::{Shim, Way};
pub use supervisor::Supervisor;

// The hidden commands that this system needs. Clap would print a doc comment as help.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    #[command(hide = true, name = sentinel::COMMAND)]
    Sentinel,
}

impl Command {
    pub fn run(self) -> std::io::Result<()> {
        sentinel::serve()
    }
}

/// A process starts here as cltape needs it.
pub fn prepare_process() {}

pub fn is_closed_pipe(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::BrokenPipe
}
