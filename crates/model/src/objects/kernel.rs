//! Kernel objects and their arguments.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::device_limits::asks_for_local_memory;
use cltape_format::facts::{KernelDetails, KernelFigures, KernelParam};
use cltape_format::{Call, ObjectId, Value};

use crate::text::argument_label;
use crate::{Build, DeviceId, Objects, takes};

#[derive(Debug, Clone, Default)]
pub struct Kernel {
    pub name: Rc<str>,
    pub build: Option<Rc<Build>>,
    pub details: Option<Rc<KernelDetails>>,
    pub arguments: Arguments,
    /// The shared memory that it may reach without an argument.
    pub(crate) indirect: Option<Rc<[u64]>>,
}

#[derive(Debug, Clone)]
pub struct Argument {
    /// It holds the value.
    pub set_by: Rc<Call>,
    pub thread: u64,
    /// The memory object, sampler or queue that it names. Without argument info this is a guess:
    /// that bytes which equal a live handle are one.
    pub object: Option<ObjectId>,
}

impl Kernel {
    /// `None` where the driver does not describe them.
    pub fn params(&self) -> Option<&[KernelParam]> {
        self.details.as_ref()?.params.as_deref()
    }

    pub fn param(&self, index: u64) -> Option<&KernelParam> {
        self.params()?.get(usize::try_from(index).ok()?)
    }

    /// ``argument 2 (`tile`)``, with the name where it is known.
    pub fn describe_argument(&self, index: u64) -> String {
        format!("argument {}", argument_label(index, self.param(index)))
    }

    /// What the driver says that it needs on a device.
    pub fn figures(&self, device: DeviceId, objects: &Objects) -> Option<&KernelFigures> {
        let figures = &self.details.as_ref()?.figures;
        figures.iter().find(|figures| objects.device(figures.device) == Some(device))
    }

    /// The index and size of each argument that asks for local memory.
    pub fn local_arguments(&self) -> impl Iterator<Item = (u64, u64)> {
        self.arguments.iter().filter_map(|(&index, argument)| {
            let args = argument.set_by.args();
            let (space, size) =
                (self.param(index).map(|it| it.address_space), args.int(Arg::arg_size));
            let is_null = args.function == Function::clSetKernelArg
                && *args.get(Arg::arg_value) == Value::Null;
            (is_null && asks_for_local_memory(space, size)).then_some((index, size))
        })
    }

    /// The index and size of each argument that is a memory object.
    pub fn memory_arguments(&self, objects: &Objects) -> impl Iterator<Item = (u64, u64)> {
        self.arguments
            .iter()
            .filter_map(|(&index, argument)| Some((index, objects.mem(argument.object?)?.size)))
    }

    /// The object that a call of `clSetKernelArg` on this kernel names.
    pub fn object_named_by(&self, call: &Call, objects: &Objects) -> Option<ObjectId> {
        let args = call.args();
        let Value::Lookalike(_, id) = *args.get(Arg::arg_value) else { return None };
        takes(self.param(args.int(Arg::arg_index)), objects.kind(id)?).then_some(id)
    }

    /// Follows a call that sets an argument or execution info. `object` is the one that it names.
    #[inline]
    pub(crate) fn set(&mut self, call: &Rc<Call>, thread: u64, object: Option<ObjectId>) {
        let args = call.args();
        if call.action() == Action::SetArg {
            let argument = Argument { set_by: Rc::clone(call), thread, object };
            self.arguments.insert(args.int(Arg::arg_index), argument);
        } else if let pointers @ [_, ..] = args.get(Arg::param_value).list() {
            self.indirect = Some(pointers.iter().map(Value::int).collect());
        }
    }
}

/// A kernel's arguments, by index. Launches share them until one changes.
#[derive(Debug, Clone, Default)]
pub struct Arguments(Rc<[(u64, Argument)]>);

impl Arguments {
    pub fn get(&self, index: &u64) -> Option<&Argument> {
        self.find(*index).ok().map(|at| &self.0[at].1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&u64, &Argument)> + Clone {
        self.0.iter().map(|(index, argument)| (index, argument))
    }

    pub fn values(&self) -> impl Iterator<Item = &Argument> + Clone {
        self.0.iter().map(|(_, argument)| argument)
    }

    /// No kernel has more arguments, and each further one would make every launch dearer.
    pub(crate) fn insert(&mut self, index: u64, argument: Argument) {
        const MOST: usize = 4096;
        match self.find(index) {
            Ok(at) => Rc::make_mut(&mut self.0)[at].1 = argument,
            Err(at) if self.0.len() < MOST => {
                let (before, after) = self.0.split_at(at);
                self.0 = [before, &[(index, argument)], after].concat().into();
            }
            Err(_) => {}
        }
    }

    fn find(&self, index: u64) -> Result<usize, usize> {
        // Once all are set, each is at its index.
        if self.0.get(index as usize).is_some_and(|(found, _)| *found == index) {
            return Ok(index as usize);
        }
        self.0.binary_search_by_key(&index, |(index, _)| *index)
    }
}
