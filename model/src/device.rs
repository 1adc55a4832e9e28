//! The physical devices of a trace, each once however many processes use it.

use std::collections::HashMap;
use std::fmt;
use std::ops::Index;

use cltape_format::device::DeviceInfo;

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

#[derive(Debug, Clone)]
pub struct Device {
    /// The same for this device in other traces of its machine.
    pub identity: String,
    /// As the first process to see it was told.
    pub info: DeviceInfo,
}

#[derive(Debug, Default)]
pub struct Devices {
    list: Vec<Device>,
    by_identity: HashMap<String, DeviceId>,
}

impl Devices {
    pub(crate) fn add(&mut self, host: &str, info: &DeviceInfo) -> DeviceId {
        *self.by_identity.entry(info.identity(host)).or_insert_with_key(|identity| {
            self.list.push(Device { identity: identity.clone(), info: info.clone() });
            DeviceId(self.list.len() - 1)
        })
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
