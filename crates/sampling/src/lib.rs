//! The memory that is really in use, as drivers and the system tell it.

mod drm;
mod log;
mod nvml;
mod sampler;

use std::sync::OnceLock;

use cltape_format::device::DeviceInfo;
use cltape_process::ResidentSet;
use opencl_sys::CL_DEVICE_TYPE_CPU;

use drm::DrmClients;
pub use nvml::nvidia_driver;
pub use sampler::Sampler;

/// The memory in use on one device, in bytes. What cannot be told is `None`.
#[derive(Debug, Clone, Copy)]
pub struct InUse {
    /// By the process that was asked about. NVML lists only those with a context, and in a
    /// container it may know them by other pids.
    pub process: Option<u64>,
    /// By all programs together.
    pub total: Option<u64>,
    pub free: Option<u64>,
}

/// NVIDIA's cards. The first look can take seconds.
static GPUS: OnceLock<Vec<nvml::Gpu>> = OnceLock::new();

/// What is in use on a device now. For a CPU that is the process's resident set.
pub fn in_use(pid: u32, device: &DeviceInfo) -> Option<InUse> {
    let of_process = |bytes| InUse { process: Some(bytes), total: None, free: None };
    if device.is_of_type(CL_DEVICE_TYPE_CPU) {
        return ResidentSet::of(pid).map(|resident| of_process(resident.now));
    }
    if let Some(gpu) = GPUS.get_or_init(nvml::gpus).iter().find(|gpu| gpu.card.describes(device)) {
        let own = gpu.processes().and_then(|mut processes| processes.remove(&pid));
        let (total, free) = gpu.memory().map(|memory| (memory.used, memory.free)).unzip();
        return Some(InUse { process: own, total, free });
    }
    let mut cards = DrmClients::default().of(pid).into_iter();
    cards.find(|(card, _)| card.describes(device)).map(|(_, bytes)| of_process(bytes))
}
