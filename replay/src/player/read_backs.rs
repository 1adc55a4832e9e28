//! Compares what reads and maps deliver with the recording, and keeps what differs for the judge.

use cltape_format::facts::Snapshot;
use cltape_format::layout::Layout;
use cltape_format::{CallId, Data};
use cltape_model::{Access, Command, Exposed, Mode};
use cltape_plan::Region;
use rustc_hash::FxHashSet;

use super::Result;
use super::contents::Contents;
use super::log::PlayerLog;
use super::memory::Memory;
use crate::job::{Piece, Task};
use crate::shared_progress::ProgressSlot;

pub struct ReadBacks<'a> {
    task: &'a Task,
    slot: &'a ProgressSlot,
    log: &'a PlayerLog,
    /// The allocations that a command wrote which had failed in the recording, and those that
    /// were computed from them, by the calls that made them.
    strayed: FxHashSet<u64>,
    /// The commands that have read those.
    spoilt: FxHashSet<CallId>,
}

impl<'a> ReadBacks<'a> {
    pub fn new(task: &'a Task, slot: &'a ProgressSlot, log: &'a PlayerLog) -> Self {
        Self { task, slot, log, strayed: FxHashSet::default(), spoilt: FxHashSet::default() }
    }

    /// A command that had failed and now runs leaves results that the recording never had.
    pub fn follow(&mut self, command: &Command) {
        let number = |access: &Access| Some(access.allocation()?.call.number);
        let read =
            command.accesses.iter().filter(|it| matches!(it.mode, Mode::Read | Mode::ReadWrite));
        if command.call.error().is_some()
            || read.filter_map(number).any(|it| self.strayed.contains(&it))
        {
            self.spoilt.extend(command.launches.is_empty().then_some(command.call.id));
            self.strayed
                .extend(command.accesses.iter().filter(|it| it.mode.writes()).filter_map(number));
            if !self.strayed.is_empty() {
                self.log.note(
                    "a command that had failed ran here, so what follows from it is not compared",
                );
            }
        }
    }

    pub fn compare_delivery(
        &mut self,
        call: CallId,
        (region, layout): (Region, Layout),
        recorded: Option<&Data>,
        memory: &Memory<'_>,
    ) -> Result {
        let is_wanted = !self.spoilt.remove(&call) && !self.task.inspects();
        let piece = Piece::Delivery(call);
        match memory.runs(region, layout) {
            Some(runs) if is_wanted && (recorded.is_some() || self.task.keeps(piece)) => {
                self.compare(piece, &runs, recorded, memory).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub fn compare_snapshot(
        &self,
        snapshot: &Snapshot,
        region: Region,
        exposed: Option<&Exposed>,
        contents: Contents<'_>,
    ) -> Result {
        if !self.strayed.is_empty() || self.task.inspects() {
            return Ok(());
        }
        let (fetched, recorded) = (exposed.map(|exposed| contents.fetch(exposed)), &snapshot.data);
        let runs = match &fetched {
            Some(fetched) => fetched.as_ref().map(|block| vec![block.bytes()]),
            None => Layout::linear(snapshot.address, recorded.len())
                .and_then(|at| contents.memory.runs(region, at)),
        };
        let piece = Piece::Snapshot(self.slot.time.get());
        if let Some(runs) = runs.filter(|runs| !snapshot.tentative || hash(runs) == *recorded)
            && !self.compare(piece, &runs, Some(recorded), contents.memory)?
        {
            self.log.note(
                "shared memory is not bit for bit as recorded; if the host wrote to an allocation \
                 while a command on it was pending, the trace lacks that write",
            );
        }
        Ok(())
    }

    /// Returns whether the bytes are the recorded ones.
    fn compare(
        &self,
        piece: Piece,
        runs: &[&[u8]],
        recorded: Option<&Data>,
        memory: &Memory<'_>,
    ) -> Result<bool> {
        let mut is_exact = recorded.is_some_and(|recorded| hash(runs) == *recorded);
        let mut relocated = Vec::new();
        if !is_exact && !memory.relocation.is_empty() {
            relocated = runs.concat();
            is_exact = memory.relocation.to_recorded(&mut relocated)
                && Some(&Data::of(&relocated)) == recorded;
        }
        self.slot.exact.add(is_exact.into());
        match (is_exact, relocated.is_empty()) {
            (true, _) if !self.task.keeps(piece) => {}
            (_, true) => self.log.keep(piece, runs.iter().copied())?,
            (_, false) => self.log.keep(piece, [&relocated[..]])?,
        }
        Ok(is_exact)
    }
}

fn hash(runs: &[&[u8]]) -> Data {
    Data::gather(runs.iter().copied())
}
