//! Replaces what the program read back, and so what a replay expects.

use std::io;

use cltape_format::CallId;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::{Fact, Note};

use crate::{Edit, Sink};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResultId {
    /// What this read or map delivered.
    Done(CallId),
    /// The snapshot of shared memory with this time.
    Seen(u64),
}

/// Gives the bytes that a run of the trace has read, where it has them.
pub type Fetch<'a> = &'a dyn Fn(ResultId) -> io::Result<Option<Vec<u8>>>;

/// A result that `fetch` does not have is left out.
pub struct NewResults<'a> {
    pub fetch: Fetch<'a>,
    /// Whether reads whose results the trace lacks get them too.
    pub fills_gaps: bool,
    pub notes: Vec<Note>,
}

impl Edit for NewResults<'_> {
    fn event(&mut self, mut event: Event, out: &mut Sink<'_>) -> io::Result<()> {
        let store = |id| (self.fetch)(id)?.map(|bytes| out.store([&bytes[..]])).transpose();
        if let EventKind::Fact(fact) = &mut event.kind {
            match &mut **fact {
                Fact::Done(done) if done.data.is_some() || self.fills_gaps => {
                    done.data = store(ResultId::Done(done.call))?;
                }
                Fact::Seen(seen) => match store(ResultId::Seen(event.time))? {
                    Some(data) => seen.data = data,
                    None => return Ok(()),
                },
                _ => {}
            }
        }
        out.write(event).map(drop)
    }

    fn new_notes(&self) -> &[Note] {
        &self.notes
    }
}
