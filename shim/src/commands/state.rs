//! The commands that involve host memory, from their enqueue until the program learns of their end.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cltape_format::facts::{Done, Refill};
use cltape_format::layout::{Layout, overlap};
use cltape_format::mappings::Mappings;
use cltape_format::pending::{Pending, Ticket, Tickets};
use cltape_format::proof::Proof;
use cltape_format::record::Fact;
use cltape_format::{CallId, ObjectId};
use cltape_system::locks::lock;

use super::covered::Covered;
use super::reach::Touched;
use super::region::{Region, RegionAccess, RegionUse};
use crate::session::Session;
use crate::thread;

/// One lock guards it all, also while data is copied: no thread may return to the program with
/// the news that a read is done while another is still recording what it delivered.
#[derive(Default)]
pub struct Commands {
    pub(super) pending: Pending<WatchedCommand>,
    covered: Covered,
    pub(super) mappings: Mappings<MapState>,
    /// SVM and USM allocations, by address.
    pub(super) shared: BTreeMap<u64, SharedAllocation>,
    /// The regions in which a result was passed over, by address.
    pub(super) passed_over: BTreeMap<u64, Arc<Region>>,
}

pub(super) struct SharedAllocation {
    pub end: u64,
    /// Where the host may touch it without a call.
    pub region: Option<Arc<Region>>,
}

pub(super) struct MapState {
    pub map: Ticket,
    pub has_contents: bool,
    pub is_for_reading: bool,
    pub region: Option<Arc<Region>>,
}

/// What is still to be recorded about a pending command.
pub(super) struct WatchedCommand {
    pub call: CallId,
    /// The [id](thread::system_id) of the thread that has enqueued it.
    pub thread: u64,
    pub is_blocking: bool,
    pub is_map: bool,
    pub source: Option<Layout>,
    pub destination: Option<Layout>,
    pub uses: Vec<RegionUse>,
    /// Whether it is counted among the regions' users. A user event holds that off.
    pub has_begun: bool,
}

impl Commands {
    /// Whether nothing is mapped, and nothing could be learnt from the end of another command.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.pending.is_idle() && self.mappings.is_empty()
    }

    pub fn has_gated_commands(&self) -> bool {
        self.pending.has_gated_commands()
    }

    /// Whether the program knows that all commands are done. Only with `--keep-last` do all count.
    pub fn is_idle(&self) -> bool {
        self.pending.payloads() == 0
    }

    /// Whether the queues that are alive can show that all commands are done.
    pub fn may_be_idle(&self, released: &[ObjectId]) -> bool {
        !self.has_gated_commands() && !released.iter().any(|&queue| self.has_commands_on(queue))
    }

    pub fn has_commands_on(&self, queue: ObjectId) -> bool {
        !self.pending.of_queue(queue).is_empty()
    }

    /// Whether the calling thread has commands that it may yet wait for. Where many are pending,
    /// that is taken to be so.
    pub fn has_own_commands(&self) -> bool {
        const FEW: usize = 1024;
        self.pending.payloads() > FEW
            || !self.pending.find(|watch| watch.thread == thread::system_id()).is_empty()
    }

    /// Whether no pending command may write these bytes of the host's.
    pub(super) fn leaves_alone(&self, layout: Layout) -> bool {
        let may_write = |watch: &WatchedCommand| {
            !watch.uses.is_empty()
                || watch.destination.is_some_and(|to| overlap(&to.extent(), &layout.extent()))
        };
        !self.pending.has_user_events() && self.pending.find(may_write).is_empty()
    }

    /// The allocation that an address points into, with its start.
    pub(super) fn shared_at(&self, address: u64) -> Option<(u64, &SharedAllocation)> {
        let (&start, shared) = self.shared.range(..=address).next_back()?;
        (address < shared.end).then_some((start, shared))
    }

    /// Whether the program, rather than an allocation that the trace follows, owns these bytes.
    pub(super) fn is_host_memory(&self, layout: Layout) -> bool {
        self.shared_at(layout.extent().start).is_none_or(|(_, shared)| {
            shared.region.is_none() && self.mappings.containing(&layout.extent()).is_some()
        })
    }

    pub(super) fn uses_of(&self, session: &Session, targets: &[Touched]) -> Vec<RegionUse> {
        let shared =
            |address| Some(self.shared_at(address)?.1.region.as_ref()?.whole(RegionAccess::Output));
        let mut uses = Vec::new();
        for target in targets {
            if let Touched::Mem(mem, role) = target {
                let mapped = lock(&mem.storage.mappings);
                let beyond_spec = mem.storage.host_memory.iter().chain(mapped.iter());
                uses.extend(beyond_spec.filter_map(|it| it.part(session, &mem.range, *role)));
            }
            uses.extend(target.address().and_then(shared));
        }
        uses
    }

    /// A pointer that is stored in shared memory can lead a kernel beyond its `own` regions.
    pub(super) fn record_stores_beside(
        &self,
        session: &Session,
        own: &[RegionUse],
        is_allowed: bool,
    ) {
        for region in self.shared.values().filter_map(|shared| shared.region.as_ref()) {
            let is_own = own.iter().any(|own| Arc::ptr_eq(&own.region, region));
            if !is_own && (is_allowed || !region.seems_left_alone()) {
                region.whole(RegionAccess::Input).record_stores(session);
            }
        }
    }

    pub(super) fn free(&mut self, address: u64) {
        if let Some(shared) = self.shared.remove(&address) {
            shared.region.inspect(|region| region.close());
            let range = address..shared.end;
            self.mappings.end_all(|m| m.mem.is_none() && range.contains(&m.layout.extent().start));
        }
    }

    /// The program may have filled the sources of the commands that this event held.
    pub(super) fn open_user_event(&mut self, session: &Session, event: ObjectId) {
        for ticket in self.pending.open_user_event(event) {
            let Some(watch) = self.pending.get_mut(ticket) else { continue };
            watch.uses.iter().for_each(|used| used.record_stores(session));
            watch.begin();
            // SAFETY: the command is still to read this memory.
            if let Some(data) = watch.source.and_then(|it| unsafe { session.store_contents(it) }) {
                session.note(Fact::Refill(Refill { call: watch.call, data }));
            }
        }
    }

    pub(super) fn fail_user_event(&mut self, event: ObjectId) {
        self.pending.fail_user_event(event).iter().for_each(WatchedCommand::abandon);
        // A command that is ended lets go of its memory before those that it follows are done.
        self.covered = Covered::default();
    }

    /// Notes which proofs, other than by its queue and its event, cover a new command.
    pub(super) fn cover(
        &mut self,
        command: Ticket,
        own: impl Iterator<Item = Proof>,
        targets: &[Touched],
    ) {
        let mut proofs: Vec<_> = own.collect();
        for target in targets {
            if let Some(mem) = target.mem() {
                proofs.extend([mem.id, mem.storage.creator].map(Proof::Destroyed));
            }
            let shared = target.address().and_then(|address| self.shared_at(address));
            proofs.extend(shared.map(|(start, _)| Proof::Freed(start)));
        }
        proofs.dedup();
        proofs.into_iter().for_each(|proof| self.covered.add(&self.pending, proof, command));
    }

    pub(super) fn covered_by(&self, proofs: impl IntoIterator<Item = Proof>) -> Tickets {
        self.pending.covered_by(proofs, |proof| self.covered.by(proof))
    }

    /// Records what these commands, and all before them, have left in the host's memory.
    pub(super) fn complete(&mut self, session: &Session, tickets: &[Ticket]) {
        let done = self.pending.complete(tickets);
        // By a read that lands there, or through a map that is only for writing.
        let is_being_filled = |range: &Range<u64>| {
            let fills = |watch: &WatchedCommand| {
                !watch.is_map && watch.destination.is_some_and(|to| overlap(&to.extent(), range))
            };
            let mut mappings = self.mappings.iter().filter(|it| !it.extra.is_for_reading);
            mappings.any(|it| overlap(&it.layout.extent(), range))
                || done.iter().any(fills)
                || !self.pending.find(fills).is_empty()
        };
        for watch in &done {
            watch.record_done(session);
            for used in watch.uses.iter().filter(|_| watch.has_begun) {
                if used.end(session, is_being_filled) {
                    self.passed_over.insert(used.region.start(), Arc::clone(&used.region));
                }
            }
        }
    }
}

impl WatchedCommand {
    pub fn begin(&mut self) {
        self.uses.iter().for_each(RegionUse::begin);
        self.has_begun = true;
    }

    fn record_done(&self, session: &Session) {
        let source = self.source.filter(|_| !self.is_blocking);
        if source.is_some() || self.destination.is_some() {
            // SAFETY: the program has not yet learnt that the command is done with this memory.
            let data = self.destination.and_then(|to| unsafe { session.store_contents(to) });
            let source = source.filter(|_| !session.settings.no_data);
            // SAFETY: as above.
            let source = source.and_then(|from| unsafe { session.uploads.data_of(from) });
            let source = source.map(|data| data.digest());
            session.note(Fact::Done(Done { call: self.call, data, source }));
        }
    }

    pub fn abandon(&self) {
        if self.has_begun {
            self.uses.iter().for_each(RegionUse::cancel);
        }
    }
}
