//! From the trace's ids to this machine's handles, and the way to their drivers.

use std::cell::RefCell;

use cltape_format::api::abi::{EntryPoint, word};
use cltape_format::api::{Arg, Function, Kind, ObjectType, names};
use cltape_format::query::Query;
use cltape_format::{Args, ObjectId, facts};
use cltape_model::{DeviceId, Process};
use cltape_plan::Invocation;
use opencl_sys::{CL_INVALID_OPERATION, CL_SUCCESS};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Result;
use crate::job::{Halt, Job};
use crate::{Device, OpenCl, Outcome};

#[derive(Debug, Clone, Copy)]
pub struct Handle {
    pub raw: u64,
    pub kind: ObjectType,
    /// One of the devices that it lives on, which tells its driver.
    pub device: usize,
}

type Found = Option<(Function, EntryPoint)>;

pub struct Dispatcher<'a> {
    opencl: &'a OpenCl,
    job: &'a Job,
    handles: FxHashMap<ObjectId, Handle>,
    /// Sync points and the handles of commands: by command buffer, parameter and recorded value.
    tokens: FxHashMap<ObjectId, FxHashMap<(Arg, u64), u64>>,
    /// The recorded devices whose stand-ins have another kind of driver.
    moved: FxHashSet<DeviceId>,
    functions: RefCell<FxHashMap<(Function, usize), Found>>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(opencl: &'a OpenCl, job: &'a Job) -> Self {
        let (handles, tokens, moved, functions) = Default::default();
        Self { opencl, job, handles, tokens, moved, functions }
    }

    /// A platform stands for the one in its place, until one of its devices says better.
    pub fn place_platforms(&mut self, platforms: &[ObjectId]) {
        for (index, &id) in platforms.iter().enumerate() {
            let mut devices = self.opencl.devices().iter();
            let in_place = devices.position(|device| device.info.platform_index as usize == index);
            let platform = self.platform(in_place.unwrap_or(self.job.fallback));
            let raw = self.opencl.platforms.get(index).copied().unwrap_or(platform.raw);
            self.handles.entry(id).or_insert(Handle { raw, ..platform });
        }
    }

    pub fn place_device(&mut self, facts: &facts::Device, process: &Process) {
        let placed = self.job.targets.get(&facts.info.identity(&process.facts.host));
        let index = placed.copied().unwrap_or(self.job.fallback);
        self.bind(facts.device, self.root(index));
        facts.platform.into_iter().for_each(|id| self.bind(id, self.platform(index)));
        if !facts.info.has_platform_of(&self.device(index).info) {
            self.moved.extend(process.objects.devices_of(facts.device).iter());
        }
    }

    /// Whether calls for a recorded device go to the kind of driver that it had.
    pub fn is_recorded_driver(&self, device: Option<DeviceId>) -> bool {
        device.is_none_or(|device| !self.moved.contains(&device))
    }

    pub fn device(&self, index: usize) -> &'a Device {
        &self.opencl.devices()[index]
    }

    pub fn root(&self, device: usize) -> Handle {
        Handle { raw: self.device(device).handle, kind: ObjectType::Device, device }
    }

    pub fn platform(&self, device: usize) -> Handle {
        let raw = self.opencl.platform_of(self.device(device));
        Handle { raw, kind: ObjectType::Platform, device }
    }

    pub fn bind(&mut self, id: ObjectId, handle: Handle) {
        self.handles.insert(id, handle);
    }

    pub fn forget(&mut self, id: ObjectId) {
        self.handles.remove(&id);
        self.tokens.remove(&id);
    }

    pub fn handle(&self, id: ObjectId) -> Option<Handle> {
        self.handles.get(&id).copied()
    }

    /// Null where there is none of this type: few drivers would notice a handle of another.
    pub fn raw(&self, id: Option<ObjectId>, kind: ObjectType) -> u64 {
        id.and_then(|id| self.handle(id)).filter(|it| it.kind == kind).map_or(0, |it| it.raw)
    }

    /// Notes what a command of a command buffer has returned through a parameter.
    pub fn add_token(&mut self, it: &Invocation, arg: Arg, here: u64) {
        if let Some(buffer) = it.args().object(Arg::command_buffer)
            && let Some(call) = &it.recorded
            && it.args().int(arg) != 0
        {
            self.tokens.entry(buffer).or_default().insert((arg, call.output(arg).int()), here);
        }
    }

    pub fn token(&self, args: Args<'_>, arg: Arg, recorded: u64) -> Option<u64> {
        self.tokens.get(&args.subject()?)?.get(&(arg, recorded)).copied()
    }

    /// The device whose driver gets a call.
    pub fn device_for(&self, args: Args<'_>) -> usize {
        let named = args.values.iter().flat_map(|value| value.named_objects());
        let mut device = self.job.fallback;
        for handle in named.filter_map(|id| self.handle(id)) {
            device = handle.device;
            if handle.kind != ObjectType::Platform {
                break;
            }
        }
        device
    }

    pub fn find(&self, function: Function, device: usize) -> Found {
        let find = || self.opencl.find(function, self.device(device));
        *self.functions.borrow_mut().entry((function, device)).or_insert_with(find)
    }

    /// Makes a call of the player's own whose first argument is `subject`, and which must succeed.
    ///
    /// # Safety
    /// The subject must be alive, and the words must be the other arguments of the function.
    pub unsafe fn call(&self, function: Function, subject: Handle, words: &[u64]) -> Result {
        let words = [&[subject.raw], words].concat();
        let found = self.find(function, subject.device);
        // SAFETY: passed on to the caller.
        match found.map(|(function, entry)| unsafe { function.invoke(entry, &words) } as i32) {
            Some(CL_SUCCESS) => Ok(()),
            status => Err(failure(function, status.unwrap_or(CL_INVALID_OPERATION))),
        }
    }

    /// # Safety
    /// The player must hold a reference to the handle.
    pub unsafe fn release(&self, handle: Handle) {
        // SAFETY: passed on to the caller.
        handle.kind.releaser().map(|release| unsafe { self.call(release, handle, &[]) });
    }

    /// A queue that the program does not know.
    ///
    /// # Safety
    /// The context must be alive, and the device must be one of its own.
    pub unsafe fn new_queue(&self, context: Handle, device: u64) -> Result<Handle> {
        let (function, mut status) = (Function::clCreateCommandQueue, CL_INVALID_OPERATION);
        let words = [context.raw, device, 0, word(&raw mut status)];
        let found = self.find(function, context.device);
        // SAFETY: the caller vouches for the handles, and the status has its room.
        match found.map(|(function, entry)| unsafe { function.invoke(entry, &words) }) {
            Some(raw @ 1..) => Ok(Handle { raw, kind: ObjectType::Queue, ..context }),
            _ => Err(failure(function, status)),
        }
    }

    /// Asks about a handle, with any further arguments that the function takes first.
    ///
    /// # Safety
    /// It must be of the function's type, and stay alive while it is asked about.
    pub unsafe fn query(&self, function: Function, of: Handle, more: &[u64]) -> Query<'a> {
        // SAFETY: passed on to the caller.
        unsafe { Query::new(self.opencl, function, &[&[of.raw], more].concat()) }
    }

    /// The same for an object of the plan. `None` where it has no handle, or the driver no answer.
    pub fn ask(&self, function: Function, of: Option<ObjectId>, more: &[u64]) -> Option<Query<'_>> {
        let handle = self.handle(of?)?;
        let fits = function.spec().params[0].kind == Kind::Handle(handle.kind);
        self.find(function, handle.device).filter(|_| fits)?;
        // SAFETY: an object is alive until it is forgotten, which the borrow rules out.
        Some(unsafe { self.query(function, handle, more) })
    }
}

pub fn failure(function: Function, status: i32) -> Halt {
    let reason = format!("{function} returned {}, where it had succeeded", names::status(status));
    Halt::new(Outcome::Failed, reason)
}
