//! Whether a kernel's results can depend on its local size, with each program read once.

use std::cell::RefCell;
use std::collections::HashMap;

use cltape_format::device::DeviceInfo;
use cltape_format::read::Trace;
use cltape_model::{Device, Kernel};

use crate::footprint::groups::GroupUses;
use crate::inspector::MAX_TEXT;
use crate::{Compiler, DeviceMacros, Inspector, Target, Unit};

/// The units of a program, each with the macros of the device that builds it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct DeviceProgram {
    pub units: Vec<Unit>,
    pub macros: Vec<DeviceMacros>,
}

impl DeviceProgram {
    /// All of a kernel's code, with the macros that are expected of a device.
    pub fn of(trace: &Trace, kernel: &Kernel, device: &DeviceInfo) -> Result<Self, String> {
        const MISSING: &str = "the trace does not hold all of its source";
        let Some((sources, true)) = kernel.build.as_ref().map(|build| build.sources()) else {
            return Err(MISSING.into());
        };
        let (mut program, mut size) = (Self::default(), 0);
        for (build, source) in sources {
            let unit = Unit::recorded(trace, build, source).map_err(|_| MISSING)?;
            size += unit.size() as u64;
            if size > MAX_TEXT {
                return Err("its source is too large to read".into());
            }
            program.macros.push(unit.expected_macros(device));
            program.units.push(unit);
        }
        Ok(program)
    }
}

pub struct LocalSizes {
    inspector: Inspector,
    programs: RefCell<HashMap<DeviceProgram, Result<GroupUses, String>>>,
}

impl LocalSizes {
    pub fn new(compiler: &Compiler) -> Self {
        Self { inspector: Inspector::new(compiler), programs: RefCell::default() }
    }

    /// Succeeds where any local size gives the kernel the same results. The error says why that is
    /// not certain.
    pub fn may_change(
        &self,
        kernel: &str,
        program: &DeviceProgram,
        target: &Target,
    ) -> Result<(), String> {
        let mut programs = self.programs.borrow_mut();
        if !programs.contains_key(program) {
            let uses = self.inspector.guarded(|compiler| compiler.group_uses(program, target));
            programs.insert(program.clone(), uses);
        }
        match programs[program].as_ref()?.get(kernel) {
            Some(None) => Ok(()),
            Some(Some(found)) => Err(found.to_string()),
            None => Err("libclang did not find it in the source".into()),
        }
    }

    /// The same for a recorded device's kernel on a device whose macros are only expected. Returns
    /// the program that the answer holds for.
    pub fn may_change_on(
        &self,
        trace: &Trace,
        (kernel, recorded): (&Kernel, &Device),
        device: &DeviceInfo,
    ) -> Result<DeviceProgram, String> {
        let program = DeviceProgram::of(trace, kernel, device)?;
        self.may_change(&kernel.name, &program, &Target::of(recorded)).map(|()| program)
    }
}
