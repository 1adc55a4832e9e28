//! Memory that the recorded device worked in, and that this one may hold a copy of.
//!
//! What the program read and wrote there without a call takes a transfer here.

use std::collections::HashMap;

use cltape_format::ObjectId;
use cltape_format::api::abi::word;
use cltape_format::api::{Function, ObjectType};
use cltape_format::facts::Snapshot;
use cltape_format::zero_copy::ZeroCopy;
use cltape_model::{Exposed, Window};
use opencl_sys as cl;

use super::handles::{Handle, succeeded};
use super::host::{Bytes, filled};
use super::inspection::Direction;
use super::{Player, Result};

/// The player's own references, each with how many snapshots still need it.
#[derive(Default)]
pub struct Kept(HashMap<ObjectId, (Handle, u64)>);

impl Player<'_> {
    /// Keeps a new object, if results show in its `host_ptr` after the program has released it.
    pub(super) fn keep_for_late_results(&mut self, id: ObjectId) {
        let snapshots = self.job.lookahead.late_snapshots(self.job.process, id);
        if let Some(&mem) = self.handles.by_id.get(&id).filter(|_| snapshots > 0) {
            // SAFETY: the object was just made.
            unsafe { self.call(Function::clRetainMemObject, &[mem.raw]) };
            self.zero_copy.0.insert(id, (mem, snapshots));
        }
    }

    pub(super) fn let_go_after(&mut self, snapshot: &Snapshot) {
        if let Some(id) = self.process().and_then(|process| process.released_object_of(snapshot))
            && let Some((mem, snapshots)) = self.zero_copy.0.remove(&id)
        {
            match snapshots {
                1 => self.release(mem),
                _ => drop(self.zero_copy.0.insert(id, (mem, snapshots - 1))),
            }
        }
    }

    /// What the device holds, without gaps. `None` where the driver does not hand it out.
    pub(super) fn fetch(&self, exposed: &Exposed) -> Option<Vec<u8>> {
        // A driver may put the read behind a command that a user event holds.
        if self.has_gated_commands() {
            return None;
        }
        let mut bytes = filled(0, exposed.host.bytes()).ok()?;
        self.exchange(Direction::Read, exposed, &mut bytes).ok().map(|()| bytes)
    }

    /// Gives the device what the host has stored in `here`, if the recorded device got it.
    pub(super) fn hand_over(&self, exposed: &Exposed, here: Bytes) {
        let is_needed = match exposed.zero_copy {
            ZeroCopy::No => false,
            // On such a device the same driver does with it what it did.
            ZeroCopy::Perhaps => {
                let creation = exposed.allocation.call.args();
                let here = ZeroCopy::of(&self.device(self.device_for(creation)).info);
                here == ZeroCopy::No || !self.is_recorded_driver(creation)
            }
            ZeroCopy::Yes => true,
        };
        let layout = exposed.host.moved_to(here.layout().extent().start);
        let layout = layout.filter(|layout| layout.extent().end <= here.layout().extent().end);
        if let Some(layout) = layout
            && is_needed
            && !self.read_backs.landings.touch(exposed.host)
        {
            // SAFETY: it lies within `here`.
            let mut bytes = unsafe { Bytes::new(layout) }.runs().collect::<Vec<_>>().concat();
            // Flags may keep the host out. Then only a device that works in its memory gets them.
            self.exchange(Direction::Write, exposed, &mut bytes).ok();
        }
    }

    /// It takes a queue of its own, as the program's may be busy, or gone.
    fn exchange(&self, way: Direction, exposed: &Exposed, bytes: &mut [u8]) -> Result {
        let kept = self.zero_copy.0.get(&exposed.mem).map(|&(mem, _)| mem);
        let Some(mem) = self.handle_of(ObjectType::Mem, exposed.mem).or(kept) else {
            return succeeded(Function::clGetMemObjectInfo, cl::CL_INVALID_MEM_OBJECT);
        };
        let context = self.query(Function::clGetMemObjectInfo, mem, &[]).number(cl::CL_MEM_CONTEXT);
        let context = Handle { raw: context.unwrap_or(0), kind: ObjectType::Context, ..mem };
        let devices =
            self.query(Function::clGetContextInfo, context, &[]).words(cl::CL_CONTEXT_DEVICES);
        let device = devices.and_then(|devices| devices.first().copied()).unwrap_or(0);
        // SAFETY: both handles are the driver's own.
        let queue =
            unsafe { self.create(Function::clCreateCommandQueue, &[context.raw, device, 0]) }?;

        let (size, host) = (bytes.len() as u64, word(bytes.as_mut_ptr()));
        let pick = |read, write| if way == Direction::Read { read } else { write };
        let corners;
        let (function, place) = match exposed.window {
            Window::Bytes { offset } => (
                pick(Function::clEnqueueReadBuffer, Function::clEnqueueWriteBuffer),
                vec![offset, size],
            ),
            Window::Pixels { origin, region } => {
                corners = [origin, region].map(|triple| triple.map(|side| side as usize));
                let place = vec![word(&corners[0]), word(&corners[1]), 0, 0];
                (pick(Function::clEnqueueReadImage, Function::clEnqueueWriteImage), place)
            }
        };
        let words = [&[queue, mem.raw, 1], &place[..], &[host, 0, 0, 0]].concat();
        // SAFETY: the window lies within the object and holds as many bytes as there are, and the
        // queue is finished before they go.
        let status = unsafe {
            let status = self.call(function, &words);
            self.call(Function::clFinish, &[queue]);
            status
        };
        self.release(Handle { raw: queue, kind: ObjectType::Queue, ..mem });
        succeeded(function, status)
    }
}
