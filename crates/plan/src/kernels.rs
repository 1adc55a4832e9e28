//! Kernel objects and their arguments.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, ObjectType, Work};
use cltape_format::dispatch::DispatchConfig;
use cltape_format::facts::KernelParam;
use cltape_format::{Call, ObjectId, Value, query};
use cltape_model::{Argument, Process, takes};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::host_memory::kernel_pointer;
use crate::{Expected, Invocation, Operand, Pointer, Refusal, Result, Scope, Step, arguments};

/// Any device refuses a launch with this many.
const MAX_DIMENSIONS: u64 = 64;

/// The bytes of a kernel's argument, with what they may stand for. That depends on the parameter,
/// which the recorded driver need not have described.
#[derive(Debug)]
pub struct ArgumentValue {
    pub bytes: SmallVec<[u8; 16]>,
    object: Option<(ObjectId, ObjectType)>,
    pointer: Option<Pointer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Bytes,
    Object(ObjectId, ObjectType),
    Pointer(Pointer),
    /// The parameter takes a handle, and the bytes name nothing. A driver would follow them.
    Dangling,
}

impl ArgumentValue {
    pub const GUESSED: &str = "a driver gives no argument info for some kernels, so arguments that \
                               equal a live handle were taken for that handle";

    /// For one that is [`Meaning::Dangling`] in a call that had succeeded.
    pub fn dangling() -> Refusal {
        let why = "it passes an object that had been released, or that the trace never saw created";
        Refusal::of(Function::clSetKernelArg, why)
    }

    pub(crate) fn of(call: &Call, scope: &Scope<'_>) -> Option<Self> {
        let (bytes, id) = match *call.args().get(Arg::arg_value) {
            Value::Bytes(ref bytes) => (SmallVec::from_slice(bytes), None),
            Value::Lookalike(bits, id) => (SmallVec::from_slice(&bits.to_ne_bytes()), Some(id)),
            _ => return None,
        };
        let object = id.and_then(|id| Some((id, scope.process.objects.kind(id)?)));
        let object = object.filter(|&(id, kind)| scope.is_usable(id, kind));
        let mut value = Self { bytes, object, pointer: None };
        value.pointer = value.word().and_then(|word| kernel_pointer(scope.process, word));
        (value.bytes.len() as u64 == call.args().int(Arg::arg_size)).then_some(value)
    }

    /// The bytes as a number, if they could be a handle or a pointer other than null.
    pub fn word(&self) -> Option<u64> {
        let is_word = self.bytes.len() == size_of::<usize>();
        query::number(&self.bytes).filter(|&word| is_word && word != 0)
    }

    /// `params` are the descriptions of the parameter that there are, the recorded one first. A trace
    /// may lie, so each of them can rule plain bytes out.
    pub fn meaning(&self, params: [Option<&KernelParam>; 2]) -> Meaning {
        let takes_handle = |param: &KernelParam| {
            param.takes_memory() || matches!(&*param.type_name, "sampler_t" | "queue_t")
        };
        let is_handle = self.word().is_some() && params.into_iter().flatten().any(takes_handle);
        match (self.object, self.pointer) {
            (Some((id, kind)), _) if takes(params[0].or(params[1]), kind) => {
                Meaning::Object(id, kind)
            }
            _ if !is_handle => Meaning::Bytes,
            (_, Some(pointer)) => Meaning::Pointer(pointer),
            (_, None) => Meaning::Dangling,
        }
    }
}

/// Makes `kernel` a new object of the same program and name as `like`.
pub fn create_by_name(kernel: ObjectId, like: ObjectId, process: &Process) -> Result<Invocation> {
    let objects = &process.objects;
    let found = objects.get(like).and_then(|like| like.parent).zip(objects.kernel(like));
    let (program, like) = found.ok_or("the trace does not say which kernel was created")?;
    let name = Value::bytes(like.name.as_bytes());
    let given = [(Arg::program, Value::Object(program)), (Arg::kernel_name, name)];
    Ok(Invocation::new(Function::clCreateKernel, given).making(kernel, ObjectType::Kernel))
}

/// Gives a kernel the value that an earlier call gave it, or its original.
pub fn set_again(
    kernel: ObjectId,
    argument: &Argument,
    scope: &mut Scope<'_>,
) -> Result<Invocation> {
    let again = lower_for(Some(kernel), &argument.set_by, scope)?;
    Ok(Invocation { recorded: None, expected: Expected::Success, ..again })
}

/// A call that sets something of a kernel, for another one or for one that may have ended.
fn lower_for(
    kernel: Option<ObjectId>,
    call: &Rc<Call>,
    scope: &mut Scope<'_>,
) -> Result<Invocation> {
    let mut lowered = *arguments::lower(call, vec![(Arg::kernel, Operand::Null)], scope)?;
    lowered.operands.retain(|(arg, _)| *arg != Arg::kernel);
    lowered.set(Arg::kernel, kernel.map_or(Value::Null, Value::Object));
    Ok(lowered)
}

/// A change to a launch in a command buffer.
#[derive(Debug)]
pub struct LaunchUpdate {
    /// The recorded `mutable_handle`.
    pub command: u64,
    pub work_dim: u32,
    /// Calls of [`SETTERS`](cltape_format::dispatch::SETTERS), which are not to be made. Their
    /// arguments go into the update.
    pub settings: Vec<Invocation>,
    /// The offset, the global size and the local size, where they change.
    pub sizes: [Option<Vec<u64>>; 3],
}

impl LaunchUpdate {
    /// `None` where the trace does not hold what it needs.
    pub(crate) fn of(update: &Call, config: &Value, scope: &mut Scope<'_>) -> Option<Self> {
        let (config, objects) = (DispatchConfig::new(config)?, &scope.process.objects);
        let buffer = update.args().subject().and_then(|id| objects.command_buffer(id));
        let launch =
            buffer.and_then(|it| Some(it.commands[it.position_of(config.command)?].call.args()));
        let kernel = launch.and_then(|launch| launch.object(Arg::kernel));
        let settings = config.settings(update, kernel).map(|setting| {
            scope.process.unreplayable(&setting).is_none().then_some(())?;
            lower_for(kernel, &Rc::new(setting), scope).ok()
        });
        // A driver may read as many sizes as either call names.
        let len =
            launch.map_or(0, |it| it.int(Arg::work_dim)).max(config.work_dim).min(MAX_DIMENSIONS);
        let sizes = config.sizes.each_ref().map(|sizes| {
            let padded = sizes.list().iter().map(Value::int).chain(std::iter::repeat(0));
            (*sizes != Value::Null).then(|| padded.take(len as usize).collect())
        });
        let (command, work_dim) = (config.command, config.work_dim.min(MAX_DIMENSIONS) as u32);
        Some(Self { command, work_dim, settings: settings.collect::<Option<_>>()?, sizes })
    }
}

/// What stands in for `clCloneKernel`.
pub fn clone_by_hand(clone: ObjectId, original: ObjectId, scope: &mut Scope<'_>) -> Vec<Step> {
    const ADAPTED: &str = "clCloneKernel became clCreateKernel, with the arguments set again";
    make_again(clone, original, (Function::clCloneKernel, ADAPTED), scope)
}

/// `function` is the call that this is for.
fn make_again(
    kernel: ObjectId,
    like: ObjectId,
    (function, adaptation): (Function, &str),
    scope: &mut Scope<'_>,
) -> Vec<Step> {
    let process = scope.process;
    let arguments = process.objects.kernel(like).into_iter().flat_map(|it| it.arguments.values());
    let calls = arguments.map(|argument| set_again(kernel, argument, scope));
    let steps = [create_by_name(kernel, like, process)].into_iter().chain(calls);
    let refuse = |why| Step::Refuse(Refusal::of(function, why));
    let steps = steps.map(|call| call.map_or_else(refuse, |it| Step::Call(Box::new(it))));
    [Step::Adapted(adaptation.to_owned())].into_iter().chain(steps).collect()
}

/// NVIDIA's driver refuses to launch a kernel whose argument was an SVM pointer and is now a buffer.
/// Only a new kernel object gets past that.
#[derive(Default)]
pub struct RetypedKernels {
    retyped: FxHashSet<ObjectId>,
    /// A new object would lose what `clSetKernelExecInfo` has set.
    with_exec_info: FxHashSet<ObjectId>,
}

impl RetypedKernels {
    /// Sees each call before the model does, and gives such a launch its fallback.
    pub fn follow(&mut self, it: &mut Invocation, scope: &mut Scope<'_>) {
        const ADAPTED: &str = "a kernel was created again: the driver refuses a buffer for an \
                               argument that was an SVM pointer";
        let args = it.args();
        let Some(id) = args.object(Arg::kernel).filter(|_| it.expected == Expected::Success) else {
            return;
        };
        match it.action() {
            Action::SetExecInfo => _ = self.with_exec_info.insert(id),
            Action::SetArg if it.function == Function::clSetKernelArg => {
                let kernel = scope.process.objects.kernel(id);
                let before = kernel.and_then(|it| it.arguments.get(&args.int(Arg::arg_index)));
                if before.is_some_and(|before| before.set_by.function != it.function) {
                    self.retyped.insert(id);
                }
            }
            Action::Enqueue(Work::Launch)
                if self.retyped.contains(&id) && !self.with_exec_info.contains(&id) =>
            {
                it.fallback = make_again(id, id, (it.function, ADAPTED), scope);
            }
            _ => {}
        }
    }

    pub fn forget(&mut self, kernel: ObjectId) {
        self.retyped.remove(&kernel);
        self.with_exec_info.remove(&kernel);
    }
}
