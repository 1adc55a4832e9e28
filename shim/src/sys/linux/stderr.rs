//! Writing to the program's stderr without harm to the program.

use std::io::{self, Write};
use std::sync::OnceLock;

use cltape_system::SignalSet;

/// What writing raises where a pipe has no reader, or a file is at the limit on sizes.
const SIGNALS: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

static AT_LOAD: OnceLock<Option<(u64, u64)>> = OnceLock::new();

pub fn remember_stderr() {
    AT_LOAD.get_or_init(identity);
}

/// Writes nothing where stderr has changed since the shim was loaded: a program that has closed it
/// gets its number for the next file that it opens.
pub fn write_to_stderr(line: &str) {
    if AT_LOAD.get_or_init(identity).is_none_or(|at_load| identity() != Some(at_load)) {
        return;
    }
    let mask = SignalSet::of(SIGNALS).block();
    // A signal that was pending before is the program's own.
    let ours = SignalSet::of(SIGNALS.into_iter().filter(|&signal| !SignalSet::is_pending(signal)));
    // One write, so that the line stays whole among other processes' output.
    if io::stderr().write_all(line.as_bytes()).is_err() {
        ours.take();
    }
    mask.set_as_mask();
}

fn identity() -> Option<(u64, u64)> {
    rustix::fs::fstat(io::stderr()).ok().map(|status| (status.st_dev, status.st_ino))
}
