//! One supervised exchange with a child process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use cltape_format::sys::private_folder_permissions;

use crate::{Error, sys};

/// Variables through which clang would search further folders, or take further arguments.
const CLANG_VARIABLES: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

/// Names the child's own folder.
pub(crate) const SCRATCH: &str = "CLTAPE_SCRATCH";

/// Runs `command` with `request` as its input, and returns its output.
pub(crate) fn exchange(
    command: &[OsString],
    request: &[u8],
    time: Duration,
) -> Result<Vec<u8>, Error> {
    let (program, arguments) =
        command.split_first().ok_or_else(|| Error::not_run("the command is empty"))?;
    let failed = |error: io::Error| Error::not_run(format!("{}: {error}", program.display()));

    // The parent owns the child's temporary folder, as a killed child cannot tidy up.
    let scratch = private_folder_permissions()
        .and_then(|private| tempfile::Builder::new().permissions(private).tempdir());
    let scratch = scratch.map_err(Error::not_run)?;
    // A file, unlike a pipe, cannot block the parent on a child that does not read.
    let input = scratch.path().join("request");
    fs::write(&input, request).map_err(Error::not_run)?;

    let mut command = Command::new(program);
    // A pragma can make clang write a temporary file, unless its folder for those is no folder.
    command.args(arguments).env(SCRATCH, scratch.path()).env(sys::TEMPORARY_FOLDER, &input);
    for variable in CLANG_VARIABLES {
        command.env_remove(variable);
    }
    command.stdin(File::open(input).map_err(Error::not_run)?);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(failed)?;

    let mut stdout = child.stdout.take().expect("stdout is piped");
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut reply = Vec::new();
        sender.send(stdout.read_to_end(&mut reply).map(|_| reply))
    });
    let Ok(reply) = receiver.recv_timeout(time) else {
        child.kill().and_then(|()| child.wait()).map_err(failed)?;
        return Err(Error::TimedOut(time));
    };
    let status = child.wait().map_err(failed)?;
    match status.code() {
        Some(0) => reply.map_err(failed),
        _ if sys::is_crash(status) => Err(Error::Crashed(status.to_string())),
        _ => Err(Error::not_run(format!("{} ended with {status}", program.display()))),
    }
}
