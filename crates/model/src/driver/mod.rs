//! How each family of drivers behaves. The facts are data, in `crates/model/drivers`.

mod known;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use cltape_format::device::Commit;
use cltape_format::device::DeviceInfo;
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
use serde::Deserialize;

pub use known::{Basis, Known};

const FILES: &[&str] = &[
    include_str!("../../drivers/nvidia.toml"),
    include_str!("../../drivers/amd.toml"),
    include_str!("../../drivers/intel-gpu.toml"),
    include_str!("../../drivers/mali.toml"),
    include_str!("../../drivers/adreno.toml"),
    include_str!("../../drivers/pocl.toml"),
    include_str!("../../drivers/intel-cpu.toml"),
    include_str!("../../drivers/rusticl.toml"),
    include_str!("../../drivers/oclgrind.toml"),
];

/// Each default assumes the least memory in use, so that no finding rests on a guess.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Driver {
    /// Fit for the middle of a sentence.
    pub name: String,
    /// The starts of its platforms' names.
    pub platforms: Vec<String>,
    /// The type of device that the facts hold for; `None` for all.
    pub devices: Option<DeviceType>,
    commit: Option<Known<Commit>>,
    /// Whether a buffer keeps its room on one device after another device has written it.
    pub keeps_stale_copies: Known<bool>,
    pub when_full: Vec<Known<WhenFull>>,
    /// Whether an allocation above the stated maximum works while memory is free.
    pub waives_max_allocation: Known<bool>,
    /// The bytes that a context with a queue takes, for each compute unit.
    pub context_reserve: Known<u64>,
    pub private_memory: Known<PrivateMemory>,
    /// For each compute unit, by compute capability: `MAJOR.MINOR`, or else `MAJOR`.
    pub resident_threads: Known<BTreeMap<String, u64>>,
    /// Whether a small `CL_KERNEL_PRIVATE_MEM_SIZE` can be believed.
    pub reports_private_memory: Known<bool>,
    /// The starts of the driver versions whose `CL_KERNEL_LOCAL_MEM_SIZE` counts variables twice.
    pub doubles_local_memory: Known<Vec<String>>,
    /// How far `reqd_work_group_size` raises the stated group size.
    pub required_group_size: Known<Option<u64>>,
    /// Whether a build fails if any of its kernels has too much local or private memory.
    pub refuses_at_build: Known<bool>,
    /// The features that it takes without listing them, by the names that findings give them.
    pub takes_unlisted: Known<Vec<String>>,
    pub address_limits: Vec<Known<AddressLimit>>,
    pub watchdogs: Vec<Known<Watchdog>>,
    pub variables: Vec<Known<DriverVariable>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceType {
    Cpu,
    Gpu,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum System {
    Linux,
    Windows,
}

/// What a driver does with more memory than the device has.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WhenFull {
    /// `None` for any.
    pub system: Option<System>,
    /// To follow the driver's name.
    pub does: String,
}

/// Where work-items keep what does not fit their registers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PrivateMemory {
    #[default]
    Unknown,
    /// A whole work-group shares one thread's stack.
    GroupStack { bytes: u64 },
    /// Beyond the `included` bytes, a launch reserves device memory for every thread that could
    /// be resident.
    Reserved { included: u64, limit: u64 },
    /// A scratch area, with its limits from the oldest generation on.
    Scratch(Vec<ScratchLimit>),
}

/// The scratch of one work-item, by the wavefront's width.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScratchLimit {
    pub last_generation: u64,
    pub wave32: u64,
    pub wave64: u64,
}

/// A size beyond which the driver breaks, though it states no such limit.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddressLimit {
    pub of: Addressed,
    pub most: u64,
    /// What happens beyond it, to follow the driver's name.
    pub beyond: String,
    /// The memory flag and the build option that lift it together.
    pub flag: Option<u64>,
    pub option: Option<String>,
    /// The newest generation of device that it is known of.
    pub last_generation: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Addressed {
    /// A buffer that a kernel is given.
    Buffer,
    Fill,
}

/// What resets a device whose launch takes too long.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watchdog {
    pub name: String,
    pub system: System,
    /// A property that says whether it applies, and overrules `system` where a device has it.
    pub switch: Option<String>,
    pub seconds: u64,
    /// Whether a launch's time runs from its submission, and so while it waits behind others.
    #[serde(default)]
    pub counts_backlog: bool,
    /// Where the time can be raised.
    pub setting: Option<String>,
}

/// An environment variable that people set to get more memory.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriverVariable {
    pub name: String,
    /// To follow its name.
    pub effect: String,
    /// Whether it can raise the largest allocation.
    #[serde(default)]
    pub caps_allocation: bool,
}

impl Driver {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Driver>> = LazyLock::new(|| {
            FILES.iter().map(|file| toml::from_str(file).expect("a test reads each file")).collect()
        });
        &ALL
    }

    pub fn of(info: &DeviceInfo) -> &'static Self {
        static UNKNOWN: LazyLock<Driver> =
            LazyLock::new(|| Driver { name: "this driver".into(), ..Driver::default() });
        static EMULATIONS: LazyLock<[Driver; 2]> =
            LazyLock::new(|| [Commit::AtFirstUse, Commit::AtCreation].map(Driver::emulation));
        let found = match &info.emulated {
            Some(emulated) => EMULATIONS.iter().find(|driver| driver.commit() == emulated.commit),
            None => Self::all().iter().find(|driver| driver.serves(info)),
        };
        found.unwrap_or(&UNKNOWN)
    }

    /// The driver that reads this variable, with what it does there.
    pub fn reading(name: &str) -> Option<(&'static Self, &'static DriverVariable)> {
        Self::all().iter().find_map(|driver| {
            Some((driver, &**driver.variables.iter().find(|variable| variable.name == name)?))
        })
    }

    pub fn commit(&self) -> Commit {
        self.commit.as_deref().copied().unwrap_or(Commit::AtFirstUse)
    }

    pub fn commit_basis(&self) -> &Basis {
        self.commit.as_ref().map_or(&Basis::Unknown, |commit| &commit.basis)
    }

    /// The memory flags that ask it to waive its largest allocation.
    pub fn lifting_flags(&self) -> u64 {
        self.address_limits.iter().filter_map(|limit| limit.flag).fold(0, |all, flag| all | flag)
    }

    fn serves(&self, info: &DeviceInfo) -> bool {
        let has_type = match self.devices {
            Some(DeviceType::Cpu) => info.is_of_type(CL_DEVICE_TYPE_CPU),
            // A pasted excerpt may lack the type, and people paste those of their cards.
            Some(DeviceType::Gpu) => {
                info.is_of_type(CL_DEVICE_TYPE_GPU) || info.number("CL_DEVICE_TYPE").is_none()
            }
            None => true,
        };
        has_type && self.platforms.iter().any(|start| info.platform_name().starts_with(start))
    }

    /// `--emulate` stands in front of the real driver, and reserves nothing for itself.
    fn emulation(commit: Commit) -> Self {
        fn own<T>(value: T) -> Known<T> {
            Known { value, basis: Basis::Source("cltape".into()) }
        }
        Self {
            name: "cltape's emulation".into(),
            commit: Some(own(commit)),
            keeps_stale_copies: own(true),
            when_full: vec![own(WhenFull { system: None, does: "always refuses".into() })],
            ..Self::default()
        }
    }
}
