//! Compares what reads and maps deliver with the recording, and keeps what differs for the judge.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::Path;

use cltape_format::api::abi::word;
use cltape_format::facts::{Done, Snapshot};
use cltape_format::layout::{Layout, overlap};
use cltape_format::write::{Blocks, TraceFile};
use cltape_format::{CallId, Data, RunId};
use cltape_model::{Command, Mode};

use super::host::Bytes;
use super::pointers::Flight;
use super::{Player, Result};
use crate::Landings;
use crate::job::{Halt, Message, Piece, Task};

pub struct ReadBacks {
    pub landings: Landings,
    /// The reads that are done, until the trace says what they had delivered.
    delivered: HashMap<CallId, Flight>,
    /// The allocations that a command wrote which had failed in the recording, and those that
    /// were computed from them, by the calls that made them.
    strayed: HashSet<u64>,
    blocks: Blocks,
}

impl ReadBacks {
    pub fn open(store: &Path) -> io::Result<Self> {
        let file = TraceFile::open(store, RunId::random()).map_err(io::Error::other)?;
        let process = file.add_process();
        Ok(Self {
            landings: Landings::default(),
            delivered: HashMap::new(),
            strayed: HashSet::new(),
            blocks: Blocks::new(file, process),
        })
    }
}

impl Player<'_> {
    pub(super) fn expect_read(&mut self, command: &Command, recorded: Layout, in_order: bool) {
        let reads = &mut self.read_backs;
        if reads.landings.expect(command, recorded, in_order) && reads.is_strayed(command) {
            reads.landings.spoil(command.call.id);
        }
    }

    /// The memory that these reads land in is going away.
    pub(super) fn forget_reads_into(&mut self, range: &Range<u64>) {
        let reads = &mut self.read_backs;
        reads.landings.spoil_within(range);
        let lands_there = |flight: &Flight| {
            flight.destination.is_some_and(|(recorded, _)| overlap(&recorded.extent(), range))
        };
        reads.delivered.retain(|_, flight| !lands_there(flight));
    }

    /// A command that used the player's memory is done.
    pub(super) fn land(&mut self, id: CallId) {
        let Some(flight) = self.commands.in_flight.remove(&id) else { return };
        let (reads, Some((recorded, _))) = (&mut self.read_backs, flight.destination) else {
            return;
        };
        if reads.landings.land(id, recorded) {
            reads.delivered.insert(id, flight);
        }
    }

    /// A command was ended by a user event, and may or may not have run.
    pub(super) fn abort(&mut self, id: CallId) {
        self.read_backs.landings.spoil(id);
        // No wait tells when the driver is done with its memory.
        if let Some(flight) = self.commands.in_flight.get_mut(&id) {
            flight.leak();
        }
        self.land(id);
    }

    /// A command that had failed and now runs leaves results that the recording never had.
    pub(super) fn follow_stray_writes(&mut self, command: &Command) {
        let reads = &mut self.read_backs;
        if command.call.error().is_none() && !reads.is_strayed(command) {
            return;
        }
        let written = command.accesses.iter().filter(|a| a.mode.writes());
        reads.strayed.extend(written.filter_map(|access| Some(access.allocation()?.call.number)));
        if !reads.strayed.is_empty() {
            self.log.note(
                "a command that had failed ran here, so what follows from it is not compared",
            );
        }
    }

    pub(super) fn check_delivery(&mut self, done: &Done) -> Result {
        let flight = self.read_backs.delivered.remove(&done.call);
        let (piece, is_wanted) = (Piece::Delivery(done.call), !self.job.task.inspects());
        match (
            flight.as_ref().and_then(|flight| flight.destination).filter(|_| is_wanted),
            &done.data,
        ) {
            (Some((_, here)), Some(recorded)) => self.check(piece, here, recorded).map(drop),
            (Some((_, here)), None) if self.keeps_all() => {
                let mut bytes: Vec<_> = here.runs().flatten().copied().collect();
                self.memory.shared.to_recorded(&mut bytes);
                self.keep(piece, [&bytes[..]])
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_snapshot(&mut self, time: u64, snapshot: &Snapshot) -> Result {
        if !self.read_backs.strayed.is_empty() || self.job.task.inspects() {
            return Ok(());
        }
        let exposed = self.process().and_then(|process| process.exposed_by(snapshot));
        let fetched = exposed.as_ref().and_then(|exposed| self.fetch(exposed));
        let here = match (&fetched, exposed.is_some() || snapshot.mem.is_some()) {
            (Some(bytes), _) => Layout::linear(word(bytes.as_ptr()), bytes.len() as u64)
                // SAFETY: the bytes outlive the comparison.
                .map(|layout| unsafe { Bytes::new(layout) }),
            (None, true) => None,
            (None, false) => Layout::linear(snapshot.address, snapshot.data.len())
                .and_then(|at| self.locate_for_host(at)),
        };
        let Some(here) = here else { return Ok(()) };
        if snapshot.tentative && Data::gather(here.runs(), |_, _| {}) != snapshot.data {
            return Ok(());
        }
        if !self.check(Piece::Snapshot(time), here, &snapshot.data)? {
            self.log.note(
                "shared memory is not bit for bit as recorded; if the host wrote to an allocation \
                 while a command on it was pending, the trace lacks that write",
            );
        }
        Ok(())
    }

    /// Returns whether the bytes are the recorded ones.
    fn check(&self, piece: Piece, here: Bytes, recorded: &Data) -> Result<bool> {
        if here.layout().bytes() != recorded.len() {
            return Err(Halt::incomplete(super::host::WRONG_SIZE));
        }
        let mut relocated = Vec::new();
        let mut is_exact = Data::gather(here.runs(), |_, _| {}) == *recorded;
        if !is_exact && !self.memory.shared.is_empty() {
            relocated = here.runs().flatten().copied().collect();
            is_exact =
                self.memory.shared.to_recorded(&mut relocated) && Data::of(&relocated) == *recorded;
        }
        self.seat.exact.add(is_exact.into());
        match (is_exact, relocated.is_empty()) {
            (true, _) if !self.keeps_all() => {}
            (_, true) => self.keep(piece, here.runs())?,
            (_, false) => self.keep(piece, [&relocated[..]])?,
        }
        Ok(is_exact)
    }

    fn keeps_all(&self) -> bool {
        matches!(self.job.task, Task::Replay { keep_all: true, .. })
    }

    /// Keeps bytes for the supervisor.
    pub(super) fn keep<'b>(
        &self,
        piece: Piece,
        bytes: impl IntoIterator<Item = &'b [u8]>,
    ) -> Result {
        let data = self.read_backs.blocks.store(bytes).map_err(|error| {
            Halt::incomplete(format!("results could not be kept for comparing: {error}"))
        })?;
        self.log.write(&Message::Kept(piece, data));
        Ok(())
    }
}

impl ReadBacks {
    fn is_strayed(&self, command: &Command) -> bool {
        let read =
            command.accesses.iter().filter(|a| matches!(a.mode, Mode::Read | Mode::ReadWrite));
        !self.strayed.is_empty()
            && read
                .filter_map(|access| access.allocation())
                .any(|a| self.strayed.contains(&a.call.number))
    }
}
