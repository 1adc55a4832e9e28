//! What replay needs from the operating system. This is the version for Linux.

mod confinement;
mod system_calls;

use std::path::Path;

use libloading::Library;

pub use confinement::{check_confinement, run_confined};

/// The symbols that this process already has, through `LD_PRELOAD` too.
pub fn own_symbols() -> Option<Library> {
    Some(libloading::os::unix::Library::this().into())
}

/// Drivers share the player's working folder, so a relative name does for them.
pub fn second_name(_folder: &Path) -> Option<String> {
    None
}
