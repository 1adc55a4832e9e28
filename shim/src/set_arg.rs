//! `clSetKernelArg`, which programs call far more often than anything else and drivers answer in
//! a few nanoseconds. It goes straight from the program's words into the trace.

use std::sync::Arc;

use cltape_format::api::Function;
use cltape_format::{Value, query};
use opencl_sys::CL_SUCCESS;

use crate::commands::Touched;
use crate::handles::Details;
use crate::session::Session;
use crate::{callers, memory};

/// # Safety
/// `words` must be the program's arguments to `clSetKernelArg`.
#[inline(always)]
pub unsafe fn record(session: &Session, words: [u64; 4], forward: impl FnOnce() -> u64) -> u64 {
    // SAFETY: passed on to the caller.
    let named = session.guarded(|| unsafe { enter(session, words) });
    let status = forward();
    session.guarded(|| {
        if status as i32 != CL_SUCCESS {
            callers::record(session);
        } else if let Some(Some(handle)) = named {
            remember(session, words, handle);
        }
        session.write(|lane| lane.exit_quickly(status as i32));
    });
    status
}

/// Returns the handle that the argument may be, a null one included.
///
/// # Safety
/// As for [`record`].
#[inline(always)]
unsafe fn enter(session: &Session, [kernel, index, size, value]: [u64; 4]) -> Option<u64> {
    // SAFETY: passed on to the caller.
    let bytes = unsafe { memory::small(value, size) };
    let bits = bytes.filter(|bytes| bytes.len() == size_of::<usize>()).and_then(query::number);
    // Nothing here tells a handle from a scalar that equals one, so the trace gets both readings.
    let lookalike = bits.and_then(|bits| Some((bits, session.handles.id(bits)?)));
    session.write(|lane| {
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
    });
    let is_null = value == 0 || bits == Some(0);
    lookalike.map(|(handle, _)| handle).or(is_null.then_some(0))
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
