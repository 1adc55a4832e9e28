//! `clSetKernelArg`, which programs call far more often than anything else and drivers answer in
//! a few nanoseconds. It goes straight from the program's words into the trace.

use std::sync::Arc;

use cltape_format::api::Function;
use cltape_format::{Call, CallId, Outcome, Return, Value, query};
use cltape_system::locks::lock;
use opencl_sys::CL_SUCCESS;

use crate::commands::Touched;
use crate::handles::Details;
use crate::session::Session;
use crate::{callers, dispatch, memory};

/// # Safety
/// `words` must be the program's arguments to `clSetKernelArg`.
#[inline(always)]
pub unsafe fn record(session: &Session, words: [u64; 4], forward: impl FnOnce() -> u64) -> u64 {
    // SAFETY: passed on to the caller.
    let entry = session.guarded(|| unsafe { enter(session, words) }).flatten();
    let status = forward();
    session.guarded(|| {
        if status as i32 != CL_SUCCESS {
            callers::record(session);
        } else if let Some((id, named)) = entry {
            named.into_iter().for_each(|handle| remember(session, words, handle));
            if let Some(keep_last) = &session.keep_last {
                // SAFETY: passed on to the caller.
                let call = unsafe { as_recorded(session, id, words) };
                lock(&keep_last.past).set_argument(call);
            }
        }
        session.write(|lane| lane.exit_quickly(status as i32));
    });
    status
}

/// Returns the call, and the handle that the argument may be, a null one included.
///
/// # Safety
/// As for [`record`].
#[inline(always)]
unsafe fn enter(
    session: &Session,
    [kernel, index, size, value]: [u64; 4],
) -> Option<(CallId, Option<u64>)> {
    // SAFETY: passed on to the caller.
    let bytes = unsafe { memory::small(value, size) };
    let bits = bytes.filter(|bytes| bytes.len() == size_of::<usize>()).and_then(query::number);
    // Nothing here tells a handle from a scalar that equals one, so the trace gets both readings.
    let lookalike = bits.and_then(|bits| Some((bits, session.handles.id(bits)?)));
    let id = session.write(|lane| {
        let time = lane.roughly_now();
        lane.enter_with(Function::clSetKernelArg, time, |arguments| {
            session.handles.encode(kernel, arguments);
            arguments.int(index);
            arguments.int(size);
            match (lookalike, bytes) {
                (Some((bits, id)), _) => arguments.lookalike(bits, id),
                (_, Some(bytes)) => arguments.bytes(bytes),
                _ if value == 0 => arguments.value(&Value::Null),
                _ => arguments.int(value),
            }
        })
    })?;
    let is_null = value == 0 || bits == Some(0);
    Some((id, lookalike.map(|(handle, _)| handle).or(is_null.then_some(0))))
}

/// What [`enter`] has written, for a call that has succeeded.
///
/// # Safety
/// As for [`record`].
#[inline(never)]
unsafe fn as_recorded(session: &Session, id: CallId, words: [u64; 4]) -> Call {
    let [kernel, index, size, value] = words;
    // SAFETY: passed on to the caller.
    let bytes = unsafe { memory::small(value, size) };
    let value = bytes.map_or(Value::Null, |bytes| dispatch::argument(session, bytes));
    let values = vec![session.handles.value(kernel), Value::Int(index), Value::Int(size), value];
    let outcome = Outcome::Returned { time: id.1, value: Return::default() };
    Call { number: 0, id, function: Function::clSetKernelArg, values, outcome, stack: None }
}

fn remember(session: &Session, words @ [kernel, index, ..]: [u64; 4], handle: u64) {
    // Most programs set the same buffers before each launch.
    let id = session.handles.id(handle);
    let changed = session.handles.with_details(kernel, |details| match details {
        Details::Work(reach) if !reach.has(index, id) => Some(Arc::clone(reach)),
        _ => None,
    });
    if let Some(reach) = changed.flatten() {
        reach.set(index, id, Touched::output(session, handle));
    }
    if let Some(emulation) = &session.emulation {
        emulation.set_argument(session, words, handle);
    }
}
