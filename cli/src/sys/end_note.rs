//! The place in a trace where `record` writes how a process has ended.

use std::path::Path;
use std::sync::Mutex;

use cltape_format::facts::End;
use cltape_format::locks::lock;
use cltape_format::record::Fact;
use cltape_format::write::{Lane, TraceFile};

/// It is taken when the process joins, since the disk may be full by the time of its end.
#[derive(Debug)]
pub(super) struct EndNote(Option<Mutex<Lane>>);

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
