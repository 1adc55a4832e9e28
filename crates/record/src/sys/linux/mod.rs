//! What recording needs from Linux: a way into the program, and a watch over its processes.

pub mod advice;
mod exit_monitor;
mod private_folder;
mod process;
mod shim;
mod signal_probe;
mod signals;
mod supervisor;

pub use private_folder::cache_folder;
pub use process::{pass_on_status, peer_of};
pub use shim::Injection;
pub use supervisor::Supervisor;

/// Call it first in `main`. In a process that was started as the signal probe, it does not return.
pub fn prepare_process() {
    if std::env::args_os().next().is_some_and(|name| name == signal_probe::NAME) {
        std::process::exit(signal_probe::serve().is_err().into());
    }
}
