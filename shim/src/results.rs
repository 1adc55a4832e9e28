//! What a call gave back, once for each kind of result and output.

use std::sync::Arc;

use cltape_format::api::{Action, Arg, Function, Kind, ObjectType, Returns};
use cltape_format::transfer::initial_contents;
use cltape_format::{Return, Value};
use opencl_sys as cl;

use crate::commands::{MemState, QueueState, Reach};
use crate::handles::Details;
use crate::intercept::Call;
use crate::programs::ProgramState;
use crate::{devices, imports, kernels, memory, programs, timing};

/// A longer answer is stored by content, as programs ask for the same one again and again.
const SHORT_ANSWER: usize = 256;

const WORD: usize = size_of::<usize>();

/// New objects get their ids here, before the program can hand them to another thread.
///
/// # Safety
/// `result` must be what this call has returned.
pub unsafe fn capture(call: &Call<'_>, result: u64, returned: &mut Return) {
    let spec = call.function.spec();
    // A failed call's outputs may hold anything.
    if returned.status == cl::CL_SUCCESS {
        for (index, param) in spec.params.iter().enumerate() {
            let output = match param.name {
                _ if call.values[index] == Value::Null => None,
                Arg::host_ptr if !call.args().imports_memory() => initial_data(call),
                _ => output(call, param.kind, index),
            };
            returned.outputs.extend(output.map(|value| (index as u8, value)));
        }
        if spec.returns == Returns::New(ObjectType::Mem) && call.args().is_external() {
            // SAFETY: passed on to the caller.
            let description = unsafe { imports::describe(call, result) };
            let at = call.function.position(Arg::errcode_ret).map(|at| at as u8);
            returned.outputs.extend(at.zip(description));
        }
    }
    if call.function == Function::clGetEventProfilingInfo && returned.status == cl::CL_SUCCESS {
        returned.outputs.extend(status_unless_complete(call).map(|status| (0, Value::Int(status))));
    }
    returned.result = match spec.returns {
        _ if result == 0 => Value::Null,
        // SAFETY: passed on to the caller.
        Returns::New(kind) => unsafe { adopt(call, kind, result, returned) },
        Returns::Pointer => Value::Int(result),
        Returns::EntryPoint => Value::Int(1),
        Returns::Status | Returns::Void => Value::Null,
    };
}

/// Some drivers give a command's times before it is done, which then prove nothing.
fn status_unless_complete(call: &Call<'_>) -> Option<u64> {
    // SAFETY: the driver has just answered for this event.
    let query = unsafe { call.query(Function::clGetEventInfo, &[call.word(Arg::event)]) };
    query.number(cl::CL_EVENT_COMMAND_EXECUTION_STATUS).filter(|&status| status != 0)
}

fn output(call: &Call<'_>, kind: Kind, index: usize) -> Option<Value> {
    let address = call.word_at(index);
    let room = kind.counted_by().map_or(0, |counter| call.word(counter));
    // The parameter after the room says how much of it the driver has used.
    let used = |width| {
        Some(call.number_behind(call.function.spec().params[index + 1].name, width)?.min(room))
    };
    // SAFETY: the address is the call's own argument, and the driver has just written there.
    Some(unsafe {
        match kind {
            Kind::OutUint | Kind::OutSyncPoint => Value::Int(memory::number(address, 4)?),
            Kind::OutUlong => Value::Int(memory::number(address, 8)?),
            Kind::OutSize => Value::Int(memory::number(address, WORD)?),
            Kind::OutEvent => {
                let event = memory::number(address, WORD).filter(|&event| event != 0)?;
                Value::Object(call.session.handles.add(event, timing::event_details(call)))
            }
            Kind::OutHandles(kind) => {
                let handles = memory::words(address, used(4)?)?;
                let objects = handles.map(|handle| adopt(call, kind, handle, &Return::default()));
                Value::List(objects.collect())
            }
            Kind::OutArray(width, counter) => {
                let count = if counter == Arg::num_entries { used(4).unwrap_or(0) } else { room };
                Value::bytes(memory::small(address, count * u64::from(width))?)
            }
            Kind::Answer if call.asks(Function::clGetProgramInfo, cl::CL_PROGRAM_BINARIES) => {
                programs::fetched_binaries(call, address, room)?
            }
            Kind::Answer => match memory::small(address, used(WORD)?)? {
                answer if answer.len() <= SHORT_ANSWER => Value::bytes(answer),
                answer => Value::Data(call.session.store(answer)?),
            },
            _ => return None,
        }
    })
}

/// It is read only once the driver has accepted the size, which says how much there is to read.
fn initial_data(call: &Call<'_>) -> Option<Value> {
    let address = call.word(Arg::host_ptr);
    let layout = initial_contents(call.args(), address)?;
    if call.shared_host_ptr().is_some() {
        return None;
    }
    // SAFETY: it is the call's own argument.
    Some(Value::Memory(address, unsafe { call.session.store_contents(layout) }?))
}

/// # Safety
/// The driver must just have handed `handle` out.
unsafe fn adopt(call: &Call<'_>, kind: ObjectType, handle: u64, returned: &Return) -> Value {
    let (session, action) = (call.session, call.action());
    let add = |details| session.handles.add(handle, details);
    // SAFETY: passed on to the caller.
    Value::Object(unsafe {
        match (kind, action) {
            (ObjectType::Platform, _) => session.devices.platform(session, handle),
            (_, Action::Enumerate) => session.devices.device(call, handle),
            (_, Action::CreateSubDevices) => devices::sub_device(call, handle),
            (_, Action::CreateQueue) => add(Details::Queue(Arc::new(QueueState::created_by(call)))),
            (ObjectType::Mem, _) => {
                let id = session.handles.new_id();
                let mem = MemState::created_by(call, (id, handle), returned);
                session.handles.insert(handle, id, Details::Mem(Arc::new(mem)));
                id
            }
            (ObjectType::Program, _) => match call.promised {
                Some(id) => programs::adopt_linked(session, handle, id),
                None => add(Details::Program(Arc::new(ProgramState::created_by(call)))),
            },
            (ObjectType::Kernel, _) => kernels::adopt(call, handle),
            (ObjectType::CommandBuffer, _) => {
                add(Details::Work(Arc::new(Reach::for_queue(call.queue()))))
            }
            (ObjectType::Semaphore, _) if call.args().is_external() => {
                add(Details::ExternalSemaphore)
            }
            _ => add(Details::None),
        }
    })
}
