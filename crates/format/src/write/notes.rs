//! The notes of one writer.

use std::io;
use std::sync::Arc;

use super::TraceFile;
use super::chunks::Chunks;
use super::room::Purpose;
use crate::container::NOTES;
use crate::record::Note;

const CHUNK_LIMIT: u64 = 64 << 10;

/// It takes no room in the file until the first note.
#[derive(Debug)]
pub struct Notes(Chunks);

impl Notes {
    pub fn new(file: Arc<TraceFile>) -> Self {
        Self::of_process(file, 0)
    }

    /// A recorded process's own. A ring drops them with the present segment.
    pub fn of_process(file: Arc<TraceFile>, process: u32) -> Self {
        let (lane, owner) = (file.add_lane(), file.ring().map_or(0, |_| process));
        Self(Chunks::new(file, NOTES, owner, lane, CHUNK_LIMIT))
    }

    /// The same for notes that calls of any later segment may need.
    pub fn lasting(file: Arc<TraceFile>, process: u32) -> Self {
        let mut notes = Self::of_process(file, process);
        notes.0.make_lasting();
        notes
    }

    /// For what is added once the program has ended. It may use the room that recording has left.
    pub fn closing(file: Arc<TraceFile>) -> Self {
        let mut notes = Self::new(file);
        notes.0.purpose = Purpose::Closing;
        notes
    }

    /// The time of the last note.
    pub(super) fn latest(&self) -> u64 {
        self.0.time
    }

    pub fn write(&mut self, note: &Note) -> io::Result<()> {
        self.write_at(note, self.0.file.now())
    }

    /// Writes of an earlier moment, which must not be before the last note.
    pub(crate) fn write_at(&mut self, note: &Note, time: u64) -> io::Result<()> {
        self.0.append(note.tag(), time, |body| note.encode(body))
    }
}
