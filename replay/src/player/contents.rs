//! The player's own reads and writes of what devices hold.

use cltape_format::ObjectId;
use cltape_format::api::abi::word;
use cltape_format::api::{Action, Function, Heap, ObjectType};
use cltape_format::image::Image;
use cltape_format::zero_copy::ZeroCopy;
use cltape_model::{Access, Command, Exposed, Window};
use cltape_plan::Region;
use opencl_sys as cl;

use super::Result;
use super::block::HostBlock;
use super::dispatcher::{Dispatcher, Handle};
use super::memory::Memory;

const IMAGE_TRANSFERS: [Function; 2] =
    [Function::clEnqueueReadImage, Function::clEnqueueWriteImage];

#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub dispatcher: &'a Dispatcher<'a>,
    pub memory: &'a Memory<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

/// Where bytes begin.
#[derive(Clone, Copy)]
enum Endpoint {
    Object(Handle, Window),
    /// All of an image.
    Image(Handle, Image),
    /// One of its levels of detail, with its number.
    Level(Handle, Image, u64),
    Shared(Heap, u64),
}

/// An object's context, with the device of a queue, or else with the context's first.
pub fn home_of(id: ObjectId, dispatcher: &Dispatcher<'_>) -> Option<(Handle, u64)> {
    let object = dispatcher.handle(id)?;
    let ask = |function, name| dispatcher.ask(function, Some(id), &[])?.number(name);
    let raw = match object.kind {
        ObjectType::Context => object.raw,
        ObjectType::Queue => ask(Function::clGetCommandQueueInfo, cl::CL_QUEUE_CONTEXT)?,
        ObjectType::Kernel => ask(Function::clGetKernelInfo, cl::CL_KERNEL_CONTEXT)?,
        _ => ask(Function::clGetMemObjectInfo, cl::CL_MEM_CONTEXT)?,
    };
    let context = Handle { raw, kind: ObjectType::Context, ..object };
    // SAFETY: the object keeps its context alive.
    let about = unsafe { dispatcher.query(Function::clGetContextInfo, context, &[]) };
    let first = || about.words(cl::CL_CONTEXT_DEVICES)?.first().copied();
    Some((context, ask(Function::clGetCommandQueueInfo, cl::CL_QUEUE_DEVICE).or_else(first)?))
}

impl Contents<'_> {
    /// Waits for a command, and for all before it in its queue.
    pub fn finish(self, command: &Command) -> Result {
        // SAFETY: an object is alive until it is forgotten.
        let finish = |queue| unsafe { self.dispatcher.call(Function::clFinish, queue, &[]) };
        self.queue_of(command).map_or(Ok(()), finish)
    }

    /// All that an access of a command names. `None` for memory that the host cannot reach.
    pub fn read(self, command: &Command, access: &Access) -> Result<Option<HostBlock>> {
        let Some((location, queue)) = self.locate(access).zip(self.queue_of(command)) else {
            return Ok(None);
        };
        let mut bytes = HostBlock::new(access.layout.bytes())?;
        // SAFETY: the location holds the access, and the queue is the command's.
        unsafe { self.copy(Direction::Read, location, bytes.bytes_mut(), queue) }
            .map(|()| Some(bytes))
    }

    pub fn write(self, command: &Command, access: &Access, mut bytes: Vec<u8>) -> Result {
        bytes.resize(access.layout.bytes() as usize, 0);
        // SAFETY: the location holds the access, and the queue is the command's.
        let write =
            |(location, queue)| unsafe { self.copy(Direction::Write, location, &mut bytes, queue) };
        self.locate(access).zip(self.queue_of(command)).map_or(Ok(()), write)
    }

    /// It takes a queue like the program's, as that may be waiting for a user event.
    pub fn fill(self, access: &Access, pattern: u8, like: ObjectId) -> Result {
        let Some((location, home)) = self.locate(access).zip(home_of(like, self.dispatcher)) else {
            return Ok(());
        };
        let mut bytes = HostBlock::new(access.layout.bytes())?;
        bytes.bytes_mut().fill(pattern);
        // SAFETY: the location holds the access, and both handles are the queue's.
        unsafe { self.copy_aside(Direction::Write, location, bytes.bytes_mut(), home) }
    }

    /// What the device holds, without gaps. `None` where the driver does not hand it out.
    pub fn fetch(self, exposed: &Exposed) -> Option<HostBlock> {
        let mut bytes = HostBlock::new(exposed.host.bytes()).ok()?;
        self.exchange(Direction::Read, exposed, bytes.bytes_mut()).map(|()| bytes)
    }

    /// Gives the device what the host has stored in a region, as the recorded device worked there.
    pub fn hand_over(self, exposed: &Exposed, region: Region) -> Option<()> {
        let here =
            ZeroCopy::of(&self.dispatcher.device(self.dispatcher.handle(exposed.mem)?.device).info);
        let is_recorded =
            self.dispatcher.is_recorded_driver(exposed.allocation.devices.first().copied());
        // On such a device the same driver does with it what it did.
        if exposed.zero_copy == ZeroCopy::Perhaps && here != ZeroCopy::No && is_recorded {
            return None;
        }
        // Flags may keep the host out. Then only a device that works in its memory gets them.
        let mut bytes = self.memory.runs(region, exposed.host)?.concat();
        self.exchange(Direction::Write, exposed, &mut bytes)
    }

    /// It takes a queue of its own, as the program's may be busy, or gone. The bytes must be as many
    /// as are exposed.
    fn exchange(self, way: Direction, exposed: &Exposed, bytes: &mut [u8]) -> Option<()> {
        let (mem, home) =
            self.dispatcher.handle(exposed.mem).zip(home_of(exposed.mem, self.dispatcher))?;
        assert_eq!(bytes.len() as u64, exposed.host.bytes());
        // SAFETY: the object keeps its context alive, and holds the window.
        unsafe { self.copy_aside(way, Endpoint::Object(mem, exposed.window), bytes, home) }.ok()
    }

    fn queue_of(self, command: &Command) -> Option<Handle> {
        self.dispatcher.handle(command.queue?)
    }

    fn locate(self, access: &Access) -> Option<Endpoint> {
        let (creation, layout) = (&access.allocation()?.call, access.layout);
        let mem = || self.dispatcher.handle(creation.result().object()?);
        match creation.action() {
            Action::CreateBuffer => {
                Some(Endpoint::Object(mem()?, Window::Bytes { offset: layout.extent().start }))
            }
            Action::CreateImage => {
                let image = Image::created_by(creation.args())?;
                (image.bytes() == layout.bytes()).then_some(Endpoint::Image(mem()?, image))
            }
            Action::Allocate(heap) => {
                let recorded = layout.moved_by(creation.result().int())?;
                let here = self.memory.locate(Region::Result(creation.number), recorded)?;
                Some(Endpoint::Shared(heap, here.extent().start))
            }
            _ => None,
        }
    }

    /// Copies in a queue that is made for it.
    ///
    /// # Safety
    /// As for [`Self::copy`], with a live context and one of its devices.
    unsafe fn copy_aside(
        self,
        way: Direction,
        at: Endpoint,
        bytes: &mut [u8],
        (context, device): (Handle, u64),
    ) -> Result {
        // SAFETY: passed on to the caller.
        unsafe {
            let queue = self.dispatcher.new_queue(context, device)?;
            let copied = self.copy(way, at, bytes, queue);
            self.dispatcher.release(queue);
            copied
        }
    }

    /// Returns when the copy is done.
    ///
    /// # Safety
    /// The location must hold as many bytes, in the context of the queue, and both must be alive.
    unsafe fn copy(self, way: Direction, at: Endpoint, bytes: &mut [u8], queue: Handle) -> Result {
        let (size, host, is_read) =
            (bytes.len() as u64, word(bytes.as_mut_ptr()), way == Direction::Read);
        let mut origin = [0; 4];
        let ([read, write], words) = match &at {
            &Endpoint::Image(mem, image) => {
                let mut rest = bytes;
                return image.levels().zip(0..).try_for_each(|(level, number)| {
                    let own = rest.split_off_mut(..level.bytes() as usize).unwrap_or_default();
                    // SAFETY: passed on to the caller.
                    unsafe { self.copy(way, Endpoint::Level(mem, level, number), own, queue) }
                });
            }
            Endpoint::Level(mem, level, number) => {
                origin[level.axes()] = *number;
                (IMAGE_TRANSFERS, vec![mem.raw, 1, word(&origin), word(&level.size), 0, 0, host])
            }
            Endpoint::Object(mem, Window::Bytes { offset }) => (
                [Function::clEnqueueReadBuffer, Function::clEnqueueWriteBuffer],
                vec![mem.raw, 1, *offset, size, host],
            ),
            Endpoint::Object(mem, Window::Pixels { origin, region }) => {
                (IMAGE_TRANSFERS, vec![mem.raw, 1, word(origin), word(region), 0, 0, host])
            }
            &Endpoint::Shared(heap, shared) => (
                [heap.copier(); 2],
                if is_read { vec![1, host, shared, size] } else { vec![1, shared, host, size] },
            ),
        };
        let function = if is_read { read } else { write };
        // SAFETY: the caller vouches for the location, and the call blocks until it is done with the
        // bytes.
        unsafe {
            self.dispatcher.call(function, queue, &[&words[..], &[0; 3]].concat())?;
            // A blocking write may return once it has copied the bytes, and other queues could then
            // overtake it.
            if is_read { Ok(()) } else { self.dispatcher.call(Function::clFinish, queue, &[]) }
        }
    }
}
