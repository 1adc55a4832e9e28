//! Puts the bytes that commands had left in memory in the place of those commands.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Arg, Work};
use cltape_format::read::EventKind;
use cltape_format::record::Fact;
use cltape_format::{CallId, Data};
use cltape_model::{Access, Allocation, Backing, Command, Effect, Mode, Model};
use rustc_hash::FxHashMap;

use super::dependencies::{covers, hull};
use super::draft::Draft;
use super::edit::{Edit, Treatment};
use super::graph::Role;
use super::transfers::{Contents, Region, Step, linear};
use crate::job::Piece;
use crate::run::Run;

/// So many uploads to one allocation are left as they are.
const FEW_UPLOADS: usize = 4;

/// The commands of one process before some call, and the memory in which later ones find their work.
pub struct History {
    /// The first call that is not part of it.
    point: usize,
    /// Its commands and its waits, but for the uploads that say all there is to say.
    calls: Vec<usize>,
    /// Each with its bytes, where the recording had read them back.
    regions: Vec<(Region, Option<Data>)>,
}

struct Holding {
    region: Region,
    /// The writes that it owes its bytes to; `None` unless those are a few uploads.
    uploads: Option<Vec<usize>>,
    /// The reads of all its bytes since the last write.
    reads: FxHashMap<CallId, Range<u64>>,
    recorded: Option<(Range<u64>, Data)>,
    is_wanted: bool,
}

impl History {
    /// `None` where there is nothing to replace, or something that cannot be.
    pub fn before(draft: &Draft, point: usize) -> Option<Self> {
        let process = draft.graph.nodes[point].process;
        let (mut model, mut effects) = (Model::default(), Vec::new());
        let (mut holdings, mut reading) = (BTreeMap::<u64, Holding>::new(), FxHashMap::default());
        for event in draft.trace.events().filter(|event| event.process == process) {
            model.apply(&event, &mut effects);
            for effect in &effects {
                let Effect::Submitted(command) = effect else { continue };
                let is_history = command.call.number <= point as u64;
                for (allocation, access) in command.allocations() {
                    let number = allocation.call.number;
                    if is_history && access.mode.writes() && command.call.error().is_none() {
                        let new = Holding::new(allocation, command)?;
                        holdings.entry(number).or_insert(new).write(command, access);
                    } else if let Some(holding) = holdings.get_mut(&number) {
                        holding.is_wanted |= !is_history;
                        if is_history && holding.read(command, access) {
                            reading.insert(command.call.id, number);
                        }
                    }
                }
            }
            if let EventKind::Fact(fact) = &event.kind
                && let Fact::Done(done) = &**fact
                && let Some(holding) = reading.remove(&done.call).and_then(|n| holdings.get_mut(&n))
                && let Some((range, data)) = holding.reads.remove(&done.call).zip(done.data.clone())
                && range.end - range.start == data.len()
            {
                holding.recorded = Some((range, data));
            }
        }
        // A kernel can reach any shared allocation through another.
        let is_shared = |h: &Holding| matches!(h.region.allocation.backing, Backing::Shared(_));
        let wants_shared = holdings.values().any(|holding| holding.is_wanted && is_shared(holding));
        holdings.retain(|_, holding| holding.is_wanted || (wants_shared && is_shared(holding)));

        let uploads = holdings.values().flat_map(|holding| holding.uploads.iter().flatten());
        let uploads: BTreeSet<_> = uploads.copied().collect();
        let mut calls = draft.graph.select(|node| {
            node.process == process && (node.role.is_command() || node.role == Role::Wait)
        });
        calls.retain(|call| *call < point && !uploads.contains(call));
        let computed = holdings.into_values().filter(|holding| holding.uploads.is_none());
        let regions: Vec<_> = computed.map(Holding::into_region).collect();
        let is_replaceable = !regions.is_empty()
            && regions.iter().all(|(region, _)| region.allocation.backing != Backing::Pipe);
        is_replaceable.then_some(Self { point, calls, regions })
    }

    /// The edit that uploads what the recording had read back.
    pub fn as_recorded<'a>(&self, draft: &Draft) -> Option<Edit<'a>> {
        let contents = self.regions.iter().map(|(_, data)| data.clone().map(Contents::Recorded));
        Some(Edit { restores: true, ..self.replace(draft, contents)? })
    }

    /// The edit that fills the buffers with zeros.
    pub fn as_zeros<'a>(&self, draft: &Draft) -> Option<Edit<'a>> {
        let is_buffer = |region: &Region| region.allocation.backing == Backing::Buffer;
        self.replace(
            draft,
            self.regions.iter().map(|(at, _)| is_buffer(at).then_some(Contents::Zeros)),
        )
    }

    /// The edit that ends the trace after the history, with a read of each region.
    pub fn probe<'a>(&self, draft: &Draft) -> Edit<'a> {
        let queues: BTreeSet<_> = self.regions.iter().map(|(region, _)| region.queue).collect();
        let reads = self.regions.iter().map(|(region, _)| Step::Read(region.clone()));
        let steps = queues.into_iter().map(Step::Finish).chain(reads).collect();
        Edit { insertion: Some((self.point, steps)), ..Edit::until(&draft.graph, self.point - 1) }
    }

    /// The edit that uploads what a run of the probe has read.
    pub fn as_probed<'a>(&self, draft: &Draft, probe: &Draft, run: &Run) -> Option<Edit<'a>> {
        let point = draft.graph.nodes[self.point];
        let reads = probe.graph.nodes.iter().filter(|node| {
            node.process == point.process && node.time() >= point.time() && node.role.is_command()
        });
        let contents = reads.map(|read| run.read(Piece::Delivery(read.id))?.ok());
        self.replace(draft, contents.map(|bytes| bytes.map(Contents::Bytes)))
    }

    fn replace<'a>(
        &self,
        draft: &Draft,
        mut contents: impl Iterator<Item = Option<Contents>>,
    ) -> Option<Edit<'a>> {
        let write =
            |(region, _): &(Region, _)| Some(Step::Write(region.clone(), contents.next()??));
        let steps = self.regions.iter().map(write).collect::<Option<_>>()?;
        let edit = Edit::treating(&draft.graph, &self.calls, Treatment::Drop);
        let last = (0..self.point).rfind(|&call| {
            let node = &draft.graph.nodes[call];
            !edit.keeps(call) && node.process == draft.graph.nodes[self.point].process
        });
        Some(Edit { insertion: Some((last?, steps)), ..edit })
    }
}

impl Holding {
    fn new(allocation: &Rc<Allocation>, first: &Command) -> Option<Self> {
        let has_contents = allocation.call.args().int(Arg::host_ptr) != 0;
        let is_whole = has_contents || allocation.backing != Backing::Buffer;
        let range = 0..if is_whole { allocation.size.unwrap_or(0) } else { 0 };
        Some(Self {
            region: Region { allocation: Rc::clone(allocation), queue: first.queue?, range },
            uploads: Some(Vec::new()),
            reads: FxHashMap::default(),
            recorded: None,
            is_wanted: false,
        })
    }

    fn write(&mut self, command: &Command, access: &Access) {
        let is_upload = matches!(command.work, Work::Copy(..) | Work::Fill(_))
            && command.allocations().count() == 1;
        if is_upload && self.is_all(access).is_some() {
            self.uploads = Some(Vec::new());
        }
        self.uploads.take_if(|uploads| !is_upload || uploads.len() == FEW_UPLOADS);
        self.uploads.iter_mut().for_each(|uploads| uploads.push(command.call.number as usize - 1));
        self.region.range = hull(&self.region.range, &access.layout.extent());
        self.region.queue = command.queue.unwrap_or(self.region.queue);
        self.reads.clear();
        self.recorded = None;
    }

    /// Returns whether the command shows the host all that has been written.
    fn read(&mut self, command: &Command, access: &Access) -> bool {
        let shows = access.mode == Mode::Read && command.launches.is_empty();
        let range = self.is_all(access).filter(|_| shows);
        range.map(|range| self.reads.insert(command.call.id, range)).is_some()
    }

    fn is_all(&self, access: &Access) -> Option<Range<u64>> {
        linear(access.layout).filter(|range| covers(range, &self.region.range))
    }

    fn into_region(self) -> (Region, Option<Data>) {
        match self.recorded {
            Some((range, data)) => (Region { range, ..self.region }, Some(data)),
            None => (self.region, None),
        }
    }
}
