//! What a kernel's argument is an array of.

use std::collections::HashMap;
use std::rc::Rc;

use cltape_format::CallId;
use cltape_format::facts::{KernelDetails, KernelParam};
use cltape_format::image::Image;
use cltape_format::read::Trace;
use cltape_model::{Devices, Kernel, Launch};
use cltape_source::{Compiler, Element, Inspector, KernelFootprint, Scalar};
use opencl_sys as cl;

use super::writers::Writer;

/// A parameter: by the build of its kernel, the kernel's name, and its index.
pub type Parameter = (CallId, String, u64);

pub struct Types<'a> {
    trace: &'a Trace,
    devices: &'a Devices,
    inspector: Inspector,
    /// What the replaying driver says of the parameters that the recorded one did not describe.
    parameters: &'a HashMap<Parameter, KernelParam>,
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
        Self { trace, devices, inspector: Inspector::new(compiler), parameters }
    }

    fn param<'k>(&'k self, kernel: &'k Kernel, index: u64) -> Option<&'k KernelParam> {
        let replayed = || {
            self.parameters.get(&(kernel.build.as_ref()?.call.id, kernel.name.to_string(), index))
        };
        kernel.param(index).or_else(replayed)
    }

    /// False where only the replaying driver has said that the argument is read-only.
    pub fn may_write(&self, writer: &Writer) -> bool {
        let param = writer.argument().and_then(|(launch, index)| self.param(&launch.kernel, index));
        !param.is_some_and(KernelParam::only_reads)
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
    Some(Type { element: Rc::new(Element::of(scalar)), is_normalized })
}
