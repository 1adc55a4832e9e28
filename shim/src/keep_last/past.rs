//! The calls and facts that make the objects which are alive, as they are now.
//!
//! Each object keeps the last record of each role. One that is released stays only while a record of
//! a live one names it, so the past does not grow with the length of a run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cltape_format::api::{Action, Arg, Function, Kind, Work};
use cltape_format::record::Fact;
use cltape_format::{Args, Call, Data, ObjectId, Outcome, Return, Value};
use cltape_system::locks::lock;
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::handles::Details;
use crate::session::Session;

/// A binary leads to its source through the program that it was fetched from, which may be released
/// before the binary is loaded. This many such programs wait for that.
const FETCHERS: usize = 16;

/// A program that leaks its events would fill any ring, so there may be one for so many bytes of it.
const BYTES_FOR_EVENT: u64 = 1024;

#[derive(Default)]
pub struct Past {
    pub(super) objects: FxHashMap<ObjectId, Object>,
    /// The ends of the shared allocations by address, with the ids that stand for them here.
    shared: BTreeMap<u64, (u64, ObjectId)>,
    allocations: u64,
    /// The bytes of sources, headers and binaries.
    pub(super) code: FxHashMap<Data, Arc<[u8]>>,
    fetched: FxHashMap<Data, ObjectId>,
    fetchers: VecDeque<ObjectId>,
    /// The functions that were called without a record.
    pub(super) unknown: BTreeMap<String, Fact>,
    /// The queues that were released with commands pending.
    pub(super) released_queues: Vec<ObjectId>,
    pub(super) live_bytes: u64,
    most_events: usize,
    /// How many objects the last sweep has left.
    survivors: usize,
}

pub(super) struct Object {
    pub references: u64,
    /// For a shared allocation, its address.
    pub handle: u64,
    pub details: Details,
    pub records: BTreeMap<Role, Arc<Kept>>,
    /// The memory that ends with it.
    bytes: u64,
    is_event: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Creation,
    Description,
    /// For a program, the description that has the details of its kernels with this name.
    KernelDetails(String),
    Headers,
    /// By the devices that the call lists.
    Build(Vec<ObjectId>),
    Log(ObjectId),
    Argument(u64),
    Setting(Function, u64),
    /// By address and time.
    Map(u64, u64),
    Signal,
    /// A part of a command buffer, by time.
    Appended(u64),
    /// It stands for each reference beyond the first.
    Retain,
    Release,
}

pub(super) struct Kept {
    pub time: u64,
    pub record: Record,
    needs: Vec<ObjectId>,
}

pub(super) enum Record {
    Call(Call),
    Fact(Fact),
}

impl Default for Object {
    fn default() -> Self {
        let (handle, details, records, bytes, is_event) = Default::default();
        Self { references: 1, handle, details, records, bytes, is_event }
    }
}

impl Object {
    pub fn creation(&self) -> Option<&Call> {
        self.records.get(&Role::Creation)?.call()
    }
}

impl Kept {
    pub fn call(&self) -> Option<&Call> {
        if let Record::Call(call) = &self.record { Some(call) } else { None }
    }
}

/// False for most calls of a loop, which then need not be copied.
pub fn may_matter(args: Args<'_>, returned: &Return) -> bool {
    match args.action() {
        Action::Build | Action::Compile => true,
        _ if returned.status != cl::CL_SUCCESS => false,
        Action::Enqueue(
            Work::Map(_) | Work::Unmap | Work::FreeShared | Work::Signal | Work::Await,
        ) => true,
        Action::Enqueue(_) => args.int(Arg::event) != 0,
        Action::Query => {
            args.asks_for(cl::CL_PROGRAM_BINARIES) || args.asks_for(cl::CL_MEM_DEVICE_ADDRESS_EXT)
        }
        Action::Lookup | Action::Wait | Action::Finish | Action::SetCallback => false,
        _ => args.function != Function::clFlush,
    }
}

impl Past {
    pub fn new(ring_size: u64) -> Self {
        Self { most_events: (ring_size / BYTES_FOR_EVENT) as usize, ..Self::default() }
    }

    pub fn add_code(&mut self, data: &Data, bytes: &[u8]) {
        self.code.entry(data.clone()).or_insert_with(|| bytes.into());
    }

    pub fn learn(&mut self, fact: &Fact, time: u64) {
        let (id, role, needs) = match fact {
            Fact::Device(it) => (it.device, Role::Description, Vec::from_iter(it.parent)),
            Fact::Context(it) => (it.context, Role::Description, it.devices.clone()),
            Fact::Kernel(it) => (it.kernel, Role::Description, Vec::new()),
            Fact::Headers(it) => (it.program, Role::Headers, Vec::new()),
            Fact::Build(it) => (it.program, Role::Log(it.device), vec![it.device]),
            Fact::UnknownFunction(it) if it.called => {
                return drop(self.unknown.insert(it.name.clone(), fact.clone()));
            }
            _ => return,
        };
        let kept = Kept { time, record: Record::Fact(fact.clone()), needs };
        // The call that creates the object may not have returned yet.
        self.objects.entry(id).or_default().records.insert(role, Arc::new(kept));
    }

    pub fn set_argument(&mut self, call: Call) {
        let (kernel, index) = (call.args().subject(), call.args().int(Arg::arg_index));
        self.put(kernel, Role::Argument(index), call);
    }

    /// `result` is the word that the call has returned, and `queue` that of an enqueue.
    pub fn follow(&mut self, session: &Session, call: Call, result: u64, queue: Option<ObjectId>) {
        let (args, function) = (call.args(), call.function);
        let (subject, second) = (args.subject(), call.values.get(1).map_or(0, Value::int));
        match call.action() {
            Action::Build | Action::Compile => self.build(call),
            Action::Enqueue(work) => self.enqueue(call, work, queue),
            Action::SetArg => self.set_argument(call),
            Action::Retain => self.retain(call),
            Action::Release => self.release(session, call),
            Action::Free => self.free(call),
            Action::Allocate(_) => self.allocate(call),
            Action::Append(_) | Action::Update => self.append(call),
            Action::Query => self.query(call),
            Action::SetExecInfo | Action::SetQueueFlags | Action::SetUserEvent | Action::Plain => {
                self.put(subject, Role::Setting(function, second), call);
            }
            _ => self.create(session, call, result),
        }
        if self.objects.len() > 2 * self.survivors + 1024 {
            self.sweep();
        }
    }

    fn put(&mut self, id: Option<ObjectId>, role: Role, call: Call) {
        let kept = self.keep(call);
        if let Some(object) = id.and_then(|id| self.objects.get_mut(&id)) {
            object.records.insert(role, kept);
        }
    }

    /// A call that makes several objects needs them all, with their releases.
    fn keep(&self, call: Call) -> Arc<Kept> {
        let mut needs = Vec::from_iter(products(&call));
        for (param, value) in call.function.spec().params.iter().zip(&call.values) {
            let has_addresses =
                matches!(param.kind, Kind::Address | Kind::Addresses(_) | Kind::ExecInfo);
            visit(value, &mut |value| match value {
                Value::Object(id) | Value::Lookalike(_, id) => needs.push(*id),
                Value::Int(address) if has_addresses => needs.extend(self.shared_at(*address)),
                Value::Data(binary) => needs.extend(self.fetched.get(binary)),
                _ => {}
            });
        }
        Arc::new(Kept { time: call.entered(), record: Record::Call(call), needs })
    }

    /// A pointer may point just past its allocation.
    fn shared_at(&self, address: u64) -> Option<ObjectId> {
        let (_, &(end, id)) = self.shared.range(..=address).next_back()?;
        (address <= end).then_some(id)
    }

    fn create(&mut self, session: &Session, call: Call, handle: u64) {
        let (action, subject) = (call.action(), call.args().subject());
        let (result, ids) = (call.result().object(), Vec::from_iter(products(&call)));
        let kept = self.keep(call);
        for id in ids {
            let object = self.objects.entry(id).or_default();
            object.records.entry(Role::Creation).or_insert_with(|| Arc::clone(&kept));
            if result == Some(id) {
                (object.handle, object.details) = (handle, session.handles.details(handle));
            }
            if let Details::Mem(mem) = &object.details
                && mem.storage.creator == id
                && mem.storage.shared.is_none()
            {
                object.bytes = mem.size.unwrap_or(0);
                self.live_bytes = self.live_bytes.saturating_add(object.bytes);
            }
            match (action, subject) {
                (Action::CreateKernels, Some(program)) => drop(self.share_details(program, id)),
                (Action::CloneKernel, Some(original)) => {
                    self.copy_arguments(original, id, kept.time)
                }
                _ => {}
            }
        }
    }

    /// Only the first kernel object of a name gets details, and that one may be released.
    fn share_details(&mut self, program: ObjectId, kernel: ObjectId) -> Option<()> {
        let own = Arc::clone(self.objects.get(&kernel)?.records.get(&Role::Description)?);
        let Record::Fact(Fact::Kernel(facts)) = &own.record else { return None };
        let (records, role) =
            (&mut self.objects.get_mut(&program)?.records, Role::KernelDetails(facts.name.clone()));
        if facts.details.is_some() {
            return records.insert(role, own).map(drop);
        }
        let Record::Fact(Fact::Kernel(first)) = &records.get(&role)?.record else { return None };
        let details = first.details.clone();
        self.learn(
            &Fact::Kernel(cltape_format::facts::Kernel { details, ..facts.clone() }),
            own.time,
        );
        Some(())
    }

    /// The original's arguments may change, so the clone gets calls of its own.
    fn copy_arguments(&mut self, original: ObjectId, clone: ObjectId, time: u64) {
        for (role, kept) in self.settings_of(Some(original)) {
            let Some(mut call) = kept.call().cloned() else { continue };
            call.set(Arg::kernel, Value::Object(clone));
            let needs = kept.needs.iter().copied().filter(|&id| id != original).collect();
            let copy = Kept { time: time + 1, record: Record::Call(call), needs };
            self.objects.entry(clone).or_default().records.insert(role, Arc::new(copy));
        }
    }

    fn settings_of(&self, kernel: Option<ObjectId>) -> Vec<(Role, Arc<Kept>)> {
        let records =
            kernel.and_then(|id| self.objects.get(&id)).into_iter().flat_map(|it| &it.records);
        let settings =
            records.filter(|(role, _)| matches!(role, Role::Argument(_) | Role::Setting(..)));
        settings.map(|(role, kept)| (role.clone(), Arc::clone(kept))).collect()
    }

    /// A command takes the kernel's arguments as they are now.
    fn append(&mut self, call: Call) {
        let (buffer, kernel) = (call.args().subject(), call.args().object(Arg::kernel));
        let settings = self.settings_of(kernel).into_iter().map(|(_, kept)| kept);
        let all = settings.chain([self.keep(call)]).map(|kept| (Role::Appended(kept.time), kept));
        if let Some(buffer) = buffer.and_then(|id| self.objects.get_mut(&id)) {
            buffer.records.extend(all);
        }
    }

    /// A failure is left out, since what came of it is not kept.
    fn build(&mut self, call: Call) {
        let program = call.args().subject();
        if call.succeeded() {
            let devices = call.args().get(Arg::devices).objects().collect();
            self.put(program, Role::Build(devices), call);
        } else if let Some(program) = program.and_then(|id| self.objects.get_mut(&id)) {
            program.records.retain(
                |_, kept| !matches!(&kept.record, Record::Fact(Fact::Build(log)) if !log.succeeded),
            );
        }
    }

    fn query(&mut self, call: Call) {
        let (args, Some(subject)) = (call.args(), call.args().subject()) else { return };
        for binary in call.output(Arg::param_value).list().iter().filter_map(Value::data) {
            self.fetched.entry(binary.clone()).or_insert(subject);
            self.fetchers.push_front(subject);
            self.fetchers.truncate(FETCHERS);
        }
        // Later calls may rest on the first answer.
        let role = Role::Setting(call.function, args.int(Arg::param_name));
        let is_answered =
            !call.output(Arg::param_value).list().is_empty() || call.device_address().is_some();
        if is_answered
            && self.objects.get(&subject).is_some_and(|it| !it.records.contains_key(&role))
        {
            self.put(Some(subject), role, call);
        }
    }

    fn allocate(&mut self, call: Call) {
        self.allocations += 1;
        let (id, start) = (ObjectId(u64::MAX - self.allocations), call.result().int());
        let bytes = call.args().int(Arg::size);
        self.shared.insert(start, (start.saturating_add(bytes), id));
        self.objects.insert(id, Object { handle: start, bytes, ..Object::default() });
        self.live_bytes = self.live_bytes.saturating_add(bytes);
        self.put(Some(id), Role::Creation, call);
    }

    fn free(&mut self, call: Call) {
        if let Some((_, id)) = self.shared.remove(&call.args().int(Arg::ptr)) {
            self.end(id, call);
        }
    }

    fn enqueue(&mut self, mut call: Call, work: Work, queue: Option<ObjectId>) {
        // A command that is over leaves only its event, which a marker can give as well.
        if let Some(event) = call.output(Arg::event).object() {
            let mut marker = without_waits(call.converted(Function::clEnqueueMarkerWithWaitList));
            marker.set(Arg::queue, queue.map_or(Value::Null, Value::Object));
            self.objects.insert(event, Object { is_event: true, ..Object::default() });
            self.put(Some(event), Role::Creation, marker);
        }
        let (args, time, event) = (call.args(), call.entered(), call.function.position(Arg::event));
        let (address, semaphores) =
            (args.int(Arg::ptr), Vec::from_iter(args.get(Arg::semaphores).objects()));
        let mapped = args.memory().or_else(|| self.shared_at(address));
        call.set(Arg::event, Value::Null);
        if let Outcome::Returned { value, .. } = &mut call.outcome {
            value.outputs.retain(|(at, _)| Some(usize::from(*at)) != event);
        }
        match work {
            Work::Map(place) => {
                let address = if place.is_host() { address } else { call.result().int() };
                call.set(Arg::blocking, Value::Int(1));
                self.put(mapped, Role::Map(address, time), without_waits(call));
            }
            Work::Unmap => {
                let Some(mem) = mapped.and_then(|id| self.objects.get_mut(&id)) else { return };
                let mut open =
                    mem.records.range(Role::Map(address, 0)..=Role::Map(address, u64::MAX));
                if let Some(role) = open.next_back().map(|(role, _)| role.clone()) {
                    mem.records.remove(&role);
                }
            }
            Work::Signal => {
                for id in semaphores {
                    let mut signal = without_waits(call.clone());
                    signal.set(Arg::num_semaphores, Value::Int(1));
                    signal.set(Arg::semaphores, Value::List(vec![Value::Object(id)]));
                    self.put(Some(id), Role::Signal, signal);
                }
            }
            Work::Await => {
                for id in semaphores {
                    self.objects.entry(id).and_modify(|it| drop(it.records.remove(&Role::Signal)));
                }
            }
            // A callback takes over the freeing.
            Work::FreeShared if call.args().int(Arg::callback) == 0 => {
                for pointer in call.args().get(Arg::pointers).list() {
                    let allocation =
                        self.shared_at(pointer.int()).and_then(|id| self.objects.get(&id));
                    let Some(creation) = allocation.and_then(Object::creation) else { continue };
                    let mut free = Call { id: call.id, ..creation.converted(Function::clSVMFree) };
                    free.set(Arg::ptr, pointer.clone());
                    free.outcome = Outcome::Returned { time, value: Return::default() };
                    self.free(free);
                }
            }
            _ => {}
        }
    }

    /// No release ends a platform or a root device.
    fn counted(&mut self, call: &Call) -> Option<(ObjectId, &mut Object)> {
        let id = call.args().subject()?;
        let object = self.objects.get_mut(&id)?;
        object.creation().is_some_and(|it| it.action() != Action::Enumerate).then_some((id, object))
    }

    fn retain(&mut self, call: Call) {
        let Some((id, object)) = self.counted(&call) else { return };
        object.references += 1;
        // Its children have kept it alive, and the program has found it through one of them.
        if object.records.remove(&Role::Release).is_some() {
            self.live_bytes += self.objects[&id].bytes;
        }
        self.put(Some(id), Role::Retain, call);
    }

    fn release(&mut self, session: &Session, call: Call) {
        let Some((id, object)) = self.counted(&call) else { return };
        match object.references {
            0 => {}
            1 if object.is_event => drop(self.objects.remove(&id)),
            1 => {
                if matches!(object.details, Details::Queue(_)) {
                    let commands = lock(&session.commands);
                    self.released_queues.push(id);
                    self.released_queues.retain(|&queue| commands.has_commands_on(queue));
                }
                self.end(id, call);
            }
            _ => object.references -= 1,
        }
    }

    fn end(&mut self, id: ObjectId, call: Call) {
        let Some(object) = self.objects.get_mut(&id) else { return };
        object.references = 0;
        object
            .records
            .retain(|role, _| !matches!(role, Role::Argument(_) | Role::Map(..) | Role::Retain));
        self.live_bytes = self.live_bytes.saturating_sub(object.bytes);
        self.put(Some(id), Role::Release, call);
    }

    /// Forgets the released objects that no live one needs.
    pub(super) fn sweep(&mut self) {
        let mut events =
            Vec::from_iter(self.objects.iter().filter(|(_, it)| it.is_event).map(|(&id, _)| id));
        events.sort_unstable();
        for oldest in &events[..events.len().saturating_sub(self.most_events)] {
            self.objects.remove(oldest);
        }
        let live = self.objects.iter().filter(|(_, it)| it.references > 0).map(|(&id, _)| id);
        let mut next: Vec<_> = live.chain(self.fetchers.iter().copied()).collect();
        let mut needed = FxHashSet::default();
        while let Some(id) = next.pop() {
            if let Some(object) = self.objects.get(&id).filter(|_| needed.insert(id)) {
                next.extend(object.records.values().flat_map(|kept| &kept.needs));
            }
        }
        self.objects.retain(|id, _| needed.contains(id));
        self.fetched.retain(|_, program| needed.contains(program));
        self.survivors = self.objects.len();
    }
}

/// The objects that a call has handed out.
fn products(call: &Call) -> impl Iterator<Item = ObjectId> {
    let outputs = call.returned().into_iter().flat_map(|returned| &returned.outputs);
    outputs.map(|(_, value)| value).chain([call.result()]).flat_map(Value::named_objects)
}

fn without_waits(mut call: Call) -> Call {
    call.set(Arg::num_events, Value::Int(0));
    call.set(Arg::event_wait_list, Value::Null);
    call
}

/// Shows a value, and all that it lists at any depth.
pub(super) fn visit<'a>(value: &'a Value, see: &mut impl FnMut(&'a Value)) {
    see(value);
    value.list().iter().for_each(|element| visit(element, see));
}
