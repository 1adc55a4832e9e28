//! `--timing`: profiles every queue, and hides that from a program that did not ask for it.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, Work};
use cltape_format::facts::Timing;
use cltape_format::proof::Proof;
use cltape_format::query::Driver;
use cltape_format::record::Fact;
use cltape_format::{Args, CallId, Return, Value};
use cltape_system::locks::lock;
use opencl_sys as cl;
use rustc_hash::FxHashMap;

use crate::handles::Details;
use crate::intercept::Call;

/// A queue that is never waited on has its finished commands collected this often.
const BACKLOG: usize = 256;

/// For each queue, the events that the shim holds until their times are known, oldest first.
#[derive(Default)]
pub struct TimedEvents(Mutex<FxHashMap<u64, VecDeque<(CallId, u64)>>>);

/// Whether the shim turns profiling on for the queue that this call creates.
pub fn adds_profiling(call: &Call<'_>) -> bool {
    let unwanted = cl::CL_QUEUE_PROFILING_ENABLE | cl::CL_QUEUE_ON_DEVICE;
    call.session.settings.timing && call.args().queue_flags() & unwanted == 0
}

pub fn event_details(call: &Call<'_>) -> Details {
    let is_hidden = call.session.settings.timing && hidden_properties(call).is_some();
    if is_hidden { Details::SecretlyTimed } else { Details::None }
}

/// What the program passed for its queue, where the shim has added to that.
fn hidden_properties(call: &Call<'_>) -> Option<Value> {
    match call.session.handles.details(call.queue()) {
        Details::Queue(queue) => queue.hidden_properties.clone(),
        _ => None,
    }
}

fn is_timed(args: Args<'_>) -> bool {
    matches!(args.action(), Action::Enqueue(work) if !matches!(work, Work::Marker | Work::Barrier))
}

/// The call's result, where the shim answers in the driver's place.
pub fn before(call: &mut Call<'_>) -> Option<u64> {
    if !call.session.settings.timing {
        return None;
    }
    match call.action() {
        Action::CreateQueue if adds_profiling(call) => enable_profiling(call),
        _ if is_timed(call.args()) && call.word(Arg::event) == 0 => {
            // SAFETY: the room outlives the call.
            unsafe { call.replace(Arg::event, word(call.scratch.event.as_ptr())) };
        }
        Action::Retain | Action::Release => count_queue_references(call),
        _ if call.function == Function::clGetEventProfilingInfo => {
            let is_secret = matches!(call.details(Arg::event), Details::SecretlyTimed);
            return is_secret.then_some(cl::CL_PROFILING_INFO_NOT_AVAILABLE as u64);
        }
        _ if call.asks(Function::clGetCommandQueueInfo, cl::CL_QUEUE_PROPERTIES_ARRAY) => {
            let properties = match hidden_properties(call)? {
                Value::List(list) => list.iter().map(Value::int).chain([0]).collect(),
                Value::Null => Vec::new(),
                _ => return None,
            };
            let bytes: Vec<_> = properties.into_iter().flat_map(u64::to_ne_bytes).collect();
            return Some(call.answer(&bytes));
        }
        _ => {}
    }
    None
}

fn enable_profiling(call: &mut Call<'_>) {
    let flags = call.args().queue_flags() | cl::CL_QUEUE_PROFILING_ENABLE;
    if call.function == Function::clCreateCommandQueue {
        // SAFETY: this function takes flags, and not a pointer.
        return unsafe { call.replace(Arg::properties, flags) };
    }
    let key = u64::from(cl::CL_QUEUE_PROPERTIES);
    let pairs = call.args().get(Arg::properties).list().chunks_exact(2);
    let others = pairs.filter(|pair| pair[0].int() != key).flatten().map(Value::int);
    let list: Vec<_> = others.chain([key, flags, 0]).collect();
    // SAFETY: the list is terminated, and is kept until the call returns.
    unsafe { call.replace(Arg::properties, word(list.as_ptr())) };
    call.scratch.properties.set(list);
}

/// The shim's events must not keep a queue alive that the program has released.
fn count_queue_references(call: &Call<'_>) {
    let Details::Queue(queue) = call.details(Arg::queue) else { return };
    if call.function == Function::clRetainCommandQueue {
        queue.references.fetch_add(1, Ordering::Relaxed);
    } else if queue.references.fetch_sub(1, Ordering::Relaxed) == 1 {
        let held = lock(&call.session.timers.0).remove(&call.word(Arg::queue));
        for (id, event) in held.into_iter().flatten() {
            // SAFETY: the shim has held a reference since the event was listed.
            unsafe { collect(call, id, event) };
        }
    }
}

/// Takes the shim's flag out of the driver's answer.
pub fn hide(call: &Call<'_>) {
    if call.session.settings.timing
        && call.asks(Function::clGetCommandQueueInfo, cl::CL_QUEUE_PROPERTIES)
        && hidden_properties(call).is_some()
        && let Some(flags) = call.number_behind(Arg::param_value, 8)
    {
        call.answer(&(flags & !cl::CL_QUEUE_PROFILING_ENABLE).to_ne_bytes());
    }
}

pub fn after(call: &Call<'_>, returned: &Return) {
    if !call.session.settings.timing || returned.status != cl::CL_SUCCESS {
        return;
    }
    let (args, timers) = (call.args(), &call.session.timers.0);
    let mut look = args.is_blocking()
        || matches!(call.action(), Action::Finish | Action::Wait)
        || Proof::answered(args, returned).is_some();
    if is_timed(args)
        && let Some(id) = call.id
        && let Some(event @ 1..) = call.number_behind(Arg::event, size_of::<usize>())
    {
        if call.scratch.event.get() == 0 {
            // SAFETY: the driver has just handed the event out.
            unsafe { call.route.call(Function::clRetainEvent, &[event]) };
        }
        let mut timers = lock(timers);
        let held = timers.entry(call.queue()).or_default();
        held.push_back((id, event));
        look |= held.len() % BACKLOG == 0;
    }
    let queues: Vec<_> = if look { lock(timers).keys().copied().collect() } else { Vec::new() };
    for queue in queues {
        // Each is taken out first, so that no lock is held across the driver.
        while let Some((id, event)) = { lock(timers).get_mut(&queue).and_then(VecDeque::pop_front) }
        {
            // SAFETY: the shim holds a reference to the event.
            let query = unsafe { call.query(Function::clGetEventInfo, &[event]) };
            let status = query.number(cl::CL_EVENT_COMMAND_EXECUTION_STATUS);
            if status.is_some_and(|status| status as i32 > cl::CL_COMPLETE) {
                lock(timers).entry(queue).or_default().push_front((id, event));
                break;
            }
            // SAFETY: the shim has held a reference since the event was listed.
            unsafe { collect(call, id, event) };
        }
    }
}

/// Records an event's times, if it has them, and gives it up.
///
/// # Safety
/// The shim must hold a reference to `event`.
unsafe fn collect(call: &Call<'_>, id: CallId, event: u64) {
    // SAFETY: the caller owns the reference, which is given up after the last query.
    unsafe {
        let query = call.query(Function::clGetEventProfilingInfo, &[event]);
        let times = [
            cl::CL_PROFILING_COMMAND_QUEUED,
            cl::CL_PROFILING_COMMAND_SUBMIT,
            cl::CL_PROFILING_COMMAND_START,
            cl::CL_PROFILING_COMMAND_END,
        ];
        if let [Some(queued), Some(submitted), Some(started), Some(ended)] =
            times.map(|time| query.number(time))
        {
            call.session.note(Fact::Timing(Timing { call: id, queued, submitted, started, ended }));
        }
        call.route.call(Function::clReleaseEvent, &[event]);
    }
}
