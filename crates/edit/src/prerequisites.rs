//! The earlier calls without which a call is invalid, or another call.

use std::collections::BTreeMap;

use cltape_format::api::{Action, Arg, Function, Kind, Work};
use cltape_format::dispatch::DispatchConfig;
use cltape_format::read::Event;
use cltape_format::{Call, Data, ObjectId, Value};
use cltape_model::{Model, Process};
use rustc_hash::FxHashMap;

/// Which call is behind each thing that a later call can name. `C` is how the user names a call.
/// All methods take the model as it is before the call.
pub struct Prerequisites<C> {
    /// By process and object.
    objects: FxHashMap<(u32, ObjectId), ObjectCalls<C>>,
    /// The open maps, by process and address.
    maps: FxHashMap<(u32, u64), Vec<C>>,
    /// The SVM and USM allocations and the queries for buffers' addresses, by process and address.
    shared: FxHashMap<(u32, u64), C>,
    /// The query that fetched each binary. Without it other devices and the rules lack the source.
    fetched: FxHashMap<Data, C>,
    /// How many entries were left when ended objects were last forgotten.
    survivors: usize,
}

struct ObjectCalls<C> {
    created: C,
    /// The last call that changed it for good, which itself needs the one before.
    changed: C,
    /// The last build that succeeded, or else a failed one, which is why later calls fail.
    built: Option<C>,
    /// For a kernel, the first call that gave each argument its present value.
    arguments: BTreeMap<u64, C>,
    /// Platforms and devices never end.
    is_root: bool,
}

impl<C> Default for Prerequisites<C> {
    fn default() -> Self {
        let (objects, maps, shared, fetched, survivors) = Default::default();
        Self { objects, maps, shared, fetched, survivors }
    }
}

fn objects_in(value: &Value) -> impl Iterator<Item = ObjectId> {
    let lookalike = if let Value::Lookalike(_, id) = *value { Some(id) } else { None };
    value.named_objects().chain(lookalike)
}

impl<C: Clone> Prerequisites<C> {
    /// The calls that a call needs, and those whose events it only waits for.
    pub fn of(&self, number: u32, call: &Call, process: Option<&Process>) -> (Vec<C>, Vec<C>) {
        let (args, mut needs, mut awaits) = (call.args(), Vec::new(), Vec::new());
        let object = |id| self.objects.get(&(number, id));
        for (param, value) in call.function.spec().params.iter().zip(&call.values) {
            for ObjectCalls { created, changed, built, .. } in objects_in(value).filter_map(object)
            {
                match call.action() {
                    // A call that failed may have done so for its wait list.
                    _ if param.kind == Kind::WaitList && call.error().is_none() => {
                        awaits.push(created.clone());
                    }
                    Action::Retain | Action::Release | Action::Enqueue(Work::Signal) => {
                        needs.push(created.clone())
                    }
                    Action::Build | Action::Compile => needs.push(changed.clone()),
                    _ => needs.extend(built.iter().chain([changed]).cloned()),
                }
            }
            if matches!(param.kind, Kind::Address | Kind::Addresses(_) | Kind::ExecInfo) {
                let addresses = value.list().iter().chain([value]).map(Value::int);
                needs.extend(addresses.filter_map(|at| self.at(number, at, process?)).cloned());
            }
        }
        if call.action().work() == Some(Work::Launch)
            && let Some(kernel) = args.object(Arg::kernel).and_then(object)
        {
            needs.extend(kernel.arguments.values().cloned());
        }
        for setting in DispatchConfig::all_of(call).flat_map(|config| config.settings(call, None)) {
            needs.extend(self.of(number, &setting, process).0);
        }
        let binaries = args.get(Arg::binaries).list().iter().filter_map(Value::data);
        let fetches = binaries.filter_map(|binary| self.fetched.get(binary));
        needs.extend(fetches.chain(self.map_ended_by(number, call)).cloned());
        (needs, awaits)
    }

    pub fn map_ended_by(&self, number: u32, call: &Call) -> Option<&C> {
        if call.action() != Action::Enqueue(Work::Unmap) || call.error().is_some() {
            return None;
        }
        self.maps.get(&(number, call.args().int(Arg::ptr)))?.last()
    }

    /// Notes what a call creates or changes.
    pub fn register(&mut self, event: &Event, call: &Call, process: Option<&Process>, own: C) {
        let (args, number) = (call.args(), event.process);
        let subject = args.subject().map(|id| (number, id));
        let outputs = call.returned().into_iter().flat_map(|returned| &returned.outputs);
        for id in outputs.map(|(_, value)| value).chain([call.result()]).flat_map(objects_in) {
            let original = subject.filter(|_| call.action() == Action::CloneKernel);
            let original = original.and_then(|key| self.objects.get(&key));
            let arguments = original.map(|kernel| kernel.arguments.clone()).unwrap_or_default();
            self.objects.entry((number, id)).or_insert_with(|| ObjectCalls {
                created: own.clone(),
                changed: own.clone(),
                built: None,
                arguments,
                is_root: call.action() == Action::Enumerate,
            });
        }
        for binary in call.output(Arg::param_value).list().iter().filter_map(Value::data) {
            self.fetched.entry(binary.clone()).or_insert_with(|| own.clone());
        }
        let changes_by_function = matches!(
            call.function,
            Function::clSetProgramSpecializationConstant | Function::clFinalizeCommandBufferKHR
        );
        match (call.action(), subject.and_then(|key| self.objects.get_mut(&key))) {
            (Action::Build | Action::Compile, Some(program))
                if call.error().is_none() || program.built.is_none() =>
            {
                program.built = Some(own);
            }
            _ if call.error().is_some() => {}
            (Action::Allocate(_), _) => {
                drop(self.shared.insert((number, call.result().int()), own))
            }
            _ if process.is_some_and(|process| process.is_new_address(call)) => {
                self.shared.extend(call.device_address().map(|address| ((number, address), own)));
            }
            // A wait without its signal would never end.
            (Action::Enqueue(Work::Signal), _) => {
                for id in args.get(Arg::semaphores).objects() {
                    self.objects.entry((number, id)).and_modify(|it| it.changed = own.clone());
                }
            }
            (Action::Enqueue(Work::Map(place)), _) => {
                let address = if place.is_host() { args.get(Arg::ptr) } else { call.result() };
                self.maps.entry((number, address.int())).or_default().push(own);
            }
            (Action::Enqueue(Work::Unmap), _) => {
                self.maps.get_mut(&(number, args.int(Arg::ptr))).and_then(Vec::pop);
            }
            (Action::SetArg, Some(kernel)) if !is_repeat(call, event.thread, process) => {
                kernel.arguments.insert(args.int(Arg::arg_index), own);
            }
            (
                Action::SetQueueFlags | Action::SetExecInfo | Action::Append(_) | Action::Update,
                Some(object),
            ) => {
                object.changed = own;
            }
            (_, Some(object)) if changes_by_function => object.changed = own,
            _ => {}
        }
    }

    /// Keeps the size in step with what is alive. It takes constant time on average.
    pub(crate) fn forget_ended(&mut self, model: &Model) {
        let len = |this: &Self| this.objects.len() + this.maps.len() + this.shared.len();
        if len(self) > 2 * self.survivors + 1024 {
            self.objects.retain(|&(number, id), calls| {
                calls.is_root || model.process(number).is_some_and(|p| p.objects.get(id).is_some())
            });
            self.maps.retain(|_, open| !open.is_empty());
            self.shared.retain(|key, _| is_allocated(model, *key));
            self.survivors = len(self);
        }
    }

    pub(crate) fn open_maps(&self) -> impl Iterator<Item = &C> {
        self.maps.values().flatten()
    }

    pub(crate) fn live_shared(&self, model: &Model) -> impl Iterator<Item = &C> {
        self.shared.iter().filter(|(key, _)| is_allocated(model, **key)).map(|(_, call)| call)
    }

    /// The map or the allocation that an address points into.
    fn at(&self, number: u32, address: u64, process: &Process) -> Option<&C> {
        let mapping = process.mapping_of(&(address..address.saturating_add(1)));
        let map = mapping.and_then(|start| self.maps.get(&(number, start))?.last());
        let shared = || Some(process.shared_behind(address)?.call.result().int());
        let buffer = || process.address_query(address)?.device_address();
        map.or_else(|| self.shared.get(&(number, shared().or_else(buffer)?)))
    }
}

fn is_allocated(model: &Model, (number, address): (u32, u64)) -> bool {
    model.process(number).is_some_and(|process| {
        process.shared_at(address).is_some() || process.address_query(address).is_some()
    })
}

/// Whether a call sets a kernel's argument to the value that the same thread gave it before.
fn is_repeat(call: &Call, thread: u64, process: Option<&Process>) -> bool {
    let args = call.args();
    let kernel = args.subject().and_then(|id| process?.objects.kernel(id));
    let before = kernel.and_then(|kernel| kernel.arguments.get(&args.int(Arg::arg_index)));
    // The first value is the kernel, which may be a clone.
    call.function == Function::clSetKernelArg
        && before.is_some_and(|before| {
            before.thread == thread && before.set_by.values.get(1..) == call.values.get(1..)
        })
}
