//! Where pending reads and maps put their bytes, and which of them can be compared.
//!
//! The recording saw a read's bytes only when the program learnt of its end. If another read has
//! landed on them by then, or the memory is gone, there is nothing to compare with.

use std::ops::Range;

use cltape_format::api::Work;
use cltape_format::layout::{Layout, overlap};
use cltape_format::{CallId, ObjectId};
use cltape_model::Command;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

/// Addresses are the recorded ones.
#[derive(Debug, Default)]
pub struct PendingReads {
    /// The last read or map that is to fill each address.
    latest: RangeMap<u64, CallId>,
    /// Each with its queue, if that runs in order.
    comparable: FxHashMap<CallId, Option<ObjectId>>,
    /// The comparable ones that later maps hide in `latest`, each with the hull of what is hidden.
    hidden: FxHashMap<CallId, Range<u64>>,
}

impl PendingReads {
    /// Notes a read or a map.
    pub fn expect(&mut self, command: &Command, layout: Layout) {
        let (id, queue) = (command.call.id, command.queue.filter(|_| command.in_order));
        let mut is_comparable = true;
        for run in layout.coarsened().runs() {
            // A map shows the bytes that are there, and overwrites nothing.
            if matches!(command.work, Work::Map(_)) {
                self.hide(&run);
            } else {
                for earlier in self.within(&run) {
                    let earlier_queue = self.comparable.get(&earlier);
                    is_comparable &=
                        queue.is_some() && earlier_queue.is_none_or(|&other| other == queue);
                    self.spoil(earlier);
                }
            }
            self.latest.insert(run, id);
        }
        if is_comparable {
            self.comparable.insert(id, queue);
        }
    }

    /// A read is done. Returns whether it can be compared.
    pub fn land(&mut self, id: CallId, layout: Layout) -> bool {
        let all = layout.coarsened().runs().flat_map(|run| self.latest.overlapping(run));
        let own: Vec<_> =
            all.filter(|(_, read)| **read == id).map(|(run, _)| run.clone()).collect();
        own.into_iter().for_each(|run| self.latest.remove(run));
        let is_comparable = self.comparable.contains_key(&id);
        self.spoil(id);
        is_comparable
    }

    /// The read still lands, but is not to be compared.
    fn spoil(&mut self, id: CallId) {
        self.comparable.remove(&id);
        self.hidden.remove(&id);
    }

    /// The same for those of a range that land in memory which is going away.
    pub fn spoil_within(&mut self, range: &Range<u64>, lands_there: impl Fn(CallId) -> bool) {
        self.within(range).into_iter().filter(|&id| lands_there(id)).for_each(|id| self.spoil(id));
    }

    /// Whether any read is still to fill one of these bytes.
    pub fn touch(&self, layout: Layout) -> bool {
        self.latest.overlaps(&layout.extent())
            && layout.coarsened().runs().any(|run| self.latest.overlaps(&run))
    }

    /// The parts of `range` that no read is to fill.
    pub fn gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        self.latest.gaps(range).collect()
    }

    fn within(&self, range: &Range<u64>) -> Vec<CallId> {
        let hidden = self.hidden.iter().filter(|(_, hull)| overlap(hull, range)).map(|(&id, _)| id);
        self.latest.overlapping(range).map(|(_, &id)| id).chain(hidden).collect()
    }

    fn hide(&mut self, range: &Range<u64>) {
        for (part, id) in self.latest.overlapping(range) {
            if self.comparable.contains_key(id) {
                let hull = self.hidden.entry(*id).or_insert_with(|| part.clone());
                *hull = hull.start.min(part.start)..hull.end.max(part.end);
            }
        }
    }
}
