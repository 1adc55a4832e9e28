//! What the shim remembers about queues and memory objects, for their commands' sake.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cltape_format::api::Arg;
use cltape_format::image::Image;
use cltape_format::transfer::initial_contents;
use cltape_format::zero_copy::ZeroCopy;
use cltape_format::{Args, ObjectId, Return, Value};
use opencl_sys as cl;

use super::region::{Region, View};
use crate::handles::Details;
use crate::imports::Import;
use crate::intercept::Call;
use crate::{memory, timing};

pub struct QueueState {
    pub context: Option<ObjectId>,
    pub in_order: AtomicBool,
    /// The program's references. They are counted only while timing.
    pub references: AtomicU64,
    /// The properties that the program passed, where the shim has added profiling to them.
    pub hidden_properties: Option<Value>,
}

impl QueueState {
    pub fn created_by(call: &Call<'_>) -> Self {
        let args = call.args();
        Self {
            context: args.object(Arg::context),
            in_order: AtomicBool::new(!args.names_out_of_order()),
            references: 1.into(),
            hidden_properties: timing::adds_profiling(call)
                .then(|| args.get(Arg::properties).clone()),
        }
    }
}

pub struct MemState {
    pub id: ObjectId,
    /// The bytes of its storage that it views.
    pub range: Range<u64>,
    /// Whether kernels may not write it.
    pub is_read_only: bool,
    /// The program's references.
    pub references: AtomicU64,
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
    pub zero_copy: ZeroCopy,
    /// Its `host_ptr`, where a device works right there.
    pub host_memory: Option<Arc<Region>>,
    /// The address of the shared memory that it lies in.
    pub shared: Option<u64>,
    pub import: Option<Arc<Import>>,
    /// Whether a kernel has had it, so that any map may show results.
    pub was_launched: AtomicBool,
    /// With `--keep-last`, the handle of its last command's queue; 0 before the first.
    pub last_queue: AtomicU64,
    /// Its mappings that the host may write, or find results in.
    pub mappings: Mutex<Vec<Arc<Region>>>,
}

impl MemState {
    pub fn created_by(call: &Call<'_>, (id, handle): (ObjectId, u64), returned: &Return) -> Self {
        let plain = call.args().plain_creation(returned);
        let plain = plain.as_ref().map(|(function, values)| Args { function: *function, values });
        let args = plain.unwrap_or(call.args());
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
        let mut is_read_only = args.int(Arg::flags) & cl::CL_MEM_READ_ONLY != 0;
        let (storage, range) = match viewed {
            Details::Mem(parent) => {
                is_read_only |= parent.is_read_only;
                let range = match args.get(Arg::buffer_create_info).ints() {
                    Some([origin, size]) => origin..origin.saturating_add(size),
                    None => parent.range.clone(),
                };
                (Arc::clone(&parent.storage), range)
            }
            _ => {
                let import = plain.and_then(|plain| Import::new(call, plain, handle));
                let storage = Storage { import, ..Storage::created_by(call, id, returned) };
                (Arc::new(storage), 0..size.unwrap_or(u64::MAX))
            }
        };
        Self { id, range, is_read_only, references: 1.into(), size, image, storage }
    }

    /// `None` too once the program has released it, since a kernel may still name it.
    pub fn import(&self) -> Option<Arc<Import>> {
        self.storage.import.clone().filter(|_| self.references.load(Ordering::Relaxed) > 0)
    }

    /// How the host sees it from `offset` on.
    pub fn view(&self, offset: u64, is_writable: bool) -> View {
        let offset = self.image.is_none().then(|| self.range.start.saturating_add(offset));
        let zero_copy = self.storage.zero_copy;
        let zero_copy = if self.image.is_some() { zero_copy.for_image() } else { zero_copy };
        View { mem: None, offset, is_writable, zero_copy }
    }
}

fn image_parent(call: &Call<'_>) -> u64 {
    let field = call.word(Arg::image_desc) + std::mem::offset_of!(cl::cl_image_desc, buffer) as u64;
    // SAFETY: it lies in the call's own argument.
    unsafe { memory::number(field, size_of::<usize>()) }.unwrap_or(0)
}

impl Storage {
    fn created_by(call: &Call<'_>, creator: ObjectId, returned: &Return) -> Self {
        let is_image = call.function.position(Arg::size).is_none();
        let shared = call.shared_host_ptr();
        let zero_copy = match call.details(Arg::context) {
            // Its results are those of the shared allocation.
            _ if shared.is_some() => ZeroCopy::No,
            Details::Context(zero_copy) if is_image => zero_copy.for_image(),
            Details::Context(zero_copy) => zero_copy,
            _ => ZeroCopy::No,
        };
        let is_watched = zero_copy != ZeroCopy::No
            && call.word(Arg::flags) & cl::CL_MEM_USE_HOST_PTR != 0
            && returned.output(call.function, Arg::host_ptr).data().is_some();
        let layout = is_watched.then(|| initial_contents(call.args(), call.word(Arg::host_ptr)));
        let offset = (!is_image).then_some(0);
        let view = View { mem: Some(creator), offset, is_writable: true, zero_copy };
        let host_memory = layout.flatten().map(|layout| Region::new(layout, Some(view)));
        let (import, was_launched, last_queue, mappings) = Default::default();
        Self { creator, zero_copy, host_memory, shared, import, was_launched, last_queue, mappings }
    }
}
