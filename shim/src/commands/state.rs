//! The commands that involve host memory, from their enqueue until the program learns of their end.

use std::collections::BTreeMap;
use std::sync::Arc;

use cltape_format::facts::{Done, Refill};
use cltape_format::layout::Layout;
use cltape_format::locks::lock;
use cltape_format::mappings::Mappings;
use cltape_format::pending::{Pending, Ticket};
use cltape_format::record::Fact;
use cltape_format::{CallId, Data, ObjectId};

use super::reach::Target;
use super::region::Region;
use crate::memory;
use crate::session::Session;

/// One lock guards it all, also while data is copied: no thread may return to the program with
/// the news that a read is done while another is still recording what it delivered.
#[derive(Default)]
pub struct Commands {
    pub(super) pending: Pending<Watch>,
    pub(super) mappings: Mappings<Mapped>,
    /// SVM and USM allocations, by address.
    pub(super) shared: BTreeMap<u64, Shared>,
}

pub(super) struct Shared {
    pub end: u64,
    /// Where the host may touch it without a call.
    pub region: Option<Arc<Region>>,
}

pub(super) struct Mapped {
    pub map: Ticket,
    pub has_contents: bool,
    pub region: Option<Arc<Region>>,
}

/// What is still to be recorded about a pending command.
pub(super) struct Watch {
    pub call: CallId,
    pub is_blocking: bool,
    pub source: Option<Layout>,
    pub destination: Option<Layout>,
    pub regions: Vec<Arc<Region>>,
    /// Whether it is counted among the regions' users. A user event holds that off.
    pub has_begun: bool,
}

impl Commands {
    /// Whether nothing is mapped, and nothing could be learnt from the end of another command.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.pending.is_idle() && self.mappings.is_empty()
    }

    pub fn is_shared(&self, address: u64) -> bool {
        self.shared_at(address).is_some()
    }

    fn shared_at(&self, address: u64) -> Option<&Shared> {
        let (_, shared) = self.shared.range(..=address).next_back()?;
        (address < shared.end).then_some(shared)
    }

    /// Whether the program, rather than an allocation that the trace follows, owns these bytes.
    pub(super) fn is_host_memory(&self, layout: Layout) -> bool {
        self.shared_at(layout.extent().start).is_none_or(|shared| {
            shared.region.is_none() && self.mappings.containing(&layout.extent()).is_some()
        })
    }

    pub(super) fn regions_of(&self, targets: &[Target]) -> Vec<Arc<Region>> {
        let shared = |address| self.shared_at(address)?.region.clone();
        let mut regions = Vec::new();
        for target in targets {
            match target {
                Target::Anything => {}
                Target::Pointer(address) => regions.extend(shared(*address)),
                Target::Storage(storage) => {
                    let mapped = lock(&storage.mappings);
                    let beyond_spec = storage.host_memory.iter().chain(mapped.iter());
                    regions
                        .extend(beyond_spec.filter(|region| !region.seems_left_alone()).cloned());
                    regions.extend(storage.shared.and_then(shared));
                }
            }
        }
        regions
    }

    /// A pointer that is stored in shared memory can lead a kernel beyond its `own` regions.
    pub(super) fn record_stores_beside(
        &self,
        session: &Session,
        own: &[Arc<Region>],
        is_allowed: bool,
    ) {
        for region in self.shared.values().filter_map(|shared| shared.region.as_ref()) {
            let is_own = own.iter().any(|own| Arc::ptr_eq(own, region));
            if !is_own && (is_allowed || !region.seems_left_alone()) {
                region.record_stores(session);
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
            watch.regions.iter().for_each(|region| region.record_stores(session));
            watch.begin();
            if let Some(data) = watch.source.and_then(|source| session.store_contents(source)) {
                session.note(Fact::Refill(Refill { call: watch.call, data }));
            }
        }
    }

    /// Records what these commands, and all before them, have left in the host's memory.
    pub(super) fn complete(&mut self, session: &Session, tickets: &[Ticket]) {
        for watch in self.pending.complete(tickets) {
            let source = watch.source.filter(|_| !watch.is_blocking);
            if source.is_some() || watch.destination.is_some() {
                let runs = source.filter(|_| !session.settings.no_data).and_then(memory::runs);
                session.note(Fact::Done(Done {
                    call: watch.call,
                    data: watch.destination.and_then(|layout| session.store_contents(layout)),
                    source: runs.map(|runs| Data::gather(runs, |_, _| {}).digest()),
                }));
            }
            watch.end(session);
        }
    }
}

impl Watch {
    pub fn begin(&mut self) {
        self.regions.iter().for_each(|region| region.begin_use());
        self.has_begun = true;
    }

    pub fn abandon(&self) {
        if self.has_begun {
            self.regions.iter().for_each(|region| region.cancel_use());
        }
    }

    fn end(&self, session: &Session) {
        if self.has_begun {
            self.regions.iter().for_each(|region| region.end_use(session));
        }
    }
}
