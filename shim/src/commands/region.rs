//! Memory that the host and a device both touch without calls: fine-grained SVM, host and shared
//! USM, a `host_ptr` that the device works in, and a mapping that stays while kernels run.
//!
//! Whatever changes in it while no command uses it was written by the host, and is recorded before
//! the next command. While a command does, the two cannot be told apart.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use cltape_format::facts::Snapshot;
use cltape_format::layout::Layout;
use cltape_format::locks::lock;
use cltape_format::record::Fact;
use cltape_format::{BLOCK_SIZE, Data, ObjectId};

use crate::memory;
use crate::session::Session;

pub struct Region {
    /// The object whose `host_ptr` this is.
    mem: Option<ObjectId>,
    range: Range<u64>,
    /// Whether the program reads its results here, so that they are read-backs.
    holds_results: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The digest of each block, as replay will have it. Empty before the first look.
    digests: Vec<u64>,
    /// The commands that may be using it.
    users: usize,
    is_gone: bool,
    /// How many looks in a row have found that the host wrote nothing.
    idle_looks: u64,
}

/// Memory that the host may not write, or that a kernel may not reach, by the specification, is
/// watched for the sake of programs that do so anyway. Those do it from the start, so the watch
/// ends once it has found nothing this often and over this many bytes.
const PATIENCE: (u64, u64) = (3, 64 << 20);

impl Region {
    pub fn shared(range: Range<u64>) -> Arc<Self> {
        Arc::new(Self { mem: None, range, holds_results: true, state: Mutex::default() })
    }

    pub fn mapped(range: Range<u64>) -> Arc<Self> {
        Arc::new(Self { mem: None, range, holds_results: false, state: Mutex::default() })
    }

    /// Its present contents are in the trace, with the call that creates `mem`.
    pub fn host_memory(mem: ObjectId, range: Range<u64>) -> Arc<Self> {
        let region = Self { mem: Some(mem), range, holds_results: false, state: Mutex::default() };
        lock(&region.state).digests = region.digests();
        Arc::new(region)
    }

    /// Records what the host has written, unless a command may be writing too.
    pub fn record_stores(&self, session: &Session) {
        let mut state = lock(&self.state);
        if state.users > 0 || state.is_gone {
            return;
        }
        let now = self.digests();
        let changed: Vec<_> = now
            .iter()
            .enumerate()
            .map(|(at, digest)| state.digests.get(at) != Some(digest))
            .collect();
        let mut start = self.range.start;
        for blocks in changed.chunk_by(|a, b| a == b) {
            let end = self.range.end.min(start + (blocks.len() * BLOCK_SIZE) as u64);
            if blocks[0] {
                self.snapshot(session, start..end, Fact::Stored);
            }
            start = end;
        }
        state.idle_looks = if changed.contains(&true) { 0 } else { state.idle_looks + 1 };
        state.digests = now;
    }

    pub fn seems_left_alone(&self) -> bool {
        let looks = lock(&self.state).idle_looks;
        looks >= PATIENCE.0 && looks.saturating_mul(self.range.end - self.range.start) >= PATIENCE.1
    }

    pub fn begin_use(&self) {
        lock(&self.state).users += 1;
    }

    /// The command was refused, and has not touched it.
    pub fn cancel_use(&self) {
        lock(&self.state).users -= 1;
    }

    pub fn end_use(&self, session: &Session) {
        let mut state = lock(&self.state);
        state.users -= 1;
        if state.users == 0 && !state.is_gone {
            state.digests = self.digests();
            if self.holds_results {
                self.snapshot(session, self.range.clone(), Fact::Seen);
            }
        }
    }

    /// It is about to be freed or unmapped.
    pub fn close(&self) {
        lock(&self.state).is_gone = true;
    }

    fn digests(&self) -> Vec<u64> {
        let bytes = memory::bulk(self.range.start, self.range.end - self.range.start);
        bytes.unwrap_or_default().chunks(BLOCK_SIZE).map(|block| Data::of(block).digest()).collect()
    }

    fn snapshot(&self, session: &Session, range: Range<u64>, fact: fn(Snapshot) -> Fact) {
        let layout = Layout::linear(range.start, range.end - range.start);
        if let Some(data) = layout.and_then(|layout| session.store_contents(layout)) {
            session.note(fact(Snapshot { mem: self.mem, address: range.start, data }));
        }
    }
}
