//! What earlier commands have left in the memory that a range of calls uses.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Work};
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, CallId, Data};
use cltape_model::{Access, Allocation, Backing, Command, Effect, Mode, Model, Process};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::uploads::{covers, hull, linear};
use crate::{
    AddedCall, Fetch, MemoryRange, ProcessEnd, ResultId, Selection, Subset, Treatment, Upload,
};

/// More uploads to one allocation than this are not listed.
const FEW_UPLOADS: usize = 4;

/// Where the trace lacks the bytes, run the [`probe`](Self::probe) to learn them.
pub struct MemoryState {
    /// In the order of allocation.
    pub memory: Vec<WrittenMemory>,
    pub(crate) calls: RangeInclusive<u64>,
    /// The time of the first of the calls.
    pub(crate) time: u64,
    /// Each process's first call in the range.
    pub(crate) first_calls: FxHashMap<u32, CallId>,
    /// The processes with a call before the range.
    earlier_processes: FxHashSet<u32>,
    /// The later calls that set an earlier user event.
    late_signals: FxHashSet<CallId>,
}

pub struct WrittenMemory {
    pub range: MemoryRange,
    /// The commands that it owes its bytes to, if those are a few uploads.
    pub uploads: Option<Vec<CallId>>,
    /// Its bytes, if the program has read them all back.
    pub recorded: Option<Data>,
    /// The pending reads of all its bytes since the last write.
    reads: FxHashMap<CallId, Range<u64>>,
    is_used: bool,
}

impl MemoryState {
    /// The state before the calls with these numbers.
    pub fn before(trace: &Trace, calls: RangeInclusive<u64>) -> Self {
        let (memory, first_calls, earlier_processes, late_signals) = Default::default();
        let mut state =
            Self { memory, calls, time: u64::MAX, first_calls, earlier_processes, late_signals };
        let (mut model, mut effects) = (Model::bounded(), Vec::new());
        let (mut written, mut reading) = (BTreeMap::new(), FxHashMap::default());
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            if let EventKind::Enter(call) = &event.kind {
                state.enter(event.process, call, process);
            }
            let is_before = state.time == u64::MAX;
            for effect in &effects {
                match effect {
                    Effect::Freed(allocation) if is_before => {
                        written.remove(&allocation.call.number);
                    }
                    Effect::Submitted(command) if command.call.number <= *state.calls.end() => {
                        for (allocation, access) in command.allocations() {
                            let number = allocation.call.number;
                            if is_before && access.mode.writes() && command.call.error().is_none() {
                                let new = WrittenMemory::new(event.process, allocation, command);
                                let Some(new) = new else { continue };
                                written.entry(number).or_insert(new).write(command, access);
                            } else if let Some(memory) = written.get_mut(&number) {
                                memory.is_used |= !is_before;
                                if is_before && memory.read(command, access) {
                                    reading.insert(command.call.id, number);
                                }
                            }
                        }
                    }
                    _ => {}
                }
            }
            let EventKind::Fact(fact) = &event.kind else { continue };
            match &**fact {
                Fact::Done(done) => {
                    let memory = reading.remove(&done.call).and_then(|it| written.get_mut(&it));
                    memory.into_iter().for_each(|it| it.deliver(done.call, done.data.as_ref()));
                }
                Fact::Stored(snapshot) if is_before => {
                    let shown = process.shown_by(snapshot);
                    let memory = shown.and_then(|(it, _)| written.get_mut(&it.call.number));
                    memory.into_iter().for_each(WrittenMemory::forget_reads);
                }
                _ => {}
            }
        }
        // A kernel can reach any shared allocation through another.
        let is_shared =
            |it: &WrittenMemory| matches!(it.range.allocation.backing, Backing::Shared(_));
        let used_shared = written.values().filter(|it| it.is_used && is_shared(it));
        let sharing: FxHashSet<_> = used_shared.map(|it| it.range.process).collect();
        let is_reachable =
            |it: &WrittenMemory| is_shared(it) && sharing.contains(&it.range.process);
        state.memory.extend(written.into_values().filter(|it| it.is_used || is_reachable(it)));
        state
    }

    fn enter(&mut self, number: u32, call: &Call, process: &Process) {
        if call.number < *self.calls.start() {
            self.earlier_processes.insert(number);
            return;
        }
        self.time = self.time.min(call.entered());
        if self.calls.contains(&call.number) {
            self.first_calls.entry(number).or_insert(call.id);
        }
        let event = call.args().subject().and_then(|id| process.objects.get(id));
        if call.action() == Action::SetUserEvent
            && event.is_some_and(|event| event.created_by() < *self.calls.start())
        {
            self.late_signals.insert(call.id);
        }
    }

    /// An upload for each range, if the trace holds all their bytes.
    pub fn recorded(&self) -> Option<Vec<Upload>> {
        self.memory.iter().map(|memory| memory.recorded.clone().map(Upload::Recorded)).collect()
    }

    /// The edit that ends the trace before the calls, with a read of each range.
    pub fn probe(&self) -> Subset<'_> {
        let mut subset = Subset::new(self);
        for WrittenMemory { range, .. } in &self.memory {
            subset.add_at_end(range.process, AddedCall::Read(range.clone()));
        }
        subset
    }

    /// An upload for each range, if a run of the probe has read all their bytes.
    pub fn probed(&self, probe: &Trace, fetch: Fetch<'_>) -> io::Result<Option<Vec<Upload>>> {
        // The added reads are the last of their process.
        let mut reads = FxHashMap::<u32, VecDeque<_>>::default();
        for WrittenMemory { range, .. } in &self.memory {
            reads.entry(range.process).or_default().push_back(None);
        }
        for event in probe.events() {
            if let EventKind::Fact(fact) = &event.kind
                && let Fact::Done(done) = &**fact
                && let Some(last) = reads.get_mut(&event.process)
            {
                last.pop_front();
                last.push_back(Some(done.call));
            }
        }
        let upload = |memory: &WrittenMemory| {
            let read = reads.get_mut(&memory.range.process).and_then(VecDeque::pop_front).flatten();
            let bytes = read.map_or(Ok(None), |read| fetch(ResultId::Done(read)))?;
            Ok(bytes.map(Upload::Bytes))
        };
        self.memory.iter().map(upload).collect()
    }
}

/// The calls of the probe.
impl Selection for MemoryState {
    fn treatment(&self, call: CallId) -> Treatment {
        let stays = call.1 < self.time || self.late_signals.contains(&call);
        if stays { Treatment::Keep } else { Treatment::Drop }
    }

    fn last_call(&self, process: u32) -> Option<u64> {
        self.earlier_processes.contains(&process).then_some(*self.calls.start())
    }

    fn end(&self, _process: u32) -> ProcessEnd {
        ProcessEnd::Clean
    }
}

impl WrittenMemory {
    fn new(process: u32, allocation: &Rc<Allocation>, first: &Command) -> Option<Self> {
        let has_contents = allocation.call.args().int(Arg::host_ptr) != 0;
        let is_whole = has_contents || allocation.backing != Backing::Buffer;
        let bytes = 0..if is_whole { allocation.size.unwrap_or(0) } else { 0 };
        let (allocation, queue) = (Rc::clone(allocation), first.queue?);
        Some(Self {
            range: MemoryRange { process, allocation, queue, bytes },
            uploads: Some(Vec::new()),
            recorded: None,
            reads: FxHashMap::default(),
            is_used: false,
        })
    }

    fn write(&mut self, command: &Command, access: &Access) {
        let is_upload = matches!(command.work, Work::Copy(..) | Work::Fill(_))
            && command.allocations().count() == 1;
        if is_upload && self.all_bytes(access).is_some() {
            self.uploads = Some(Vec::new());
        }
        self.uploads.take_if(|uploads| !is_upload || uploads.len() == FEW_UPLOADS);
        self.uploads.iter_mut().for_each(|uploads| uploads.push(command.call.id));
        self.range.bytes = hull(&self.range.bytes, &access.layout.extent());
        self.range.queue = command.queue.unwrap_or(self.range.queue);
        self.forget_reads();
    }

    fn forget_reads(&mut self) {
        self.reads.clear();
        self.recorded = None;
    }

    /// Returns whether the command shows the host all that has been written.
    fn read(&mut self, command: &Command, access: &Access) -> bool {
        let is_to_host = command.launches.is_empty() && command.allocations().count() == 1;
        match self.all_bytes(access) {
            Some(bytes) if is_to_host && access.mode == Mode::Read => {
                self.reads.insert(command.call.id, bytes);
                true
            }
            _ => false,
        }
    }

    fn deliver(&mut self, read: CallId, data: Option<&Data>) {
        if let Some((bytes, data)) = self.reads.remove(&read).zip(data)
            && bytes.end - bytes.start == data.len()
        {
            (self.range.bytes, self.recorded) = (bytes, Some(data.clone()));
        }
    }

    /// The bytes of an access, if they have no gaps and include all that has been written.
    fn all_bytes(&self, access: &Access) -> Option<Range<u64>> {
        linear(access.layout).filter(|bytes| covers(bytes, &self.range.bytes))
    }
}
