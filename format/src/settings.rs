//! How `record`, or a person, tells the shim what to do: through the environment.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The trace's path. `%h` stands for the host, `%p` for the process id and `%%` for `%`.
pub const OUTPUT: &str = "CLTAPE_OUTPUT";
/// A [`RunId`](crate::RunId). The first process that loads the shim sets it, if it is unset.
pub const RUN: &str = "CLTAPE_RUN";
/// The OpenCL library to pass calls on to, in place of the one that the program would have got.
pub const LOADER: &str = "CLTAPE_LOADER";
/// Where it is set, even to nothing, the shim reads this and not [`LOADER`], which can then lead a
/// player to the shim itself.
pub const NEXT_LOADER: &str = "CLTAPE_NEXT_LOADER";
/// The [`Folder`](crate::emulation::Folder) of a run with `--emulate`.
pub const EMULATE: &str = "CLTAPE_EMULATE";
/// The `cltape` binary, which lists a program's includes. By default the shim looks for
/// [`HELPER_NAME`] in its own folder.
pub const HELPER: &str = "CLTAPE_HELPER";
pub const HELPER_NAME: &str = "cltape";
/// The name of the abstract Unix socket on which `record` hears of each process.
///
/// A process connects at its first call and sends one message: its number in the trace as four
/// little-endian bytes, then the trace's path, with its own pidfd attached where the kernel has
/// those. It then keeps the socket open, and closed on `exec`. A zero byte after that asks
/// `record` to sample the memory in use now, and a byte in return says that it has.
pub const WITNESS: &str = "CLTAPE_WITNESS";

/// Set to `1`, each of these does what the option of `record` with that name does.
pub const NO_DATA: &str = "CLTAPE_NO_DATA";
pub const NO_CALLERS: &str = "CLTAPE_NO_CALLERS";
pub const SYNC: &str = "CLTAPE_SYNC";
pub const TIMING: &str = "CLTAPE_TIMING";
pub const FORCE_SOURCE: &str = "CLTAPE_FORCE_SOURCE";

/// The trace's path for one process.
pub fn expand_output(pattern: &Path, host: &str, pid: u32) -> PathBuf {
    let mut rest = pattern.as_os_str().as_encoded_bytes();
    let mut path = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        match (byte, rest.first()) {
            (b'%', Some(b'h')) => path.extend(host.replace(['/', '\\'], "_").bytes()),
            (b'%', Some(b'p')) => path.extend(pid.to_string().bytes()),
            (b'%', Some(b'%')) => path.push(b'%'),
            _ => {
                path.push(byte);
                continue;
            }
        }
        rest = &rest[1..];
    }
    // SAFETY: only ASCII was replaced, and by UTF-8.
    unsafe { OsString::from_encoded_bytes_unchecked(path) }.into()
}

/// The pattern that stands for `path` itself, whatever it holds.
pub fn escape_output(path: &OsStr) -> PathBuf {
    let parts: Vec<_> = path.as_encoded_bytes().split(|&byte| byte == b'%').collect();
    // SAFETY: only ASCII was replaced, and by ASCII.
    unsafe { OsString::from_encoded_bytes_unchecked(parts.join(&b"%%"[..])) }.into()
}

/// The pattern with the working folder in front, so that it holds in any other folder.
pub fn absolute_output(pattern: &Path) -> PathBuf {
    escape_output(std::env::current_dir().unwrap_or_default().as_os_str()).join(pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_expand_and_other_percent_signs_stay() {
        let path = expand_output(Path::new("%h/%p-%%p-%x%"), "node/1", 42);
        assert_eq!(path, Path::new("node_1/42-%p-%x%"));
    }

    #[test]
    fn an_escaped_path_expands_to_itself() {
        let path = OsStr::new("100%pure/%%h%");
        assert_eq!(expand_output(&escape_output(path), "host", 1), path);
    }
}
