//! What is known of a kernel: what its arguments are arrays of, and what it does to them.

use std::collections::HashMap;
use std::rc::Rc;

use cltape_format::CallId;
use cltape_format::facts::KernelParam;
use cltape_format::image::Image;
use cltape_format::read::Trace;
use cltape_model::{Access, Command, Devices, Element, Kernel, Launch, TypedParam};
use cltape_source::{Compiler, Inspector, KernelFootprint};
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
    /// See [`Self::read_sources`].
    reads_sources: bool,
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
        Self {
            trace,
            devices,
            inspector: Inspector::new(compiler),
            parameters,
            reads_sources: false,
        }
    }

    /// From now on each kernel's source is asked what it writes, and for its atomics. That takes a
    /// run of libclang for each program, which a replay that matches can do without.
    pub fn read_sources(&mut self) {
        self.reads_sources = true;
    }

    fn param<'k>(&'k self, kernel: &'k Kernel, index: u64) -> Option<&'k KernelParam> {
        let replayed = || {
            self.parameters.get(&(kernel.build.as_ref()?.call.id, kernel.name.to_string(), index))
        };
        kernel.param(index).or_else(replayed)
    }

    /// False also where only the replaying driver or the source says that the kernel does not.
    pub fn may_write(&self, command: &Command, access: &Access) -> bool {
        let Some((Launch { kernel, .. }, index)) = command.argument_of(access) else {
            return access.mode.writes();
        };
        // An error may hide a store.
        let source = || self.behaviour(kernel).filter(|found| found.unknowns.is_empty());
        let usage = || source()?.usages.get(index as usize).copied();
        access.mode.writes()
            && !self.param(kernel, index).is_some_and(KernelParam::only_reads)
            && usage().is_none_or(|usage| usage.writes || usage.is_open)
    }

    pub fn ordered_by(&self, kernel: &Kernel) -> Option<OrderedBy> {
        self.behaviour(kernel).filter(|found| !found.atomics.functions.is_empty()).map(OrderedBy)
    }

    fn behaviour(&self, kernel: &Kernel) -> Option<Rc<KernelFootprint>> {
        if self.reads_sources { self.footprint(kernel) } else { None }
    }

    /// A kernel's parameters, by its source or by what any driver has said of them.
    pub fn params(&self, kernel: &Kernel) -> Rc<[TypedParam]> {
        let device = kernel.build.as_ref().and_then(|build| build.devices.first());
        let known = device.map(|&id| self.inspector.params(self.trace, kernel, &self.devices[id]));
        known.filter(|params| !params.is_empty()).unwrap_or_else(|| {
            let indices = 0..kernel.arguments.len() as u64;
            indices.map_while(|index| self.param(kernel, index).map(TypedParam::new)).collect()
        })
    }

    /// The name of the argument that a writer writes through.
    pub fn argument_name(&self, writer: &Writer) -> Option<String> {
        let (launch, index) = writer.argument()?;
        let name = match self.param(&launch.kernel, index) {
            Some(param) => param.name.clone(),
            None => self.params(&launch.kernel).get(index as usize)?.info.name.clone(),
        };
        (!name.is_empty()).then_some(name)
    }

    /// What the source says of a kernel.
    pub fn footprint(&self, kernel: &Kernel) -> Option<Rc<KernelFootprint>> {
        let device = &self.devices[*kernel.build.as_ref()?.devices.first()?];
        self.inspector.footprint(self.trace, kernel, device).ok()
    }

    /// By the image's format, a driver's name for the parameter's type, or the source.
    pub fn of(&self, writer: &Writer) -> Option<Type> {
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

fn channel(image: &Image) -> Option<Type> {
    let normalized = [cl::CL_UNORM_INT8, cl::CL_UNORM_INT16, cl::CL_SNORM_INT8, cl::CL_SNORM_INT16];
    let is_normalized = normalized.contains(&image.channel_type);
    Some(Type { element: Rc::new(Element::of_pixel(image)?), is_normalized })
}
