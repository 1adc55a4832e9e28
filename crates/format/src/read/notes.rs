//! The notes of a trace.

use super::Trace;
use super::trace::Chunk;
use crate::notes::Reference;
use crate::record::{Note, Record, RecordFrame};

impl Trace {
    /// Each note with its time. Those of one writer are in order, but writers are not merged.
    pub fn notes(&self) -> impl Iterator<Item = (u64, Note)> {
        self.note_chunks.iter().flat_map(|chunk| self.notes_in(chunk))
    }

    pub fn reference(&self) -> Option<Reference> {
        self.notes().find_map(|(_, note)| match note {
            Note::Reference(reference) => Some(reference),
            _ => None,
        })
    }

    fn notes_in(&self, chunk: &Chunk) -> impl Iterator<Item = (u64, Note)> {
        let mut payload = Vec::new();
        self.read_records(chunk, &mut payload);
        let (mut position, mut time) = (0, chunk.header.time);
        std::iter::from_fn(move || {
            while let mut rest @ [_, ..] = &payload[position..] {
                let frame = RecordFrame::split_off(&mut rest);
                position = payload.len() - rest.len();
                time = time.saturating_add(frame.as_ref().map_or(0, |frame| frame.elapsed));
                match frame.and_then(RecordFrame::decode) {
                    Some(Record::Note(note)) => return Some((time, *note)),
                    Some(_) => {}
                    None => {
                        self.note_damage(chunk);
                        position = payload.len();
                    }
                }
            }
            None
        })
    }
}
