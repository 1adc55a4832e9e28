//! Commands, and the host memory that they read and write.
//!
//! Here the shim adds no wait and no event of its own. It works out from the program's calls when the
//! program learns that a command is done, and records the results just before that.

mod covered;
mod digests;
mod effort;
mod maps;
mod objects;
mod reach;
mod region;
mod state;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cltape_format::api::{Action, Arg, Kind, ObjectType, Work};
use cltape_format::layout::Layout;
use cltape_format::proof::Proof;
use cltape_format::transfer::{Span, Transfer};
use cltape_format::{ObjectId, Return, Value};
use cltape_system::locks::lock;
use opencl_sys as cl;

pub use effort::Effort;
pub use objects::{MemState, QueueState};
pub use reach::{Reach, Touched};
use region::{Region, RegionAccess};
pub use state::Commands;
use state::{SharedAllocation, WatchedCommand};

use crate::handles::Details;
use crate::intercept::Call;
use crate::session::Session;
use crate::uploads::Upload;
use crate::{dispatch, imports, thread};

impl Call<'_> {
    /// The handle of the queue that the call is about; 0 where there is none.
    pub fn queue(&self) -> u64 {
        let listed = || self.words_behind(Arg::queues, Arg::num_queues)?.next();
        let recorded_for = || match self.details(Arg::command_buffer) {
            Details::Work(reach) => Some(reach.queue),
            _ => None,
        };
        let named = Some(self.word(Arg::queue)).filter(|&queue| queue != 0);
        named.or_else(listed).or_else(recorded_for).unwrap_or(0)
    }

    pub fn is_shared(&self, address: u64) -> bool {
        lock(&self.session.commands).shared_at(address).is_some()
    }

    /// The `host_ptr` of a new object that is only a view of shared memory.
    pub fn shared_host_ptr(&self) -> Option<u64> {
        let (flags, address) = (self.word(Arg::flags), self.word(Arg::host_ptr));
        (flags & cl::CL_MEM_USE_HOST_PTR != 0 && self.is_shared(address)).then_some(address)
    }

    fn mem(&self, id: ObjectId) -> Option<Arc<MemState>> {
        let index = self.values.iter().position(|value| value.object() == Some(id))?;
        self.session.handles.details(self.word_at(index)).mem()
    }

    fn transfer(&self) -> Transfer<'_> {
        Transfer::new(self.args(), |id| self.mem(id)?.image)
    }

    /// The memory that the call's command may touch.
    pub fn targets(&self) -> Vec<Touched> {
        let mut targets = Vec::new();
        for (index, param) in self.function.spec().params.iter().enumerate() {
            let word = self.word_at(index);
            match param.kind {
                Kind::Handle(ObjectType::Mem) => {
                    if let Details::Mem(mem) = self.session.handles.details(word) {
                        let role = self.role_of(param.name, &mem);
                        targets.push(Touched::Mem(mem, role));
                    }
                }
                Kind::Address => targets.push(Touched::Pointer(word)),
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

    /// What a transfer does with the object in one of its parameters.
    fn role_of(&self, param: Arg, mem: &MemState) -> RegionAccess {
        let takes_all = || self.transfer().source().map(|span| span.layout.bytes()) == mem.size;
        match self.action().work() {
            Some(Work::Copy(from, to)) if to.base() == param && !from.is_host() => {
                RegionAccess::Output
            }
            Some(Work::Copy(_, to)) if to.is_host() && takes_all() => RegionAccess::ReadBack,
            Some(Work::Map(_)) if takes_all() => RegionAccess::ReadBack,
            _ => RegionAccess::Transfer,
        }
    }
}

/// Records what the command takes from the host, and writes the entry.
pub fn before_enqueue(call: &mut Call<'_>, work: Work) {
    let session = call.session;
    let Details::Queue(queue) = session.handles.details(call.queue()) else { return };
    let Some(queue_id) = session.handles.id(call.queue()) else { return };
    let [source, destination] = host_ends(call, work);
    let source = match work {
        Work::Copy(from, _) if hash_meanwhile(call, from.base(), source).is_some() => source,
        Work::Copy(from, _) => attach(call, from.base(), source),
        Work::Unmap => attach(call, Arg::ptr, source).and(None),
        _ => None,
    };
    let targets = if session.settings.no_data { Vec::new() } else { call.targets() };

    let mut commands = lock(&session.commands);
    // A callback takes over the freeing, and may keep the memory for later.
    if work == Work::FreeShared && call.word(Arg::callback) == 0 {
        call.args().get(Arg::pointers).list().iter().for_each(|ptr| commands.free(ptr.int()));
    }
    let is_kernel = matches!(work, Work::Launch | Work::Run);
    let uses = commands.uses_of(session, &targets);
    // An unmap brings the host's writes with it.
    if work != Work::Unmap {
        uses.iter().for_each(|used| used.record_stores(session));
    }
    if is_kernel {
        for mem in targets.iter().filter_map(Touched::mem) {
            mem.storage.was_launched.store(true, Ordering::Relaxed);
        }
    }
    if is_kernel && targets.iter().any(|target| target.mem().is_none()) {
        let is_allowed = targets.iter().any(|target| matches!(target, Touched::Anything));
        commands.record_stores_beside(session, &uses, is_allowed);
    }
    // Under the lock, so that whatever another thread records about the command comes later.
    let Some(id) = call.enter() else { return };
    let is_map = matches!(work, Work::Map(_));
    // A snapshot must know when all commands are done.
    let is_watched = source.or(destination).is_some()
        || !uses.is_empty()
        || is_map
        || session.keep_last.is_some();
    if !is_watched && !matches!(work, Work::Signal | Work::Await) && commands.pending.is_idle() {
        return;
    }
    let is_blocking = call.args().is_blocking();
    let watch = WatchedCommand {
        call: id,
        thread: thread::system_id(),
        is_blocking,
        is_map,
        source,
        destination,
        uses,
        has_begun: false,
    };
    let in_order = queue.in_order.load(Ordering::Relaxed);
    let ticket =
        commands.pending.submit(call.args(), queue_id, in_order, is_watched.then_some(watch));
    if !commands.pending.is_gated(ticket)
        && let Some(watch) = commands.pending.get_mut(ticket)
    {
        watch.begin();
    }
    let own =
        Proof::promised_by(call.args(), id).into_iter().chain(queue.context.map(Proof::Destroyed));
    commands.cover(ticket, own, &targets);
    call.tickets.push(ticket);
}

/// The host memory that a command reads, and that which it writes.
fn host_ends(call: &Call<'_>, work: Work) -> [Option<Layout>; 2] {
    match work {
        Work::Copy(..) => {
            let transfer = call.transfer();
            // Where the driver will refuse the size, the pointer may lead to much less.
            let fits = |span: &Span| {
                let size = span.mem.and_then(|id| call.mem(id)?.size);
                size.is_none_or(|size| span.layout.extent().end <= size)
            };
            let ends = transfer.source().filter(fits).zip(transfer.destination().filter(fits));
            let Some((from, to)) = ends else { return [None; 2] };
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
    // SAFETY: the command that is being enqueued reads this memory.
    if let Some(data) = unsafe { call.session.store_contents(layout?) } {
        call.session.uploads.remember(layout?, &data);
        call.values[index] = Value::Memory(call.word_at(index), data);
    }
    layout
}

/// Has a source hashed beside the driver's work, where that is quicker and no command may
/// change the bytes meanwhile.
fn hash_meanwhile(call: &mut Call<'_>, pointer: Arg, layout: Option<Layout>) -> Option<()> {
    let (session, position, layout) = (call.session, call.function.position(pointer)?, layout?);
    // With `--sync` the bytes are to be on the disk before the driver runs.
    let is_wanted = !(session.settings.no_data || session.settings.sync || call.is_added);
    let is_settled = || lock(&session.commands).leaves_alone(layout);
    // SAFETY: the command that is being enqueued reads this memory, and the call ends the upload.
    let upload =
        is_wanted.then(|| unsafe { Upload::new(session, position, layout, is_settled) })??;
    call.values[position] = upload.presumed();
    call.upload = Some(upload);
    Some(())
}

/// Notes what a call waits for: not what is enqueued while it does.
pub fn before_wait(call: &mut Call<'_>) {
    call.tickets = lock(&call.session.commands).covered_by(Proof::awaited_by(call.args()));
}

pub fn before_user_event(call: &Call<'_>) {
    let (session, args) = (call.session, call.args());
    let Some(event) = args.object(Arg::event) else { return };
    let mut commands = lock(&session.commands);
    match args.int(Arg::execution_status) as i32 {
        cl::CL_COMPLETE => commands.open_user_event(session, event),
        ..0 => commands.fail_user_event(event),
        _ => {}
    }
}

/// The memory is given up before the driver runs, since it is gone when the call returns.
pub fn before_free(call: &mut Call<'_>) {
    before_wait(call);
    lock(&call.session.commands).free(call.word(Arg::ptr));
}

/// The last release of an object is the last chance to record the results in its `host_ptr`.
pub fn before_release(call: &Call<'_>) {
    let Details::Mem(mem) = call.details(Arg::memobj) else { return };
    if mem.references.fetch_sub(1, Ordering::Relaxed) != 1 || mem.id != mem.storage.creator {
        return;
    }
    mem.storage.import.iter().for_each(|import| imports::forget(call, import));
    if let Some(region) = &mem.storage.host_memory {
        let mut commands = lock(&call.session.commands);
        commands.passed_over.remove(&region.start());
        region.record_last_results(call.session);
    }
}

pub fn before_process_exit(session: &Session) {
    // The exit may have interrupted a thread that holds the lock.
    if let Ok(commands) = session.commands.try_lock() {
        commands.passed_over.values().for_each(|region| region.record_last_results(session));
    }
}

/// Follows what a call has changed, before another thread can build on it.
pub fn before_exit(call: &Call<'_>, returned: &Return) {
    let (session, args) = (call.session, call.args());
    let succeeded = returned.status == cl::CL_SUCCESS;
    match call.action() {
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
            let layout = Layout::linear(start, end - start).filter(|_| is_open);
            let region = layout.map(|layout| Region::new(layout, None));
            lock(&session.commands).shared.insert(start, SharedAllocation { end, region });
        }
        Action::Retain => {
            if let Details::Mem(mem) = call.details(Arg::memobj) {
                mem.references.fetch_add(1, Ordering::Relaxed);
            }
        }
        Action::CreateUserEvent => {
            if let Some(event) = returned.result.object() {
                lock(&session.commands).pending.add_user_event(event);
            }
        }
        Action::SetQueueFlags => {
            if let Details::Queue(queue) = call.details(Arg::queue)
                && args.names_out_of_order()
            {
                queue.in_order.store(args.int(Arg::enable) == 0, Ordering::Relaxed);
            }
        }
        Action::Append(_) | Action::Update => {
            if let Details::Work(reach) = call.details(Arg::command_buffer) {
                reach.add(call.targets());
                reach.add(dispatch::targets(call, args.get(Arg::configs)));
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
        commands.pending.count_signals(ticket, call.args());
        maps::begin(call, returned, ticket, &mut commands);
    }
}

/// Records what the program has learnt by a call's return.
pub fn after_exit(call: &Call<'_>, returned: &Return) {
    let (session, args) = (call.session, call.args());
    let has_waited = args.is_blocking() || args.action().work().is_none();
    if let Some(proof) = Proof::answered(args, returned) {
        learn(session, proof);
    } else if returned.status == cl::CL_SUCCESS && has_waited && !call.tickets.is_empty() {
        lock(&session.commands).complete(session, &call.tickets);
    }
}

/// Records what the program learns by a proof.
pub fn learn(session: &Session, proof: Proof) {
    let mut commands = lock(&session.commands);
    let tickets = commands.covered_by([proof]);
    commands.complete(session, &tickets);
}
