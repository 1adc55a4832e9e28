//! Memory that something outside OpenCL also reads and writes.
//!
//! No call shows its bytes, so here the shim waits for the queue and reads them itself. The trace
//! gets the transfers that a program with a plain object would make: a write of what the device
//! finds at an acquire, and a read of what it leaves at the release. Memory that is used without an
//! acquire gets both around each command.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, Work};
use cltape_format::facts::UnknownFunction;
use cltape_format::image::Image;
use cltape_format::query::Driver;
use cltape_format::record::Fact;
use cltape_format::{Args, Data, Return, Value};
use cltape_system::locks::lock;
use opencl_sys as cl;

use crate::handles::Details;
use crate::intercept::Call;

/// A queue may be waiting for something that the program does only after this call. So the wait
/// has a limit, and a short one where a user event holds commands.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_AT_GATE: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Imports {
    /// From the first import until contents could not be read, after which no replay can go on.
    are_followed: AtomicBool,
    has_failed: AtomicBool,
    acquired: Mutex<Vec<Arc<Import>>>,
}

pub struct Import {
    handle: u64,
    size: u64,
    image: Option<Image>,
    is_read_only: bool,
    /// The hashes of its contents, as a replay will have them.
    known: Mutex<Option<Data>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    In,
    Out,
}

impl Imports {
    /// A snapshot lacks their contents, so the next use of each records them anew.
    pub fn forget_contents(&self, imports: &[Arc<Import>]) {
        lock(&self.acquired).clear();
        imports.iter().for_each(|import| *lock(&import.known) = None);
    }
}

impl Import {
    /// `plain` is the [plain creation](Args::plain_creation) of the call that returned the handle.
    pub fn new(call: &Call<'_>, plain: Args<'_>, handle: u64) -> Option<Arc<Self>> {
        let imports = &call.session.imports;
        imports.are_followed.store(!imports.has_failed.load(Relaxed), Relaxed);
        Some(Arc::new(Self {
            handle,
            size: plain.requested_size()?,
            image: Image::created_by(plain),
            is_read_only: plain.int(Arg::flags) & cl::CL_MEM_READ_ONLY != 0,
            known: Mutex::default(),
        }))
    }
}

/// The output that says which plain object could stand for an import: a size, or a format and a
/// `cl_image_desc`. `None` where none could.
///
/// # Safety
/// `handle` must be what this call has returned.
pub unsafe fn describe(call: &Call<'_>, handle: u64) -> Option<Value> {
    // SAFETY: passed on to the caller.
    let [mem, image] = [Function::clGetMemObjectInfo, Function::clGetImageInfo]
        .map(|function| unsafe { call.query(function, &[handle]) });
    let kind = mem.number(cl::CL_MEM_TYPE).filter(|_| !call.session.settings.no_data)?;
    if kind == u64::from(cl::CL_MEM_OBJECT_BUFFER) {
        return Some(Value::from_iter([mem.number(cl::CL_MEM_SIZE)?]));
    }
    let number = |param| image.number(param).unwrap_or(0);
    let sides =
        [cl::CL_IMAGE_WIDTH, cl::CL_IMAGE_HEIGHT, cl::CL_IMAGE_DEPTH, cl::CL_IMAGE_ARRAY_SIZE];
    let fields = [kind].into_iter().chain(sides.map(number)).chain([0; 4]).map(Value::Int);
    let format = image.bytes(cl::CL_IMAGE_FORMAT)?;
    let format = format.as_chunks().0.iter().map(|&half| u32::from_ne_bytes(half).into());
    let description = vec![format.collect(), Value::List(fields.chain([Value::Null]).collect())];

    let values = [&[Value::Null, Value::Null], &description[..]].concat();
    let is_plain = Image::created_by(Args { function: Function::clCreateImage, values: &values })
        .is_some_and(|image| image.kind != cl::CL_MEM_OBJECT_IMAGE1D_BUFFER)
        && Image::created_by(call.args()).is_none_or(|asked| asked.parent.is_none())
        && number(cl::CL_IMAGE_NUM_MIP_LEVELS).max(number(cl::CL_IMAGE_NUM_SAMPLES)) <= 1;
    is_plain.then_some(Value::List(description))
}

/// Comes before the call's entry is written.
pub fn before(call: &Call<'_>) {
    let acquired = || lock(&call.session.imports.acquired);
    let (direction, imports) = match work_of(call) {
        None | Some(Work::Acquire | Work::Unmap) => return,
        Some(Work::Relinquish) => {
            let listed = listed(call);
            let ended = acquired().extract_if(.., |it| has(&listed, it)).collect();
            (Direction::Out, ended)
        }
        // The other side may take its turn by the semaphore, while the memory stays acquired.
        Some(Work::Signal) if names_external_semaphore(call) => {
            (Direction::Out, std::mem::take(&mut *acquired()))
        }
        // Its turn may have begun, so the bytes are no result, and the next use records them anew.
        Some(Work::Await) if names_external_semaphore(call) => {
            return acquired().drain(..).for_each(|import| *lock(&import.known) = None);
        }
        Some(_) => (Direction::In, unacquired(call)),
    };
    exchange(call, direction, &imports);
}

/// Comes after the call's exit is written.
pub fn after(call: &Call<'_>, returned: &Return) {
    match work_of(call).filter(|_| returned.status == cl::CL_SUCCESS) {
        None | Some(Work::Relinquish | Work::Map(_)) => {}
        Some(Work::Acquire) => {
            let mut new = listed(call);
            new.retain(|import| !has(&lock(&call.session.imports.acquired), import));
            exchange(call, Direction::In, &new);
            lock(&call.session.imports.acquired).extend(new);
        }
        Some(_) => exchange(call, Direction::Out, &unacquired(call)),
    }
}

/// `None` where the call cannot concern an import.
fn work_of(call: &Call<'_>) -> Option<Work> {
    let is_followed = call.session.imports.are_followed.load(Relaxed) && !call.is_added;
    match call.action() {
        Action::Enqueue(work) if is_followed => Some(work),
        _ => None,
    }
}

/// An import that the program has released must not be read again.
pub fn forget(call: &Call<'_>, import: &Arc<Import>) {
    lock(&call.session.imports.acquired).retain(|other| !Arc::ptr_eq(other, import));
}

fn has(imports: &[Arc<Import>], import: &Arc<Import>) -> bool {
    imports.iter().any(|other| Arc::ptr_eq(other, import))
}

fn listed(call: &Call<'_>) -> Vec<Arc<Import>> {
    let handles = call.words_behind(Arg::mem_objects, Arg::num_mem_objects).into_iter().flatten();
    handles.filter_map(|it| call.session.handles.details(it).mem()?.import()).collect()
}

fn unacquired(call: &Call<'_>) -> Vec<Arc<Import>> {
    let mut found = Vec::new();
    for import in call.targets().iter().filter_map(|target| target.mem()?.import()) {
        if !has(&found, &import) && !has(&lock(&call.session.imports.acquired), &import) {
            found.push(import);
        }
    }
    found
}

fn names_external_semaphore(call: &Call<'_>) -> bool {
    let mut handles = call.words_behind(Arg::semaphores, Arg::num_semaphores).into_iter().flatten();
    handles.any(|it| matches!(call.session.handles.details(it), Details::ExternalSemaphore))
}

/// Records the contents of imports. Where that fails, the call counts as one that the trace lacks.
fn exchange(call: &Call<'_>, direction: Direction, imports: &[Arc<Import>]) {
    let (session, queue) = (call.session, call.queue());
    if imports.is_empty() || !matches!(session.handles.details(queue), Details::Queue(_)) {
        return;
    }
    // SAFETY: the queue is the call's own, and the program holds the imports.
    let done = unsafe {
        drain(call, queue)
            .and_then(|()| imports.iter().try_for_each(|it| transfer(call, queue, direction, it)))
    };
    if done.is_none() {
        session.imports.has_failed.store(true, Relaxed);
        session.imports.are_followed.store(false, Relaxed);
        let name = call.function.name().to_owned();
        let name = format!("{name} on imported memory that could not be read");
        session.note(Fact::UnknownFunction(UnknownFunction { name, called: true }));
    }
}

/// Waits for the queue and for the call's wait list, and records that.
///
/// # Safety
/// `queue` must be valid.
unsafe fn drain(call: &Call<'_>, queue: u64) -> Option<()> {
    let listed = call.words_behind(Arg::event_wait_list, Arg::num_events).into_iter().flatten();
    let listed: Vec<_> = listed.filter(|&it| call.session.handles.id(it).is_some()).collect();
    let is_gated = lock(&call.session.commands).has_gated_commands();
    let patience = if is_gated { PATIENCE_AT_GATE } else { PATIENCE };
    let mut marker = 0_u64;
    // SAFETY: the caller vouches for the queue, and the events are the call's or made here.
    unsafe {
        succeed(call, Function::clEnqueueMarker, &[queue, word(&raw mut marker)])?;
        let is_done = |&event: &u64| {
            let about = call.query(Function::clGetEventInfo, &[event]);
            let own = about.number(cl::CL_EVENT_COMMAND_QUEUE).filter(|&queue| queue != 0);
            own.map(|queue| succeed(call, Function::clFlush, &[queue]));
            let status = || about.number(cl::CL_EVENT_COMMAND_EXECUTION_STATUS).map(|it| it as i32);
            let is_pending = |status: &Option<i32>| *status > Some(cl::CL_COMPLETE);
            cltape_system::retry(patience, NAP, status, is_pending) == Some(cl::CL_COMPLETE)
        };
        let are_done = listed.iter().chain([&marker]).all(is_done);
        succeed(call, Function::clReleaseEvent, &[marker]);
        are_done.then_some(())?;
        if !listed.is_empty() {
            call.add(Function::clWaitForEvents, &mut [listed.len() as u64, word(listed.as_ptr())]);
        }
        call.add(Function::clFinish, &mut [queue]);
    }
    Some(())
}

/// # Safety
/// The queue must be valid and idle, and the import alive.
unsafe fn transfer(call: &Call<'_>, queue: u64, way: Direction, import: &Import) -> Option<()> {
    // SAFETY: passed on to the caller.
    let mut bytes = unsafe { fetch(call, queue, import) }?;
    let now = Some(Data::of(&bytes));
    let has_changed = std::mem::replace(&mut *lock(&import.known), now.clone()) != now;
    if !has_changed && (way == Direction::In || import.is_read_only) {
        return Some(());
    }
    let (origin, region) = ([0_u64; 3], import.image.map(|image| image.size));
    let ([write, read], place) = match &region {
        Some(region) => (
            [Function::clEnqueueWriteImage, Function::clEnqueueReadImage],
            vec![word(&origin), word(region), 0, 0],
        ),
        None => {
            ([Function::clEnqueueWriteBuffer, Function::clEnqueueReadBuffer], vec![0, import.size])
        }
    };
    let host = [word(bytes.as_mut_ptr()), 0, 0, 0];
    let mut words = [&[queue, import.handle, 1], &place[..], &host].concat();
    // SAFETY: they are the arguments of a blocking transfer of all these bytes.
    unsafe {
        call.add(if way == Direction::In { write } else { read }, &mut words);
        // A blocking write may return early, and other queues could then overtake it.
        if way == Direction::In {
            call.add(Function::clFinish, &mut [queue]);
        }
    }
    Some(())
}

/// It goes through a buffer of the shim's, since an import's flags may keep the host out.
///
/// # Safety
/// As for [`transfer`].
unsafe fn fetch(call: &Call<'_>, queue: u64, import: &Import) -> Option<Vec<u8>> {
    let &Import { handle, size, image, .. } = import;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).ok()?;
    bytes.resize(size as usize, 0);
    // SAFETY: the caller vouches for the handles, and each transfer has the import's size.
    unsafe {
        let about = call.query(Function::clGetMemObjectInfo, &[handle]);
        let words = [about.number(cl::CL_MEM_CONTEXT)?, cl::CL_MEM_READ_WRITE, size, 0, 0];
        let own_buffer = call.route.create(Function::clCreateBuffer, &words)?;
        let copy = own_buffer.handle;
        if let Some(Image { size: region, .. }) = image {
            let words = [queue, handle, copy, word(&[0_u64; 3]), word(&region), 0, 0, 0, 0];
            succeed(call, Function::clEnqueueCopyImageToBuffer, &words)?;
        } else {
            let words = [queue, handle, copy, 0, 0, size, 0, 0, 0];
            succeed(call, Function::clEnqueueCopyBuffer, &words)?;
        }
        succeed(call, Function::clFinish, &[queue])?;
        let words = [queue, copy, 1, 0, size, word(bytes.as_mut_ptr()), 0, 0, 0];
        succeed(call, Function::clEnqueueReadBuffer, &words).map(|()| bytes)
    }
}

/// # Safety
/// The words must be arguments that the function may get.
unsafe fn succeed(call: &Call<'_>, function: Function, words: &[u64]) -> Option<()> {
    // SAFETY: passed on to the caller.
    let status = unsafe { call.route.call(function, words) }?;
    (status as i32 == cl::CL_SUCCESS).then_some(())
}
