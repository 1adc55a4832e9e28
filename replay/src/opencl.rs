//! This machine's OpenCL, loaded at run time so that cltape also starts where there is none.

use std::error::Error as _;
use std::ffi::CString;

use cltape_format::api::abi::{DISPATCH_SLOTS, EntryPoint, word};
use cltape_format::api::{Function, Origin, Version};
use cltape_format::device::{DeviceInfo, command_buffer_revision};
use cltape_format::query::{Driver, enumerate};
use libloading::Library;
use opencl_sys::CL_DEVICE_TYPE_ALL;

use crate::{Error, sys};

#[derive(Debug)]
pub struct OpenCl {
    slots: [Option<EntryPoint>; DISPATCH_SLOTS],
    pub(crate) platforms: Vec<u64>,
    devices: Vec<Device>,
}

#[derive(Debug, Clone)]
pub struct Device {
    pub info: DeviceInfo,
    /// Its `cl_device_id`.
    pub handle: u64,
}

impl Device {
    /// `PLATFORM:INDEX`, by which the command line names it.
    pub fn id(&self) -> String {
        format!("{}:{}", self.info.platform_index, self.info.index)
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} {} ({})", self.id(), self.info.name(), self.info.platform_name())
    }
}

/// A whole OpenCL that a command such as `oclgrind` has put into this process. Any program would get
/// it, and the system's drivers can crash beside it.
fn preloaded() -> Option<Library> {
    let process = sys::own_symbols()?;
    let mut oldest = Function::ALL.iter().filter(|function| function.spec().origin == Origin::V1_0);
    // SAFETY: only the addresses are taken.
    let is_whole = oldest.all(|function| unsafe { process.get::<usize>(function.name()) }.is_ok());
    is_whole.then_some(process)
}

impl OpenCl {
    /// Fails unless there is at least one device.
    pub fn load() -> Result<Self, Error> {
        let library = match std::env::var_os(cltape_settings::LOADER) {
            // SAFETY: the user has named it as an OpenCL loader.
            Some(path) if !path.is_empty() => unsafe { Library::new(path) },
            // SAFETY: it is the system's OpenCL loader.
            _ => preloaded()
                .map_or_else(|| unsafe { Library::new(cltape_system::OPENCL_LOADER) }, Ok),
        };
        let library = library
            .map_err(|error| Error::NoLoader(error.source().unwrap_or(&error).to_string()))?;
        let opencl = Self::of(library);
        if opencl.devices.is_empty() { Err(Error::NoDevice) } else { Ok(opencl) }
    }

    /// What a loader offers, which may be nothing.
    pub fn of(library: Library) -> Self {
        let mut opencl = Self { slots: [None; _], platforms: Vec::new(), devices: Vec::new() };
        for function in Function::ALL {
            if let Some(slot) = function.dispatch_slot() {
                // SAFETY: only the address is taken.
                let symbol = unsafe { library.get::<usize>(function.name()) };
                opencl.slots[slot] = symbol.ok().and_then(|address| EntryPoint::new(*address));
            }
        }
        // Drivers run threads of their own, and do not survive being unloaded.
        std::mem::forget(library);
        // SAFETY: each handle is one that the loader has just listed.
        unsafe {
            opencl.platforms = enumerate(&opencl, Function::clGetPlatformIDs, &[]);
            let handles = opencl.platforms.iter().flat_map(|&platform| {
                enumerate(&opencl, Function::clGetDeviceIDs, &[platform, CL_DEVICE_TYPE_ALL])
            });
            let devices =
                handles.map(|handle| Device { info: DeviceInfo::ask(&opencl, handle), handle });
            opencl.devices = devices.collect();
        }
        opencl
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub(crate) fn platform_of(&self, device: &Device) -> u64 {
        self.platforms.get(device.info.platform_index as usize).copied().unwrap_or(0)
    }

    /// The function as `device`'s driver has it, which may be another row of the same name.
    /// A loader calls a driver's slot unchecked, so the driver's version decides.
    pub(crate) fn find(
        &self,
        function: Function,
        device: &Device,
    ) -> Option<(Function, EntryPoint)> {
        let (spec, platform) = (function.spec(), self.platform_of(device));
        let version = device.info.platform_version().unwrap_or(Version(1, 0));
        if let Some(slot) = function.dispatch_slot() {
            let has_it = match spec.origin.extension {
                Some(extension) => device.info.has_extension(extension),
                None => version >= spec.origin.symbol_version,
            };
            return Some((function, self.slots[slot].filter(|_| has_it)?));
        }
        let name = CString::new(spec.name).ok()?;
        // SAFETY: the platform is one that the loader has listed.
        unsafe {
            let function = Function::named(spec.name, || command_buffer_revision(self, platform))?;
            let lookup = Function::clGetExtensionFunctionAddressForPlatform;
            self.find(lookup, device)?;
            let address = self.call(lookup, &[platform, word(name.as_ptr())])?;
            Some((function, EntryPoint::new(address as usize)?))
        }
    }
}

impl Driver for OpenCl {
    unsafe fn call(&self, function: Function, words: &[u64]) -> Option<u64> {
        let entry = self.slots[function.dispatch_slot()?]?;
        // SAFETY: the entry point is this function's, and the caller vouches for the words.
        Some(unsafe { function.invoke(entry, words) })
    }
}
