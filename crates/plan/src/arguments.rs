//! From a recorded call's values to arguments that a driver may get, once for each kind.
//!
//! A trace is a stranger's file: no pointer leaves here without the room that its count claims.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Kind, ObjectType, Param};
use cltape_format::{Call, Value};
use opencl_sys as cl;

use crate::host_memory::{kernel_pointer, shared_pointer};
use crate::{ArgumentValue, Expected, Invocation, LaunchUpdate, Operand, Result, Scope, Step};

/// No answer, and no array of outputs, needs more room.
const MAX_ROOM: u64 = 64 << 20;

pub const SYSTEM_SVM: &str =
    "points into the program's own memory (system SVM), whose contents no trace holds";
pub const WRONG_SIZE: &str = "the trace's data does not have the size that the call names";

enum Lowered {
    Value(Value),
    Operand(Operand),
}

/// The call with these operands, and with its other arguments checked.
pub fn lower(
    call: &Rc<Call>,
    operands: Vec<(Arg, Operand)>,
    scope: &mut Scope<'_>,
) -> Result<Box<Invocation>> {
    let named = call.values.iter().flat_map(|value| value.named_objects());
    let mut devices = named.filter_map(|id| scope.process.objects.device_of(id));
    let (recorded, device, expected) = (Some(Rc::clone(call)), devices.next(), Expected::of(call));
    let blank = Invocation::new(call.function, []);
    let mut invocation = Box::new(Invocation { operands, recorded, device, expected, ..blank });
    for (at, &param) in call.function.spec().params.iter().enumerate() {
        if invocation.operand(param.name).is_some() {
            continue;
        }
        match lower_one(call, param, scope) {
            Some(Lowered::Value(value)) => invocation.values[at] = value,
            Some(Lowered::Operand(operand)) => invocation.operands.push((param.name, operand)),
            // A call that had failed is made again with a null pointer in that place.
            None if call.error().is_some() => {}
            None => return Err(unusable(call, param, scope)),
        }
    }
    Ok(invocation)
}

/// `None` where the trace does not hold what the parameter needs.
fn lower_one(call: &Call, Param { name, kind }: Param, scope: &mut Scope<'_>) -> Option<Lowered> {
    let (args, process, has_failed) = (call.args(), scope.process, call.error().is_some());
    let (value, count) = (args.get(name), kind.counted_by().map(|counter| args.int(counter)));
    let holds = |len: usize| len as u64 >= count.unwrap_or(0);
    let list = |least: usize| match value {
        Value::List(list) if holds(list.len()) && list.len() >= least => Some(&list[..]),
        _ => None,
    };
    let numbers = |least| Some(list(least)?.iter().map(Value::int).collect());
    let handle = |value: &Value, wanted| match *value {
        Value::Null => Some(Value::Null),
        Value::Object(id) if scope.is_usable(id, wanted) => Some(value.clone()),
        _ => None,
    };
    let handles = |wanted| {
        let or_null = |value| handle(value, wanted).or(has_failed.then_some(Value::Null));
        list(0)?.iter().map(or_null).collect::<Option<_>>().map(Value::List)
    };
    let operand = |operand| Some(Lowered::Operand(operand));
    let is_for_kernel = matches!(call.action(), Action::SetArg | Action::SetExecInfo);
    let find = if is_for_kernel { kernel_pointer } else { shared_pointer };
    let pointers = |list: &[Value]| {
        let pointers = list.iter().map(|pointer| match find(process, pointer.int()) {
            None if pointer.int() != 0 && !has_failed => None,
            found => Some(found),
        });
        operand(Operand::Pointers(pointers.collect::<Option<_>>()?))
    };
    let room = |width: u64| {
        let size = count.unwrap_or(1).checked_mul(width).filter(|&size| size <= MAX_ROOM);
        operand(Operand::Scratch(size?))
    };
    Some(Lowered::Value(match kind {
        Kind::Uint | Kind::Int | Kind::Size | Kind::Bool | Kind::Enum | Kind::Bits(_) => {
            Value::Int(value.int())
        }
        _ if *value == Value::Null => Value::Null,
        Kind::Handle(wanted) => handle(value, wanted)?,
        Kind::Handles(wanted, _) => handles(wanted)?,
        Kind::WaitList => handles(ObjectType::Event)?,
        // Data for a callback that is not there may be why a call failed.
        Kind::Opaque if has_failed && name == Arg::user_data && args.int(Arg::callback) == 0 => {
            return operand(Operand::Zeros(0));
        }
        Kind::Opaque | Kind::Sources => Value::Null,
        Kind::Address => return operand(Operand::Pointer(find(process, value.int())?)),
        Kind::Addresses(_) => return pointers(list(0)?),
        Kind::ExecInfo if matches!(value, Value::List(_)) => {
            return pointers(value.list())
                .filter(|_| holds(value.list().len() * size_of::<usize>()));
        }
        Kind::KernelArg => return operand(Operand::Argument(ArgumentValue::of(call, scope)?)),
        Kind::DispatchConfigs => {
            let updates = list(0)?.iter().map(|config| LaunchUpdate::of(call, config, scope));
            return operand(Operand::Updates(updates.collect::<Option<_>>()?));
        }
        Kind::Sizes(_) | Kind::Enums(_) | Kind::Partition | Kind::SyncPoints => numbers(0)?,
        // A list of devices is laid out as a driver takes it, with its own terminator.
        Kind::Properties => {
            let flat = list(0)?.iter().flat_map(|item| match item {
                Value::List(devices) => {
                    let known = devices.iter().filter_map(|it| handle(it, ObjectType::Device));
                    known.chain([Value::Int(0)]).collect()
                }
                _ => vec![Value::Int(item.int())],
            });
            Value::List(flat.collect())
        }
        Kind::BufferRegion | Kind::ImageFormat => numbers(2)?,
        Kind::Triple => numbers(3)?,
        Kind::ContextProperties => context_properties(list(0)?, has_failed, scope),
        Kind::ImageDesc => {
            let [numbers @ .., parent] = list(0)?.first_chunk::<10>()?;
            // Where the image has no parent the field may hold anything.
            let parent = handle(parent, ObjectType::Mem).unwrap_or_default();
            Value::List(numbers.iter().map(|it| Value::Int(it.int())).chain([parent]).collect())
        }
        Kind::Text | Kind::Bytes(_) | Kind::Color | Kind::ExecInfo => {
            value.as_bytes().filter(|bytes| holds(bytes.len())).map(Value::bytes)?
        }
        Kind::Blob(_) => {
            value.data().filter(|data| holds(data.len() as usize)).cloned().map(Value::Data)?
        }
        Kind::Texts(_) | Kind::Binaries => Value::List(list(0)?.to_vec()),
        Kind::Callback(_) | Kind::OutStatus | Kind::OutEvent | Kind::OutSyncPoint => Value::Int(1),
        Kind::OutUint | Kind::OutUlong | Kind::OutSize => Value::Int(1),
        Kind::Answer => return room(1),
        Kind::OutArray(width, _) => return room(width.into()),
        Kind::OutHandles(_) => return room(size_of::<usize>() as u64),
    }))
}

/// Only the platform and plain flags carry over: other properties hold pointers of the recorded
/// process. Those of a call that had failed keep their keys, as they may be why.
pub fn context_properties(recorded: &[Value], has_failed: bool, scope: &mut Scope<'_>) -> Value {
    let mut kept = Vec::new();
    for [key, value] in recorded.as_chunks().0 {
        let value = match (key.int() as isize, value) {
            (cl::CL_CONTEXT_PLATFORM, Value::Object(_)) => value.clone(),
            (cl::CL_CONTEXT_INTEROP_USER_SYNC, flag) => Value::Int(flag.int()),
            _ if has_failed => Value::Int(0),
            (key, _) => {
                let text = format!("the context property {key:#x} was left out");
                scope.steps.push(Step::LeftOut(text));
                continue;
            }
        };
        kept.extend([Value::Int(key.int()), value]);
    }
    Value::List(kept)
}

fn unusable(call: &Call, Param { name, kind }: Param, scope: &Scope<'_>) -> String {
    let value = call.args().get(name);
    let count = kind.counted_by().map_or(0, |counter| call.args().int(counter));
    let mut named = value.named_objects();
    let what = match kind {
        Kind::Address | Kind::ExecInfo if value.as_bytes().is_none() => SYSTEM_SVM,
        _ if matches!(value, Value::List(list) if (list.len() as u64) < count) => {
            "is shorter than its count says"
        }
        Kind::Addresses(_) => SYSTEM_SVM,
        Kind::KernelArg if value.as_bytes().is_some() => return WRONG_SIZE.to_owned(),
        _ if named.any(|id| scope.process.objects.get(id).is_none()) => {
            "is an object that the program had already released"
        }
        Kind::Handle(_) | Kind::Handles(..) | Kind::WaitList => {
            "is an object that the trace never saw created: one from an unknown extension, or from \
             before a fork"
        }
        _ => "was not captured",
    };
    format!("its `{}` {what}", name.name())
}
