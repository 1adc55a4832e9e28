//! Edits from one trace to another.
//!
//! An [`Edit`] sees each event once, in order, and keeps only what is alive. Its result is an
//! ordinary trace, so whatever replays, analyzes or exports that needs to know nothing of edits.
//!
//! | Edit | Does |
//! |---|---|
//! | [`Subset`] | drops and simplifies calls, and adds reads, uploads and waits |
//! | [`Cut`] | keeps a range of calls, with the [`MemoryState`] before it |
//! | [`Probe`] | ends a trace at a [`Moment`], and reads memory there |
//! | [`NewCode`] | replaces sources and build options |
//! | [`NewResults`] | replaces what the program read back |

mod added;
mod code;
mod cut;
mod known;
mod moment;
mod prerequisites;
mod results;
mod selection;
mod state;
mod subset;
pub mod uploads;

use std::io;
use std::mem::discriminant;
use std::path::Path;
use std::rc::Rc;

use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Note;
use cltape_format::write::Rewriter;
use cltape_format::{Call, CallId};
use derive_more::Deref;
use rustc_hash::FxHashMap;
use tempfile::{NamedTempFile, TempPath};

pub use added::{AddedCall, HOST_ADDRESS, MemoryRange, Upload, added_id, arguments};
pub use code::{NewCode, NewSource, source_arguments};
pub use cut::{Cut, only_waits};
pub use known::KnownContents;
pub use moment::{Moment, Probe};
pub use prerequisites::Prerequisites;
pub use results::{Fetch, NewResults, ResultId};
pub use selection::{Everything, ProcessEnd, Selection, Treatment, has_died};
pub use state::{MemoryState, WrittenMemory};
pub use subset::Subset;

pub trait Edit {
    /// Writes what takes the place of an event: nothing, or any number of events.
    fn event(&mut self, event: Event, out: &mut Sink<'_>) -> io::Result<()>;

    /// What takes the place of a note. Notes come after all events.
    fn note(&mut self, note: Note) -> Option<Note> {
        Some(note)
    }

    /// They replace all notes of their kinds.
    fn new_notes(&self) -> &[Note] {
        &[]
    }
}

/// Writes the edited trace over whatever is at `path`.
pub fn apply(trace: &Trace, edit: &mut dyn Edit, path: &Path) -> io::Result<()> {
    let mut out = Sink { rewriter: Rewriter::create(path, trace)?, open: FxHashMap::default() };
    trace.events().try_for_each(|event| edit.event(event, &mut out))?;
    for (time, note) in trace.notes() {
        if !edit.new_notes().iter().any(|new| discriminant(new) == discriminant(&note))
            && let Some(note) = edit.note(note)
        {
            out.rewriter.note(time, &note)?;
        }
    }
    edit.new_notes().iter().try_for_each(|note| out.rewriter.note(0, note))?;
    out.rewriter.finish();
    Ok(())
}

/// The trace that an edit is writing.
#[derive(Deref)]
pub struct Sink<'t> {
    /// It stores new data, and knows the ids that calls have got.
    #[deref]
    rewriter: Rewriter<'t>,
    /// The calls that have not returned, as they were written.
    open: FxHashMap<CallId, Rc<Call>>,
}

impl Sink<'_> {
    /// A call is changed or dropped at its entry, and its exit follows suit. Returns the event as
    /// it was written, if it was.
    pub fn write(&mut self, mut event: Event) -> io::Result<Option<Event>> {
        match &mut event.kind {
            EventKind::Enter(call) => drop(self.open.insert(call.id, Rc::clone(call))),
            EventKind::Exit(call) => match self.open.remove(&call.id) {
                Some(entered) => *call = entered,
                None => return Ok(None),
            },
            EventKind::Fact(_) | EventKind::Ended(_) => {}
        }
        self.rewriter.write(&event)?;
        Ok(Some(event))
    }
}

/// An edited trace in a temporary file, which lasts as long as this does.
pub struct Edited {
    pub trace: Trace,
    pub file: TempPath,
}

impl Edited {
    pub fn new(trace: &Trace, edit: &mut dyn Edit) -> io::Result<Self> {
        let file = NamedTempFile::with_prefix("cltape-edit-")?.into_temp_path();
        apply(trace, edit, &file)?;
        Ok(Self { trace: Trace::open(&file).map_err(io::Error::other)?, file })
    }
}
