//! How each family of drivers treats memory. Beside each fact stands how it is known.

use cltape_format::device::DeviceInfo;
pub use cltape_format::emulation::Commit;
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};

#[derive(Debug)]
pub struct Driver {
    /// Fit for the start or the middle of a sentence.
    pub name: &'static str,
    pub commit: Commit,
    /// Whether a buffer keeps its room on one device after another device has written it.
    pub keeps_stale_copies: bool,
    /// What it does with more memory than the device has, to follow its name.
    pub when_full: Option<&'static str>,
    /// Whether an allocation above the stated maximum works while memory is free.
    pub waives_max_allocation: bool,
    /// The bytes that a context with a queue takes, for each compute unit.
    pub context_reserve: u64,
    pub private_memory: PrivateMemory,
    /// Whether a small `CL_KERNEL_PRIVATE_MEM_SIZE` can be believed.
    pub reports_private_memory: bool,
    pub variables: &'static [Variable],
}

/// Where work-items keep what does not fit their registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PrivateMemory {
    Unknown,
    /// A whole work-group shares one thread's stack.
    GroupStack {
        bytes: u64,
    },
    /// Beyond the `included` bytes, a launch reserves device memory for every thread that could
    /// be resident.
    Reserved {
        included: u64,
        limit: u64,
    },
    /// A scratch area, whose limit for one work-item depends on the wavefront's width.
    Scratch {
        wave32: u64,
        wave64: u64,
    },
}

/// An environment variable that people set to get more memory.
#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    /// To follow its name.
    pub effect: &'static str,
}

/// It assumes the least memory in use, so that no finding rests on a guess.
const UNKNOWN: Driver = Driver {
    name: "this driver",
    commit: Commit::AtFirstUse,
    keeps_stale_copies: false,
    when_full: None,
    waives_max_allocation: false,
    context_reserve: 0,
    private_memory: PrivateMemory::Unknown,
    reports_private_memory: false,
    variables: &[],
};

const POCL: Driver = Driver {
    name: "PoCL",
    // Read in its source, as is the time of commitment.
    keeps_stale_copies: true,
    // Measured on 3.1.
    when_full: Some("does not enforce the size that it reports, and takes more host memory"),
    // Measured on 3.1, with and without barriers: 127 work-items of 64 KiB run and 128 crash.
    // The stack follows `ulimit -s`, and this is the usual value.
    private_memory: PrivateMemory::GroupStack { bytes: 8 << 20 },
    variables: &[Variable {
        name: "POCL_MEMORY_LIMIT",
        effect: "caps the device's memory in GiB, and with it the largest allocation",
    }],
    ..UNKNOWN
};

/// Measured on 22.3.
const RUSTICL: Driver = Driver { name: "Rusticl", reports_private_memory: true, ..UNKNOWN };

/// Measured on an H200 with driver 580.
const NVIDIA: Driver = Driver {
    name: "NVIDIA's driver",
    when_full: Some("on Linux refuses the first command that needs the memory"),
    waives_max_allocation: true,
    // 523 MiB with 132 units. That smaller cards take less in proportion is an assumption.
    context_reserve: (523 << 20) / 132,
    // The limit is from CUDA's documentation.
    private_memory: PrivateMemory::Reserved { included: 1024, limit: 512 << 10 },
    reports_private_memory: true,
    ..UNKNOWN
};

/// Read in the source of ROCm's runtime, October 2024.
const AMD: Driver = Driver {
    name: "AMD's driver",
    commit: Commit::AtCreation,
    private_memory: PrivateMemory::Scratch { wave32: 262_112, wave64: 131_056 },
    variables: &[
        Variable {
            name: "GPU_SINGLE_ALLOC_PERCENT",
            effect: "caps one allocation, at 85% of the memory by default",
        },
        Variable {
            name: "GPU_MAX_HEAP_SIZE",
            effect: "is the percentage of the board that is reported, and 100 by default",
        },
        Variable {
            name: "GPU_MAX_ALLOC_PERCENT",
            effect: "has been ignored since November 2014, in favour of GPU_SINGLE_ALLOC_PERCENT",
        },
        Variable {
            name: "GPU_FORCE_64BIT_PTR",
            effect: "lifted a cap of 3 GiB on old drivers, and is gone from current ones",
        },
        Variable { name: "GPU_USE_SYNC_OBJECTS", effect: "has nothing to do with memory" },
    ],
    ..UNKNOWN
};

/// `--emulate` stands in front of the real driver, and reserves nothing for itself.
const fn emulation(commit: Commit) -> Driver {
    Driver {
        name: "cltape's emulation",
        commit,
        keeps_stale_copies: true,
        when_full: Some("always refuses"),
        ..UNKNOWN
    }
}

/// Each family's platform, and the type of device that its facts hold for.
const FAMILIES: [(&str, u64, &Driver); 4] = [
    ("Portable Computing Language", CL_DEVICE_TYPE_CPU, &POCL),
    ("rusticl", CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU, &RUSTICL),
    ("NVIDIA CUDA", CL_DEVICE_TYPE_GPU, &NVIDIA),
    ("AMD Accelerated Parallel Processing", CL_DEVICE_TYPE_GPU, &AMD),
];

impl Driver {
    pub fn of(info: &DeviceInfo) -> &'static Self {
        match info.emulated.as_ref().map(|emulated| emulated.commit) {
            Some(Commit::AtFirstUse) => &const { emulation(Commit::AtFirstUse) },
            Some(Commit::AtCreation) => &const { emulation(Commit::AtCreation) },
            None => Self::of_platform(info),
        }
    }

    fn of_platform(info: &DeviceInfo) -> &'static Self {
        let family = FAMILIES.iter().find(|(platform, types, _)| {
            info.platform_name() == *platform && info.is_of_type(*types)
        });
        family.map_or(&UNKNOWN, |(.., driver)| driver)
    }

    /// The driver that reads this variable, with what it does there.
    pub fn reading(name: &str) -> Option<(&'static Self, &'static Variable)> {
        FAMILIES.iter().find_map(|&(.., driver)| {
            Some((driver, driver.variables.iter().find(|variable| variable.name == name)?))
        })
    }
}
