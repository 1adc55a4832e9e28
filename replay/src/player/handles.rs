//! From the trace's ids to this driver's handles, and the way to call the driver.

use std::cell::RefCell;

use cltape_format::api::abi::{EntryPoint, word};
use cltape_format::api::{Function, ObjectType, names};
use cltape_format::query::{Driver, Query};
use cltape_format::{Args, ObjectId};
use cltape_model::Objects;
use opencl_sys::CL_SUCCESS;
use rustc_hash::FxHashMap;

use super::{Player, Result};
use crate::job::Halt;
use crate::{Device, Outcome};

#[derive(Debug, Clone, Copy)]
pub struct Handle {
    pub raw: u64,
    pub kind: ObjectType,
    /// One of the devices that it lives on, which tells its driver.
    pub device: usize,
}

type Found = Option<(Function, EntryPoint)>;

#[derive(Default)]
pub struct Handles {
    pub by_id: FxHashMap<ObjectId, Handle>,
    functions: RefCell<FxHashMap<(Function, usize), Found>>,
    /// The objects of a process of which nothing has been read yet.
    pub no_objects: Objects,
}

impl<'a> Player<'a> {
    /// The handle of an object that is alive. Platforms always are.
    pub(super) fn handle(&self, id: ObjectId) -> Option<Handle> {
        let handle = *self.handles.by_id.get(&id)?;
        (handle.kind == ObjectType::Platform || self.objects().get(id).is_some()).then_some(handle)
    }

    /// The same where only one type will do: few drivers would notice a handle of another.
    pub(super) fn handle_of(&self, kind: ObjectType, id: ObjectId) -> Option<Handle> {
        self.handle(id).filter(|handle| handle.kind == kind)
    }

    pub(super) fn bind(&mut self, id: ObjectId, kind: ObjectType, raw: u64, device: usize) {
        self.handles.by_id.insert(id, Handle { raw, kind, device });
    }

    /// Events are by far the most numerous objects, so their entries must not pile up.
    pub(super) fn forget_if_ended(&mut self, event: Option<ObjectId>) {
        if let Some(id) = event.filter(|&id| self.objects().get(id).is_none()) {
            self.handles.by_id.remove(&id);
        }
    }

    /// The device whose driver gets a call.
    pub(super) fn device_for(&self, args: Args<'_>) -> usize {
        let mut named =
            args.values.iter().flat_map(|value| value.object().into_iter().chain(value.objects()));
        let is_platform = |handle: &Handle| handle.kind == ObjectType::Platform;
        let mut fallback = self.job.fallback;
        let found = named.find_map(|id| {
            let handle = self.handles.by_id.get(&id)?;
            fallback = handle.device;
            (!is_platform(handle)).then_some(handle.device)
        });
        found.unwrap_or(fallback)
    }

    pub(super) fn device(&self, index: usize) -> &'a Device {
        &self.opencl.devices()[index]
    }

    pub(super) fn find(&self, function: Function, device: usize) -> Found {
        let mut functions = self.handles.functions.borrow_mut();
        *functions
            .entry((function, device))
            .or_insert_with(|| self.opencl.find(function, self.device(device)))
    }

    /// Makes a call of the player's own that returns a status.
    ///
    /// # Safety
    /// The words must be arguments that the function may get.
    pub(super) unsafe fn call(&self, function: Function, words: &[u64]) -> i32 {
        // SAFETY: passed on to the caller.
        let status = unsafe { self.opencl.call(function, words) };
        status.map_or(opencl_sys::CL_INVALID_OPERATION, |status| status as i32)
    }

    /// Makes a call of the player's own that creates an object. Its last argument is added here.
    ///
    /// # Safety
    /// As for [`Self::call`].
    pub(super) unsafe fn create(&self, function: Function, words: &[u64]) -> Result<u64> {
        let mut status = opencl_sys::CL_INVALID_OPERATION;
        // SAFETY: the caller vouches for the words, and the status has its room.
        let created =
            unsafe { self.opencl.call(function, &[words, &[word(&raw mut status)]].concat()) };
        created.filter(|&handle| handle != 0).ok_or_else(|| failure(function, status))
    }

    /// Gives up one reference to a handle that the player holds.
    pub(super) fn release(&self, Handle { raw, kind, device }: Handle) {
        let Some(function) = kind.releaser() else { return };
        if let Some((function, entry)) = self.find(function, device) {
            // SAFETY: the player holds a reference to the handle.
            unsafe { function.invoke(entry, &[raw]) };
        }
    }

    /// Asks about a live object, with any further arguments that the function takes first.
    pub(super) fn query(&self, function: Function, of: Handle, more: &[u64]) -> Query<'a> {
        // SAFETY: a `Handle` is the driver's own, and the player does not release it while asking.
        unsafe { Query::new(self.opencl, function, &[&[of.raw], more].concat()) }
    }
}

pub fn failure(function: Function, status: i32) -> Halt {
    let reason = format!("{function} returned {}, where it had succeeded", names::status(status));
    Halt::new(Outcome::Failed, reason)
}

pub fn succeeded(function: Function, status: i32) -> Result {
    if status == CL_SUCCESS { Ok(()) } else { Err(failure(function, status)) }
}
