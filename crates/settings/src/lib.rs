//! How `record`, or a person, tells the shim what to do: through the environment.

pub mod emulation;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The trace's path. `%h` stands for the host, `%p` for the process id and `%%` for `%`.
pub const OUTPUT: &str = "CLTAPE_OUTPUT";
/// A [`RunId`](cltape_format::RunId). The first process that loads the shim sets it, if it is unset.
pub const RUN: &str = "CLTAPE_RUN";
/// The OpenCL library to pass calls on to, in place of the one that the program would have got.
pub const LOADER: &str = "CLTAPE_LOADER";
/// Where it is set, even to nothing, the shim reads this and not [`LOADER`], which can then lead a
/// player to the shim itself.
pub const NEXT_LOADER: &str = "CLTAPE_NEXT_LOADER";
/// The [`EmulationFolder`](crate::emulation::EmulationFolder) of a run with `--emulate`.
pub const EMULATE: &str = "CLTAPE_EMULATE";
/// The `cltape` binary, which lists a program's includes. By default the shim looks for
/// [`HELPER_NAME`] in its own folder.
pub const HELPER: &str = "CLTAPE_HELPER";
pub const HELPER_NAME: &str = if cfg!(windows) { "cltape.exe" } else { "cltape" };
/// The name of the abstract Unix socket on which `record` hears of each process.
///
/// A process connects at its first call and sends one message: its number in the trace as four
/// little-endian bytes, then the trace's path, with its own pidfd attached where the kernel has
/// those. It then keeps the socket open, and closed on `exec`. A zero byte after that asks
/// `record` to sample the memory in use now, and a byte in return says that it has.
///
/// A connection whose first message has [`REMARK`] or [`LOSS`] for a number only brings a line of
/// text, for `record` to print.
///
/// On Windows it is the path of a named pipe. There the first message is answered too, once
/// `record` holds the process's handle, and a process that exits says [`GOODBYE`].
pub const EXIT_MONITOR: &str = "CLTAPE_EXIT_MONITOR";
pub const GOODBYE: u8 = 1;
pub const REMARK: u32 = 0;
/// The line says why a process runs on unrecorded.
pub const LOSS: u32 = u32::MAX;
/// The size at which recording stops, as [`parse_max_size`] reads it.
pub const MAX_SIZE: &str = "CLTAPE_MAX_SIZE";
/// The size within which the end of the run is kept, as [`parse_keep_last`] reads it.
pub const KEEP_LAST: &str = "CLTAPE_KEEP_LAST";

/// Set to `1`, each of these does what the option of `record` with that name does.
pub const NO_DATA: &str = "CLTAPE_NO_DATA";
pub const NO_CALLERS: &str = "CLTAPE_NO_CALLERS";
pub const SYNC: &str = "CLTAPE_SYNC";
pub const TIMING: &str = "CLTAPE_TIMING";
pub const FORCE_SOURCE: &str = "CLTAPE_FORCE_SOURCE";
/// The part of [`FORCE_SOURCE`] that cannot make a program fail: no binary is refused.
pub const MISS_CACHES: &str = "CLTAPE_MISS_CACHES";

/// Reads a number of bytes with the units of coreutils: `K`, `KiB` and their kin count by 1024,
/// and `KB` by 1000.
pub fn parse_max_size(text: &str) -> Result<u64, &'static str> {
    parse_size(text, 64 << 10, "a trace needs at least 64K")
}

/// As [`parse_max_size`]. Less would not hold two snapshots of the smallest program.
pub fn parse_keep_last(text: &str) -> Result<u64, &'static str> {
    parse_size(text, 512 << 10, "keeping the end of a run needs at least 512K")
}

fn parse_size(text: &str, least: u64, too_small: &'static str) -> Result<u64, &'static str> {
    let text = text.trim().trim_start_matches('+').to_ascii_lowercase();
    // The library would count a bare `K` by 1000.
    let binary = if text.ends_with(['k', 'm', 'g', 't']) { "ib" } else { "" };
    let size = format!("{text}{binary}").parse::<bytesize::ByteSize>();
    let bytes = size.map_err(|_| "give a size such as 500M or 1.5GiB")?.as_u64();
    if bytes < least { Err(too_small) } else { Ok(bytes) }
}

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
    fn sizes_have_units() {
        let sizes = ["70000", "70000B", "64k", "1.5GiB", "2 MB", "1T"].map(parse_max_size);
        assert_eq!(sizes, [70_000, 70_000, 64 << 10, 3 << 29, 2_000_000, 1 << 40].map(Ok));
        let sizes = [".5G", "+1M", " 2.m", "1.1M"].map(parse_max_size);
        assert_eq!(sizes, [1 << 29, 1 << 20, 2 << 20, 1_153_433].map(Ok));
        for text in ["", "M", "0", "63K", "-1G", "1X", "1e9", "inf", "1Mbit", "1é"] {
            assert!(parse_max_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_escaped_path_expands_to_itself() {
        let path = OsStr::new("100%pure/%%h%");
        assert_eq!(expand_output(&escape_output(path), "host", 1), path);
    }
}
