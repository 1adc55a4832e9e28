//! What the shim remembers about queues and memory objects, for their commands' sake.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use cltape_format::api::Arg;
use cltape_format::image::Image;
use cltape_format::locks::lock;
use cltape_format::transfer::initial_contents;
use cltape_format::{ObjectId, Return, Value};
use opencl_sys as cl;

use super::region::Region;
use crate::handles::Details;
use crate::intercept::Call;
use crate::{memory, timing};

pub struct Queue {
    pub in_order: AtomicBool,
    /// The program's references. They are counted only while timing.
    pub references: AtomicU64,
    /// The properties that the program passed, where the shim has added profiling to them.
    pub hidden_properties: Option<Value>,
}

impl Queue {
    pub fn created_by(call: &Call<'_>) -> Self {
        let args = call.args();
        Self {
            in_order: (args.queue_flags() & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0).into(),
            references: 1.into(),
            hidden_properties: timing::adds_profiling(call)
                .then(|| args.get(Arg::properties).clone()),
        }
    }
}

pub struct Mem {
    /// `None` where the shim does not know it.
    pub size: Option<u64>,
    pub image: Option<Image>,
    /// It has this in common with the objects that view the same storage.
    pub storage: Arc<Storage>,
}

/// What lies behind a memory object, and the ways in which the host can write it without a command.
pub struct Storage {
    /// The object that it was made for.
    pub creator: ObjectId,
    /// Its `host_ptr`, where a device works right there.
    pub host_memory: Option<Arc<Region>>,
    /// The address of the shared memory that it lies in.
    pub shared: Option<u64>,
    /// Whether a kernel has had it, so that any map may show results.
    pub was_launched: AtomicBool,
    /// Its mappings for writing.
    pub mappings: Mutex<Vec<Arc<Region>>>,
}

impl Mem {
    pub fn created_by(call: &Call<'_>, id: ObjectId, returned: &Return) -> Self {
        let args = call.args();
        let image = Image::created_by(args);
        let size = match (image, args.get(Arg::buffer_create_info).ints()) {
            (Some(image), _) => Some(image.bytes()),
            (_, Some([_, size])) => Some(size),
            _ => Some(args.int(Arg::size)).filter(|&size| size != 0),
        };
        let viewed = match image.and_then(|image| image.parent) {
            Some(_) => call.session.handles.details(image_parent(call)),
            None => call.details(Arg::buffer),
        };
        let storage = match viewed {
            Details::Mem(parent) => Arc::clone(&parent.storage),
            _ => Arc::new(Storage::created_by(call, id, returned)),
        };
        Self { size, image, storage }
    }
}

fn image_parent(call: &Call<'_>) -> u64 {
    let field = call.word(Arg::image_desc) + std::mem::offset_of!(cl::cl_image_desc, buffer) as u64;
    memory::number(field, size_of::<usize>()).unwrap_or(0)
}

impl Storage {
    fn created_by(call: &Call<'_>, id: ObjectId, returned: &Return) -> Self {
        let plain = Self {
            creator: id,
            host_memory: None,
            shared: None,
            was_launched: AtomicBool::new(false),
            mappings: Mutex::default(),
        };
        let address = call.word(Arg::host_ptr);
        if call.word(Arg::flags) & cl::CL_MEM_USE_HOST_PTR == 0 {
            return plain;
        }
        if lock(&call.session.commands).is_shared(address) {
            return Self { shared: Some(address), ..plain };
        }
        let is_zero_copy =
            matches!(call.details(Arg::context), Details::Context { shares_host_memory: true });
        let has_data = returned.output(call.function, Arg::host_ptr).data().is_some();
        let layout = initial_contents(call.args(), address).filter(|_| is_zero_copy && has_data);
        let host_memory = layout.map(|layout| Region::host_memory(id, layout.extent()));
        Self { host_memory, ..plain }
    }
}
