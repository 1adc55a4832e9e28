//! Chunks that have vanished whole, which no checksum shows.
//!
//! A page of zeros is also what a writer leaves that dies before it begins its chunk. The header's
//! count of chunks tells the two apart. A trace without that count is judged by its processes' ends.

use std::collections::{HashMap, HashSet};

use super::trace::Chunk;
use super::{EventKind, Flaw, Trace};
use crate::container::{PAGE, counter, u64_at};

impl Trace {
    /// `page` is the header, and `blank` has the offsets of the pages that belong to no chunk.
    pub(super) fn find_losses(&self, page: &[u8], blank: &[u64]) {
        let explains = |flaw: &Flaw| matches!(flaw, Flaw::Cut { .. } | Flaw::Damaged { .. });
        if self.header.is_packed || self.flaws().iter().any(explains) {
            return;
        }
        let counted = page.get(counter::CHUNKS..counter::CHUNKS + 8).map(|word| u64_at(word, 0));
        let (used, empty): (Vec<&Chunk>, Vec<_>) = self.chunks().partition(|chunk| chunk.len > 0);
        let is_lost = match counted.and_then(|counted| counted.checked_sub(1)) {
            Some(chunks) => (used.len() as u64) < chunks,
            None => self.has_unexplained(blank, page),
        };
        if is_lost {
            let emptied = empty.first().map(|chunk| chunk.header.offset);
            self.note(Flaw::Erased { offset: blank.first().copied().or(emptied).unwrap_or(0) });
        }
    }

    fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        let others = [&self.block_chunks, &self.note_chunks, &self.unknown_chunks];
        self.lanes.values().chain(others).flatten()
    }

    fn has_unexplained(&self, blank: &[u64], page: &[u8]) -> bool {
        let allocated = u64_at(page, counter::ALLOCATED);
        if blank.first().is_none_or(|&first| first >= allocated) {
            return false;
        }
        // A writer raises the length only an instant before it begins the chunk that ends there.
        let lacks_tail = blank.contains(&((allocated - 1) / PAGE * PAGE));
        // One that stops recording leaves its last claim unused.
        let has_stopped = !self.flaws().is_empty();
        self.has_gap_in_a_lane()
            || lacks_tail
            || !has_stopped && self.have_all_exited(u64_at(page, counter::PROCESSES))
    }

    fn has_gap_in_a_lane(&self) -> bool {
        let mut lengths = HashMap::new();
        self.chunks().any(|Chunk { header, .. }| {
            let length = lengths.entry((header.kind, header.lane)).or_insert(0);
            std::mem::replace(length, header.sequence.wrapping_add(1)) != header.sequence
        })
    }

    /// Whether each process has exited, and had no second thread in OpenCL for that to cut off.
    fn have_all_exited(&self, processes: u64) -> bool {
        let (mut lanes, mut exited) = (HashSet::new(), 0);
        for event in self.events() {
            match event.kind {
                EventKind::Enter(_) => _ = lanes.insert((event.process, event.lane)),
                EventKind::Ended(end) => exited += u64::from(end.exit_code.is_some()),
                _ => {}
            }
        }
        let callers: HashSet<_> = lanes.iter().map(|(process, _)| process).collect();
        exited == processes && callers.len() == lanes.len()
    }
}
