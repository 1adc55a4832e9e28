//! What the bytes of a snapshot are part of.

use std::ops::Range;
use std::rc::Rc;

use cltape_format::ObjectId;
use cltape_format::api::Arg;
use cltape_format::facts::Snapshot;
use cltape_format::layout::{Layout, overlap};
use cltape_format::zero_copy::ZeroCopy;
use opencl_sys::CL_MEM_USE_HOST_PTR;

use super::{Process, RELEASED_HOST_POINTERS};
use crate::{Allocation, Mem};

/// A part of a buffer or an image that the host reaches through a `host_ptr` or an open map.
#[derive(Debug, Clone)]
pub struct Exposed {
    pub mem: ObjectId,
    pub window: Window,
    pub allocation: Rc<Allocation>,
    /// Within the allocation.
    pub layout: Layout,
    /// In addresses of the recorded process.
    pub host: Layout,
    /// Whether the recorded devices worked right there.
    pub zero_copy: ZeroCopy,
}

/// The arguments by which a read or a write would name it.
#[derive(Debug, Clone, Copy)]
pub enum Window {
    Bytes { offset: u64 },
    Pixels { origin: [u64; 3], region: [u64; 3] },
}

impl Process {
    /// The allocation that a snapshot shows, and which bytes of it.
    pub fn shown_by(&self, snapshot: &Snapshot) -> Option<(Rc<Allocation>, Layout)> {
        match self.exposed_by(snapshot) {
            Some(exposed) => Some((exposed.allocation, exposed.layout)),
            None => {
                let (allocation, offset) = self.shared_at(snapshot.address)?;
                Some((allocation, Layout::linear(offset, snapshot.data.len())?))
            }
        }
    }

    /// `None` for a shared allocation, for an object that is long gone, and for a part of an image.
    pub fn exposed_by(&self, snapshot: &Snapshot) -> Option<Exposed> {
        let bytes = Layout::linear(snapshot.address, snapshot.data.len())?;
        let range = bytes.extent();
        let whole = match snapshot.mem {
            _ if self.shared_at(range.start).is_some() => None,
            Some(mem) => self.host_pointer_of(mem),
            None => self.mapping_around(&range),
        }?;
        let all = whole.host.extent();
        let Window::Bytes { offset } = whole.window else {
            let is_all =
                range == all || (range.start, bytes.bytes()) == (all.start, whole.host.bytes());
            return is_all.then_some(whole);
        };
        let distance = range.start.checked_sub(all.start).filter(|_| range.end <= all.end)?;
        Some(Exposed {
            window: Window::Bytes { offset: offset.checked_add(distance)? },
            layout: bytes.moved_to(whole.layout.extent().start.checked_add(distance)?)?,
            host: bytes,
            ..whole
        })
    }

    /// The object whose `host_ptr` a snapshot shows, if the program has released it by now.
    pub fn released_object_of(&self, snapshot: &Snapshot) -> Option<ObjectId> {
        snapshot
            .mem
            .filter(|&mem| self.objects.get(mem).is_none() && self.exposed_by(snapshot).is_some())
    }

    /// Whether the host can see some of these bytes without a further call.
    pub fn is_exposed(&self, allocation: &Rc<Allocation>, bytes: &Range<u64>) -> bool {
        allocation.flags & CL_MEM_USE_HOST_PTR != 0
            || self.mappings.iter().any(|mapping| {
                let mem = mapping.mem.and_then(|id| self.objects.mem(id));
                let mem = mem.filter(|mem| Rc::ptr_eq(&mem.allocation, allocation));
                let mapped = mem.and_then(|mem| mem.place(mapping.extra.0.layout));
                mapped.is_some_and(|mapped| overlap(&mapped.extent(), bytes))
            })
    }

    /// Whether all the devices that an allocation may be placed on work in the host's memory.
    pub fn zero_copy_of(&self, allocation: &Allocation) -> ZeroCopy {
        let devices = allocation.devices.iter().filter_map(|&id| self.device(id));
        devices.map(|device| ZeroCopy::of(&device.info)).min().unwrap_or_default()
    }

    pub(super) fn remember_released(&mut self, id: ObjectId, mem: &Mem) {
        if has_host_pointer(mem) && !self.pending.is_idle() {
            if self.released.len() == RELEASED_HOST_POINTERS {
                self.released.pop_front();
            }
            self.released.push_back((id, mem.clone()));
        }
    }

    fn host_pointer_of(&self, id: ObjectId) -> Option<Exposed> {
        let released = || self.released.iter().find(|(own, _)| *own == id).map(|(_, mem)| mem);
        let mem = self.objects.mem(id).or_else(released).filter(|mem| has_host_pointer(mem))?;
        let address = mem.allocation.call.args().int(Arg::host_ptr);
        let (window, host) = match mem.image {
            Some(image) => (
                Window::Pixels { origin: [0; 3], region: image.size },
                image.initial_layout(address)?,
            ),
            None => (Window::Bytes { offset: 0 }, Layout::linear(address, mem.size)?),
        };
        let (allocation, zero_copy) = (Rc::clone(&mem.allocation), self.zero_copy_in(mem));
        let layout = Layout::linear(0, mem.size)?.moved_by(mem.offset)?;
        Some(Exposed { mem: id, window, allocation, layout, host, zero_copy })
    }

    fn mapping_around(&self, range: &Range<u64>) -> Option<Exposed> {
        let mapping = self.mappings.containing(range)?;
        let (id, (span, map)) = (mapping.mem?, &mapping.extra);
        let (mem, args) = (self.objects.mem(id)?, map.args());
        let window = match args.get(Arg::origin).ints().zip(args.get(Arg::region).ints()) {
            Some((origin, region)) => Window::Pixels { origin, region },
            None => Window::Bytes { offset: args.int(Arg::offset) },
        };
        let (allocation, zero_copy) = (Rc::clone(&mem.allocation), self.zero_copy_in(mem));
        let (layout, host) = (mem.place(span.layout)?, mapping.layout);
        Some(Exposed { mem: id, window, allocation, layout, host, zero_copy })
    }

    fn zero_copy_in(&self, mem: &Mem) -> ZeroCopy {
        let zero_copy = self.zero_copy_of(&mem.allocation);
        if mem.image.is_some() { zero_copy.for_image() } else { zero_copy }
    }
}

fn has_host_pointer(mem: &Mem) -> bool {
    !mem.is_view && mem.flags & CL_MEM_USE_HOST_PTR != 0
}
