//! Commands, and the memory that each touches.

use std::cell::OnceCell;
use std::rc::Rc;

use cltape_format::api::{Arg, Work};
use cltape_format::image::Image;
use cltape_format::layout::Layout;
use cltape_format::proof::Proof;
use cltape_format::{Call, ObjectId, Value};
use smallvec::SmallVec;

use crate::{Allocation, DeviceId, Kernel, Position};

#[derive(Debug)]
pub struct Command {
    pub call: Rc<Call>,
    pub work: Work,
    pub queue: Option<ObjectId>,
    /// Whether its queue runs one command after the other.
    pub in_order: bool,
    pub device: Option<DeviceId>,
    pub(crate) context: Option<ObjectId>,
    pub accesses: Vec<Access>,
    /// One for a launch, and any number for a command buffer.
    pub launches: SmallVec<[Launch; 1]>,
    pub(crate) position: OnceCell<Position>,
}

#[derive(Debug, Clone)]
pub struct Launch {
    /// Its place among all launches of the trace, from 1. Those that were refused count too.
    pub number: u64,
    /// It holds the work sizes.
    pub call: Rc<Call>,
    /// The kernel with its arguments as they were.
    pub kernel: Kernel,
    /// Several rules ask for it at every launch.
    items: (Option<u64>, u64),
}

#[derive(Debug, Clone)]
pub struct Access {
    /// `None` for the host's own memory.
    pub allocation: Option<Rc<Allocation>>,
    /// Within the allocation, or in addresses for the host's memory. A kernel is taken to touch
    /// all of each argument.
    pub layout: Layout,
    pub mode: Mode,
    pub through: Option<Through>,
}

/// The kernel argument by which memory is reached.
#[derive(Debug, Clone, Copy)]
pub struct Through {
    /// The launch's place among the command's.
    pub launch: usize,
    pub index: u64,
    /// Where in the allocation the argument points.
    pub start: u64,
    pub image: Option<Image>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    Write,
    /// A kernel may do either.
    ReadWrite,
    /// The memory is moved or mapped, and its contents play no part.
    Place,
}

impl Mode {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::ReadWrite)
    }
}

impl Launch {
    pub(crate) fn new(call: &Rc<Call>, kernel: &Kernel) -> Self {
        let product = |arg| {
            let sizes = call.args().get(arg).list().iter();
            sizes.map(Value::int).reduce(u64::saturating_mul)
        };
        let is_task = call.function.position(Arg::local_work_size).is_none();
        let in_group = product(Arg::local_work_size).or(is_task.then_some(1));
        let items = (in_group, product(Arg::global_work_size).unwrap_or(1));
        Self { number: 0, call: Rc::clone(call), kernel: kernel.clone(), items }
    }

    /// The work-items in each dimension. A task has one.
    pub fn global_size(&self) -> Vec<u64> {
        self.sizes(Arg::global_work_size).unwrap_or_default()
    }

    /// `None` where the program left it to the driver.
    pub fn local_size(&self) -> Option<Vec<u64>> {
        self.sizes(Arg::local_work_size)
    }

    /// The work-items in a group, and in all.
    pub fn items(&self) -> (Option<u64>, u64) {
        self.items
    }

    fn sizes(&self, arg: Arg) -> Option<Vec<u64>> {
        if self.call.function.position(arg).is_none() {
            return Some(vec![1]);
        }
        let sizes = self.call.args().get(arg).list();
        (!sizes.is_empty()).then(|| sizes.iter().map(Value::int).collect())
    }
}

impl Access {
    pub fn allocation(&self) -> Option<&Rc<Allocation>> {
        self.allocation.as_ref()
    }
}

impl Command {
    /// `None` until it is [ready](crate::Effect::Ready).
    pub fn position(&self) -> Option<&Position> {
        self.position.get()
    }

    /// The launch and the index of the argument by which one of its accesses is made.
    pub fn argument_of(&self, access: &Access) -> Option<(&Launch, u64)> {
        let through = access.through.as_ref()?;
        Some((self.launches.get(through.launch)?, through.index))
    }

    /// The bytes that a copy, a fill or a map moves.
    pub fn transferred(&self) -> Option<u64> {
        let is_transfer = matches!(self.work, Work::Copy(..) | Work::Fill(_) | Work::Map(_));
        self.accesses.first().filter(|_| is_transfer).map(|access| access.layout.bytes())
    }

    /// Each access to an allocation.
    pub fn allocations(&self) -> impl Iterator<Item = (&Rc<Allocation>, &Access)> {
        self.accesses.iter().filter_map(|access| Some((access.allocation()?, access)))
    }

    /// Whether a proof covers it, other than by its queue or its event.
    pub(crate) fn is_covered_by(&self, proof: Proof) -> bool {
        let mut allocations = self.allocations().map(|(allocation, _)| allocation);
        match proof {
            Proof::Queue(_) | Proof::Event(_) => false,
            Proof::Command(call) => self.call.id == call,
            Proof::Freed(at) => {
                allocations.any(|it| it.is_shared() && it.call.result().int() == at)
            }
            Proof::Destroyed(id) => {
                let arguments = self.launches.iter().flat_map(|it| it.kernel.arguments.values());
                let named = self.call.values.iter().map(Value::object);
                let viewed = allocations.map(|it| it.call.result().object());
                let mut used = named.chain(arguments.map(|it| it.object)).chain(viewed);
                self.context == Some(id) || used.any(|object| object == Some(id))
            }
        }
    }
}
