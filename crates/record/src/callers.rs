//! Adding source lines to a fresh trace, while the program's files are still at hand.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use cltape_format::read::Trace;
use cltape_format::record::Note;
use cltape_format::write::{Notes, TraceFile};

/// Gigabytes of compressed debug information could take minutes.
const PATIENCE: Duration = Duration::from_secs(10);

/// What is not resolved keeps its module and address.
pub fn resolve(path: &Path, remark: fn(&str)) {
    let (Ok(trace), Ok(file)) = (Trace::open(path), TraceFile::rejoin(path)) else { return };
    let (sender, found) = mpsc::channel();
    let work = move || cltape_symbols::resolve(&trace, |resolved| drop(sender.send(resolved)));
    thread::Builder::new().name("symbols".into()).spawn(work).ok();
    let (mut notes, start) = (Notes::closing(file), Instant::now());
    loop {
        match found.recv_timeout(PATIENCE.saturating_sub(start.elapsed())) {
            // A trace that is full goes without, and the shim has said why.
            Ok(resolved) => drop(notes.write(&Note::Resolved(resolved))),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                return remark("some calls lack source lines: the debug information is too large");
            }
        }
    }
}
