//! The physical devices of a trace, each once however many processes use it.

use std::collections::HashMap;
use std::fmt;
use std::ops::Index;
use std::rc::Rc;

use cltape_format::device::DeviceInfo;
use cltape_format::device_limits::{Limit, Limits};
use cltape_format::facts;
use derive_more::Display;
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};

use crate::driver::{Commit, Driver, Known, PrivateMemory, System, Watchdog};
use crate::profile::{PrivateReserve, Probed, Profile};

/// A device's number in its trace, from 0, in the order in which they first appear.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub struct DeviceId(usize);

impl DeviceId {
    pub fn number(self) -> usize {
        self.0
    }
}

/// A device as one process was told of it, or a profile in its place. Environment variables can
/// change its limits.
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
    pub limits: Limits,
    pub system: System,
    pub watchdog: Option<&'static Known<Watchdog>>,
    /// Whether its kernels run unchecked in the program's own memory.
    pub runs_in_process: bool,
    probed: Probed,
    /// The device that ran the program, where this is a profile.
    replaces: Option<Rc<Device>>,
}

/// `device 1 (Tesla T4)`, by the number that `cltape info` gives it.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, name) = (self.id, self.info.name());
        match &self.info.emulated {
            _ if self.is_profile() => write!(f, "the profile's device ({name})"),
            Some(emulated) => write!(f, "device {id} ({name}, emulating {})", emulated.profile),
            None => write!(f, "device {id} ({name})"),
        }
    }
}

impl Device {
    fn new(id: DeviceId, identity: &str, host: &str, info: &DeviceInfo, system: System) -> Self {
        let driver = Driver::of(info);
        let applies = |watchdog: &&Known<Watchdog>| {
            let switch = watchdog.switch.as_ref().and_then(|property| info.number(property));
            switch.map_or(watchdog.system == system, |is_on| is_on != 0)
        };
        Self {
            id,
            identity: identity.to_owned(),
            host: host.to_owned(),
            info: info.clone(),
            driver,
            memory: info.global_memory().filter(|&bytes| bytes > 0),
            max_allocation: info.max_allocation().filter(|&bytes| bytes > 0),
            limits: Limits::of(info),
            system,
            watchdog: driver.watchdogs.iter().find(applies),
            // Oclgrind claims every type, and checks every access.
            runs_in_process: info.is_of_type(CL_DEVICE_TYPE_CPU)
                && !info.is_of_type(CL_DEVICE_TYPE_GPU),
            probed: Probed::default(),
            replaces: None,
        }
    }

    fn replaced_by(self, profile: &Profile) -> Self {
        // No query names the system, but only Windows has Direct3D to share memory with.
        let extensions = profile.info.text("CL_DEVICE_EXTENSIONS").unwrap_or_default();
        let is_windows = extensions.contains("_d3d1") || extensions.contains("_dx9_");
        let system = if is_windows { System::Windows } else { System::Linux };
        let device = Self::new(self.id, &self.identity, &self.host, &profile.info, system);
        Self { probed: profile.probed.clone(), replaces: Some(Rc::new(self)), ..device }
    }

    /// Whether it only stands in for the recorded device, so that a call's success proves nothing.
    pub fn is_profile(&self) -> bool {
        self.replaces.is_some()
    }

    /// The device that ran the program.
    pub fn recorded(&self) -> &Self {
        self.replaces.as_deref().unwrap_or(self)
    }

    pub fn commit(&self) -> Commit {
        self.probed.commit.unwrap_or(self.driver.commit())
    }

    /// What its driver does with more memory than it has, to follow the driver's name.
    pub fn when_full(&self) -> Option<&'static str> {
        let mut habits = self.driver.when_full.iter();
        habits.find(|habit| habit.system.is_none_or(|on| on == self.system)).map(|h| &*h.does)
    }

    /// Whether one allocation of this size is more than the device promises.
    pub fn is_too_large(&self, size: u64) -> bool {
        self.max_allocation.is_some() && self.limits.check(Limit::Allocation, size).is_err()
    }

    /// Whether these memory flags ask the driver to waive its maximum.
    pub fn is_maximum_lifted_by(&self, flags: u64) -> bool {
        flags & self.driver.lifting_flags() != 0
    }

    /// Whether its figure for a kernel's local memory is twice the true one.
    pub fn doubles_local_memory(&self) -> bool {
        let version = self.info.text("CL_DRIVER_VERSION").unwrap_or_default();
        self.driver.doubles_local_memory.iter().any(|start| version.starts_with(start))
    }

    /// Whether the size alone explains a refusal, however much memory is free.
    pub fn refuses(&self, size: u64) -> bool {
        let fits = self.memory.is_some_and(|memory| size <= memory);
        self.is_too_large(size) && !(*self.driver.waives_max_allocation && fits)
    }

    /// Whether the other is a second device of the same kind in the same machine.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|device| &device.recorded().info);
        self.identity != other.identity
            && self.host == other.host
            && own.platform_name() == others.platform_name()
            && own.name() == others.name()
    }

    /// The memory that the driver takes for a context.
    pub fn context_reserve(&self) -> u64 {
        let modelled = self.driver.context_reserve.saturating_mul(self.compute_units());
        self.probed.context_reserve.unwrap_or(modelled)
    }

    /// What a launch reserves for private memory, where the driver does so.
    pub fn private_cost(&self) -> Option<PrivateReserve> {
        self.probed.private_reserve.or_else(|| match *self.driver.private_memory {
            PrivateMemory::Reserved { included, .. } => {
                let threads = self.compute_units().saturating_mul(self.threads_per_unit());
                Some(PrivateReserve { included, threads })
            }
            _ => None,
        })
    }

    /// The memory that the driver takes to launch a kernel with so much for each work-item.
    pub fn private_reserve(&self, bytes: u64) -> u64 {
        let can_run = self.private_limit().is_none_or(|limit| bytes <= limit);
        let cost = self.private_cost().filter(|_| can_run);
        cost.map_or(0, |cost| bytes.saturating_sub(cost.included).saturating_mul(cost.threads))
    }

    /// The most private memory that one work-item can have, whatever the launch.
    pub fn private_limit(&self) -> Option<u64> {
        let refusal = self.probed.private_array.as_ref().and_then(|most| most.refusal.as_ref());
        refusal.map(|refusal| refusal.bytes.saturating_sub(1)).or(self.modelled_private_limit())
    }

    fn modelled_private_limit(&self) -> Option<u64> {
        match *self.driver.private_memory {
            PrivateMemory::Reserved { limit, .. } => Some(limit),
            PrivateMemory::Scratch(ref limits) => {
                let own = limits.iter().find(|it| self.generation() <= Some(it.last_generation))?;
                let width = self.info.number("CL_DEVICE_WAVEFRONT_WIDTH_AMD");
                Some(if width == Some(64) { own.wave64 } else { own.wave32 })
            }
            PrivateMemory::GroupStack { .. } | PrivateMemory::Unknown => None,
        }
    }

    /// NVIDIA's major compute capability. AMD names a device `gfx`, its generation, and two more
    /// characters.
    pub fn generation(&self) -> Option<u64> {
        self.info.number("CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV").or_else(|| {
            let model = self.info.name().strip_prefix("gfx")?.split(':').next()?;
            model.get(..model.len().checked_sub(2)?)?.parse().ok()
        })
    }

    fn compute_units(&self) -> u64 {
        self.info.number("CL_DEVICE_MAX_COMPUTE_UNITS").unwrap_or(0)
    }

    /// An unknown compute capability gets the fewest that any has.
    fn threads_per_unit(&self) -> u64 {
        let table = &*self.driver.resident_threads;
        let listed = self.generation().and_then(|major| {
            let minor = self.info.number("CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV");
            let exact = minor.and_then(|minor| table.get(&format!("{major}.{minor}")));
            exact.or(table.get(&major.to_string()))
        });
        listed.or(table.values().min()).copied().unwrap_or(0)
    }
}

/// Each device as the first process to see it was told.
#[derive(Debug, Default)]
pub struct Devices {
    list: Vec<Device>,
    by_identity: HashMap<String, DeviceId>,
    /// It takes the place of each of them.
    pub(crate) profile: Option<Profile>,
}

impl Devices {
    pub(crate) fn add(&mut self, process: &facts::Process, info: &DeviceInfo) -> Device {
        let (identity, unused) = (info.identity(&process.host), DeviceId(self.list.len()));
        let id = *self.by_identity.entry(identity.clone()).or_insert(unused);
        let is_windows = process.system.starts_with("windows");
        let system = if is_windows { System::Windows } else { System::Linux };
        let mut device = Device::new(id, &identity, &process.host, info, system);
        if let Some(profile) = &self.profile {
            device = device.replaced_by(profile);
        }
        if id == unused {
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
