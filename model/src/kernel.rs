//! Kernel objects and their arguments.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::Arg;
use cltape_format::facts::{KernelDetails, KernelFigures, KernelParam};
use cltape_format::{Call, ObjectId, Value};

use crate::{Build, DeviceId, Objects};

#[derive(Debug, Clone)]
pub struct Kernel {
    pub name: Rc<str>,
    pub build: Option<Rc<Build>>,
    pub details: Option<Rc<KernelDetails>>,
    /// By index. Launches share it until an argument changes.
    pub arguments: Rc<BTreeMap<u64, Argument>>,
    /// The shared memory that it may reach without an argument.
    pub(crate) indirect: Vec<u64>,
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
    pub(crate) fn new(name: &str, build: Option<Rc<Build>>) -> Self {
        Self { name: name.into(), build, details: None, arguments: Rc::default(), indirect: vec![] }
    }

    pub fn param(&self, index: u64) -> Option<&KernelParam> {
        self.details.as_ref()?.params.as_ref()?.get(usize::try_from(index).ok()?)
    }

    /// ``argument 2 (`tile`)``, with the name where it is known.
    pub fn describe_argument(&self, index: u64) -> String {
        match self.param(index).filter(|param| !param.name.is_empty()) {
            Some(param) => format!("argument {index} (`{}`)", param.name),
            None => format!("argument {index}"),
        }
    }

    /// What the driver says that it needs on a device.
    pub fn figures(&self, device: DeviceId, objects: &Objects) -> Option<&KernelFigures> {
        let figures = &self.details.as_ref()?.figures;
        figures.iter().find(|figures| objects.devices_of(figures.device).contains(&device))
    }

    /// The object that a call of `clSetKernelArg` on this kernel names.
    pub fn object_named_by(&self, call: &Call, objects: &Objects) -> Option<ObjectId> {
        let args = call.args();
        let Value::Lookalike(_, id) = *args.get(Arg::arg_value) else { return None };
        objects.get(id)?.state.fits(self.param(args.int(Arg::arg_index))).then_some(id)
    }
}
