//! Memory: the allocations, and the objects and addresses that lead to them.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Heap};
use cltape_format::image::Image;
use cltape_format::layout::Layout;
use cltape_format::{Call, ObjectId};
use opencl_sys::{CL_MEM_ALLOC_HOST_PTR, CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT, CL_MEM_USE_HOST_PTR};

use crate::{DeviceId, Objects, Process};

const LOCATION_HOST_NV: u64 = 1;

/// Storage that a call asked for. Sub-buffers and other views share their parent's.
#[derive(Debug)]
pub struct Allocation {
    /// Its number names the allocation within the trace.
    pub call: Rc<Call>,
    pub backing: Backing,
    /// In bytes. For an image, the pixels without the driver's padding; `None` where its format
    /// is unknown.
    pub size: Option<u64>,
    /// `cl_mem_flags`, or `cl_svm_mem_flags`.
    pub flags: u64,
    /// The devices that it may be placed on.
    pub devices: Rc<[DeviceId]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    Buffer,
    Image,
    Pipe,
    Shared(Heap),
}

impl Backing {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Buffer => "buffer",
            Self::Image => "image",
            Self::Pipe => "pipe",
            Self::Shared(Heap::Svm) => "SVM allocation",
            Self::Shared(_) => "USM allocation",
        }
    }
}

/// A buffer, an image or a pipe.
#[derive(Debug, Clone)]
pub struct Mem {
    pub allocation: Rc<Allocation>,
    /// Where it starts in the allocation.
    pub offset: u64,
    pub size: u64,
    /// Its own flags, and those that it inherits.
    pub flags: u64,
    pub image: Option<Image>,
    /// Whether it only views storage that something else asked for.
    pub is_view: bool,
}

impl Allocation {
    pub fn is_granted(&self) -> bool {
        self.call.succeeded() && self.call.failure().is_none()
    }

    /// Whether it is SVM or USM.
    pub fn is_shared(&self) -> bool {
        matches!(self.backing, Backing::Shared(_))
    }

    /// Whether a kernel can reach it by a pointer that is no argument.
    pub fn has_address(&self) -> bool {
        let properties = self.call.args().get(Arg::properties);
        self.is_shared() || properties.property(CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT).is_some()
    }

    /// Whether it starts with the bytes behind a `host_ptr`.
    pub fn has_contents(&self) -> bool {
        self.call.args().int(Arg::host_ptr) != 0
    }

    /// All its bytes; `None` where it has none, or they cannot be told.
    pub fn whole(&self) -> Option<Layout> {
        Layout::linear(0, self.size?)
    }

    /// Whether the driver may keep it in the host's memory, even while a device uses it.
    pub fn is_host_backed(&self) -> bool {
        match self.backing {
            Backing::Shared(heap) => heap.is_open_to_host(self.flags),
            _ if self.call.args().int(Arg::vendor_flags) & LOCATION_HOST_NV != 0 => true,
            _ => self.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) != 0,
        }
    }

    pub(crate) fn requested_by(call: &Rc<Call>, objects: &Objects) -> Rc<Self> {
        let (args, size) = (call.args(), call.args().requested_size());
        let backing = match call.action() {
            Action::CreateImage => Backing::Image,
            Action::CreatePipe => Backing::Pipe,
            Action::Allocate(heap) => Backing::Shared(heap),
            _ => Backing::Buffer,
        };
        let owner = args.object(Arg::device).or(args.object(Arg::context));
        let devices = owner.map_or_else(Rc::default, |owner| objects.devices_of(owner).into());
        Rc::new(Self { call: Rc::clone(call), backing, size, flags: args.memory_flags(), devices })
    }
}

impl Mem {
    pub fn noun(&self) -> &'static str {
        match (self.image, self.is_view) {
            (Some(_), _) => "image",
            (None, true) => "sub-buffer",
            (None, false) => self.allocation.backing.noun(),
        }
    }

    /// Where all of its bytes lie in the allocation.
    pub fn whole(&self) -> Option<Layout> {
        self.pitched().or_else(|| Layout::linear(self.offset, self.size))
    }

    /// Where the bytes that a transfer names lie in the allocation.
    pub fn place(&self, layout: Layout) -> Option<Layout> {
        let layout = self.pitched().map_or(Some(layout), |all| layout.with_pitches_of(&all))?;
        layout.moved_by(self.offset)
    }

    /// An image over a buffer has its rows where its pitches say. Any other counts as packed.
    fn pitched(&self) -> Option<Layout> {
        let image = self.image.filter(|_| self.allocation.backing != Backing::Image)?;
        image.initial_layout(self.offset)
    }

    /// The object that a call creates, with the object whose storage it views.
    pub(crate) fn created_by(
        call: &Rc<Call>,
        process: &Process,
    ) -> Option<(Self, Option<ObjectId>)> {
        let (args, objects) = (call.args(), &process.objects);
        let (flags, image) = (args.int(Arg::flags), Image::created_by(args));
        if let Some(id) = args.object(Arg::buffer).or(image.and_then(|image| image.parent)) {
            let parent = objects.mem(id)?;
            let [origin, size] = match image {
                Some(image) => [0, image.bytes()],
                None => args.get(Arg::buffer_create_info).ints()?,
            };
            let (offset, flags) = (parent.offset.saturating_add(origin), flags | parent.flags);
            let allocation = Rc::clone(&parent.allocation);
            let view = Self { allocation, offset, size, flags, image, is_view: true };
            return Some((view, Some(id)));
        }
        let own = Allocation::requested_by(call, objects);
        let size = own.size.unwrap_or(0);
        let over_shared =
            process.shared_at(args.int(Arg::host_ptr)).filter(|_| flags & CL_MEM_USE_HOST_PTR != 0);
        let is_view = over_shared.is_some();
        let (allocation, offset) = over_shared.unwrap_or((own, 0));
        Some((Self { allocation, offset, size, flags, image, is_view }, None))
    }
}
