//! `clEnqueueNDRangeKernel` in a steady loop, where a GPU's driver takes a few microseconds.
//!
//! Most launches touch no memory that the shim watches, and follow no command that it waits to
//! hear of. Those go straight from the program's words into the trace.

use std::sync::atomic::Ordering;

use cltape_format::api::Function;
use cltape_format::{CallId, Encoder, Value};
use cltape_system::locks::lock;

use crate::handles::Details;
use crate::session::Session;
use crate::{callers, memory};

/// Writes the entry, unless the launch needs more than that.
///
/// # Safety
/// `words` must be the program's arguments to `clEnqueueNDRangeKernel`.
#[inline(always)]
pub unsafe fn enter(session: &Session, words: &[u64]) -> Option<CallId> {
    let &[queue, kernel, dimensions, offset, global, local, events, wait_list, event] = words
    else {
        return None;
    };
    let (settings, handles) = (session.settings, &session.handles);
    if settings.sync
        || settings.timing
        || session.emulation.is_some()
        || session.keep_last.is_some()
    {
        return None;
    }
    let is_plain = |details: &Details| match details {
        Details::Work(reach) => settings.no_data || reach.launch_unwatched(),
        _ => false,
    };
    if !handles.with_details(kernel, is_plain)? || !lock(&session.commands).is_quiet() {
        return None;
    }
    // SAFETY: the arrays are the call's own arguments.
    let id = session.write(|lane| unsafe {
        let time = lane.now();
        lane.enter_with(Function::clEnqueueNDRangeKernel, time, |arguments| {
            handles.encode(queue, arguments);
            handles.encode(kernel, arguments);
            arguments.int(dimensions);
            for sizes in [offset, global, local] {
                encode_words(arguments, sizes, dimensions, Encoder::int);
            }
            arguments.int(events);
            encode_words(arguments, wait_list, events, |to, event| handles.encode(event, to));
            arguments.value(if event == 0 { &Value::Null } else { &Value::Int(1) });
        })
    })?;
    callers::record(session);
    Some(id)
}

/// Writes the exit of a launch that the driver has accepted, unless that needs more.
#[inline(always)]
pub fn exit(session: &Session, words: &[u64]) -> Option<()> {
    let has_event = words.last() != Some(&0);
    if has_event || session.usage.has_amd_cards.load(Ordering::Relaxed) {
        return None;
    }
    session.usage.note_growth();
    session.write(|lane| lane.exit_quickly(opencl_sys::CL_SUCCESS));
    Some(())
}

/// # Safety
/// As for all of [`memory`].
#[inline(always)]
unsafe fn encode_words(
    to: &mut Encoder,
    address: u64,
    count: u64,
    element: impl Fn(&mut Encoder, u64),
) {
    if address == 0 {
        return to.value(&Value::Null);
    }
    // SAFETY: passed on to the caller.
    let Some(words) = (unsafe { memory::words(address, count) }) else { return to.int(address) };
    to.list_len(count as usize);
    words.for_each(|word| element(to, word));
}
