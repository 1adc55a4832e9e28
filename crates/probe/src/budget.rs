//! How much memory the trials may take.

use cltape_format::device::DeviceInfo;
use cltape_model::profile::BufferPlace;
use opencl_sys::CL_DEVICE_TYPE_CPU;

use crate::MIB;

/// Pinning and copying more than this takes long, and tells little.
const MOST_FROM_THE_HOST: u64 = 8 << 30;

/// The most threads that a compute unit is known to keep resident.
const THREADS_OF_A_UNIT: u64 = 2048;

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// For buffers that lie on the device alone.
    device: u64,
    /// For those that the host may have to hold as well.
    host: u64,
}

impl Budget {
    /// Half of what the device has free and a quarter of what the host has, unless `exhaust`.
    pub fn new(info: &DeviceInfo, device_free: Option<u64>, host_free: u64, exhaust: bool) -> Self {
        let is_cpu = info.is_of_type(CL_DEVICE_TYPE_CPU);
        let is_discrete = !is_cpu && info.number("CL_DEVICE_HOST_UNIFIED_MEMORY") == Some(0);
        let global = info.global_memory().unwrap_or(0);
        let (host, device) = match exhaust {
            // A driver that pages puts the excess on the host.
            true => (host_free / 4 * 3, global.saturating_add(global.min(host_free / 2))),
            // A CPU's stated size is only a setting, which costs nothing to pass.
            false if is_cpu => ((host_free / 4).min(MOST_FROM_THE_HOST), u64::MAX),
            false => {
                let free = device_free.unwrap_or(global).min(global);
                ((host_free / 4).min(MOST_FROM_THE_HOST), free / 2)
            }
        };
        let host = host.min(device);
        let whole = |bytes| bytes / MIB * MIB;
        Self { device: whole(if is_discrete { device } else { host }), host: whole(host) }
    }

    pub fn of(self, placement: BufferPlace) -> u64 {
        if placement == BufferPlace::Device { self.device } else { self.host }
    }

    /// Whether it covers a driver that reserves a private array for every possible thread.
    pub fn covers_private(self, info: &DeviceInfo, bytes: u64) -> bool {
        let units = info.number("CL_DEVICE_MAX_COMPUTE_UNITS").unwrap_or(1);
        info.is_of_type(CL_DEVICE_TYPE_CPU)
            || bytes.saturating_mul(units).saturating_mul(THREADS_OF_A_UNIT) <= self.device
    }
}

#[cfg(test)]
mod tests {
    use cltape_model::profile;

    use super::*;

    const GIB: u64 = 1 << 30;

    fn budget(card: &str, device_free: Option<u64>, host_free: u64, exhaust: bool) -> [u64; 2] {
        let info = profile::read(card.as_ref()).unwrap().info;
        let budget = Budget::new(&info, device_free, host_free, exhaust);
        [BufferPlace::Device, BufferPlace::AllocHostPtr].map(|placement| budget.of(placement))
    }

    #[test]
    fn only_exhaust_goes_beyond_free_memory() {
        assert_eq!(budget("h200", Some(12 * GIB), 4 * GIB, false), [6 * GIB, GIB]);
        assert_eq!(budget("h200", Some(2 * GIB), 100 * GIB, false), [GIB, GIB]);
        assert_eq!(budget("iris-xe", None, 4 * GIB, false), [GIB, GIB]);
        assert_eq!(budget("trinity", None, 100 * GIB, false), [256 * MIB, 256 * MIB]);
        assert!(budget("h200", Some(12 * GIB), 4 * GIB, true)[0] > 140 * GIB);
    }
}
