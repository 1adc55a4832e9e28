//! The live objects of one process, and how long each lives.

use std::rc::Rc;

use cltape_format::ObjectId;
use cltape_format::facts::KernelParam;
use cltape_format::image::Image;
use rustc_hash::FxHashMap;

use crate::{Command, DeviceId, Kernel, Mem, Program};

#[derive(Debug)]
pub struct Object {
    pub state: State,
    /// The number of the call that created it; 0 for a platform or a root device.
    pub created_by: u64,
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
    CommandBuffer(CommandBuffer),
    Sampler,
    Event,
    /// A graphics API's memory or event.
    Imported,
}

impl State {
    /// Whether a kernel's parameter takes such an object, or may where nothing is known of it.
    pub fn fits(&self, param: Option<&KernelParam>) -> bool {
        match self {
            Self::Mem(_) | Self::Imported => param.is_none_or(KernelParam::takes_memory),
            Self::Sampler | Self::Queue(_) => param.is_none_or(KernelParam::may_take_opaque),
            _ => false,
        }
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

#[derive(Debug, Default)]
pub struct Objects(FxHashMap<ObjectId, Object>);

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
        self.0.get(&id)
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
        // A parent is older than its child, so the walk ends.
        let mut ancestors = std::iter::successors(Some(id), |&id| self.get(id)?.parent);
        ancestors.find(|&id| matches!(self.get(id), Some(Object { state: State::Context(_), .. })))
    }

    /// The one device of a device or a queue, and otherwise those of the object's context.
    pub fn devices_of(&self, id: ObjectId) -> Rc<[DeviceId]> {
        let state = |id| self.get(id).map(|object| &object.state);
        match (state(id), self.context_of(id).and_then(state)) {
            (Some(State::Device(device) | State::Queue(Queue { device: Some(device), .. })), _) => {
                Rc::new([*device])
            }
            (_, Some(State::Context(devices))) => Rc::clone(devices),
            _ => Rc::new([]),
        }
    }

    pub(crate) fn state_mut(&mut self, id: ObjectId) -> Option<&mut State> {
        self.0.get_mut(&id).map(|object| &mut object.state)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Object> {
        self.0.values()
    }

    pub(crate) fn create(&mut self, id: ObjectId, by: u64, parent: Option<ObjectId>, state: State) {
        if self.0.contains_key(&id) {
            return;
        }
        let parent = parent
            .filter(|parent| self.0.get_mut(parent).map(|parent| parent.children += 1).is_some());
        self.0.insert(id, Object { state, created_by: by, parent, references: 1, children: 0 });
    }

    pub(crate) fn retain(&mut self, id: ObjectId) {
        if let Some(object) = self.0.get_mut(&id) {
            object.references += 1;
        }
    }

    /// Drops one of the program's references, and returns the objects that end by it.
    pub(crate) fn release(&mut self, id: ObjectId) -> Vec<(ObjectId, State)> {
        // Releasing a root device does nothing.
        if let Some(object) = self.0.get_mut(&id).filter(|object| object.created_by != 0) {
            object.references = object.references.saturating_sub(1);
        }
        self.end_if_unused(id)
    }

    /// Keeps an object alive for the driver's sake, until [`Self::let_go`].
    pub(crate) fn hold(&mut self, id: ObjectId) {
        if let Some(object) = self.0.get_mut(&id) {
            object.children += 1;
        }
    }

    pub(crate) fn let_go(&mut self, id: ObjectId) -> Vec<(ObjectId, State)> {
        if let Some(object) = self.0.get_mut(&id) {
            object.children = object.children.saturating_sub(1);
        }
        self.end_if_unused(id)
    }

    fn end_if_unused(&mut self, id: ObjectId) -> Vec<(ObjectId, State)> {
        let (mut next, mut ended) = (Some(id), Vec::new());
        while let Some(id) = next
            && self.get(id).is_some_and(|object| object.references == 0 && object.children == 0)
            && let Some(object) = self.0.remove(&id)
        {
            next = object.parent;
            if let Some(parent) = next.and_then(|parent| self.0.get_mut(&parent)) {
                parent.children = parent.children.saturating_sub(1);
            }
            ended.push((id, object.state));
        }
        ended
    }
}
