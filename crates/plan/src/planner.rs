//! Sends each event of a process its way.

use std::rc::Rc;
use std::vec::Drain;

use cltape_format::api::{Action, Arg, Function, Heap, ObjectType, Returns, Work};
use cltape_format::layout::Layout;
use cltape_format::mappings::maps_results;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId, Outcome, Value, facts};
use cltape_model::{Access, Command, Effect, Mode, Model, Process, Unrecorded};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::fine_grain::FineGrain;
use crate::host_memory::{self, HostMemory, shared_pointer};
use crate::invocation::objects;
use crate::programs::Programs;
use crate::references::References;
use crate::transfers::{NO_LAYOUT, Transfers, mapped};
use crate::waits::{Completion, Waits};
use crate::{Common, Condition, Expected, Invocation, Lookahead, Operand, Pointer, Product};
use crate::{Refusal, Region, Result, Scope, Step, arguments, external, kernels, vetting};

/// The plan of one process. It keeps only what is alive.
pub struct Planner<'a> {
    common: &'a Common<'a>,
    lookahead: &'a Lookahead,
    references: References,
    memory: HostMemory,
    lowering: Lowering,
    /// Those of the latest event.
    steps: Vec<Step>,
}

/// The parts that work on a [`Scope`].
#[derive(Default)]
struct Lowering {
    transfers: Transfers,
    waits: Waits,
    programs: Programs,
    fine_grain: FineGrain,
    retyped: kernels::RetypedKernels,
    /// The allocations that no command has used yet, by the calls that made them.
    unused: FxHashSet<u64>,
    /// The calls that made a context from a type, until a fact names its devices.
    contexts_from_type: FxHashMap<ObjectId, Rc<Call>>,
}

/// A call that is ready but for what the model makes of it, and the step that must follow it.
type Prepared = Option<(Box<Invocation>, Option<Step>)>;

impl<'a> Planner<'a> {
    pub fn new(common: &'a Common<'a>, lookahead: &'a Lookahead) -> Self {
        let (references, memory, lowering, steps) = Default::default();
        Self { common, lookahead, references, memory, lowering, steps }
    }

    /// Applies the process's next event to the model, and returns its steps. They are to be taken
    /// with the model as it is then.
    pub fn lower(
        &mut self,
        event: &Event,
        model: &mut Model,
        effects: &mut Vec<Effect>,
    ) -> Drain<'_, Step> {
        match &event.kind {
            // Nearly half of all events are these, and nothing follows from them.
            EventKind::Exit(call) if call.action() == Action::SetArg => {
                model.apply(event, effects);
            }
            kind => match self.try_lower(event, model, effects) {
                Ok(()) => self.add_consequences(model.process_or_new(event.process)),
                Err(reason) => {
                    let function = match kind {
                        EventKind::Enter(call) if call.outcome != Outcome::Lost => {
                            Some(call.function)
                        }
                        _ => None,
                    };
                    self.steps = vec![Step::Refuse(Refusal { function, reason })];
                }
            },
        }
        self.steps.drain(..)
    }

    fn add_consequences(&mut self, process: &Process) {
        for at in 0..self.steps.len() {
            if let Step::Forget(object) = self.steps[at] {
                self.lowering.programs.forget(object);
                self.lowering.waits.forget(object);
                self.lowering.retyped.forget(object);
                self.steps.extend(self.memory.forget(object));
            }
        }
        self.lowering.fine_grain.add_to(&mut self.steps, process);
    }

    fn try_lower(&mut self, event: &Event, model: &mut Model, effects: &mut Vec<Effect>) -> Result {
        let Self { common, lookahead, references, memory, lowering, steps } = self;
        let process = model.process_or_new(event.process);
        let before = &mut Scope { common, lookahead, process, references, memory, steps };
        let (mut prepared, mut completion) = (None, Completion::Certain);
        match &event.kind {
            EventKind::Enter(call) => {
                prepared = lowering.prepare(call, before)?;
                // Only the failure of a user event ends commands at an entry.
                completion = Completion::Uncertain;
            }
            EventKind::Exit(call) => completion = lowering.waits.exit(call, before),
            EventKind::Fact(fact) => {
                if let Fact::Callback(callback) = &**fact {
                    completion = lowering.waits.call_back(callback, before);
                }
            }
            EventKind::Ended(end) => {
                if end.exit_code.is_none() && !end.replaced {
                    lowering.waits.die((*end, event.time), before);
                }
                // It keeps its memory until the others have come as far as they had at its end.
                steps.push(Step::TakeTurn);
                model.apply(event, effects);
                return Ok(());
            }
        }
        if let Some((it, _)) = &mut prepared
            && let (Some(Product::Object(program, _)), Expected::Success) =
                (&it.product, it.expected)
            && it.function == Function::clCreateProgramWithBinary
        {
            lowering.programs.add_fallback((*program, it), model, references, common);
        }

        let process = model.apply(event, effects);
        let after = &mut Scope { common, lookahead, process, references, memory, steps };
        if let (EventKind::Enter(call), Some((invocation, sequel))) = (&event.kind, prepared) {
            lowering.make(call, invocation, effects, after)?;
            after.steps.extend(sequel);
        }
        // One wait may stand for several commands, so all waits come before any memory is discarded.
        lowering.waits.complete(effects, after);
        effects.iter().for_each(|effect| lowering.follow(effect, completion, after));
        match &event.kind {
            EventKind::Enter(call) if call.action() == Action::Release => {
                call.args().subject().into_iter().for_each(|id| after.settle(id));
            }
            EventKind::Enter(call) if call.action() == Action::SetUserEvent => {
                lowering.waits.flush_freed(after);
                after.settle_gated();
            }
            EventKind::Fact(fact) => lowering.learn(fact, after)?,
            _ => {}
        }
        Ok(())
    }
}

impl Lowering {
    /// With the model as it was before the call. `None` where the call is not made now.
    fn prepare(&mut self, call: &Rc<Call>, scope: &mut Scope<'_>) -> Result<Prepared> {
        let (plain, sequel) = external::plain_form(call, scope).unzip();
        let call = plain.as_ref().unwrap_or(call);
        let (args, action, process) = (call.args(), call.action(), scope.process);
        if call.outcome == Outcome::Lost {
            let flaw = scope.common.trace.flaws().first().map(ToString::to_string);
            return Err(flaw.unwrap_or("the trace is damaged".to_owned()));
        }
        vetting::vet(call, process)?;
        let platforms = || call.output(Arg::platforms).objects();
        if platforms().next().is_some() {
            scope.steps.push(Step::Platforms(platforms().collect()));
        }
        let expected = match scope.lookahead.failed_later.contains(&call.id) {
            true => Expected::Failure(cl::CL_BUILD_PROGRAM_FAILURE),
            false => Expected::of(call),
        };
        if call.function == Function::clCreateContextFromType && call.succeeded() {
            self.contexts_from_type.extend(call.result().object().map(|id| (id, Rc::clone(call))));
        }
        let address = call.device_address().filter(|_| process.is_new_address(call));
        let is_wanted = address.is_some() || (scope.common.is_wanted)(call, expected);
        if !is_wanted || !is_made_now(call, scope) {
            return Ok(None);
        }
        let (mut operands, mut sequel) = (Vec::new(), sequel.flatten());
        if matches!(
            action,
            Action::CreateBuffer | Action::CreateImage | Action::Allocate(_) | Action::Free
        ) {
            scope.steps.push(Step::TakeTurn);
        }
        match action {
            Action::Enqueue(work) | Action::Append(work) => {
                operands = self.transfers.prepare(call, work, scope)?;
            }
            Action::CreateBuffer | Action::CreateImage if args.int(Arg::host_ptr) != 0 => {
                let (operand, step) = host_memory::host_pointer(call, scope)?;
                (operands, sequel) = (vec![(Arg::host_ptr, operand)], step);
            }
            Action::Free => {
                // `clSVMFree` cannot refuse a pointer into the middle of an allocation.
                let address = args.int(Arg::ptr);
                let is_sound = call.error().is_some() || vetting::starts_shared(process, address);
                let pointer = shared_pointer(process, address).filter(|_| is_sound);
                operands.push((Arg::ptr, pointer.map_or(Operand::Null, Operand::Pointer)));
            }
            _ => {}
        }
        let mut it = match arguments::lower(call, operands, scope) {
            // A query cannot end a plan.
            Err(_) if action.only_asks() => return Ok(None),
            lowered => lowered?,
        };
        it.expected = expected;
        self.retyped.follow(&mut it, scope);
        match (action, args.subject(), call.result().object()) {
            (_, Some(id), _) if address.is_some() => {
                let size = process.objects.mem(id).map_or(0, |mem| mem.size);
                let layout = address.and_then(|start| Layout::linear(start, size));
                let region = Region::Result(call.number);
                it.product = Some(Product::Memory(region, layout.ok_or(NO_LAYOUT)?));
                scope.memory.device_addresses.insert(id, region);
            }
            _ if action.only_asks() && call.succeeded() => {
                (it.condition, it.expected) = (Condition::OnRecordedDriver, Expected::Anything);
            }
            (Action::CreateProgram, ..) => self.programs.create(call, &mut it, scope.common)?,
            (Action::CloneKernel, Some(original), Some(clone)) => {
                it.fallback = kernels::clone_by_hand(clone, original, scope);
            }
            // The recorded kernel had kept the value before.
            (Action::SetArg, Some(id), _) if expected.is_failure() => {
                let before = process.objects.kernel(id).map(|kernel| &kernel.arguments);
                let before = before.and_then(|before| before.get(&args.int(Arg::arg_index)));
                let again = before.map(|it| kernels::set_again(id, it, scope));
                it.undo = again.and_then(Result::ok).map(Box::new);
            }
            _ => {}
        }
        let leftover = name_products(call, &mut it, scope)?;
        Ok(Some((it, sequel.or(leftover))))
    }

    /// With what the model has made of the call.
    fn make(
        &mut self,
        call: &Rc<Call>,
        mut it: Box<Invocation>,
        effects: &[Effect],
        scope: &mut Scope<'_>,
    ) -> Result {
        let mut build = None;
        for effect in effects {
            match effect {
                Effect::Built(built) => build = Some(&**built),
                Effect::Submitted(command) => {
                    self.first_use(command, scope);
                    self.transfers.submit(command, &mut scope.memory.pending_reads);
                    it.command = Some(Rc::clone(command));
                }
                _ => {}
            }
        }
        if call.action().runs_compiler() {
            self.programs.build(call, build, &mut it, scope)?;
        }
        self.waits.make(call, it, scope);
        Ok(())
    }

    /// Most drivers commit memory at its first use. Filling it no earlier keeps them from committing
    /// what the program never touches.
    fn first_use(&mut self, command: &Command, scope: &mut Scope<'_>) {
        let error = command.call.error();
        let may_commit = error.is_none_or(|error| error == cl::CL_MEM_OBJECT_ALLOCATION_FAILURE);
        let Some(queue) = command.queue.filter(|_| may_commit) else { return };
        for (allocation, access) in command.allocations() {
            if !self.unused.contains(&allocation.call.number) {
                continue;
            }
            scope.steps.push(Step::TakeTurn);
            if error.is_none()
                && self.unused.remove(&allocation.call.number)
                && !allocation.has_contents()
                && let Some(layout) = allocation.whole()
            {
                let is_open = allocation.is_shared() && allocation.is_host_backed();
                let is_whole = access.layout.bytes() == layout.bytes();
                let fills = !(is_open || (is_whole && overwrites(command, access)));
                let access = Box::new(Access { layout, ..access.clone() });
                scope.steps.push(Step::FirstUse { access, queue, fills });
            }
        }
    }

    fn follow(&mut self, effect: &Effect, completion: Completion, scope: &mut Scope<'_>) {
        match effect {
            Effect::Requested(allocation) if allocation.is_granted() => {
                self.unused.insert(allocation.call.number);
            }
            Effect::Freed(allocation) => {
                let (call, start) = (&allocation.call, allocation.call.result().int());
                self.unused.remove(&call.number);
                if allocation.is_shared() {
                    let range = start..start.saturating_add(allocation.size.unwrap_or(0));
                    self.transfers.discard(Region::Result(call.number), &range, scope);
                }
            }
            // Shared memory stays in place when it is unmapped.
            Effect::Unmapped(map, layout) if map.function.spec().returns == Returns::Pointer => {
                let region = Region::Result(map.number);
                self.transfers.discard(region, &layout.extent(), scope);
            }
            Effect::Completed(command) => {
                self.transfers.complete(command.call.id, completion, scope);
            }
            Effect::Ended(object, _) => scope.settle(*object),
            _ => {}
        }
    }

    fn learn(&mut self, fact: &Fact, scope: &mut Scope<'_>) -> Result {
        match fact {
            Fact::Process(process) => check_machine(process)?,
            Fact::Device(device) if device.parent.is_none() => {
                scope.steps.push(Step::Device(Box::new(device.clone())));
            }
            // PoCL returns a context without devices from a call that fails.
            Fact::Context(facts)
                if !facts.devices.is_empty() && !scope.references.has(facts.context) =>
            {
                let is_known = |&id: &_| scope.is_usable(id, ObjectType::Device);
                let devices = objects(facts.devices.iter().copied().filter(is_known));
                let mut creation =
                    Invocation::new(Function::clCreateContext, [(Arg::devices, devices)]);
                if let Some(call) = self.contexts_from_type.remove(&facts.context)
                    && let Value::List(recorded) = call.args().get(Arg::properties)
                {
                    let properties = arguments::context_properties(recorded, false, scope);
                    creation.set(Arg::properties, properties);
                    creation.device = scope.process.objects.device(facts.devices[0]);
                }
                create(creation.making(facts.context, ObjectType::Context), scope)?;
            }
            Fact::Kernel(facts) if !scope.references.has(facts.kernel) => {
                create(kernels::create_by_name(facts.kernel, facts.kernel, scope.process)?, scope)?;
            }
            Fact::Done(done) => self.transfers.compare(done, scope)?,
            Fact::Refill(refill) => self.transfers.refill(refill, scope)?,
            Fact::Stored(snapshot) => host_memory::store(snapshot, scope)?,
            Fact::Seen(snapshot) => host_memory::compare(snapshot, scope)?,
            Fact::Resumed(facts::Resumed { missing: Some(why) }) => {
                return Err(format!(
                    "the snapshot of --keep-last lacks the memory's contents, as {why}"
                ));
            }
            Fact::UnknownFunction(facts) => Unrecorded::obstacle(facts).map_or(Ok(()), Err)?,
            _ => {}
        }
        Ok(())
    }
}

/// False for a call that does nothing, that the facts after it stand for, or that is put off.
fn is_made_now(call: &Call, scope: &mut Scope<'_>) -> bool {
    match (call.action(), call.args().subject()) {
        _ if call.error().is_some() => {
            let is_harmless = vetting::can_fail_again(call, scope.process);
            if !is_harmless {
                scope.note(format!("a failed {} was not issued again", call.function));
            }
            is_harmless
        }
        _ if call.args().is_external() => false,
        (Action::Retain | Action::Release, Some(id)) => scope.admit(call, id),
        _ if !call.succeeded() => true,
        (Action::SetCallback, _) => call.function == Function::clSetEventCallback,
        // Drivers list a program's kernels in different orders, so each is created by its name.
        (Action::CreateKernels, _) => call.function == Function::clCreateKernel,
        _ => call.function != Function::clCreateContextFromType,
    }
}

/// Says what takes the results of a call. What the program never got is given back at once, and
/// the step for its end is returned.
fn name_products(call: &Call, it: &mut Invocation, scope: &mut Scope<'_>) -> Result<Option<Step>> {
    let (action, region) = (call.action(), Region::Result(call.number));
    let has_succeeded = Expected::of(call) == Expected::Success;
    it.event =
        call.output(Arg::event).object().filter(|_| action.work().is_some() && has_succeeded);
    it.event.inspect(|&event| scope.adopt(event, ObjectType::Event));
    let (product, undo, end) = match (call.function.spec().returns, call.result()) {
        (Returns::New(kind), &Value::Object(id)) if has_succeeded => {
            scope.adopt(id, kind);
            (Product::Object(id, kind), None, None)
        }
        (Returns::New(kind), _) => {
            let id = scope.references.new_id();
            (Product::Object(id, kind), Invocation::release(id, kind), Some(Step::Forget(id)))
        }
        (Returns::Pointer, address) if has_succeeded => {
            let layout = match action {
                Action::Allocate(_) => Layout::linear(address.int(), call.args().int(Arg::size)),
                _ => mapped(call, scope),
            };
            (Product::Memory(region, layout.ok_or(NO_LAYOUT)?), None, None)
        }
        (Returns::Pointer, _) => {
            let function = match action {
                Action::Allocate(Heap::Svm) => Function::clSVMFree,
                Action::Allocate(_) => Function::clMemFreeINTEL,
                _ => Function::clEnqueueUnmapMemObject,
            };
            let given = |arg| (arg, it.args().get(arg).clone());
            let mem = (Arg::memobj, it.args().memory().map_or(Value::Null, Value::Object));
            let undo = Invocation::new(function, [given(Arg::context), given(Arg::queue), mem]);
            let undo = undo.with(Arg::ptr, Operand::Pointer(Pointer { region, address: 0 }));
            let product = Product::Memory(region, Layout::linear(0, 1).ok_or(NO_LAYOUT)?);
            (product, Some(undo), Some(Step::Discard(region)))
        }
        _ if action == Action::CreateSubDevices && has_succeeded => {
            let parts: Vec<_> = call.output(Arg::devices).objects().collect();
            parts.iter().for_each(|&id| scope.adopt(id, ObjectType::Device));
            (Product::SubDevices(parts), None, None)
        }
        _ => return Ok(None),
    };
    it.product = Some(product);
    it.undo = undo.filter(|_| it.expected.is_failure()).map(Box::new);
    Ok(end)
}

/// Creates an object that a fact describes.
fn create(creation: Invocation, scope: &mut Scope<'_>) -> Result {
    match creation.product {
        Some(Product::Object(id, kind)) if scope.process.objects.kind(id) == Some(kind) => {
            scope.adopt(id, kind);
            scope.call(creation);
            Ok(())
        }
        _ => Err("the trace describes an object that no call has created".into()),
    }
}

/// Whether a command leaves nothing of the bytes that it reaches.
fn overwrites(command: &Command, access: &Access) -> bool {
    match command.work {
        Work::Copy(..) | Work::Fill(_) => access.mode == Mode::Write,
        Work::Map(_) => !maps_results(command.call.args()),
        _ => false,
    }
}

fn check_machine(process: &facts::Process) -> Result {
    if process.pointer_bits == usize::BITS && process.big_endian == cfg!(target_endian = "big") {
        return Ok(());
    }
    Err(format!(
        "it was recorded on {}, whose pointer size or byte order differs from this machine's",
        process.system
    ))
}
