//! A new trace, made of another's events as they are or changed.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Blocks, Lane, Notes, TraceFile};
use crate::read::{Event, EventKind, Trace};
use crate::record::{Fact, Note};
use crate::{Call, CallId, Data, Outcome, Value};

/// Events keep their processes, threads and times, and must come in their order. Any may be left
/// out. The data that they refer to is copied from the source, and nothing else is.
///
/// A call that is added needs an id of its own, which no call of the source has. It may have the
/// time of the event before it.
#[derive(Debug)]
pub struct Rewriter<'t> {
    source: &'t Trace,
    file: Arc<TraceFile>,
    /// By process and number, each with the thread that it is writing for.
    lanes: FxHashMap<u32, FxHashMap<u32, (Lane, u64)>>,
    blocks: Blocks,
    notes: Notes,
    /// The calls that could not keep their ids, for the facts that name them.
    moved: FxHashMap<CallId, CallId>,
}

impl<'t> Rewriter<'t> {
    /// It overwrites whatever is at `path`.
    pub fn create(path: &Path, source: &'t Trace) -> io::Result<Self> {
        let file = TraceFile::create_like(path, source)?;
        let (blocks, notes) = (Blocks::new(Arc::clone(&file), 0), Notes::new(Arc::clone(&file)));
        let (lanes, moved) = Default::default();
        Ok(Self { source, file, lanes, blocks, notes, moved })
    }

    /// Stores new data, for an event to refer to.
    pub fn store<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Data> {
        self.blocks.store(pieces)
    }

    /// A call is given twice, at its entry and at its exit.
    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        match &event.kind {
            EventKind::Enter(call) => self.enter(event, call),
            EventKind::Exit(call) => {
                let Some(returned) = call.returned() else { return Ok(()) };
                returned.outputs.iter().try_for_each(|(_, value)| self.copy_value(value))?;
                self.lane(event)?.exit_at(returned, event.time)
            }
            EventKind::Fact(fact) => {
                let mut fact = Fact::clone(fact);
                fact.data().into_iter().try_for_each(|data| self.copy_from(self.source, data))?;
                if let Some(call) = fact.call_mut() {
                    *call = self.id_of(*call);
                }
                self.lane(event)?.fact_at(&fact, event.time)
            }
            EventKind::Ended(end) => {
                self.lane(event)?.fact_at(&Fact::End(*end), event.time)?;
                self.lanes.remove(&event.process);
                Ok(())
            }
        }
    }

    /// The id that a call has in the new trace.
    pub fn id_of(&self, call: CallId) -> CallId {
        self.moved.get(&call).copied().unwrap_or(call)
    }

    pub fn note(&mut self, time: u64, note: &Note) -> io::Result<()> {
        if time < self.notes.latest() {
            self.notes = Notes::new(Arc::clone(&self.file));
        }
        self.notes.write_at(note, time)
    }

    /// A copy of what was not whole must not pass for whole.
    pub fn finish(self) {
        if let Some(flaw) = self.source.flaws().first() {
            self.file.mark_stopped(flaw.in_a_copy());
        }
    }

    fn enter(&mut self, event: &Event, call: &Call) -> io::Result<()> {
        call.values.iter().try_for_each(|value| self.copy_value(value))?;
        let mut apart;
        let lane = if call.outcome == Outcome::Lost {
            // Only at the end of a lane does an entry without an exit read as lost.
            apart = Lane::new(Arc::clone(&self.file), event.process);
            apart.thread_at(event.thread, event.time.saturating_sub(1))?;
            &mut apart
        } else {
            self.lane(event)?
        };
        let id = lane.enter_at(call.args(), event.time)?;
        call.stack.map_or(Ok(()), |stack| lane.caller(stack))?;
        if id != call.id {
            self.moved.insert(call.id, id);
        }
        Ok(())
    }

    fn lane(&mut self, event: &Event) -> io::Result<&mut Lane> {
        let new = || (Lane::numbered(Arc::clone(&self.file), event.process, event.lane), 0);
        let (lane, thread) =
            self.lanes.entry(event.process).or_default().entry(event.lane).or_insert_with(new);
        if std::mem::replace(thread, event.thread) != event.thread {
            lane.thread_at(event.thread, event.time.saturating_sub(1))?;
        }
        Ok(lane)
    }

    fn copy_value(&self, value: &Value) -> io::Result<()> {
        value.list().iter().try_for_each(|value| self.copy_value(value))?;
        value.data().map_or(Ok(()), |data| self.copy_from(self.source, data))
    }

    /// What that trace lacks stays missing.
    pub fn copy_from(&self, source: &Trace, data: &Data) -> io::Result<()> {
        for (index, hash) in (0..).map_while(|index| Some((index, data.block(index)?))) {
            self.blocks.add_once(hash, || source.read_block(data, index).ok())?;
        }
        Ok(())
    }
}
