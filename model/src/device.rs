//! The physical devices of a trace, each once however many processes use it.

use std::collections::HashMap;
use std::fmt;
use std::ops::Index;

use cltape_format::device::DeviceInfo;

use crate::driver::{Driver, PrivateMemory};

/// A device's number in its trace, from 0, in the order in which they first appear.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(usize);

impl DeviceId {
    pub fn number(self) -> usize {
        self.0
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

/// A device as one process was told of it. Environment variables can change its limits.
#[derive(Debug, Clone)]
pub struct Device {
    pub id: DeviceId,
    /// The same for this device in other traces of its machine.
    pub identity: String,
    pub host: String,
    pub info: DeviceInfo,
    pub driver: &'static Driver,
    /// In bytes; `None` where the driver did not say.
    pub memory: Option<u64>,
    pub max_allocation: Option<u64>,
}

impl Device {
    /// Whether one allocation of this size is more than the device promises.
    pub fn is_too_large(&self, size: u64) -> bool {
        self.max_allocation.is_some_and(|limit| size > limit)
    }

    /// Whether the size alone explains a refusal, however much memory is free.
    pub fn refuses(&self, size: u64) -> bool {
        let fits = self.memory.is_some_and(|memory| size <= memory);
        self.is_too_large(size) && !(self.driver.waives_max_allocation && fits)
    }

    /// Whether the other is a second device of the same kind in the same machine.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        self.identity != other.identity
            && self.host == other.host
            && self.info.platform_name() == other.info.platform_name()
            && self.info.name() == other.info.name()
    }

    /// The memory that the driver takes for a context.
    pub fn context_reserve(&self) -> u64 {
        self.driver.context_reserve.saturating_mul(self.compute_units())
    }

    /// The memory that the driver takes to launch a kernel with so much for each work-item.
    pub fn private_reserve(&self, bytes: u64) -> u64 {
        match self.driver.private_memory {
            PrivateMemory::Reserved { included, limit } if bytes <= limit => {
                let threads = self.compute_units().saturating_mul(self.threads_per_unit());
                bytes.saturating_sub(included).saturating_mul(threads)
            }
            _ => 0,
        }
    }

    /// The most private memory that one work-item can have, whatever the launch.
    pub fn private_limit(&self) -> Option<u64> {
        match self.driver.private_memory {
            PrivateMemory::Reserved { limit, .. } => Some(limit),
            PrivateMemory::Scratch { .. } if self.is_after_gfx10() => None,
            PrivateMemory::Scratch { wave32, wave64 } => {
                let width = self.info.number("CL_DEVICE_WAVEFRONT_WIDTH_AMD");
                Some(if width == Some(64) { wave64 } else { wave32 })
            }
            PrivateMemory::GroupStack { .. } | PrivateMemory::Unknown => None,
        }
    }

    fn compute_units(&self) -> u64 {
        self.info.number("CL_DEVICE_MAX_COMPUTE_UNITS").unwrap_or(0)
    }

    /// By NVIDIA's compute capability. An unknown one gets the fewest that any has.
    fn threads_per_unit(&self) -> u64 {
        let part = |part| self.info.number(&format!("CL_DEVICE_COMPUTE_CAPABILITY_{part}_NV"));
        match part("MAJOR").zip(part("MINOR")) {
            Some((3..=6 | 9 | 10, _) | (7, 0..=2) | (8, 0)) => 2048,
            Some((2 | 8 | 12, _)) => 1536,
            _ => 1024,
        }
    }

    /// AMD names a device `gfx`, its generation, and two more characters.
    fn is_after_gfx10(&self) -> bool {
        let model = self.info.name().strip_prefix("gfx").and_then(|rest| rest.split(':').next());
        model.is_some_and(|model| model.len() > 3 && model >= "11")
    }
}

/// Each device as the first process to see it was told.
#[derive(Debug, Default)]
pub struct Devices {
    list: Vec<Device>,
    by_identity: HashMap<String, DeviceId>,
}

impl Devices {
    pub(crate) fn add(&mut self, host: &str, info: &DeviceInfo) -> Device {
        let (identity, unused) = (info.identity(host), DeviceId(self.list.len()));
        let device = Device {
            id: *self.by_identity.entry(identity.clone()).or_insert(unused),
            identity,
            host: host.to_owned(),
            info: info.clone(),
            driver: Driver::of(info),
            memory: info.global_memory().filter(|&bytes| bytes > 0),
            max_allocation: info.max_allocation().filter(|&bytes| bytes > 0),
        };
        if device.id == unused {
            self.list.push(device.clone());
        }
        device
    }

    pub fn iter(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        self.list.iter().enumerate().map(|(index, device)| (DeviceId(index), device))
    }
}

impl Index<DeviceId> for Devices {
    type Output = Device;

    fn index(&self, id: DeviceId) -> &Device {
        &self.list[id.0]
    }
}
