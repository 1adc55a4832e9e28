//! Runs a helper program without the recorded program noticing a child.

use std::env;
use std::ffi::{OsString, c_void};
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use cltape_format::RunId;
use cltape_system::has_ended_within;
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_DELETE_ON_CLOSE;
use windows_sys::Win32::System::Threading::DETACHED_PROCESS;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Where to look for the `cltape` binary. A shim that was copied beside a program is far from it.
pub fn helper_folders() -> Vec<PathBuf> {
    let shim = super::library_at(helper_folders as *const c_void);
    let search_path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&search_path).filter(|folder| folder.is_absolute());
    shim.and_then(|shim| Some(shim.parent()?.to_owned())).into_iter().chain(on_path).collect()
}

/// Runs `command` on `input`, and returns its output.
pub fn run_unnoticed(command: &[OsString], input: &[u8]) -> io::Result<Vec<u8>> {
    let (mut request, mut reply) = (stream()?, stream()?);
    request.write_all(input)?;
    request.rewind()?;
    let mut helper = Command::new(&command[0])
        .args(&command[1..])
        .stdin(request)
        .stdout(reply.try_clone()?)
        .stderr(Stdio::null())
        // Or a program without a console would see one open.
        .creation_flags(DETACHED_PROCESS)
        .spawn()?;
    if !has_ended_within(&helper, Some(TIME_LIMIT)) {
        helper.kill()?;
    }
    let mut output = Vec::new();
    reply.rewind()?;
    reply.read_to_end(&mut output)?;
    Ok(output)
}

/// A file, since a child that the program starts meanwhile would inherit a pipe and keep it open.
fn stream() -> io::Result<File> {
    let path = env::temp_dir().join(format!("cltape-{}", RunId::random()));
    let mut options = OpenOptions::new();
    options.read(true).write(true).create_new(true).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    options.open(path)
}
