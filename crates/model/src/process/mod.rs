//! One process, folded over its calls and facts.

mod changes;
mod commands;
mod creation;
pub mod in_flight;
mod ordering;
mod snapshots;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, Work};
use cltape_format::facts::{self, End};
use cltape_format::mappings::{Mapping, Mappings, maps_writable};
use cltape_format::pending::{Pending, Tickets};
use cltape_format::proof::Proof;
use cltape_format::record::Fact;
use cltape_format::transfer::{Span, Transfer};
use cltape_format::{Call, CallId, ObjectId, Outcome, Value};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

pub use snapshots::{Exposed, Window};

use crate::{
    Allocation, Command, CommonState, Device, DeviceId, Effect, InFlight, Mem, Objects, Order,
    State, Unrecorded,
};

/// An event lives through its callbacks, even if the program has released it. No record says when
/// a callback returns, so one is taken to run until this many more have begun.
pub const RUNNING_CALLBACKS: usize = 64;

/// A program may release an object, and find its results in the `host_ptr` after its next wait.
/// This many such objects are remembered.
pub const RELEASED_HOST_POINTERS: usize = 256;

pub const BACKLOG: usize = 1 << 15;

#[derive(Debug, Default)]
pub struct Process {
    pub facts: facts::Process,
    /// `None` while it lives.
    pub end: Option<End>,
    /// When it last entered or left a call, in its trace's time.
    pub last_active: u64,
    pub last_call: Option<Rc<Call>>,
    pub objects: Objects,
    pub order: Order,
    /// The calls that it died or hung in.
    pub unfinished: Vec<Rc<Call>>,
    pub unrecorded: Unrecorded,
    devices: FxHashMap<DeviceId, Rc<Device>>,
    /// The SVM and USM allocations, by address.
    shared: BTreeMap<u64, Rc<Allocation>>,
    /// The first query for each buffer's address on its devices, by that address and the buffer.
    addressed: BTreeMap<(u64, ObjectId), Rc<Call>>,
    pub(crate) mappings: Mappings<(Span, Rc<Call>)>,
    pending: Pending<Rc<Command>>,
    /// For each enqueue under way its command, and for each wait the commands that it waits for.
    under_way: FxHashMap<CallId, Tickets>,
    /// What each callback that is still to run will prove, by the call that registered it.
    promised: FxHashMap<CallId, Proof>,
    /// The events whose callbacks may still be running, oldest first.
    called_back: VecDeque<ObjectId>,
    /// The objects with a `host_ptr` that ended while commands were pending, oldest first.
    released: VecDeque<(ObjectId, Mem)>,
    /// The pending commands that user events held when the backlog was last forgotten.
    held_back: usize,
    /// The launches of each queue's forgotten backlog, until a later command is seen to end there.
    pub(crate) forgotten: FxHashMap<Option<ObjectId>, InFlight>,
}

impl Process {
    /// A device as this process was told of it.
    pub fn device(&self, id: DeviceId) -> Option<&Rc<Device>> {
        self.devices.get(&id)
    }

    pub fn devices(&self) -> impl Iterator<Item = &Rc<Device>> {
        self.devices.values()
    }

    /// The commands that the program does not know to be done, oldest first, each with whether
    /// it waits for a user event that has not been set.
    pub fn pending(&self) -> impl Iterator<Item = (&Rc<Command>, bool)> {
        let all = self.pending.all().into_iter();
        all.map(|(ticket, command)| (command, self.pending.is_gated(ticket)))
    }

    /// The SVM or USM allocation that an address points into, and the offset in it.
    pub fn shared_at(&self, address: u64) -> Option<(Rc<Allocation>, u64)> {
        let (start, allocation) = self.shared.range(..=address).next_back()?;
        (address - start < allocation.size?).then(|| (Rc::clone(allocation), address - start))
    }

    /// The same for a program's pointer, which may point just past its allocation.
    pub fn shared_behind(&self, pointer: u64) -> Option<Rc<Allocation>> {
        Some(self.shared_at(pointer).or_else(|| self.shared_at(pointer.checked_sub(1)?))?.0)
    }

    /// The query that gave the address of the buffer which a device's pointer points into.
    pub fn address_query(&self, pointer: u64) -> Option<&Rc<Call>> {
        self.addressed_at(pointer).map(|(query, ..)| query)
    }

    /// Whether a query for a buffer's address would be the first.
    pub fn is_new_address(&self, query: &Call) -> bool {
        let key = query.device_address().zip(query.args().subject());
        key.is_some_and(|key| !self.addressed.contains_key(&key))
    }

    /// The allocation that a kernel reaches by a pointer, and the offset in it.
    pub(crate) fn pointed_to(&self, pointer: u64) -> Option<(Rc<Allocation>, u64)> {
        self.shared_at(pointer).or_else(|| {
            let (_, mem, offset) = self.addressed_at(pointer)?;
            Some((Rc::clone(&mem.allocation), mem.offset.saturating_add(offset)))
        })
    }

    /// A sub-buffer may lie between a pointer and the start of its buffer.
    fn addressed_at(&self, pointer: u64) -> Option<(&Rc<Call>, &Mem, u64)> {
        let mut before = self.addressed.range(..=(pointer, ObjectId(u64::MAX))).rev();
        before.find_map(|(&(start, id), query)| {
            let mem = self.objects.mem(id).filter(|mem| pointer - start < mem.size)?;
            Some((query, mem, pointer - start))
        })
    }

    /// Each with what it maps, and the call that made it.
    pub fn mappings(&self) -> &Mappings<(Span, Rc<Call>)> {
        &self.mappings
    }

    /// The address of the live mapping that holds all of these addresses.
    pub fn mapping_of(&self, range: &Range<u64>) -> Option<u64> {
        Some(self.mappings.containing(range)?.layout.extent().start)
    }

    /// Why no trace can hold what it takes to make this call again, if that is so.
    pub fn unreplayable(&self, call: &Call) -> Option<&'static str> {
        let args = call.args();
        let is_followed = |at| self.shared_behind(at).is_some() || self.address_query(at).is_some();
        let is_own_memory = |it: &Value| matches!(*it, Value::Int(at @ 1..) if !is_followed(at));
        let value = args.get(Arg::param_value);
        let is_system_svm = match call.action() {
            Action::SetArg => {
                call.function != Function::clSetKernelArg && is_own_memory(args.get(Arg::arg_value))
            }
            Action::SetExecInfo
                if args.asks_for(cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM)
                    || args.asks_for(cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM_ARM) =>
            {
                value.as_bytes().is_some_and(|flag| flag.iter().any(|&byte| byte != 0))
            }
            Action::SetExecInfo => value.list().iter().any(is_own_memory),
            _ => false,
        };
        let reason = "it lets a kernel into the program's own memory (system SVM)";
        call.unreplayable().or(is_system_svm.then_some(reason)).filter(|_| call.error().is_none())
    }

    #[inline]
    pub(crate) fn enter(
        &mut self,
        call: &Rc<Call>,
        thread: u64,
        machine: &mut CommonState,
        effects: &mut Vec<Effect>,
    ) {
        let args = call.args();
        self.last_call = Some(Rc::clone(call));
        if matches!(call.outcome, Outcome::Unfinished) {
            self.unfinished.push(Rc::clone(call));
        }
        match call.action() {
            Action::SetArg if call.succeeded() => drop(self.set_argument(call, thread)),
            Action::CreateBuffer
            | Action::CreateSubBuffer
            | Action::CreateImage
            | Action::CreatePipe => self.create_mem(call, effects),
            Action::Import if call.plain_creation().is_some() => self.create_mem(call, effects),
            Action::Allocate(_) => {
                let allocation = Allocation::requested_by(call, &self.objects);
                if allocation.is_granted() {
                    self.shared.insert(call.result().int(), Rc::clone(&allocation));
                }
                effects.push(Effect::Requested(allocation));
            }
            Action::Build | Action::Compile | Action::Link => {
                effects.extend(self.build(call, machine).map(Effect::Built));
            }
            Action::Enqueue(work) => {
                let mut command = Command::new(call, work, self);
                for launch in &mut command.launches {
                    machine.launches += 1;
                    launch.number = machine.launches;
                }
                self.enqueue(call, Rc::new(command), effects);
                if machine.forgets_backlog {
                    self.forget_backlog(effects);
                }
            }
            Action::Finish | Action::Wait => self.begin_wait(call),
            Action::Free if call.succeeded() => {
                self.begin_wait(call);
                self.change(call, machine, effects);
            }
            Action::SetCallback if call.succeeded() => {
                self.expect_callback(call);
                self.change(call, machine, effects);
            }
            Action::Lookup => self.unrecorded.look_up(call, &self.facts),
            Action::SetUserEvent if call.succeeded() => self.set_user_event(args, effects),
            _ if call.succeeded() => {
                self.create(call, machine);
                self.change(call, machine, effects);
            }
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn exit(&mut self, call: &Call, effects: &mut Vec<Effect>) {
        let tickets = match call.action() {
            Action::Enqueue(_) | Action::Finish | Action::Wait | Action::Free => {
                self.under_way.remove(&call.id)
            }
            Action::Query => {
                let proof = call.returned().and_then(|value| Proof::answered(call.args(), value));
                proof.map(|proof| self.covered_by([proof]))
            }
            _ => None,
        };
        if let Some(tickets) = tickets {
            self.settle(call, &tickets, effects);
        }
    }

    pub(crate) fn learn(
        &mut self,
        fact: &Fact,
        machine: &mut CommonState,
        effects: &mut Vec<Effect>,
    ) {
        let objects = &mut self.objects;
        match fact {
            Fact::Process(facts) => self.facts = facts.clone(),
            Fact::Device(facts::Device { device, platform, parent: None, info }) => {
                let physical = machine.devices.add(&self.facts, info);
                objects.add_root(*device, State::Device(physical.id));
                self.devices.insert(physical.id, Rc::new(physical));
                platform.inspect(|&platform| objects.add_root(platform, State::Platform));
            }
            Fact::Context(facts::Context { context, devices }) => {
                let of_each = devices.iter().flat_map(|&id| objects.devices_of(id));
                let physical: BTreeSet<_> = of_each.copied().collect();
                if let Some(State::Context(devices)) = objects.state_mut(*context) {
                    *devices = physical.into_iter().collect();
                }
            }
            Fact::Headers(facts::Headers { program, includes }) => {
                if let Some(program) = objects.program_mut(*program) {
                    program.includes = includes.clone();
                }
            }
            Fact::Repeated(repeated) => self.last_active = self.last_active.max(repeated.last),
            Fact::Kernel(facts) => drop(self.describe_kernel(facts)),
            Fact::Callback(facts::Callback { call, event, status }) => {
                let proof = self.promised.remove(call).filter(|_| Proof::holds_at(*status));
                self.complete(&self.covered_by(proof), effects);
                self.called_back.extend(event);
                self.end_callbacks(RUNNING_CALLBACKS, effects);
            }
            Fact::UnknownFunction(facts) => {
                self.unrecorded.learn(facts);
                // It may order any commands.
                if facts.called {
                    self.order.lose_track();
                }
            }
            _ => {}
        }
    }

    fn enqueue(&mut self, call: &Rc<Call>, command: Rc<Command>, effects: &mut Vec<Effect>) {
        let (args, work) = (call.args(), command.work);
        effects.push(Effect::Submitted(Rc::clone(&command)));
        let Some(queue) = command.queue else { return };
        // Its signal comes from another API, which may have waited for any command.
        if work == Work::Await && self.pending.signals_for(args).any(|signal| signal.is_none()) {
            self.order.lose_track();
        }
        let ticket = self.pending.submit(args, queue, command.in_order, Some(command));
        self.under_way.insert(call.id, Tickets::from_slice(&[ticket]));
        if call.error().is_none() && !self.pending.is_gated(ticket) {
            self.make_ready(ticket, effects);
        }
        let Some(returned) = call.returned().filter(|_| call.succeeded()) else { return };
        if let Some(event) = call.output(Arg::event).object() {
            self.objects.create(event, call, Some(queue), State::Event);
        }
        match work {
            Work::Map(_) => {
                let transfer = Transfer::new(args, |id| self.objects.image(id));
                if let Some((span, layout)) = transfer.source().zip(transfer.mapped(returned)) {
                    let (writable, extra) = (maps_writable(args), (span, Rc::clone(call)));
                    self.mappings.insert(Mapping { mem: span.mem, layout, writable, extra });
                }
            }
            Work::Unmap => effects.extend(self.mappings.end(args).map(unmapped)),
            // A callback takes over the freeing, and its calls say when.
            Work::FreeShared if args.int(Arg::callback) != 0 => self.expect_callback(call),
            Work::FreeShared => {
                let pointers = args.get(Arg::pointers).list().iter();
                let freed = pointers.filter_map(|pointer| self.shared.remove(&pointer.int()));
                effects.extend(freed.map(Effect::Freed));
            }
            _ => {}
        }
    }
}

fn unmapped(Mapping { layout, extra: (_, map), .. }: Mapping<(Span, Rc<Call>)>) -> Effect {
    Effect::Unmapped(map, layout)
}
