//! Commands, and the host memory that they read and write.
//!
//! The shim adds no wait and no event of its own. It works out from the program's calls when the
//! program learns that a command is done, and records the results just before that.

mod maps;
mod objects;
mod reach;
mod region;
mod state;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cltape_format::api::{Action, Arg, Function, Kind, ObjectType, Work};
use cltape_format::layout::Layout;
use cltape_format::locks::lock;
use cltape_format::transfer::{Span, Transfer};
use cltape_format::{ObjectId, Return, Value};
use opencl_sys as cl;

pub use objects::{Mem, Queue};
pub use reach::{Reach, Target};
use region::Region;
pub use state::Commands;
use state::{Shared, Watch};

use crate::handles::Details;
use crate::intercept::Call;
use crate::memory;
use crate::session::Session;

impl Call<'_> {
    /// The handle of the queue that the call is about; 0 where there is none.
    pub fn queue(&self) -> u64 {
        let listed = || memory::words(self.word(Arg::queues), self.word(Arg::num_queues))?.next();
        let recorded_for = || match self.details(Arg::command_buffer) {
            Details::Work(reach) => Some(reach.queue),
            _ => None,
        };
        let named = Some(self.word(Arg::queue)).filter(|&queue| queue != 0);
        named.or_else(listed).or_else(recorded_for).unwrap_or(0)
    }

    fn mem(&self, id: ObjectId) -> Option<Arc<Mem>> {
        let index = self.values.iter().position(|value| value.object() == Some(id))?;
        match self.session.handles.details(self.word_at(index)) {
            Details::Mem(mem) => Some(mem),
            _ => None,
        }
    }

    fn transfer(&self) -> Transfer<'_> {
        Transfer::new(self.args(), |id| self.mem(id)?.image)
    }

    /// The memory that the call's command may touch.
    pub fn targets(&self) -> Vec<Target> {
        let mut targets = Vec::new();
        for (index, param) in self.function.spec().params.iter().enumerate() {
            let word = self.word_at(index);
            match param.kind {
                Kind::Handle(ObjectType::Mem) => {
                    targets.extend(Target::of_handle(self.session, word))
                }
                Kind::Address => targets.push(Target::Pointer(word)),
                Kind::Handle(ObjectType::Kernel | ObjectType::CommandBuffer) if index > 0 => {
                    if let Details::Work(reach) = self.session.handles.details(word) {
                        targets.extend(reach.targets());
                    }
                }
                _ => {}
            }
        }
        targets
    }
}

/// Records what the command takes from the host, and writes the entry.
pub fn before_enqueue(call: &mut Call<'_>) {
    let session = call.session;
    let (Some(work), Details::Queue(queue), Some(queue_id)) = (
        call.function.spec().action.work(),
        session.handles.details(call.queue()),
        session.handles.id(call.queue()),
    ) else {
        return;
    };
    let [source, destination] = host_ends(call, work);
    let source = match work {
        Work::Copy(from, _) => attach(call, from.base(), source),
        Work::Unmap => attach(call, Arg::ptr, source).and(None),
        _ => None,
    };
    let targets = if session.settings.no_data { Vec::new() } else { call.targets() };

    let mut commands = lock(&session.commands);
    if work == Work::FreeShared {
        call.args().get(Arg::pointers).list().iter().for_each(|ptr| commands.free(ptr.int()));
    }
    let is_kernel = matches!(work, Work::Launch | Work::Run);
    let regions = commands.regions_of(&targets);
    // An unmap brings the host's writes with it.
    if work != Work::Unmap {
        regions.iter().for_each(|region| region.record_stores(session));
    }
    for target in targets.iter().filter(|_| is_kernel) {
        if let Target::Storage(storage) = target {
            storage.was_launched.store(true, Ordering::Relaxed);
        }
    }
    if is_kernel && targets.iter().any(|target| !matches!(target, Target::Storage(_))) {
        let is_allowed = targets.iter().any(|target| matches!(target, Target::Anything));
        commands.record_stores_beside(session, &regions, is_allowed);
    }
    // Under the lock, so that whatever another thread records about the command comes later.
    let Some(id) = call.enter() else { return };
    let is_watched =
        source.or(destination).is_some() || !regions.is_empty() || matches!(work, Work::Map(_));
    if !is_watched && commands.pending.is_idle() {
        return;
    }
    let is_blocking = call.args().is_blocking();
    let watch = Watch { call: id, is_blocking, source, destination, regions, has_begun: false };
    let in_order = queue.in_order.load(Ordering::Relaxed);
    let ticket =
        commands.pending.submit(call.args(), queue_id, in_order, is_watched.then_some(watch));
    if !commands.pending.is_gated(ticket)
        && let Some(watch) = commands.pending.get_mut(ticket)
    {
        watch.begin();
    }
    call.tickets.push(ticket);
}

/// The host memory that a command reads, and that which it writes.
fn host_ends(call: &Call<'_>, work: Work) -> [Option<Layout>; 2] {
    match work {
        Work::Copy(..) => {
            let transfer = call.transfer();
            // Where the driver will refuse the size, the pointer may lead to much less.
            let fits = |span: &Span| match span.mem.map(|id| call.mem(id)) {
                Some(mem) => {
                    mem.is_some_and(|mem| mem.size.is_none_or(|s| span.layout.extent().end <= s))
                }
                None => true,
            };
            let (Some(from), Some(to)) =
                (transfer.source().filter(fits), transfer.destination().filter(fits))
            else {
                return [None; 2];
            };
            let commands = lock(&call.session.commands);
            [from, to].map(|span| {
                (span.mem.is_none() && commands.is_host_memory(span.layout)).then_some(span.layout)
            })
        }
        Work::Unmap => [maps::close(call), None],
        _ => [None; 2],
    }
}

/// Puts the bytes of `layout` beside their pointer among the call's values.
fn attach(call: &mut Call<'_>, pointer: Arg, layout: Option<Layout>) -> Option<Layout> {
    let index = call.function.position(pointer)?;
    if let Some(data) = call.session.store_contents(layout?) {
        call.values[index] = Value::Memory(call.word_at(index), data);
    }
    layout
}

/// Notes what `clFinish` or `clWaitForEvents` waits for: not what is enqueued while it does.
pub fn before_wait(call: &mut Call<'_>) {
    let (args, pending) = (call.args(), &lock(&call.session.commands).pending);
    call.tickets = match args.queue() {
        Some(queue) => pending.of_queue(queue),
        None => pending.of_events(args.get(Arg::event_wait_list).objects()),
    };
}

pub fn before_user_event(call: &Call<'_>) {
    let (session, args) = (call.session, call.args());
    let Some(event) = args.object(Arg::event) else { return };
    let mut commands = lock(&session.commands);
    match args.int(Arg::execution_status) as i32 {
        cl::CL_COMPLETE => commands.open_user_event(session, event),
        ..0 => commands.pending.fail_user_event(event).iter().for_each(Watch::abandon),
        _ => {}
    }
}

/// Freeing does not wait for anything, so the memory is given up before the driver runs.
pub fn before_free(call: &Call<'_>) {
    lock(&call.session.commands).free(call.word(Arg::ptr));
}

/// Follows what a call has changed, before another thread can build on it.
pub fn before_exit(call: &Call<'_>, returned: &Return) {
    let (session, args) = (call.session, call.args());
    let succeeded = returned.status == cl::CL_SUCCESS;
    match call.function.spec().action {
        Action::Enqueue(work) if succeeded => accept(call, work, returned),
        Action::Enqueue(_) => {
            let mut commands = lock(&session.commands);
            let refused = call.tickets.iter().filter_map(|&ticket| commands.pending.reject(ticket));
            refused.for_each(|watch| watch.abandon());
        }
        _ if !succeeded => {}
        Action::Allocate(heap) => {
            let start = returned.result.int();
            let end = start.saturating_add(args.int(Arg::size));
            let is_open = heap.is_open_to_host(args.int(Arg::flags)) && !session.settings.no_data;
            let region = is_open.then(|| Region::shared(start..end));
            lock(&session.commands).shared.insert(start, Shared { end, region });
        }
        Action::CreateUserEvent => {
            returned
                .result
                .object()
                .inspect(|&e| lock(&session.commands).pending.add_user_event(e));
        }
        Action::SetQueueFlags => {
            if let Details::Queue(queue) = call.details(Arg::queue)
                && args.queue_flags() & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0
            {
                queue.in_order.store(args.int(Arg::enable) == 0, Ordering::Relaxed);
            }
        }
        Action::Append(_) => {
            if let Details::Work(reach) = call.details(Arg::command_buffer) {
                reach.add(call.targets());
            }
        }
        _ => {}
    }
}

fn accept(call: &Call<'_>, work: Work, returned: &Return) {
    let ticket = call.tickets.first().copied();
    if ticket.is_none() && work != Work::Unmap {
        return;
    }
    let mut commands = lock(&call.session.commands);
    if work == Work::Unmap {
        maps::end(call, &mut commands);
    }
    if let Some(ticket) = ticket {
        commands.pending.accept(ticket, returned.output(call.function, Arg::event).object());
        maps::begin(call, returned, ticket, &mut commands);
    }
}

/// Records what the program has learnt by a call's return.
pub fn after_exit(call: &Call<'_>, returned: &Return) {
    let (session, args) = (call.session, call.args());
    let has_waited = args.is_blocking() || args.function.spec().action.work().is_none();
    if returned.reports_complete(args) || has_times(call, returned) {
        event_is_complete(session, args.subject());
    } else if returned.status == cl::CL_SUCCESS && has_waited && !call.tickets.is_empty() {
        lock(&session.commands).complete(session, &call.tickets);
    }
}

/// Whether the program has got a pending command's times, which shows it that the command is done.
/// Some drivers give times before that, so this asks.
fn has_times(call: &Call<'_>, returned: &Return) -> bool {
    call.function == Function::clGetEventProfilingInfo
        && returned.status == cl::CL_SUCCESS
        && !lock(&call.session.commands).pending.of_events(call.args().subject()).is_empty()
        // SAFETY: the driver has just answered for this event.
        && unsafe { call.query(Function::clGetEventInfo, &[call.word(Arg::event)]) }
            .number(cl::CL_EVENT_COMMAND_EXECUTION_STATUS) == Some(0)
}

pub fn event_is_complete(session: &Session, event: Option<ObjectId>) {
    let mut commands = lock(&session.commands);
    let tickets = commands.pending.of_events(event);
    commands.complete(session, &tickets);
}
