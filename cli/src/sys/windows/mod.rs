//! What recording needs from Windows: a way into the program, and a watch over its processes.

pub mod advice;
mod cache;
pub mod interrupt;
mod memory;
mod shim;
mod supervisor;
mod wine;
mod witness;

use std::ffi::OsString;
use std::fs::File;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use cltape_format::facts::End;
use cltape_format::sys::FileState;
use windows_sys::Win32::Foundation::ERROR_PIPE_NOT_CONNECTED;
use windows_sys::Win32::Storage::FileSystem::GetFinalPathNameByHandleW;
use windows_sys::Win32::System::Console::{
    ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode, SetConsoleMode,
};

pub use cache::{cache_folder, file_version, private_options};
pub use memory::{DrmClients, host_headroom, volunteer_for_oom_kill};
pub use shim::{Shim, Way};
pub use supervisor::Supervisor;

pub const LOADER: &str = "OpenCL.dll";
pub const NVML: &str = "nvml.dll";

/// The most that a path can have, in units of UTF-16.
const LONGEST_PATH: usize = 1 << 15;

// The hidden commands that this system needs. Clap would print a doc comment as help.
#[derive(Debug, clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> io::Result<()> {
        match self {}
    }
}

pub fn prepare_process() {
    // `doctor` tries recording on a child of its own, which must keep the shim's.
    if shim::dll_folder().is_none() {
        shim::clear_dll_folder();
    }
    prepare_console();
}

/// Wine has a code of its own for it.
pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
        || error.raw_os_error() == Some(ERROR_PIPE_NOT_CONNECTED.cast_signed())
}

/// Has the console obey the escape sequences for colour and for the progress line.
fn prepare_console() {
    for stream in [io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        let mut mode = 0;
        // SAFETY: both fail for a handle that is no console.
        unsafe {
            if GetConsoleMode(stream, &raw mut mode) != 0 {
                SetConsoleMode(stream, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
            }
        }
    }
}

/// The program's status as cltape's own. Where it is too large for an `ExitCode`, cltape exits now.
pub fn pass_on_status(end: End) -> ExitCode {
    let status = end.windows_status.map(u32::cast_signed).or(end.exit_code).unwrap_or_default();
    u8::try_from(status).map_or_else(|_| std::process::exit(status), ExitCode::from)
}

/// Each file once, in the order of `PATH`.
pub fn installed_loaders() -> Vec<PathBuf> {
    let mut loaders = Vec::new();
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        let path = folder.join(LOADER);
        let is_same = |known: &PathBuf| crate::traces::is_same_file(known, &path);
        if path.is_absolute() && path.is_file() && !loaders.iter().any(is_same) {
            loaders.push(path);
        }
    }
    loaders
}

/// Loaders find drivers through the registry here, and cannot be held to one of them.
pub fn icd_files() -> Option<(PathBuf, Vec<PathBuf>)> {
    None
}

/// The name that an open file has now, wherever it has been moved. `None` once it is deleted.
pub fn present_path(file: &File) -> Option<PathBuf> {
    let mut room = vec![0; LONGEST_PATH];
    // SAFETY: the handle is open, and the room is as large as is said.
    let len = unsafe {
        GetFinalPathNameByHandleW(file.as_raw_handle(), room.as_mut_ptr(), room.len() as u32, 0)
    };
    let path = PathBuf::from(OsString::from_wide(room.get(..len as usize)?));
    (FileState::at(&path).ok()?.identity == FileState::of(file).ok()?.identity).then_some(path)
}

/// No launcher hands its ranks a socket here.
pub fn peer_of(_descriptor: i32) -> Option<(i32, u64)> {
    None
}

/// Whether it is a pipe or a device that holds nothing, such as the console.
pub fn is_stream(path: &Path) -> bool {
    let path = path::absolute(path).unwrap_or_default().to_string_lossy().to_ascii_uppercase();
    path.strip_prefix(r"\\.\").is_some_and(|device| {
        matches!(device, "NUL" | "CON" | "CONOUT$") || device.starts_with(r"PIPE\")
    })
}

/// Copies of stdout and stderr.
pub fn standard_outputs() -> impl Iterator<Item = File> {
    let (out, error) = (io::stdout(), io::stderr());
    let copies = [out.as_handle(), error.as_handle()].map(|stream| stream.try_clone_to_owned());
    copies.into_iter().flatten().map(File::from)
}
