//! What recording needs from Windows: a way into the program, and a watch over its processes.

pub mod advice;
mod exit_monitor;
mod shim;
mod supervisor;
mod wine;

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use cltape_format::facts::End;

pub use shim::Injection;
pub use supervisor::Supervisor;

/// Call it first in `main`.
pub fn prepare_process() {
    // `doctor` tries recording on a child of its own, which must keep the shim's.
    if shim::dll_folder().is_none() {
        shim::clear_dll_folder();
    }
}

/// Where cltape keeps files for the user between runs.
pub fn cache_folder() -> Option<PathBuf> {
    let place = env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|path| path.is_absolute());
    place.map(|place| place.join("cltape")).filter(|folder| fs::create_dir_all(folder).is_ok())
}

/// The program's status as cltape's own. Where it is too large for an `ExitCode`, cltape exits now.
pub fn pass_on_status(end: End) -> ExitCode {
    let status = end.windows_status.map(u32::cast_signed).or(end.exit_code).unwrap_or_default();
    u8::try_from(status).map_or_else(|_| std::process::exit(status), ExitCode::from)
}

/// No launcher hands its ranks a socket here.
pub fn peer_of(_descriptor: i32) -> Option<(i32, u64)> {
    None
}
