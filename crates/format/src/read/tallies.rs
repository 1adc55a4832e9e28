//! The polls that a thread was still repeating at its lane's end, as the records that they stand for.

use super::Trace;
use super::trace::Chunk;
use crate::container::{ChunkHeader, u64_at};
use crate::record::{self, Fact, Record, RecordFrame};
use crate::tally::{self, Tally};
use crate::{Encoder, Return};

impl Trace {
    /// They are read once, so that each pass over a live trace finds the same calls.
    pub(super) fn find_tallies(&mut self) {
        let last_chunks = self.lanes.values().filter_map(|chunks| chunks.last());
        let found = last_chunks.filter_map(|it| Some((it.header.offset, self.tallies_in(it)?)));
        self.tallies = found.collect();
    }

    fn tallies_in(&self, chunk: &Chunk) -> Option<Vec<Tally>> {
        let end = chunk.header.offset + u64::from(chunk.header.size);
        let unused = chunk.header.size as usize - ChunkHeader::SIZE - chunk.len as usize;
        let last_bytes = |count| {
            let mut bytes = vec![0; Some(tally::room_for(count)).filter(|&len| len <= unused)?];
            let offset = end - bytes.len() as u64;
            self.read_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let head = last_bytes(0).filter(|head| u64_at(head, 8) == tally::MAGIC)?;
        let count = Some(u64_at(&head, 0)).filter(|&count| count <= tally::MOST as u64)?;
        let bytes = last_bytes(count as usize)?;
        let words = |bytes| std::array::from_fn(|index| u64_at(bytes, 8 * index));
        let mut tallies: Vec<_> =
            bytes.chunks_exact(8 * tally::WORDS).map(words).map(Tally::from_words).collect();
        tallies.sort_by_key(|tally| tally.last);
        Some(tallies)
    }
}

/// Adds a fact for each count, and the entry of the repeat that never returned.
pub(super) fn append(header: &ChunkHeader, tallies: &[Tally], payload: &mut Vec<u8>) {
    // For each tally: the function, the entry's body and the status.
    let (mut calls, mut open) = (vec![None; tallies.len()], None);
    let (mut rest, mut time) = (&payload[..], header.time);
    while let Some(frame) = RecordFrame::split_off(&mut rest) {
        time = time.saturating_add(frame.elapsed);
        let (body, place) = (frame.body, tallies.iter().position(|tally| tally.call == time));
        match frame.decode() {
            Some(Record::Enter(function, _)) => open = place.map(|place| (place, function, body)),
            Some(Record::Exit(exit)) => {
                let mut returned = Return::default();
                if let (Some((place, function, body)), Some(())) =
                    (open.take(), exit.exit(&mut returned))
                {
                    calls[place] = Some((function, body, returned.status));
                }
            }
            _ => {}
        }
    }
    let (mut added, mut frame) = (Vec::new(), Encoder::default());
    let mut add = |tag, at: u64, body: &dyn Fn(&mut Encoder)| {
        let elapsed = at.saturating_sub(time).max(1);
        frame.frame(tag, elapsed, body);
        time = time.saturating_add(elapsed);
        added.extend_from_slice(&frame.0);
    };
    let known = || tallies.iter().zip(&calls).filter_map(|(tally, call)| Some((tally, (*call)?)));
    for (tally, (function, _, status)) in known() {
        if let Some(fact) = tally.fact(header.lane, function.0, status).map(Fact::Repeated) {
            add(fact.tag(), tally.last, &|body| fact.encode(body));
        }
    }
    if let Some((tally, (_, entry, _))) = known().find(|(tally, _)| tally.is_in_call) {
        add(record::ENTER, tally.entered, &|body| body.0.extend_from_slice(entry));
    }
    payload.extend(added);
}
