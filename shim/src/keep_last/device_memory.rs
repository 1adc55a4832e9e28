//! Reads the memory of an idle device for a snapshot.
//!
//! No call here blocks: a driver that is held up costs the snapshot, and not the program.

use std::ptr::with_exposed_provenance_mut;
use std::time::Duration;

use cltape_format::Data;
use cltape_format::api::Function;
use cltape_format::api::abi::{EntryPoint, word};
use cltape_format::facts::MissingContents::{self, Busy, NoRoom, Unreadable};
use cltape_format::query::{Driver, Query};
use opencl_sys as cl;

use super::gate::Closed;
use super::outline::{LiveMemory, LiveShared, Outline};
use crate::memory;
use crate::route::{OwnObject, Route};
use crate::session::Session;
use crate::thread::{self, Inside};

/// For one read.
const PATIENCE: Duration = Duration::from_secs(10);

/// Memory is read in pieces of 4 MiB, so that a snapshot adds little to the resident set.
const BLOCKS_IN_PIECE: usize = 64;

type Result<T> = std::result::Result<T, MissingContents>;

pub struct DeviceMemory<'a> {
    session: &'a Session,
    route: Route,
    closed: &'a Closed<'a>,
    outline: &'a Outline,
    room: Vec<u8>,
}

impl<'a> DeviceMemory<'a> {
    /// # Safety
    /// The outline's objects must stay alive for as long as this does.
    pub unsafe fn new(
        session: &'a Session,
        route: Route,
        closed: &'a Closed<'a>,
        outline: &'a Outline,
    ) -> Self {
        Self { session, route, closed, outline, room: Vec::new() }
    }

    /// Fails unless all can be read, and each queue shows in time that it has nothing to do. A
    /// blocking write may have returned early, so even a program that knows it is idle needs this.
    pub fn check(&self, patience: Duration) -> Result<()> {
        if self.outline.has_unreadable
            || self.outline.programs.iter().any(|&it| self.has_variables(it))
        {
            return Err(Unreadable);
        }
        self.outline.queues.iter().try_for_each(|queue| {
            // SAFETY: the queue is alive.
            unsafe { self.run(Function::clEnqueueMarker, &[queue.handle], patience) }
        })
    }

    /// Stores the contents of a buffer or an image.
    pub fn store(&mut self, memory: &LiveMemory) -> Result<Data> {
        let &LiveMemory { handle, context, size, image, keeps_host_out, .. } = memory;
        let own_queue;
        let queue = match self.outline.queue_for(context, memory.queue) {
            Some(queue) => queue.handle,
            None => {
                let words = [context, self.device_of(context)?, 0, 0];
                own_queue = self.create(Function::clCreateCommandQueue, &words)?;
                own_queue.handle
            }
        };
        let (origin, region) = ([0_u64; 3], image.map(|image| image.size));
        // SAFETY: the handles are alive, and each command stays within its memory.
        unsafe {
            match &region {
                Some(region) if !keeps_host_out => self.store_piece(size as usize, |this, to| {
                    let words = [queue, handle, 0, word(&origin), word(region), 0, 0, to, 0, 0];
                    this.run(Function::clEnqueueReadImage, &words, PATIENCE)
                }),
                Some(region) => {
                    let own_buffer = self.create_buffer(context, size)?;
                    let copy = own_buffer.handle;
                    let words = [queue, handle, copy, word(&origin), word(region), 0, 0, 0];
                    self.run(Function::clEnqueueCopyImageToBuffer, &words, PATIENCE)?;
                    self.store_pieces(size, |this, at, len, to| {
                        this.read([queue, copy, at, len, to])
                    })
                }
                None => self.store_buffer(memory, queue),
            }
        }
    }

    /// # Safety
    /// The queue must be one of the buffer's context.
    unsafe fn store_buffer(&mut self, memory: &LiveMemory, queue: u64) -> Result<Data> {
        let longest = pieces(memory.size).map(|piece| piece.len() as u64).max().unwrap_or(1);
        let copy = memory.keeps_host_out.then(|| self.create_buffer(memory.context, longest));
        let copy = copy.transpose()?;
        self.store_pieces(memory.size, |this, at, len, to| {
            if memory.views.iter().all(|(_, shown)| *shown != (0..memory.size)) {
                // SAFETY: it is the room for this piece.
                unsafe {
                    with_exposed_provenance_mut::<u8>(to as usize).write_bytes(0, len as usize)
                };
            }
            memory.views.iter().try_for_each(|(view, shown)| {
                let (start, end) = (shown.start.max(at), shown.end.min(at + len));
                if start >= end {
                    return Ok(());
                }
                let (from, len, to) = (start - shown.start, end - start, to + start - at);
                // SAFETY: the part lies within the view, and fits into the copy and the room.
                unsafe {
                    let Some(copy) = &copy else { return this.read([queue, *view, from, len, to]) };
                    let words = [queue, *view, copy.handle, from, 0, len, 0, 0];
                    this.run(Function::clEnqueueCopyBuffer, &words, PATIENCE)?;
                    this.read([queue, copy.handle, 0, len, to])
                }
            })
        })
    }

    pub fn store_shared(&mut self, shared: &LiveShared) -> Result<Data> {
        let &LiveShared { address, context, size, copier, is_open_to_host } = shared;
        if is_open_to_host {
            // SAFETY: the allocation is alive.
            let bytes = unsafe { memory::bulk(address, size) }.ok_or(Unreadable)?;
            return self.session.store_whole(bytes).ok_or(NoRoom);
        }
        let queue = self.outline.queue_for(context, 0).ok_or(Unreadable)?.handle;
        // SAFETY: the queue and the allocation are alive, and each copy stays within that.
        unsafe {
            self.store_pieces(size, |this, at, len, to| {
                let words = [queue, 0, to, address + at, len, 0, 0];
                this.run(copier, &words, PATIENCE)
            })
        }
    }

    /// `read` gets each piece's offset and length, and the address of room for it.
    fn store_pieces(
        &mut self,
        size: u64,
        read: impl Fn(&Self, u64, u64, u64) -> Result<()>,
    ) -> Result<Data> {
        let stored = pieces(size).map(|piece| {
            let (at, len) = (piece.start as u64, piece.len());
            self.store_piece(len, |this, to| read(this, at, len as u64, to))
        });
        Ok(Data::join(&stored.collect::<Result<Vec<_>>>()?))
    }

    fn store_piece(&mut self, len: usize, read: impl Fn(&Self, u64) -> Result<()>) -> Result<Data> {
        if self.room.len() < len {
            self.room.try_reserve_exact(len - self.room.len()).map_err(|_| Unreadable)?;
            self.room.resize(len, 0);
        }
        let to = word(self.room.as_mut_ptr());
        let result = read(self, to);
        if result == Err(Busy) {
            // The read may still land there.
            std::mem::take(&mut self.room).leak();
        }
        result?;
        self.session.store_whole(&self.room[..len]).ok_or(NoRoom)
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn read(&self, [queue, buffer, at, len, to]: [u64; 5]) -> Result<()> {
        let words = [queue, buffer, 0, at, len, to, 0, 0];
        // SAFETY: passed on to the caller.
        unsafe { self.run(Function::clEnqueueReadBuffer, &words, PATIENCE) }
    }

    /// Enqueues a command, and waits for it.
    ///
    /// # Safety
    /// The words must be the function's arguments but for the last, which is the event.
    unsafe fn run(&self, function: Function, words: &[u64], patience: Duration) -> Result<()> {
        let entry = self.entry_point(function, words[0]).ok_or(Unreadable)?;
        let (_own_call, mut event) = (thread::enter(Inside::OwnCall), 0_u64);
        // SAFETY: the caller vouches for the command, and the event is made and released here.
        unsafe {
            let status = function.invoke(entry, &[words, &[word(&raw mut event)]].concat());
            if status as i32 != cl::CL_SUCCESS {
                return Err(Unreadable);
            }
            self.route.call(Function::clFlush, &words[..1]);
            let about = Query::new(&self.route, Function::clGetEventInfo, &[event]);
            let status = || about.number(cl::CL_EVENT_COMMAND_EXECUTION_STATUS).map(|it| it as i32);
            self.closed.wait_for(patience, || (status() <= Some(cl::CL_COMPLETE)).then_some(()));
            let result = match status() {
                Some(cl::CL_COMPLETE) => Ok(()),
                Some(1..) => Err(Busy),
                _ => Err(Unreadable),
            };
            self.route.call(Function::clReleaseEvent, &[event]);
            result
        }
    }

    fn create_buffer(&self, context: u64, size: u64) -> Result<OwnObject> {
        self.create(Function::clCreateBuffer, &[context, cl::CL_MEM_READ_WRITE, size, 0, 0])
    }

    /// Makes a queue or a buffer in one of the outline's contexts.
    fn create(&self, function: Function, words: &[u64]) -> Result<OwnObject> {
        // SAFETY: the context is alive, and no other word is a pointer.
        unsafe { self.route.create(function, words) }.ok_or(Unreadable)
    }

    fn device_of(&self, context: u64) -> Result<u64> {
        // SAFETY: the outline's objects keep their contexts alive.
        let about = unsafe { Query::new(&self.route, Function::clGetContextInfo, &[context]) };
        about.words(cl::CL_CONTEXT_DEVICES).and_then(|it| it.first().copied()).ok_or(Unreadable)
    }

    /// No call reads a program's global variables.
    fn has_variables(&self, [program, context]: [u64; 2]) -> bool {
        self.device_of(context).is_ok_and(|device| {
            let subject = [program, device];
            // SAFETY: the program is alive, and the device is one of its context's.
            let about =
                unsafe { Query::new(&self.route, Function::clGetProgramBuildInfo, &subject) };
            about.number(cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE) > Some(0)
        })
    }

    /// An extension's function is that of the platform of one of the outline's queues.
    fn entry_point(&self, function: Function, queue: u64) -> Option<EntryPoint> {
        if function.dispatch_slot().is_some() {
            return self.route.entry_point(function);
        }
        let context = self.outline.queues.iter().find(|it| it.handle == queue)?.context;
        let (device, name) = (self.device_of(context).ok()?, format!("{}\0", function.name()));
        // SAFETY: the context keeps the device alive, and the name is terminated.
        let address = unsafe {
            let about = Query::new(&self.route, Function::clGetDeviceInfo, &[device]);
            let words = [about.number(cl::CL_DEVICE_PLATFORM)?, word(name.as_ptr())];
            self.route.call(Function::clGetExtensionFunctionAddressForPlatform, &words)?
        };
        EntryPoint::new(address as usize)
    }
}

fn pieces(size: u64) -> impl Iterator<Item = std::ops::Range<usize>> {
    Data::pieces(size as usize, BLOCKS_IN_PIECE)
}
