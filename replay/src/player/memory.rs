//! Buffers, images and shared allocations: their creation, and what is in them at first.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Weak};

use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, Heap};
use cltape_format::facts::Snapshot;
use cltape_format::image::Image;
use cltape_format::layout::Layout;
use cltape_format::transfer::initial_contents;
use cltape_format::{Call, Data, ObjectId};
use cltape_model::{Access, Backing, Command};
use opencl_sys as cl;

use super::handles::Handle;
use super::host::{Bytes, Room, WRONG_SIZE, filled};
use super::inspection::Direction;
use super::relocation::Relocation;
use super::{Player, Result};
use crate::job::Halt;

const HOST_ACCESS: u64 =
    cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_WRITE_ONLY;

#[derive(Default)]
pub struct Memory {
    pub shared: Relocation,
    host_pointers: HashMap<ObjectId, HostPointer>,
    /// The allocations that no command has used yet, by the call that made them, each with whether
    /// the program gave it contents.
    unused: HashMap<u64, bool>,
    /// Those that the program gave no contents, in a run with a pattern.
    pub fresh: HashSet<u64>,
}

/// The memory of an object with `CL_MEM_USE_HOST_PTR`.
struct HostPointer {
    recorded: Range<u64>,
    start: u64,
    /// `None` where it lies in the mirror.
    room: Option<Weak<Room>>,
}

/// Frees a `host_ptr` when the driver is done with it.
unsafe extern "system" fn free_host_pointer(_mem: usize, room: *const Room) {
    // SAFETY: it is the reference that was registered with this callback, which runs once.
    drop(unsafe { Arc::from_raw(room) });
}

impl Player<'_> {
    /// Whether a call can take or give back device memory, and so must keep its order with the
    /// calls of other processes.
    pub(super) fn changes_memory_use(&self, call: &Call) -> bool {
        match call.action() {
            Action::CreateBuffer | Action::CreateImage | Action::Allocate(_) | Action::Free => true,
            _ => call.function == Function::clReleaseMemObject,
        }
    }

    pub(super) fn create_mem(&mut self, call: &Call) -> Result {
        let (args, mut request) = (call.args(), self.request(call)?);
        let (recorded, flags) = (args.int(Arg::host_ptr), args.int(Arg::flags));
        let size = match call.action() {
            Action::CreateBuffer => Some(args.int(Arg::size)),
            _ => Image::created_by(args).and_then(|image| image.initial_room()),
        };
        let range = size.and_then(|size| Some(recorded..recorded.checked_add(size)?));
        let is_in_place = flags & cl::CL_MEM_USE_HOST_PTR != 0;
        let data = call.output(Arg::host_ptr).data();
        let shared = range
            .as_ref()
            .filter(|_| data.is_none())
            .and_then(|range| self.memory.shared.locate(range));
        // In the mirror the memory has the program's own alignment and aliases. Another driver may
        // need better, and gets whole pages.
        let is_mirrored = is_in_place && call.succeeded() && self.is_recorded_driver(args);
        let mirrored =
            || range.as_ref().filter(|_| is_mirrored).and_then(|range| self.host.mirror(range));
        let mut room = None;
        if let Some(address) = shared.or_else(mirrored) {
            request.set(Arg::host_ptr, address);
        } else if recorded != 0 {
            let too_odd =
                || Halt::incomplete("the image's format is one that cltape does not know");
            match size.ok_or_else(too_odd).and_then(Room::pages) {
                Ok(pages) => request.set(Arg::host_ptr, room.insert(pages).address()),
                Err(_) if call.error().is_some() => {}
                Err(halt) => return Err(halt),
            }
        }
        let here = request.word(Arg::host_ptr);
        if here != 0 && shared.is_none() && call.succeeded() {
            let layouts = initial_contents(args, recorded).zip(initial_contents(args, here));
            let (from, to) = layouts.ok_or_else(|| Halt::incomplete(WRONG_SIZE))?;
            // SAFETY: the memory was chosen for this layout.
            self.upload(data, from, unsafe { Bytes::new(to) }, room.is_none())?;
        }
        // The player fills and inspects memory by its own reads and writes.
        if self.job.pattern.is_some() && call.error().is_none() {
            request.set(Arg::flags, request.word(Arg::flags) & !HOST_ACCESS);
        }
        let Some((mem, id)) = self.conclude(call, request)?.zip(call.result().object()) else {
            return Ok(());
        };
        self.memory.unused.insert(call.number, recorded != 0);
        // Shared memory has stores of its own, and may be freed before the object.
        let Some(range) = range.filter(|_| is_in_place && shared.is_none()) else { return Ok(()) };
        self.keep_for_late_results(id);
        let room = room.map(Arc::new);
        self.memory.host_pointers.insert(
            id,
            HostPointer { recorded: range, start: here, room: room.as_ref().map(Arc::downgrade) },
        );
        if let Some(room) = room {
            let words = [mem, word(free_host_pointer as *const ()), word(Arc::into_raw(room))];
            // SAFETY: the object was just made, and the callback takes what it is given.
            unsafe { self.call(Function::clSetMemObjectDestructorCallback, &words) };
        }
        Ok(())
    }

    pub(super) fn allocate(&mut self, call: &Call) -> Result {
        let mut request = self.request(call)?;
        let (status, here) = request.issue();
        let size = call.args().int(Arg::size);
        if status == cl::CL_SUCCESS && call.succeeded() {
            self.memory.shared.add(call.result().int(), here, size);
            self.memory.unused.insert(call.number, false);
        } else if status == cl::CL_SUCCESS {
            let is_svm = call.action() == Action::Allocate(Heap::Svm);
            let free = if is_svm { Function::clSVMFree } else { Function::clMemFreeINTEL };
            if let Some((free, entry)) = self.find(free, request.device) {
                // SAFETY: the memory was just allocated in this context.
                unsafe { free.invoke(entry, &[request.word(Arg::context), here]) };
            }
        }
        self.settle(call, status)
    }

    pub(super) fn free(&mut self, call: &Call) -> Result {
        let (recorded, mut request) = (call.args().int(Arg::ptr), self.request(call)?);
        // `clSVMFree` cannot refuse a pointer into the middle of an allocation.
        let is_sound = call.error().is_some() || self.memory.shared.starts_at(recorded);
        let here = self.memory.shared.translate(recorded).filter(|_| is_sound);
        request.set(Arg::ptr, here.unwrap_or(0));
        if call.error().is_none() {
            self.forget_shared(recorded);
        }
        self.conclude(call, request).map(drop)
    }

    /// Writes what the host had written to memory that it shares with a device.
    pub(super) fn store(&mut self, snapshot: &Snapshot) -> Result {
        let missing = || Halt::incomplete("the trace stores into memory that it does not hold");
        let recorded = Layout::linear(snapshot.address, snapshot.data.len()).ok_or_else(missing)?;
        let range = recorded.extent();
        let is_shared = self.memory.shared.locate(&range).is_some();
        let Some(mem) = snapshot.mem.filter(|_| !is_shared) else {
            let here = self.locate_for_host(recorded).ok_or_else(missing)?;
            return self.store_in(here, snapshot, recorded, true);
        };
        let HostPointer { recorded: whole, start, room } =
            self.memory.host_pointers.get(&mem).ok_or_else(missing)?;
        let is_within = whole.start <= range.start && range.end <= whole.end;
        let room = room.as_ref().map(|room| room.upgrade().ok_or_else(missing)).transpose()?;
        let here = is_within.then(|| recorded.moved_to(start + (range.start - whole.start)));
        let here = here.flatten().ok_or_else(missing)?;
        if !self.is_mapped(whole) {
            self.log.note(
                "the program changes a CL_MEM_USE_HOST_PTR buffer without mapping it, which \
                 the specification leaves undefined",
            );
        }
        // SAFETY: it lies within the mirror, or the room, which is held until this returns.
        self.store_in(unsafe { Bytes::new(here) }, snapshot, recorded, room.is_none())
    }

    fn store_in(
        &self,
        here: Bytes,
        snapshot: &Snapshot,
        recorded: Layout,
        around_reads: bool,
    ) -> Result {
        self.upload(Some(&snapshot.data), recorded, here, around_reads)?;
        if let Some(exposed) = self.process().and_then(|process| process.exposed_by(snapshot)) {
            self.hand_over(&exposed, here);
        }
        Ok(())
    }

    /// Puts recorded bytes into the player's memory. With `around_reads`, the bytes that pending
    /// reads are to fill are left to them.
    pub(super) fn upload(
        &self,
        data: Option<&Data>,
        recorded: Layout,
        here: Bytes,
        around_reads: bool,
    ) -> Result {
        let Some(data) = data else {
            let was_left_out = self.process().is_some_and(|process| process.facts.no_data);
            if was_left_out {
                self.log.note("the trace holds no data, so zeros were uploaded in its place");
                return Ok(());
            }
            return Err(Halt::incomplete(
                "the bytes that it uploads could not be read when recording",
            ));
        };
        if data.len() != recorded.bytes() {
            return Err(Halt::incomplete(WRONG_SIZE));
        }
        let blocks = (0..data.block_count()).map(|index| {
            let mut block = self.trace.read_block(data, index)?;
            self.relocate(&mut block);
            Ok(block)
        });
        here.fill(recorded, blocks, |run| {
            if around_reads { self.read_backs.landings.gaps(&run) } else { vec![run] }
        })
    }

    pub(super) fn relocate(&self, bytes: &mut [u8]) {
        if self.memory.shared.to_here(bytes) {
            self.log.adapted(
                "numbers in the data that point into shared memory were relocated as pointers",
            );
        }
    }

    /// Notes which memory a command is the first to use, and fills that with the run's pattern.
    /// Doing it no earlier keeps a driver from committing what the program never touches.
    pub(super) fn first_use(&mut self, command: &Command, queue: Handle) -> Result {
        for (allocation, access) in command.allocations() {
            let Some(has_contents) = self.memory.unused.remove(&allocation.call.number) else {
                continue;
            };
            // Most drivers commit memory now.
            self.board.wait_for(command.call.entered());
            if self.job.pattern.is_some() && !has_contents {
                self.memory.fresh.insert(allocation.call.number);
            }
            let is_open = matches!(allocation.backing, Backing::Shared(heap) if heap.is_open_to_host(allocation.flags));
            let whole = allocation.size.and_then(|size| Layout::linear(0, size));
            if let Some((pattern, layout)) = self.job.pattern.zip(whole)
                && !(is_open || has_contents || command.call.error().is_some())
            {
                self.fill(&Access { layout, ..access.clone() }, pattern as u8, queue)?;
            }
        }
        Ok(())
    }

    /// It takes a queue of its own, as the program's may be waiting for a user event.
    fn fill(&self, whole: &Access, pattern: u8, like: Handle) -> Result {
        let mut bytes = filled(pattern, whole.layout.bytes())?;
        let about = self.query(Function::clGetCommandQueueInfo, like, &[]);
        let [context, device] =
            [cl::CL_QUEUE_CONTEXT, cl::CL_QUEUE_DEVICE].map(|p| about.number(p).unwrap_or(0));
        // SAFETY: both handles are the driver's own.
        let raw = unsafe { self.create(Function::clCreateCommandQueue, &[context, device, 0]) }?;
        let written = self.transfer(Direction::Write, whole, &mut bytes, Handle { raw, ..like });
        self.release(Handle { raw, ..like });
        written.map(drop)
    }
}
