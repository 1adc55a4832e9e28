//! The objects that a call names: in its parameters, and in the arguments of its kernel.

use std::rc::Rc;
use std::slice;

use cltape_format::api::{Action, Arg, Kind, ObjectType, Work};
use cltape_format::image::DESC_PARENT;
use cltape_format::{Call, ObjectId, Value};
use cltape_model::{Kernel, Objects};
use opencl_sys as cl;

/// A handle among a call's parameters. It may be null, or one that the trace never saw created.
#[derive(Clone, Copy)]
pub(crate) struct HandleParam<'a> {
    pub name: Arg,
    pub kind: ObjectType,
    pub value: &'a Value,
}

/// A kernel argument whose bytes are an object's handle. It may still be a scalar.
#[derive(Clone, Copy)]
pub(crate) struct Lookalike<'a> {
    pub kernel: &'a Kernel,
    pub index: u64,
    pub id: ObjectId,
    pub set_by: &'a Rc<Call>,
}

/// In the order of the parameters, with each element of a list on its own.
pub(crate) fn parameters(call: &Call) -> impl Iterator<Item = HandleParam<'_>> {
    call.function.spec().params.iter().zip(&call.values).flat_map(|(param, value)| {
        let (kind, values) = match param.kind {
            Kind::Handle(kind) => (kind, slice::from_ref(value)),
            Kind::Handles(kind, _) => (kind, value.list()),
            Kind::WaitList => (ObjectType::Event, value.list()),
            // Only some types of image have a parent, and the others may hold anything there.
            Kind::ImageDesc => {
                let parent = value.list().get(DESC_PARENT).filter(|id| id.object().is_some());
                (ObjectType::Mem, parent.map_or(&[][..], slice::from_ref))
            }
            _ => (ObjectType::Mem, &[][..]),
        };
        values.iter().map(move |value| HandleParam { name: param.name, kind, value })
    })
}

/// Among the argument that a call sets, or all those of the kernel that it launches.
pub(crate) fn lookalikes<'a>(
    call: &'a Rc<Call>,
    objects: &'a Objects,
) -> impl Iterator<Item = Lookalike<'a>> {
    let launched = if is_launch(call) { kernel_of(call, objects) } else { None };
    let arguments = launched.into_iter().flat_map(|kernel| kernel.arguments.values());
    let own = (call.action() == Action::SetArg).then_some(call);
    own.into_iter().chain(arguments.map(|argument| &argument.set_by)).filter_map(move |set_by| {
        let &Value::Lookalike(_, id) = set_by.values.last()? else { return None };
        let kernel = launched.or_else(|| kernel_of(call, objects))?;
        Some(Lookalike { kernel, index: set_by.args().int(Arg::arg_index), id, set_by })
    })
}

pub(crate) fn kernel_of<'a>(call: &Call, objects: &'a Objects) -> Option<&'a Kernel> {
    objects.kernel(call.args().object(Arg::kernel)?)
}

pub(crate) fn is_launch(call: &Call) -> bool {
    matches!(call.action().work(), Some(Work::Launch))
}

pub(crate) fn is_wait(call: &Call) -> bool {
    matches!(call.action(), Action::Finish | Action::Wait) || call.args().is_blocking()
}

/// The kind of handle that an error code finds fault with.
pub(crate) fn rejected_kind(code: i32) -> Option<ObjectType> {
    Some(match code {
        cl::CL_INVALID_PLATFORM => ObjectType::Platform,
        cl::CL_INVALID_DEVICE => ObjectType::Device,
        cl::CL_INVALID_CONTEXT => ObjectType::Context,
        cl::CL_INVALID_COMMAND_QUEUE | cl::CL_INVALID_DEVICE_QUEUE => ObjectType::Queue,
        cl::CL_INVALID_MEM_OBJECT => ObjectType::Mem,
        cl::CL_INVALID_SAMPLER => ObjectType::Sampler,
        cl::CL_INVALID_PROGRAM => ObjectType::Program,
        cl::CL_INVALID_KERNEL => ObjectType::Kernel,
        cl::CL_INVALID_EVENT | cl::CL_INVALID_EVENT_WAIT_LIST => ObjectType::Event,
        cl::CL_INVALID_COMMAND_BUFFER_KHR => ObjectType::CommandBuffer,
        _ => return None,
    })
}

impl Lookalike<'_> {
    /// Whether the parameter takes an object of this kind; `None` where the trace leaves it open.
    pub fn takes(&self, kind: ObjectType) -> Option<bool> {
        // A driver finds no fault with the bits of a scalar.
        let is_rejected = self.set_by.error().and_then(rejected_kind).is_some();
        match (kind, self.kernel.param(self.index)) {
            (ObjectType::Mem, Some(param)) => Some(param.takes_memory()),
            (ObjectType::Mem | ObjectType::Sampler | ObjectType::Queue, None) => {
                is_rejected.then_some(true)
            }
            (ObjectType::Sampler | ObjectType::Queue, Some(param)) if param.may_take_opaque() => {
                (is_rejected || matches!(&*param.type_name, "sampler_t" | "queue_t"))
                    .then_some(true)
            }
            _ => Some(false),
        }
    }

    /// ``argument 0 (`data`) of kernel `scale` ``
    pub fn describe(&self) -> String {
        format!("{} of kernel `{}`", self.kernel.describe_argument(self.index), self.kernel.name)
    }
}
