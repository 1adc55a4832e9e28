//! The live objects of one process, and how long each lives.

pub mod command;
pub mod ended;
pub mod kernel;
pub mod memory;
pub mod program;

use std::collections::hash_map::Entry;
use std::rc::Rc;

use cltape_format::api::{Arg, ObjectType};
use cltape_format::facts::KernelParam;
use cltape_format::image::Image;
use cltape_format::{Call, ObjectId, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use self::ended::EndedObjects;
use crate::{Command, DeviceId, Ended, Kernel, Mem, Program, Stamp};

#[derive(Debug)]
pub struct Object {
    pub state: State,
    /// `None` for a platform or a root device.
    pub created: Option<Stamp>,
    /// The release of the program's last reference, while only its children keep it alive.
    pub released: Option<Stamp>,
    /// The context that it belongs to, or is.
    pub context: Option<ObjectId>,
    /// The object that this one keeps alive: a context, a program, or a buffer that it views.
    pub parent: Option<ObjectId>,
    /// The references that the program holds.
    pub references: u64,
    children: u64,
}

#[derive(Debug)]
pub enum State {
    Platform,
    /// For a sub-device, the device that it is part of.
    Device(DeviceId),
    Context(Rc<[DeviceId]>),
    Queue(Queue),
    Mem(Box<Mem>),
    Program(Box<Program>),
    Kernel(Box<Kernel>),
    CommandBuffer(Box<CommandBuffer>),
    Sampler,
    Event,
    Semaphore,
    /// Imported memory that the trace does not describe.
    Imported,
}

impl Object {
    /// The number of the call that created it; 0 for a platform or a root device.
    pub fn created_by(&self) -> u64 {
        self.created.map_or(0, |created| created.number)
    }

    /// What will be remembered of it, once the program has dropped its last reference.
    pub fn as_ended(&self) -> Option<Ended> {
        let (created, released) = (self.created?, self.released?);
        Some(Ended { kind: self.state.kind(), noun: self.state.noun(), created, released })
    }
}

impl State {
    pub fn kind(&self) -> ObjectType {
        match self {
            Self::Platform => ObjectType::Platform,
            Self::Device(_) => ObjectType::Device,
            Self::Context(_) => ObjectType::Context,
            Self::Queue(_) => ObjectType::Queue,
            Self::Mem(_) | Self::Imported => ObjectType::Mem,
            Self::Program(_) => ObjectType::Program,
            Self::Kernel(_) => ObjectType::Kernel,
            Self::CommandBuffer(_) => ObjectType::CommandBuffer,
            Self::Sampler => ObjectType::Sampler,
            Self::Event => ObjectType::Event,
            Self::Semaphore => ObjectType::Semaphore,
        }
    }

    /// What people call it.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Mem(mem) if mem.is_view && mem.image.is_none() => "buffer",
            Self::Mem(mem) => mem.noun(),
            _ => crate::text::noun(self.kind()),
        }
    }
}

/// Whether a kernel's parameter takes such an object, or may where nothing is known of it.
pub fn takes(param: Option<&KernelParam>, object: ObjectType) -> bool {
    match object {
        ObjectType::Mem => param.is_none_or(KernelParam::takes_memory),
        ObjectType::Sampler | ObjectType::Queue => param.is_none_or(KernelParam::may_take_opaque),
        _ => false,
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Queue {
    pub device: Option<DeviceId>,
    pub in_order: bool,
}

#[derive(Debug)]
pub struct CommandBuffer {
    pub queue: Option<ObjectId>,
    pub commands: Vec<Rc<Command>>,
}

impl CommandBuffer {
    /// The place of the command that has returned this `mutable_handle`.
    pub fn position_of(&self, handle: u64) -> Option<usize> {
        let has_returned =
            |it: &Rc<Command>| *it.call.output(Arg::mutable_handle) == Value::Int(handle);
        self.commands.iter().position(has_returned)
    }
}

#[derive(Debug, Default)]
pub struct Objects {
    live: FxHashMap<ObjectId, Object>,
    ended: EndedObjects,
    /// How many of each kind the program holds a reference to.
    held: [u64; ObjectType::Semaphore as usize + 1],
    released_contexts: u64,
    /// The sub-devices that each context or queue keeps alive.
    sub_devices: FxHashMap<ObjectId, Vec<ObjectId>>,
    /// The default device queue of each context and device.
    default_queues: FxHashMap<[ObjectId; 2], ObjectId>,
}

macro_rules! accessors {
    ($($get:ident $($get_mut:ident)?: $variant:ident;)*) => {$(
        pub fn $get(&self, id: ObjectId) -> Option<&$variant> {
            match &self.get(id)?.state {
                State::$variant(state) => Some(state),
                _ => None,
            }
        }

        $(pub(crate) fn $get_mut(&mut self, id: ObjectId) -> Option<&mut $variant> {
            match self.state_mut(id)? {
                State::$variant(state) => Some(state),
                _ => None,
            }
        })?
    )*};
}

impl Objects {
    /// `None` for an object that has ended, or whose creation the trace does not hold.
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.live.get(&id)
    }

    pub fn kind(&self, id: ObjectId) -> Option<ObjectType> {
        Some(self.get(id)?.state.kind())
    }

    /// An object that is known to have ended. Those that ended long ago are forgotten.
    pub fn ended(&self, id: ObjectId) -> Option<&Ended> {
        self.ended.get(id)
    }

    /// The live objects, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.live.values()
    }

    /// How many objects of a kind the program has created and holds a reference to.
    pub fn held(&self, kind: ObjectType) -> u64 {
        self.held[kind as usize]
    }

    /// How many contexts live on only through their children.
    pub fn released_contexts(&self) -> u64 {
        self.released_contexts
    }

    accessors! {
        queue queue_mut: Queue;
        mem: Mem;
        program program_mut: Program;
        kernel kernel_mut: Kernel;
        command_buffer command_buffer_mut: CommandBuffer;
    }

    pub fn image(&self, id: ObjectId) -> Option<Image> {
        self.mem(id)?.image
    }

    /// The context that an object belongs to, or is.
    pub fn context_of(&self, id: ObjectId) -> Option<ObjectId> {
        self.get(id)?.context
    }

    /// The physical device behind a device's handle.
    pub fn device(&self, id: ObjectId) -> Option<DeviceId> {
        match self.get(id)?.state {
            State::Device(device) => Some(device),
            _ => None,
        }
    }

    /// The first of [`Self::devices_of`].
    pub fn device_of(&self, id: ObjectId) -> Option<DeviceId> {
        self.devices_of(id).first().copied()
    }

    /// The one device of a device or a queue, and otherwise those of the object's context.
    pub fn devices_of(&self, id: ObjectId) -> &[DeviceId] {
        let Some(object) = self.get(id) else { return &[] };
        if let State::Device(device) | State::Queue(Queue { device: Some(device), .. }) =
            &object.state
        {
            return std::slice::from_ref(device);
        }
        match object.context.and_then(|context| self.get(context)) {
            Some(Object { state: State::Context(devices), .. }) => devices,
            _ => &[],
        }
    }

    pub(crate) fn state_mut(&mut self, id: ObjectId) -> Option<&mut State> {
        self.live.get_mut(&id).map(|object| &mut object.state)
    }

    /// Adds a platform or a root device, which no call creates and no release ends.
    pub(crate) fn add_root(&mut self, id: ObjectId, state: State) {
        let (created, released, context, parent) = Default::default();
        let root = Object { state, created, released, context, parent, references: 1, children: 0 };
        self.live.entry(id).or_insert(root);
    }

    pub(crate) fn create(
        &mut self,
        id: ObjectId,
        by: &Call,
        parent: Option<ObjectId>,
        state: State,
    ) {
        if self.live.contains_key(&id) {
            return;
        }
        let (parent, inherited) = match parent.and_then(|parent| self.live.get_mut(&parent)) {
            Some(object) => {
                object.children += 1;
                (parent, object.context)
            }
            None => (None, None),
        };
        let context = if state.kind() == ObjectType::Context { Some(id) } else { inherited };
        self.held[state.kind() as usize] += 1;
        let (created, released) = (Some(Stamp::of(by)), None);
        let new = Object { state, created, released, context, parent, references: 1, children: 0 };
        self.live.insert(id, new);
    }

    /// Lets a new context or queue keep the sub-devices among `devices` alive.
    pub(crate) fn bind(&mut self, id: ObjectId, devices: impl Iterator<Item = ObjectId>) {
        for device in devices {
            if self.get(device).is_some_and(|device| device.created.is_some()) {
                self.hold(device);
                self.sub_devices.entry(id).or_default().push(device);
            }
        }
    }

    /// Asking for a default device queue again retains the one that exists. The trace gives its
    /// handle a new id, which takes the references over.
    pub(crate) fn make_default_queue(
        &mut self,
        id: ObjectId,
        context_and_device: [ObjectId; 2],
    ) -> Option<()> {
        let former = self.default_queues.insert(context_and_device, id)?;
        let released = self.get(id)?.created?;
        let former_queue = self.live.get_mut(&former).filter(|queue| queue.references > 0)?;
        let references = std::mem::replace(&mut former_queue.references, 1);
        self.release(former, released);
        self.live.get_mut(&id).map(|queue| queue.references += references)
    }

    pub(crate) fn retain(&mut self, id: ObjectId) {
        let Some(object) = self.live.get_mut(&id) else { return };
        object.references += 1;
        if object.released.take().is_some() {
            self.held[object.state.kind() as usize] += 1;
            self.released_contexts -= u64::from(object.state.kind() == ObjectType::Context);
        }
    }

    /// Drops one of the program's references, and returns the objects that end by it.
    pub(crate) fn release(&mut self, id: ObjectId, by: Stamp) -> Vec<(ObjectId, State)> {
        let is_counted = |object: &&mut Object| object.created.is_some() && object.references > 0;
        if let Some(object) = self.live.get_mut(&id).filter(is_counted) {
            object.references -= 1;
            if object.references == 0 {
                object.released = Some(by);
                self.held[object.state.kind() as usize] -= 1;
                self.released_contexts += u64::from(object.state.kind() == ObjectType::Context);
            }
        }
        self.end_if_unused(id)
    }

    /// Keeps an object alive for the driver's sake, until [`Self::let_go`].
    pub(crate) fn hold(&mut self, id: ObjectId) {
        if let Some(object) = self.live.get_mut(&id) {
            object.children += 1;
        }
    }

    pub(crate) fn let_go(&mut self, id: ObjectId) -> Vec<(ObjectId, State)> {
        self.drop_child(id);
        let ended = self.end_if_unused(id);
        // When the driver lets go is a guess, so nothing may rest on this end.
        self.ended.remove(id);
        ended
    }

    pub(crate) fn forget_ended(&mut self) {
        self.ended = EndedObjects::default();
    }

    fn drop_child(&mut self, id: ObjectId) {
        if let Some(object) = self.live.get_mut(&id) {
            object.children = object.children.saturating_sub(1);
        }
    }

    fn end_if_unused(&mut self, id: ObjectId) -> Vec<(ObjectId, State)> {
        let (mut next, mut ended): (SmallVec<[_; 2]>, _) = (smallvec![id], Vec::new());
        while let Some(id) = next.pop() {
            let Entry::Occupied(entry) = self.live.entry(id) else { continue };
            let Some(remains) = entry.get().as_ended().filter(|_| entry.get().children == 0) else {
                continue;
            };
            let Object { state, parent, .. } = entry.remove();
            self.ended.add(id, remains);
            self.released_contexts -= u64::from(remains.kind == ObjectType::Context);
            for kept in self.sub_devices.remove(&id).into_iter().flatten().chain(parent) {
                self.drop_child(kept);
                next.push(kept);
            }
            ended.push((id, state));
        }
        ended
    }
}
