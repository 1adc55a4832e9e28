//! What the exit monitors of both systems do with the messages of recorded processes.
//!
//! A process that is killed cannot say so itself, so a monitor writes down how each one ends.
//! [`EXIT_MONITOR`](cltape_settings::EXIT_MONITOR) describes what the processes send.

use std::collections::HashSet;
use std::mem;
use std::path::Path;
use std::sync::Mutex;

use cltape_format::facts::End;
use cltape_format::record::Fact;
use cltape_format::write::{Lane, TraceFile};
use cltape_settings::LOSS;
use cltape_system::locks::lock;

/// The place in a trace for a process's end. It is taken when the process joins, since the disk
/// may be full later.
pub struct EndNote(Option<Mutex<Lane>>);

impl EndNote {
    /// A trace that is full or gone goes without, and the shim has said why.
    pub fn reserve(trace: &Path, process: u32) -> Self {
        let file = TraceFile::rejoin(trace).ok();
        Self(file.and_then(|file| Lane::for_end(file, process).ok()).map(Mutex::new))
    }

    pub fn write(&self, end: End) {
        if let Some(lane) = &self.0 {
            lock(lane).fact(&Fact::End(end)).ok();
        }
    }
}

/// Shows what the shim has to say once, however many processes say it.
pub struct ShimRemarks {
    show: fn(&str),
    shown: HashSet<String>,
    /// Whether a process has said that it runs on unrecorded.
    pub has_loss: bool,
}

impl ShimRemarks {
    pub fn new(show: fn(&str)) -> Self {
        Self { show, shown: HashSet::new(), has_loss: false }
    }

    /// `kind` is [`REMARK`](cltape_settings::REMARK) or [`LOSS`]. Only the first loss is shown.
    pub fn add(&mut self, kind: u32, text: &[u8]) {
        let text = String::from_utf8_lossy(text);
        let is_new = match kind {
            LOSS => !mem::replace(&mut self.has_loss, true),
            _ => self.shown.insert(text.to_string()),
        };
        if is_new {
            (self.show)(&text);
        }
    }
}
