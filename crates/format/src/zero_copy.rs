//! Whether a device works right in a `host_ptr`, or in memory that is mapped.
//!
//! The specification promises neither. Where it does, programs skip their transfers.

use opencl_sys::CL_DEVICE_TYPE_CPU;

use crate::device::DeviceInfo;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ZeroCopy {
    #[default]
    No,
    /// It depends on the driver, and on the memory's size and alignment.
    Perhaps,
    Yes,
}

impl ZeroCopy {
    /// From `CL_DEVICE_TYPE` and `CL_DEVICE_HOST_UNIFIED_MEMORY`.
    pub fn new(device_type: Option<u64>, unified: Option<u64>) -> Self {
        let is_cpu = device_type.is_some_and(|bits| bits & CL_DEVICE_TYPE_CPU != 0);
        match (is_cpu, unified.is_some_and(|unified| unified != 0)) {
            (true, true) => Self::Yes,
            (false, false) => Self::No,
            _ => Self::Perhaps,
        }
    }

    pub fn of(device: &DeviceInfo) -> Self {
        Self::new(device.number("CL_DEVICE_TYPE"), device.number("CL_DEVICE_HOST_UNIFIED_MEMORY"))
    }

    /// Any driver may keep an image in a layout of its own.
    pub fn for_image(self) -> Self {
        self.min(Self::Perhaps)
    }
}
