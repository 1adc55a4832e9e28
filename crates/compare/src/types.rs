//! What is known of a kernel: what its arguments are arrays of, and what it does to them.

use std::collections::HashMap;
use std::rc::Rc;

use cltape_format::CallId;
use cltape_format::facts::{KernelDetails, KernelParam};
use cltape_format::image::Image;
use cltape_format::read::Trace;
use cltape_model::{Access, Command, Devices, Kernel, Launch};
use cltape_source::{Compiler, Element, Field, Inspector, KernelFootprint, Scalar, Usage};
use opencl_sys as cl;

use super::OrderedBy;
use super::writers::Writer;

/// A parameter: by the build of its kernel, the kernel's name, and its index.
pub type Parameter = (CallId, String, u64);

pub struct Types<'a> {
    trace: &'a Trace,
    devices: &'a Devices,
    inspector: Inspector,
    /// What the replaying driver says of the parameters that the recorded one did not describe.
    parameters: &'a HashMap<Parameter, KernelParam>,
    /// By build and kernel. `None` until [`Self::read_sources`].
    behaviours: Option<HashMap<(CallId, Rc<str>), KernelUses>>,
}

/// What a kernel's source says that it does.
#[derive(Default)]
struct KernelUses {
    usages: Vec<Usage>,
    ordered_by: Option<Rc<OrderedBy>>,
}

#[derive(Debug, Clone)]
pub struct Type {
    pub element: Rc<Element>,
    /// Its integers are fractions in an image, which devices may round to either neighbour.
    pub is_normalized: bool,
}

impl<'a> Types<'a> {
    pub fn new(
        trace: &'a Trace,
        devices: &'a Devices,
        compiler: &'a Compiler,
        parameters: &'a HashMap<Parameter, KernelParam>,
    ) -> Self {
        Self { trace, devices, inspector: Inspector::new(compiler), parameters, behaviours: None }
    }

    /// From now on each kernel's source is asked what it writes, and for its atomics. That takes a
    /// run of libclang for each program, which a replay that matches can do without.
    pub fn read_sources(&mut self) {
        self.behaviours.get_or_insert_default();
    }

    fn param<'k>(&'k self, kernel: &'k Kernel, index: u64) -> Option<&'k KernelParam> {
        let replayed = || {
            self.parameters.get(&(kernel.build.as_ref()?.call.id, kernel.name.to_string(), index))
        };
        kernel.param(index).or_else(replayed)
    }

    /// False also where only the replaying driver or the source says that the kernel does not.
    pub fn may_write(&mut self, command: &Command, access: &Access) -> bool {
        let Some((Launch { kernel, .. }, index)) = command.argument_of(access) else {
            return access.mode.writes();
        };
        let may_store = |usage: &Usage| usage.writes || usage.is_open;
        access.mode.writes()
            && !self.param(kernel, index).is_some_and(KernelParam::only_reads)
            && self
                .behaviour(kernel)
                .and_then(|it| it.usages.get(index as usize))
                .is_none_or(may_store)
    }

    pub fn ordered_by(&mut self, kernel: &Kernel) -> Option<Rc<OrderedBy>> {
        self.behaviour(kernel)?.ordered_by.clone()
    }

    fn behaviour(&mut self, kernel: &Kernel) -> Option<&KernelUses> {
        let key = (kernel.build.as_ref()?.call.id, Rc::clone(&kernel.name));
        if !self.behaviours.as_ref()?.contains_key(&key) {
            let behaviour = self.footprint(kernel).map(|found| KernelUses::of(kernel, found));
            self.behaviours.as_mut()?.insert(key.clone(), behaviour.unwrap_or_default());
        }
        self.behaviours.as_ref()?.get(&key)
    }

    /// The launch, with all that any driver has said of its parameters.
    pub fn annotated(&self, launch: &Launch) -> Launch {
        let (mut launch, indices) = (launch.clone(), 0..launch.kernel.arguments.len() as u64);
        let params = indices.map(|index| self.param(&launch.kernel, index).cloned()).collect();
        launch.kernel.details = Some(Rc::new(KernelDetails { params, ..KernelDetails::default() }));
        launch
    }

    /// What the source says of a kernel.
    pub fn footprint(&mut self, kernel: &Kernel) -> Option<KernelFootprint> {
        let build = kernel.build.as_deref()?;
        let device = &self.devices[*build.devices.first()?];
        self.inspector.kernel(self.trace, Some(build), device, &kernel.name).ok()
    }

    /// By the image's format, a driver's name for the parameter's type, or the source.
    pub fn of(&mut self, writer: &Writer) -> Option<Type> {
        if let Some(image) = writer.access().through?.image {
            return channel(&image);
        }
        let (launch, index) = writer.argument()?;
        let kernel = &launch.kernel;
        let param = self.param(kernel, index);
        let element = param.and_then(|param| Element::named(&param.type_name)).or_else(|| {
            let device = &self.devices[writer.command.device?];
            let build = kernel.build.as_deref();
            let found = self.inspector.kernel(self.trace, build, device, &kernel.name).ok()?;
            found.pointees.get(usize::try_from(index).ok()?)?.clone()
        })?;
        Some(Type { element: Rc::new(element), is_normalized: false })
    }
}

impl KernelUses {
    fn of(
        kernel: &Kernel,
        KernelFootprint { usages, atomics, unknowns, .. }: KernelFootprint,
    ) -> Self {
        let is_ordered = !atomics.functions.is_empty();
        Self {
            // An error may hide a store.
            usages: if unknowns.is_empty() { usages } else { Vec::new() },
            ordered_by: is_ordered
                .then(|| Rc::new(OrderedBy { kernel: Rc::clone(&kernel.name), atomics })),
        }
    }
}

fn channel(image: &Image) -> Option<Type> {
    let (scalar, is_normalized) = match image.channel_type {
        cl::CL_FLOAT => (Scalar::Float(4), false),
        cl::CL_HALF_FLOAT => (Scalar::Float(2), false),
        cl::CL_UNORM_INT8 => (Scalar::Unsigned(1), true),
        cl::CL_UNORM_INT16 => (Scalar::Unsigned(2), true),
        cl::CL_SNORM_INT8 => (Scalar::Signed(1), true),
        cl::CL_SNORM_INT16 => (Scalar::Signed(2), true),
        cl::CL_UNSIGNED_INT8 => (Scalar::Unsigned(1), false),
        cl::CL_UNSIGNED_INT16 => (Scalar::Unsigned(2), false),
        cl::CL_UNSIGNED_INT32 => (Scalar::Unsigned(4), false),
        cl::CL_SIGNED_INT8 => (Scalar::Signed(1), false),
        cl::CL_SIGNED_INT16 => (Scalar::Signed(2), false),
        cl::CL_SIGNED_INT32 => (Scalar::Signed(4), false),
        _ => return None,
    };
    let channels = Field { offset: 0, scalar, count: image.pixel / scalar.size() };
    let element = Element { size: image.pixel, fields: vec![channels] };
    Some(Type { element: Rc::new(element), is_normalized })
}
