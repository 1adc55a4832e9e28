//! The bytes of devices' memory that a trace holds itself: what was uploaded, or read back.

use std::ops::Range;

use cltape_format::api::{Action, Work};
use cltape_format::read::{MissingData, Trace};
use cltape_format::record::Fact;
use cltape_format::{CallId, Data};
use cltape_model::{Access, Allocation, Command, Effect, Mode, Process};
use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::uploads::{linear, upload_of};
use crate::{MemoryRange, Upload};

/// It follows the commands in the order in which they can run.
#[derive(Debug, Clone, Default)]
pub struct KnownContents {
    /// By the call that made the allocation.
    allocations: FxHashMap<u64, KnownBytes>,
    /// The reads whose results are still to come, each with its allocation, the count of `writes`
    /// to that by then, and its bytes there.
    reads: FxHashMap<CallId, (u64, u64, Range<u64>)>,
    /// The commands that may be filling the source of an upload.
    filling_host: FxHashSet<CallId>,
    /// Whether it stays at one moment. It still learns from reads of what has not changed since.
    is_frozen: bool,
}

#[derive(Debug, Clone, Default)]
struct KnownBytes {
    /// Each with the offset at which its data starts.
    pieces: RangeMap<u64, (u64, Data)>,
    /// How many commands and stores have written to it.
    writes: u64,
    /// Whether it was written after the frozen moment.
    has_moved_on: bool,
}

impl KnownContents {
    pub(crate) fn frozen(&self) -> Self {
        Self { is_frozen: true, ..self.clone() }
    }

    /// Whether nothing has given the allocation any contents.
    pub fn is_fresh(&self, allocation: &Allocation) -> bool {
        self.allocations.get(&allocation.call.number).is_some_and(|known| known.writes == 0)
    }

    /// `None` unless the trace holds all of the range.
    pub fn get(&self, range: &MemoryRange, trace: &Trace) -> Result<Option<Upload>, MissingData> {
        let (known, wanted) = (self.allocations.get(&range.allocation.call.number), &range.bytes);
        let Some(known) = known.filter(|known| known.pieces.gaps(wanted).next().is_none()) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        for (part, (start, data)) in known.pieces.overlapping(wanted) {
            if part == wanted && (*start..start + data.len()) == *wanted {
                return Ok(Some(Upload::Recorded(data.clone())));
            }
            let [from, to] = [part.start.max(wanted.start), part.end.min(wanted.end)];
            bytes.extend(&trace.read(data)?[(from - start) as usize..(to - start) as usize]);
        }
        Ok(Some(Upload::Bytes(bytes)))
    }

    /// The same for several ranges.
    pub fn all(&self, ranges: &[MemoryRange], trace: &Trace) -> Option<Vec<Upload>> {
        ranges.iter().map(|range| self.get(range, trace).ok()?).collect()
    }

    /// For a command that is ready, `writes` has the accesses that may write. `is_prompt` says that
    /// no user event has held it, so its source is as recorded.
    pub(crate) fn follow(&mut self, effect: &Effect, writes: &[&Access], is_prompt: bool) {
        match effect {
            Effect::Requested(allocation) if allocation.is_granted() && !self.is_frozen => {
                let known = self.allocations.entry(allocation.call.number).or_default();
                if allocation.has_contents() {
                    known.write(0..allocation.size.unwrap_or(0), upload_of(&allocation.call));
                }
            }
            Effect::Freed(allocation) if !self.is_frozen => {
                self.allocations.remove(&allocation.call.number);
            }
            Effect::Ready(command) => {
                let source = upload_of(&command.call).filter(|_| is_prompt);
                let source = source.filter(|_| self.filling_host.is_empty());
                for access in writes {
                    match access.allocation() {
                        Some(allocation) => self.write(allocation, access.layout.extent(), source),
                        None => drop(self.filling_host.insert(command.call.id)),
                    }
                }
                for (allocation, access) in command.allocations() {
                    self.expect_read(command, allocation, access);
                }
            }
            Effect::Completed(command) => drop(self.filling_host.remove(&command.call.id)),
            _ => {}
        }
    }

    pub(crate) fn learn(&mut self, fact: &Fact, process: &Process) {
        match fact {
            Fact::Done(done) => {
                if let Some((allocation, writes, bytes)) = self.reads.remove(&done.call)
                    && let Some(known) = self.allocations.get_mut(&allocation)
                    && known.writes == writes
                {
                    known.put(bytes, done.data.as_ref());
                }
            }
            Fact::Stored(snapshot) => {
                if let Some((allocation, layout)) = process.shown_by(snapshot) {
                    self.write(&allocation, layout.extent(), Some(&snapshot.data));
                }
            }
            _ => {}
        }
    }

    fn expect_read(&mut self, command: &Command, allocation: &Allocation, access: &Access) {
        if shows_host(command, access)
            && let Some(bytes) = linear(access.layout)
            && let Some(known) = self.allocations.get(&allocation.call.number)
            && !known.has_moved_on
        {
            self.reads.insert(command.call.id, (allocation.call.number, known.writes, bytes));
        }
    }

    fn write(&mut self, allocation: &Allocation, bytes: Range<u64>, data: Option<&Data>) {
        match self.allocations.get_mut(&allocation.call.number) {
            Some(known) if self.is_frozen => known.has_moved_on = true,
            Some(known) => known.write(bytes, data),
            None => {}
        }
    }
}

impl KnownBytes {
    fn write(&mut self, bytes: Range<u64>, data: Option<&Data>) {
        self.writes += 1;
        if !bytes.is_empty() {
            self.pieces.remove(bytes.clone());
        }
        self.put(bytes, data);
    }

    /// The data of a layout with gaps is shorter than its extent, and is left out.
    fn put(&mut self, bytes: Range<u64>, data: Option<&Data>) {
        if let Some(data) = data.filter(|it| !it.is_empty() && it.len() == bytes.end - bytes.start)
        {
            self.pieces.insert(bytes.clone(), (bytes.start, data.clone()));
        }
    }
}

/// Whether the trace will say what an access has read.
fn shows_host(command: &Command, access: &Access) -> bool {
    let is_in_place = access.allocation().is_some_and(|it| it.is_shared());
    access.mode == Mode::Read
        && match command.call.action() {
            Action::Enqueue(Work::Copy(..)) => command.allocations().count() == 1,
            // A pending command may still change shared memory before the host sees it.
            Action::Enqueue(Work::Map(_)) => !is_in_place || command.call.args().is_blocking(),
            _ => false,
        }
}
