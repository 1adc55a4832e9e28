//! What the recorded sources say of kernels, where the driver does not.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use cltape_format::read::Trace;
use cltape_model::{Device, Kernel};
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

    /// Let go of it before asking for a [`Self::footprint`], which borrows it too.
    pub(crate) fn inspector(&self) -> RefMut<'_, Inspector> {
        self.inspector.borrow_mut()
    }

    /// Cheap enough to ask at every launch.
    pub(crate) fn footprint(&self, trace: &Trace, kernel: &Kernel, device: &Device) -> Footprint {
        let (build, name) = (kernel.build.as_deref(), &kernel.name);
        let key = (trace.started(), build.map(|build| build.call.id), Rc::clone(name));
        let read = || Ok(Rc::new(self.inspector().kernel(trace, build, device, name)?));
        self.known.borrow_mut().entry(key).or_insert_with(read).clone()
    }
}
