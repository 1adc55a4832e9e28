//! All that a snapshot holds but for the contents of memory, and where those are to be found.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cltape_format::api::{Action, Arg, Function, Work};
use cltape_format::image::Image;
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId, Value};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use super::open_call::OpenCall;
use super::past::{Kept, Object, Past, Record, Role, visit};
use crate::handles::Details;
use crate::imports::Import;

#[derive(Default)]
pub struct Outline {
    /// In the order in which they came. The maps and the releases of queues stand apart, since the
    /// contents of shared memory need a queue, and no map.
    pub(super) records: Vec<Arc<Kept>>,
    pub(super) maps: Vec<Arc<Kept>>,
    pub(super) queue_releases: Vec<Arc<Kept>>,
    pub unknown: Vec<Fact>,
    pub code: Vec<Arc<[u8]>>,
    /// The buffers and images that may have contents.
    pub memory: FxHashMap<ObjectId, LiveMemory>,
    pub shared: Vec<LiveShared>,
    pub imports: Vec<Arc<Import>>,
    pub queues: Vec<LiveQueue>,
    pub released_queues: Vec<ObjectId>,
    /// The handles of the programs that may have variables of their own, each with its context's.
    pub programs: Vec<[u64; 2]>,
    /// Whether there is a pipe or an image with levels, which no one call reads.
    pub has_unreadable: bool,
    /// By lane, and oldest first.
    pub open_calls: Vec<OpenCall>,
    /// Whether one of those keeps the contents from being read.
    pub is_in_use: bool,
}

pub struct LiveMemory {
    pub handle: u64,
    /// The buffers through which its bytes are read, each with those that it shows. Some drivers
    /// refuse the handle of a buffer that only its sub-buffers keep alive.
    pub views: Vec<(u64, Range<u64>)>,
    pub context: u64,
    /// That of its last command.
    pub queue: u64,
    pub size: u64,
    pub image: Option<Image>,
    pub keeps_host_out: bool,
}

pub struct LiveShared {
    pub address: u64,
    pub context: u64,
    pub size: u64,
    pub copier: Function,
    pub is_open_to_host: bool,
}

#[derive(Clone, Copy)]
pub struct LiveQueue {
    pub id: ObjectId,
    pub handle: u64,
    pub context: u64,
}

impl Past {
    /// No other call may be under way.
    pub(super) fn outline(&mut self, open: &[OpenCall]) -> Outline {
        self.sweep();
        let mut outline = Outline {
            unknown: self.unknown.values().cloned().collect(),
            released_queues: self.released_queues.clone(),
            open_calls: self.repeatable(open),
            is_in_use: open.iter().any(|call| self.forbids_reads(call)),
            ..Outline::default()
        };
        let (mut records, mut viewed) = (BTreeMap::new(), FxHashMap::<_, Vec<_>>::default());
        for object in self.objects.values() {
            // Several objects can share a record.
            for (role, kept) in &object.records {
                let times = match role {
                    Role::KernelDetails(_) => continue,
                    Role::Retain => object.references.saturating_sub(1),
                    _ => 1,
                };
                records.insert((kept.time, Arc::as_ptr(kept)), (kept, times));
            }
            if let (Details::Mem(mem), 1..) = (&object.details, object.references) {
                viewed.entry(mem.storage.creator).or_default().push((object.handle, mem));
            }
        }
        for (&id, object) in &self.objects {
            if let Some(creation) = object.creation()
                && (object.references > 0 || viewed.contains_key(&id))
            {
                let context = creation.args().subject().and_then(|id| self.objects.get(&id));
                outline.add(id, object, creation, context.map_or(0, |context| context.handle));
            }
        }
        for (id, memory) in &mut outline.memory {
            let views = viewed.get(id).map(Vec::as_slice).unwrap_or_default();
            if self.objects[id].references == 0 && views.iter().all(|(_, it)| it.image.is_none()) {
                memory.views =
                    views.iter().map(|(handle, it)| (*handle, it.range.clone())).collect();
                // Each may have flags of its own.
                memory.keeps_host_out = true;
            }
        }
        outline.queues.sort_by_key(|queue| queue.id);
        outline.shared.sort_by_key(|shared| shared.address);

        let mut named = FxHashSet::default();
        for (kept, times) in records.into_values() {
            let list = match &kept.record {
                Record::Fact(fact) => {
                    named.extend(fact.data());
                    &mut outline.records
                }
                Record::Call(call) => {
                    let outputs = call.returned().into_iter().flat_map(|it| &it.outputs);
                    for value in outputs.map(|(_, value)| value).chain(&call.values) {
                        visit(value, &mut |value| named.extend(value.data()));
                    }
                    match call.action() {
                        Action::Enqueue(Work::Map(_)) => &mut outline.maps,
                        _ if call.function == Function::clReleaseCommandQueue => {
                            &mut outline.queue_releases
                        }
                        _ => &mut outline.records,
                    }
                }
            };
            list.extend((0..times).map(|_| Arc::clone(kept)));
        }
        for value in open.iter().flat_map(|call| &call.entry).flat_map(|call| &call.values) {
            visit(value, &mut |value| named.extend(value.data()));
        }
        self.code.retain(|data, _| named.contains(data));
        outline.code = self.code.values().cloned().collect();
        outline
    }

    /// An entry after the release of its object would look like a misuse. Its thread then repeats
    /// none, and readers pass over the exits.
    fn repeatable(&self, open: &[OpenCall]) -> Vec<OpenCall> {
        let mut calls = open.to_vec();
        calls.sort_by_key(|call| call.lane);
        for own in calls.chunk_by_mut(|a, b| a.lane == b.lane) {
            if own.iter().flat_map(|call| &call.entry).any(|call| self.names_released(call)) {
                own.iter_mut().for_each(|call| call.entry = None);
            }
        }
        calls
    }

    fn names_released(&self, call: &Call) -> bool {
        let mut named = call.values.iter().flat_map(Value::named_objects);
        named.any(|id| self.objects.get(&id).is_none_or(|object| object.references == 0))
    }

    /// A replay can do without a wait or a callback that is not repeated, but not without any other
    /// call. And the question for a program's variables would block while the driver compiles that.
    fn forbids_reads(&self, open: &OpenCall) -> bool {
        open.keeps_device()
            || open.entry.as_ref().is_some_and(|call| {
                let subject = call.args().subject().and_then(|id| self.objects.get(&id));
                !matches!(call.action(), Action::Wait | Action::SetCallback)
                    && self.names_released(call)
                    || subject.is_some_and(may_have_variables)
            })
    }
}

impl Outline {
    /// Of all the contents.
    pub fn bytes(&self) -> u64 {
        let sizes =
            self.memory.values().map(|it| it.size).chain(self.shared.iter().map(|it| it.size));
        sizes.fold(0, u64::saturating_add)
    }

    /// A queue of the context, and this one if it is still alive.
    pub fn queue_for(&self, context: u64, wanted: u64) -> Option<LiveQueue> {
        let own = self.queues.iter().filter(|queue| queue.context == context);
        own.min_by_key(|queue| queue.handle != wanted).copied()
    }

    fn add(&mut self, id: ObjectId, object: &Object, creation: &Call, context: u64) {
        let (args, handle) = (creation.args(), object.handle);
        match (&object.details, creation.action()) {
            (Details::Queue(_), _) if args.queue_flags() & cl::CL_QUEUE_ON_DEVICE == 0 => {
                self.queues.push(LiveQueue { id, handle, context });
            }
            (_, Action::Allocate(heap)) => self.shared.push(LiveShared {
                address: handle,
                context,
                size: args.int(Arg::size),
                // A driver with Arm's functions may lack the core ones.
                copier: match creation.function {
                    Function::clSVMAllocARM => Function::clEnqueueSVMMemcpyARM,
                    _ => heap.copier(),
                },
                is_open_to_host: heap.is_open_to_host(args.int(Arg::flags)),
            }),
            (Details::Program(_), _) if may_have_variables(object) => {
                self.programs.push([handle, context]);
            }
            (Details::Mem(mem), _) if args.is_external() => self.imports.extend(mem.import()),
            (Details::Mem(mem), action)
                if mem.storage.creator == id && mem.storage.shared.is_none() =>
            {
                let queue = mem.storage.last_queue.load(Relaxed);
                // A property can give it an address, by which any kernel may reach it.
                let has_properties = !args.get(Arg::properties).list().is_empty();
                // Reading memory that nothing has used would make the driver commit it.
                if queue == 0 && args.int(Arg::host_ptr) == 0 && !has_properties {
                    return;
                }
                let is_readable = action == Action::CreateBuffer
                    || mem.image.is_some_and(|image| !image.is_mipmapped());
                let Some(size) = mem.size.filter(|_| is_readable) else {
                    self.has_unreadable = true;
                    return;
                };
                let closed = cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_WRITE_ONLY;
                let (image, keeps_host_out) = (mem.image, args.int(Arg::flags) & closed != 0);
                let views = vec![(handle, 0..size)];
                self.memory.insert(
                    id,
                    LiveMemory { handle, views, context, queue, size, image, keeps_host_out },
                );
            }
            _ => {}
        }
    }
}

/// Only OpenCL C 2.0 and later have global variables.
fn may_have_variables(program: &Object) -> bool {
    let calls = program.records.values().filter_map(|kept| kept.call());
    let mut options = calls.map(|call| call.args().get(Arg::options)).map(Value::text);
    options.any(|options| options.contains("-cl-std=") && !options.contains("-cl-std=CL1"))
}
