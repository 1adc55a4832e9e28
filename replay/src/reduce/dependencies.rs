//! Draws the [`Graph`] from what the model makes of each event.

use std::ops::Range;

use cltape_format::api::{Action, Arg, Function, Kind, Work};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, Data, Value};
use cltape_model::{Allocation, Backing, Command, Effect, Mode, Process, Target};
use rustc_hash::FxHashMap;

use super::graph::{Graph, Link, Node, Role};
use super::origins::{Origin, Origins, index, objects_in};
use super::transfers::{is_zero, linear, upload_of};

#[derive(Default)]
pub struct Dependencies {
    graph: Graph,
    processes: FxHashMap<u32, Origins>,
    /// The query that fetched each binary, without which other devices and the rules lack its source.
    fetched: FxHashMap<Data, u32>,
    /// The calls that end memory, since the last one that took any.
    late_releases: Vec<u32>,
}

/// Shared allocations can point into each other, so their contents count as one.
const SHARED: u64 = 0;

fn contents_key(allocation: &Allocation) -> u64 {
    if matches!(allocation.backing, Backing::Shared(_)) { SHARED } else { allocation.call.number }
}

impl Dependencies {
    /// To be called before the model applies the entry of a call.
    pub fn enter(&mut self, event: &Event, call: &Call, process: Option<&Process>) {
        let origins = self.processes.entry(event.process).or_default();
        self.graph.has_threads |= *origins.thread.get_or_insert(event.thread) != event.thread;
        if origins.open.iter().any(|&lane| lane != event.lane) {
            self.graph.concurrent.insert(event.process);
        }
        origins.open.push(event.lane);
        self.graph.nodes.push(Node {
            id: call.id,
            process: event.process,
            function: call.function,
            role: Role::Other,
            has_data: upload_of(call).is_some_and(|data| !is_zero(data)),
            has_event: call.output(Arg::event).object().is_some(),
            first_edge: self.graph.edges.len() as u32,
        });
        let mut drawing = Drawing { graph: &mut self.graph, origins };
        drawing.link_arguments(call, process);
        drawing.classify(call, process);
        drawing.origins.register(call);
        drawing.origins.note_repeat(call, event.thread, process);
        let binaries = call.args().get(Arg::binaries).list().iter().filter_map(Value::data);
        drawing.link(Link::Needs, binaries.filter_map(|binary| self.fetched.get(binary).copied()));
        for binary in call.output(Arg::param_value).list().iter().filter_map(Value::data) {
            self.fetched.entry(binary.clone()).or_insert(index(call));
        }
    }

    /// To be called after the model has applied any event.
    pub fn observe(&mut self, event: &Event, effects: &[Effect], process: &Process) {
        let origins = self.processes.entry(event.process).or_default();
        let mut drawing = Drawing { graph: &mut self.graph, origins };
        let cause = match &event.kind {
            EventKind::Enter(call) => Some(index(call)),
            EventKind::Exit(call) => {
                let open = &mut drawing.origins.open;
                if let Some(at) = open.iter().rposition(|&lane| lane == event.lane) {
                    open.remove(at);
                }
                Some(index(call))
            }
            EventKind::Fact(fact) => drawing.add_fact(event.process, fact, process),
            EventKind::Ended(end) => {
                self.graph.has_deaths |= end.exit_code.is_none() || !process.unfinished.is_empty();
                self.processes.remove(&event.process);
                return;
            }
        };
        for effect in effects {
            let takes_memory = match effect {
                Effect::Requested(allocation) => {
                    drawing.allocate(allocation);
                    true
                }
                Effect::Submitted(command) => drawing.submit(command),
                Effect::Completed(command) => {
                    drawing.origins.land(command);
                    let told_by = cause.map(|call| &mut drawing.graph.nodes[call as usize].role);
                    if let Some(role @ Role::Other) = told_by {
                        *role = Role::Wait;
                    }
                    false
                }
                _ => false,
            };
            if takes_memory {
                for release in self.late_releases.drain(..) {
                    drawing.graph.nodes[release as usize].role = Role::Undo;
                }
            }
        }
        if let EventKind::Enter(call) = &event.kind
            && ends_memory(call, process)
        {
            self.late_releases.push(index(call));
        }
    }

    pub fn finish(self) -> Graph {
        self.graph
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

/// Adds to the graph's last call.
struct Drawing<'a> {
    graph: &'a mut Graph,
    origins: &'a mut Origins,
}

impl Drawing<'_> {
    fn link(&mut self, link: Link, calls: impl IntoIterator<Item = u32>) {
        let own = self.graph.len().saturating_sub(1) as u32;
        self.graph.edges.extend(calls.into_iter().filter(|&call| call < own).map(|c| (link, c)));
    }

    fn set_role(&mut self, role: Role) {
        self.graph.nodes.last_mut().into_iter().for_each(|node| node.role = role);
    }

    fn link_arguments(&mut self, call: &Call, process: Option<&Process>) {
        for (param, value) in call.function.spec().params.iter().zip(&call.values) {
            for id in objects_in(value) {
                let Some(&Origin { created, shaped, built, .. }) = self.origins.objects.get(&id)
                else {
                    continue;
                };
                match call.action() {
                    // A call that failed may have done so for its wait list.
                    _ if param.kind == Kind::WaitList && call.error().is_none() => {
                        self.link(Link::Awaits, [created]);
                    }
                    Action::Retain | Action::Release => self.link(Link::Needs, [created]),
                    Action::Build | Action::Compile => self.link(Link::Needs, [shaped]),
                    _ => self.link(Link::Needs, built.into_iter().chain([shaped])),
                }
            }
            if matches!(param.kind, Kind::Address | Kind::Addresses(_) | Kind::ExecInfo) {
                for address in value.list().iter().chain([value]).map(Value::int) {
                    let origin =
                        process.and_then(|process| self.origins.of_address(address, process));
                    self.link(Link::Needs, origin);
                }
            }
        }
        if matches!(call.action().work(), Some(Work::Launch)) {
            let kernel = call.args().object(Arg::kernel).zip(process);
            let kernel = kernel.and_then(|(id, process)| process.objects.kernel(id));
            let arguments = kernel.into_iter().flat_map(|kernel| kernel.arguments.values());
            let setters: Vec<_> = arguments.map(|set| self.origins.first_to_set(set)).collect();
            self.link(Link::Needs, setters);
        }
    }

    fn classify(&mut self, call: &Call, process: Option<&Process>) {
        let args = call.args();
        let count = args.subject().map(|id| {
            let object = process.and_then(|process| process.objects.get(id));
            (id, object.map_or(0, |object| object.references))
        });
        let mut undone = None;
        match (call.action(), count) {
            _ if call.error().is_some() => {}
            (Action::Retain, Some((id, references))) => {
                self.origins.retains.insert((id, references.saturating_add(1)), index(call));
            }
            (Action::Release, Some(count)) => undone = self.origins.retains.remove(&count),
            (Action::Enqueue(Work::Unmap), _) => {
                undone = self.origins.maps.get_mut(&args.int(Arg::ptr)).and_then(Vec::pop);
            }
            (Action::Enqueue(Work::Map(place)), _) => {
                let address = if place.is_host() { args.get(Arg::ptr) } else { call.result() };
                self.origins.maps.entry(address.int()).or_default().push(index(call));
            }
            _ => {}
        }
        self.link(Link::Needs, undone);
        self.set_role(match call.action() {
            _ if undone.is_some() => Role::Undo,
            Action::SetUserEvent if call.succeeded() => Role::Opening,
            Action::Wait | Action::Finish | Action::Enqueue(Work::Marker | Work::Barrier) => {
                Role::Wait
            }
            Action::Enqueue(Work::Launch | Work::Run) => Role::Launch,
            Action::Enqueue(_) => Role::Transfer,
            _ if call.function == Function::clFlush => Role::Wait,
            _ => Role::Other,
        });
    }

    fn allocate(&mut self, allocation: &Allocation) {
        let (call, key) = (&allocation.call, contents_key(allocation));
        if allocation.is_granted() && (key == SHARED || call.args().int(Arg::host_ptr) != 0) {
            let contents = self.origins.contents.entry(key).or_default();
            contents.written = 0..allocation.size.unwrap_or(u64::MAX);
            let before = contents.writer.replace(index(call));
            self.link(Link::Reads, before);
        }
    }

    /// Returns whether the command is the first to use some memory, which drivers commit then.
    fn submit(&mut self, command: &Command) -> bool {
        let (call, mut is_first_use) = (&command.call, false);
        for access in &command.accesses {
            let range = access.layout.extent();
            let Target::Allocation(allocation) = &access.target else {
                match access.mode {
                    _ if range.is_empty() || call.error().is_some() => {}
                    Mode::Write => self.origins.incoming.insert(range, index(call)),
                    _ => {
                        let reads =
                            self.origins.incoming.overlapping(&range).map(|(_, &read)| read);
                        self.link(Link::Needs, reads.collect::<Vec<_>>());
                    }
                }
                continue;
            };
            let key = contents_key(allocation);
            let contents = self.origins.contents.entry(key).or_default();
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

    /// Returns the fact's owner.
    fn add_fact(&mut self, number: u32, fact: &Fact, process: &Process) -> Option<u32> {
        let origin = |id| self.origins.objects.get(id);
        let call = |id| self.graph.find(id).map(|call| call as u32);
        let owner = match fact {
            Fact::Process(_) | Fact::End(_) | Fact::UnknownFunction(_) => None,
            Fact::Device(facts) => facts.parent.and(origin(&facts.device)).map(|o| o.created),
            Fact::Context(facts) => origin(&facts.context).map(|origin| origin.created),
            Fact::Kernel(facts) => origin(&facts.kernel).map(|origin| origin.created),
            Fact::Headers(facts) => origin(&facts.program).map(|origin| origin.created),
            Fact::Build(facts) => origin(&facts.program).map(|o| o.tried),
            Fact::Done(facts) => call(facts.call),
            Fact::Refill(facts) => call(facts.call),
            Fact::Callback(facts) => call(facts.call),
            Fact::Timing(facts) => call(facts.call),
            Fact::Stored(snapshot) => match &snapshot.mem {
                Some(mem) => origin(mem).map(|origin| origin.created),
                None => self.origins.of_address(snapshot.address, process),
            },
            Fact::Seen(snapshot) => process.shown_by(snapshot).and_then(|(allocation, _)| {
                self.origins.contents.get(&contents_key(&allocation))?.writer
            }),
        };
        // To the supervisor, what a snapshot shows is a result of the call before it.
        if matches!(fact, Fact::Seen(_))
            && self.graph.nodes.last().is_some_and(|node| node.process == number)
        {
            self.link(Link::Reads, owner);
        }
        self.graph.owners.push(owner);
        owner
    }
}

pub fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    inner.is_empty() || (outer.start <= inner.start && inner.end <= outer.end)
}

pub fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    if a.is_empty() { b.clone() } else { a.start.min(b.start)..a.end.max(b.end) }
}
