//! What the recorded sources say of kernels, where the driver does not.

use std::cell::RefCell;
use std::rc::Rc;

use cltape_format::facts::KernelParam;
use cltape_format::read::Trace;
use cltape_model::{Build, Device, Kernel, TypedParam};
use cltape_source::{Compiler, Inspector, KernelFootprint, KernelKey};
use rustc_hash::FxHashMap;

/// A kernel as its source has it, or why that could not be read.
pub(crate) type Footprint = Result<Rc<KernelFootprint>, Rc<str>>;

/// Each distinct build is read once, however many rules and analyses ask.
pub struct Sources {
    inspector: RefCell<Inspector>,
    known: RefCell<FxHashMap<KernelKey, Footprint>>,
}

impl Sources {
    /// The compiler is started only where a source must be read.
    pub fn new(compiler: &Compiler) -> Self {
        Self { inspector: Inspector::new(compiler).into(), known: RefCell::default() }
    }

    pub(crate) fn kernels(
        &self,
        trace: &Trace,
        build: Option<&Build>,
        device: &Device,
    ) -> Result<Rc<[KernelFootprint]>, String> {
        self.inspector.borrow_mut().kernels(trace, build, device)
    }

    /// Cheap enough to ask at every launch.
    pub(crate) fn footprint(&self, trace: &Trace, kernel: &Kernel, device: &Device) -> Footprint {
        self.named(trace, kernel.build.as_deref(), device, &kernel.name)
    }

    /// The same for a kernel whose object is gone.
    pub(crate) fn named(
        &self,
        trace: &Trace,
        build: Option<&Build>,
        device: &Device,
        name: &Rc<str>,
    ) -> Footprint {
        let key = (trace.started(), build.map(|build| build.call.id), Rc::clone(name));
        let read = || Ok(Rc::new(self.inspector.borrow_mut().kernel(trace, build, device, name)?));
        self.known.borrow_mut().entry(key).or_insert_with(read).clone()
    }

    pub(crate) fn params(
        &self,
        trace: &Trace,
        kernel: &Kernel,
        device: &Device,
    ) -> Rc<[TypedParam]> {
        self.inspector.borrow_mut().params(trace, kernel, device)
    }

    /// Looks at a kernel's parameters, as the driver or else the source describes them.
    pub(crate) fn with_params<T>(
        &self,
        trace: &Trace,
        kernel: &Kernel,
        device: &Device,
        look: impl FnOnce(&[KernelParam]) -> T,
    ) -> Result<T, Rc<str>> {
        match kernel.params() {
            Some(params) => Ok(look(params)),
            None => Ok(look(&self.footprint(trace, kernel, device)?.params)),
        }
    }
}
