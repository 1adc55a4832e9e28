//! Builds the [`Graph`] from what the model makes of each event.

use std::ops::Range;

use cltape_edit::uploads::{
    SHARED, contents_key, covers, hull, is_zero, linear, starts_with_contents, upload_of,
};
use cltape_edit::{Prerequisites, has_died};
use cltape_format::api::{Action, Arg, Function, Work};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId};
use cltape_model::{Allocation, Command, Effect, Mode, Process};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::graph::{CallNode, CallRole, Graph, Link};

#[derive(Default)]
pub struct Dependencies {
    pub graph: Graph,
    prerequisites: Prerequisites<u32>,
    processes: FxHashMap<u32, ProcessCalls>,
    /// The calls that end memory, since the last one that took any.
    late_releases: Vec<u32>,
}

/// The calls of one process that later ones may be linked to.
#[derive(Default)]
struct ProcessCalls {
    /// By object and the count of references that each raised it to.
    retains: FxHashMap<(ObjectId, u64), u32>,
    /// By [`contents_key`].
    contents: FxHashMap<u64, LastWrite>,
    /// The reads that are still to fill the host's memory.
    incoming: RangeMap<u64, u32>,
    first_thread: Option<u64>,
    /// The lanes of the calls that have not returned.
    open: Vec<u32>,
}

#[derive(Default)]
struct LastWrite {
    /// Unless it overwrote all that was there, it reads from the writer before.
    writer: Option<u32>,
    written: Range<u64>,
    is_used: bool,
}

/// A call's place in the graph.
fn index(call: &Call) -> u32 {
    (call.number - 1) as u32
}

impl Dependencies {
    /// To be called before the model applies the entry of a call.
    pub fn enter(&mut self, event: &Event, call: &Call, process: Option<&Process>) {
        let calls = self.processes.entry(event.process).or_default();
        self.graph.has_threads |= *calls.first_thread.get_or_insert(event.thread) != event.thread;
        if calls.open.iter().any(|&lane| lane != event.lane) {
            self.graph.concurrent.insert(event.process);
        }
        calls.open.push(event.lane);
        let retain = calls.retain_undone_by(call, process);
        let undoes =
            retain.is_some() || self.prerequisites.map_ended_by(event.process, call).is_some();
        self.graph.nodes.push(CallNode {
            id: call.id,
            process: event.process,
            function: call.function,
            role: if undoes { CallRole::Undo } else { role_of(call) },
            has_data: upload_of(call).is_some_and(|data| !is_zero(data)),
            has_event: call.output(Arg::event).object().is_some(),
            first_edge: self.graph.edges.len() as u32,
        });
        let (needs, awaits) = self.prerequisites.of(event.process, call, process);
        let mut linker = Linker { graph: &mut self.graph, calls };
        linker.link(Link::Needs, needs.into_iter().chain(retain));
        linker.link(Link::Awaits, awaits);
        self.prerequisites.register(event, call, process, index(call));
    }

    /// To be called after the model has applied any event.
    pub fn observe(&mut self, event: &Event, effects: &[Effect], process: &Process) {
        let calls = self.processes.entry(event.process).or_default();
        let mut linker = Linker { graph: &mut self.graph, calls };
        let cause = match &event.kind {
            EventKind::Enter(call) => Some(index(call)),
            EventKind::Exit(call) => {
                let open = &mut linker.calls.open;
                if let Some(at) = open.iter().rposition(|&lane| lane == event.lane) {
                    open.remove(at);
                }
                Some(index(call))
            }
            EventKind::Fact(fact) => linker.add_fact(event.process, fact, process),
            EventKind::Ended(_) => {
                self.graph.dead.extend(has_died(process).then_some(event.process));
                self.processes.remove(&event.process);
                return;
            }
        };
        for effect in effects {
            let takes_memory = match effect {
                Effect::Requested(allocation) => {
                    linker.allocate(allocation);
                    true
                }
                Effect::Submitted(command) => linker.submit(command),
                Effect::Completed(command) => {
                    linker.calls.complete(command);
                    let told_by = cause.map(|call| &mut linker.graph.nodes[call as usize].role);
                    if let Some(role @ CallRole::Other) = told_by {
                        *role = CallRole::Wait;
                    }
                    false
                }
                _ => false,
            };
            if takes_memory {
                for release in self.late_releases.drain(..) {
                    linker.graph.nodes[release as usize].role = CallRole::Undo;
                }
            }
        }
        if let EventKind::Enter(call) = &event.kind
            && ends_memory(call, process)
        {
            self.late_releases.push(index(call));
        }
    }
}

/// Whether the call, which has been applied, gave up the program's last hold on some memory.
fn ends_memory(call: &Call, process: &Process) -> bool {
    let is_held = |id| process.objects.get(id).is_some_and(|object| object.references > 0);
    call.succeeded()
        && match call.action() {
            Action::Free | Action::Enqueue(Work::FreeShared) => true,
            _ if call.function == Function::clReleaseMemObject => {
                !call.args().subject().is_some_and(is_held)
            }
            _ => false,
        }
}

pub fn role_of(call: &Call) -> CallRole {
    match call.action() {
        Action::SetUserEvent if call.succeeded() => CallRole::SetUserEvent,
        Action::Wait | Action::Finish | Action::Enqueue(Work::Marker | Work::Barrier) => {
            CallRole::Wait
        }
        Action::Enqueue(Work::Launch | Work::Run) => CallRole::Launch,
        Action::Enqueue(_) => CallRole::Transfer,
        _ if call.function == Function::clFlush => CallRole::Wait,
        _ => CallRole::Other,
    }
}

impl ProcessCalls {
    /// Notes a retain, and pairs a release with one.
    fn retain_undone_by(&mut self, call: &Call, process: Option<&Process>) -> Option<u32> {
        let id = call.args().subject()?;
        let references = process.and_then(|it| it.objects.get(id)).map_or(0, |it| it.references);
        match call.action() {
            _ if call.error().is_some() => None,
            Action::Retain => {
                self.retains.insert((id, references.saturating_add(1)), index(call));
                None
            }
            Action::Release => self.retains.remove(&(id, references)),
            _ => None,
        }
    }

    fn complete(&mut self, command: &Command) {
        for access in command.accesses.iter().filter(|access| access.allocation().is_none()) {
            let reads = self.incoming.overlapping(access.layout.extent());
            let own = reads.filter(|(_, read)| **read == index(&command.call));
            let own: Vec<_> = own.map(|(range, _)| range.clone()).collect();
            own.into_iter().for_each(|range| self.incoming.remove(range));
        }
    }
}

/// Adds to the graph's last call.
struct Linker<'a> {
    graph: &'a mut Graph,
    calls: &'a mut ProcessCalls,
}

impl Linker<'_> {
    fn link(&mut self, link: Link, earlier: impl IntoIterator<Item = u32>) {
        let own = self.graph.len().saturating_sub(1) as u32;
        self.graph.edges.extend(earlier.into_iter().filter(|&call| call < own).map(|c| (link, c)));
    }

    fn allocate(&mut self, allocation: &Allocation) {
        if starts_with_contents(allocation) {
            let contents = self.calls.contents.entry(contents_key(allocation)).or_default();
            contents.written = 0..allocation.size.unwrap_or(u64::MAX);
            let before = contents.writer.replace(index(&allocation.call));
            self.link(Link::Reads, before);
        }
    }

    /// Returns whether the command is the first to use some memory, which drivers commit then.
    fn submit(&mut self, command: &Command) -> bool {
        let (call, mut is_first_use) = (&command.call, false);
        for access in &command.accesses {
            let range = access.layout.extent();
            let Some(allocation) = access.allocation() else {
                match access.mode {
                    _ if range.is_empty() || call.error().is_some() => {}
                    Mode::Write => self.calls.incoming.insert(range, index(call)),
                    _ => {
                        let reads = self.calls.incoming.overlapping(&range).map(|(_, &read)| read);
                        self.link(Link::Needs, reads.collect::<Vec<_>>());
                    }
                }
                continue;
            };
            let key = contents_key(allocation);
            let contents = self.calls.contents.entry(key).or_default();
            is_first_use |= !std::mem::replace(&mut contents.is_used, true) || key == SHARED;
            let overwrites = key != SHARED
                && access.mode == Mode::Write
                && command.launches.is_empty()
                && linear(access.layout).is_some_and(|range| covers(&range, &contents.written));
            let before = contents.writer.filter(|_| !overwrites && access.mode != Mode::Place);
            if access.mode.writes() && call.error().is_none() {
                contents.written = hull(&contents.written, &range);
                contents.writer = Some(index(call));
            }
            self.link(Link::Reads, before);
        }
        is_first_use
    }

    /// Returns the call that registered a callback.
    fn add_fact(&mut self, number: u32, fact: &Fact, process: &Process) -> Option<u32> {
        match fact {
            Fact::Callback(facts) => self.graph.find(facts.call).map(|call| call as u32),
            // To the supervisor, what a snapshot shows is a result of the call before it.
            Fact::Seen(snapshot) if self.graph.nodes.last()?.process == number => {
                let (allocation, _) = process.shown_by(snapshot)?;
                self.link(Link::Reads, self.calls.contents.get(&contents_key(&allocation))?.writer);
                None
            }
            _ => None,
        }
    }
}
