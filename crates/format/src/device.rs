//! What a driver says about a device.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt;

use opencl_sys as cl;
use serde::{Deserialize, Serialize};

use crate::api::{Function, Version};
use crate::query::{self, Driver, Query};

/// A device with its platform, as the shim records it and `cltape devices` lists it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceInfo {
    /// The platform's place in the loader's list.
    pub platform_index: u32,
    /// The device's place in its platform's list.
    pub index: u32,
    /// The answers by the names of their queries. One that the driver refused is absent.
    pub properties: BTreeMap<String, Property>,
    /// Present where the limits and features among those are a profile's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emulated: Option<Emulated>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Property {
    Number(u64),
    Text(String),
    Numbers(Vec<u64>),
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
            Self::Numbers(numbers) => write!(f, "{numbers:?}"),
        }
    }
}

type AskProperty = fn(&Query<'_>, u32) -> Option<Property>;

const NUMBER: AskProperty = |query, param| query.number(param).map(Property::Number);
const TEXT: AskProperty = |query, param| Some(Property::Text(query.text(param)?.trim().to_owned()));
const SIZES: AskProperty = |query, param| query.words(param).map(Property::Numbers);
const HEX: AskProperty = |query, param| Some(Property::Text(crate::hex(&query.bytes(param)?)));
/// Only the last three of its 24 bytes mean anything: bus, device and function.
const TOPOLOGY: AskProperty = |query, param| {
    Some(Property::Numbers(query.bytes(param)?.get(21..24)?.iter().map(|&n| n.into()).collect()))
};
const NAMES: AskProperty = |query, param| {
    let names: Vec<_> =
        name_versions(&query.bytes(param)?).map(|(name, _)| name.to_owned()).collect();
    Some(Property::Text(names.join(" ")))
};
const VERSIONS: AskProperty = |query, param| {
    let text = |packed| Version::from_packed(packed).to_string();
    let versions: Vec<_> = name_versions(&query.bytes(param)?).map(|it| text(it.1)).collect();
    Some(Property::Text(versions.join(" ")))
};

/// The names in an array of `cl_name_version`, each with its `cl_version`.
pub fn name_versions(bytes: &[u8]) -> impl Iterator<Item = (&str, u32)> {
    bytes.chunks_exact(size_of::<cl::cl_name_version>()).map(|entry| {
        let (version, name) = entry.split_first_chunk().expect("an entry starts with its version");
        let name = CStr::from_bytes_until_nul(name).ok().and_then(|name| name.to_str().ok());
        (name.unwrap_or_default(), u32::from_ne_bytes(*version))
    })
}

macro_rules! questions {
    ($($ask:ident: $($name:ident)*;)*) => {
        &[$($((stringify!($name), cl::$name, $ask),)*)*]
    };
}

type PropertyQueries = &'static [(&'static str, u32, AskProperty)];

const PLATFORM: PropertyQueries = questions! {
    TEXT: CL_PLATFORM_NAME CL_PLATFORM_VENDOR CL_PLATFORM_VERSION;
};

const DEVICE: PropertyQueries = questions! {
    TEXT: CL_DEVICE_NAME CL_DEVICE_VENDOR CL_DEVICE_VERSION CL_DRIVER_VERSION CL_DEVICE_PROFILE
        CL_DEVICE_OPENCL_C_VERSION CL_DEVICE_EXTENSIONS;
    SIZES: CL_DEVICE_MAX_WORK_ITEM_SIZES;
    NUMBER: CL_DEVICE_TYPE CL_DEVICE_VENDOR_ID CL_DEVICE_MAX_COMPUTE_UNITS CL_DEVICE_ADDRESS_BITS
        CL_DEVICE_ENDIAN_LITTLE CL_DEVICE_MAX_CLOCK_FREQUENCY CL_DEVICE_GLOBAL_MEM_SIZE
        CL_DEVICE_MAX_MEM_ALLOC_SIZE CL_DEVICE_LOCAL_MEM_SIZE CL_DEVICE_LOCAL_MEM_TYPE
        CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE CL_DEVICE_MAX_CONSTANT_ARGS CL_DEVICE_MAX_PARAMETER_SIZE
        CL_DEVICE_MAX_WORK_GROUP_SIZE CL_DEVICE_MEM_BASE_ADDR_ALIGN CL_DEVICE_HOST_UNIFIED_MEMORY
        CL_DEVICE_QUEUE_ON_HOST_PROPERTIES CL_DEVICE_SINGLE_FP_CONFIG CL_DEVICE_DOUBLE_FP_CONFIG
        CL_DEVICE_IMAGE_SUPPORT CL_DEVICE_IMAGE2D_MAX_WIDTH CL_DEVICE_IMAGE2D_MAX_HEIGHT
        CL_DEVICE_IMAGE3D_MAX_WIDTH CL_DEVICE_IMAGE3D_MAX_HEIGHT CL_DEVICE_IMAGE3D_MAX_DEPTH;
};

/// Asked only of a device of that version or a later one.
const SINCE: &[(Version, PropertyQueries)] = &[
    (
        Version(1, 2),
        questions! { NUMBER: CL_DEVICE_IMAGE_MAX_BUFFER_SIZE CL_DEVICE_IMAGE_MAX_ARRAY_SIZE; },
    ),
    (Version(2, 0), questions! { NUMBER: CL_DEVICE_SVM_CAPABILITIES CL_DEVICE_MAX_PIPE_ARGS; }),
    (
        Version(2, 1),
        questions! { TEXT: CL_DEVICE_IL_VERSION; NUMBER: CL_DEVICE_MAX_NUM_SUB_GROUPS; },
    ),
    (
        Version(3, 0),
        questions! {
            NUMBER: CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT;
            NAMES: CL_DEVICE_OPENCL_C_FEATURES;
            VERSIONS: CL_DEVICE_OPENCL_C_ALL_VERSIONS;
        },
    ),
];

const NVIDIA: PropertyQueries = questions! {
    NUMBER: CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV
        CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV CL_DEVICE_PCI_BUS_ID_NV CL_DEVICE_PCI_SLOT_ID_NV;
};

const AMD: PropertyQueries = questions! {
    TEXT: CL_DEVICE_BOARD_NAME_AMD;
    NUMBER: CL_DEVICE_WAVEFRONT_WIDTH_AMD;
    TOPOLOGY: CL_DEVICE_TOPOLOGY_AMD;
};

/// Asked only of a device that has the extension: a number may mean something else to another.
const EXTENSIONS: &[(&str, PropertyQueries)] = &[
    ("cl_khr_device_uuid", questions! { HEX: CL_DEVICE_UUID_KHR; }),
    ("cl_khr_pci_bus_info", questions! { HEX: CL_DEVICE_PCI_BUS_INFO_KHR; }),
    ("cl_nv_device_attribute_query", NVIDIA),
    ("cl_nv_device_attribute_query", &[("CL_DEVICE_PCI_DOMAIN_ID_NV", 0x400A, NUMBER)]),
    ("cl_amd_device_attribute_query", AMD),
];

/// The standard queries that a description holds, each with the name of its property.
pub fn described_queries() -> impl Iterator<Item = (&'static str, u32)> {
    let all = [PLATFORM, DEVICE].into_iter().chain(SINCE.iter().map(|&(_, questions)| questions));
    all.flatten().map(|&(name, query, _)| (name, query))
}

impl DeviceInfo {
    /// # Safety
    /// `device` must be a valid handle of `driver`.
    pub unsafe fn ask(driver: &dyn Driver, device: u64) -> Self {
        let place = |list: &[u64], handle: u64| {
            list.iter().position(|&it| it == handle).unwrap_or(0) as u32
        };
        // SAFETY: the caller vouches for the device, and the driver for its platform.
        let (of_device, of_platform, platform_index, index) = unsafe {
            let of_device = Query::new(driver, Function::clGetDeviceInfo, &[device]);
            let platform = of_device.number(cl::CL_DEVICE_PLATFORM).unwrap_or(0);
            let platforms = query::enumerate(driver, Function::clGetPlatformIDs, &[]);
            let all = [platform, cl::CL_DEVICE_TYPE_ALL];
            let devices = query::enumerate(driver, Function::clGetDeviceIDs, &all);
            let of_platform = Query::new(driver, Function::clGetPlatformInfo, &[platform]);
            (of_device, of_platform, place(&platforms, platform), place(&devices, device))
        };
        let mut info = Self { platform_index, index, ..Self::default() };
        info.add(&of_platform, PLATFORM);
        info.add(&of_device, DEVICE);
        for &(version, questions) in SINCE {
            if info.version() >= Some(version) {
                info.add(&of_device, questions);
            }
        }
        for (extension, questions) in EXTENSIONS {
            if info.has_extension(extension) {
                info.add(&of_device, questions);
            }
        }
        info
    }

    fn add(&mut self, query: &Query<'_>, questions: PropertyQueries) {
        let answers = questions.iter().map(|&(name, param, ask)| (name, ask(query, param)));
        self.properties.extend(answers.filter_map(|(name, answer)| Some((name.into(), answer?))));
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        match self.properties.get(name)? {
            Property::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// The number that it gives for a `cl_device_info`.
    pub fn answer(&self, query: u32) -> Option<u64> {
        self.number(described_queries().find(|&(_, known)| known == query)?.0)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.properties.get(name)? {
            Property::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn name(&self) -> &str {
        self.text("CL_DEVICE_NAME").unwrap_or("unnamed device")
    }

    /// What people call the card: AMD's drivers name only the chip, such as `gfx906`.
    pub fn card_name(&self) -> &str {
        let board = self.text("CL_DEVICE_BOARD_NAME_AMD").filter(|name| !name.is_empty());
        board.unwrap_or(self.name())
    }

    pub fn platform_name(&self) -> &str {
        self.text("CL_PLATFORM_NAME").unwrap_or("unnamed platform")
    }

    /// Whether both have one kind of driver. Intel's for GPUs has dropped the "HD" from its name.
    pub fn has_platform_of(&self, other: &Self) -> bool {
        let current = |name| match name {
            "Intel(R) OpenCL HD Graphics" => "Intel(R) OpenCL Graphics",
            name => name,
        };
        current(self.platform_name()) == current(other.platform_name())
    }

    pub fn version(&self) -> Option<Version> {
        Version::parse(self.text("CL_DEVICE_VERSION")?)
    }

    pub fn platform_version(&self) -> Option<Version> {
        Version::parse(self.text("CL_PLATFORM_VERSION")?)
    }

    pub fn global_memory(&self) -> Option<u64> {
        self.number("CL_DEVICE_GLOBAL_MEM_SIZE")
    }

    pub fn max_allocation(&self) -> Option<u64> {
        self.number("CL_DEVICE_MAX_MEM_ALLOC_SIZE")
    }

    /// Whether the device has this bit of `cl_device_type`. A simulator may have them all.
    pub fn is_of_type(&self, bit: u64) -> bool {
        self.number("CL_DEVICE_TYPE").is_some_and(|bits| bits & bit != 0)
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        let extensions = self.text("CL_DEVICE_EXTENSIONS").unwrap_or_default();
        extensions.split_whitespace().any(|name| name == extension)
    }

    /// A card's UUID, in hexadecimal.
    pub fn uuid(&self) -> Option<&str> {
        let uuid = self.text("CL_DEVICE_UUID_KHR").filter(|_| self.is_card());
        uuid.filter(|hex| hex.bytes().any(|digit| digit != b'0'))
    }

    /// A card's place on the PCI bus, as Linux writes it.
    pub fn pci_address(&self) -> Option<String> {
        let standard = || {
            let hex = self.text("CL_DEVICE_PCI_BUS_INFO_KHR")?;
            let word = |index: usize| u32::from_str_radix(hex.get(index * 8..)?.get(..8)?, 16).ok();
            let words = [word(0)?, word(1)?, word(2)?, word(3)?];
            Some(words.map(|word| u64::from(word.swap_bytes()))).filter(|&words| words != [0; 4])
        };
        let nvidia = || {
            let part = |part| self.number(&format!("CL_DEVICE_PCI_{part}_ID_NV"));
            let slot = part("SLOT")?;
            Some([part("DOMAIN").unwrap_or(0), part("BUS")?, slot >> 3, slot & 7])
        };
        let amd = || match self.properties.get("CL_DEVICE_TOPOLOGY_AMD")? {
            Property::Numbers(parts) => {
                let [bus, device, function] = parts[..].try_into().ok()?;
                Some([0, bus, device, function])
            }
            _ => None,
        };
        let address = standard().or_else(nvidia).or_else(amd).filter(|_| self.is_card());
        let [domain, bus, device, function] = address?;
        Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
    }

    /// A CPU driver makes its UUID up from the model, so its devices share one.
    fn is_card(&self) -> bool {
        !self.is_of_type(cl::CL_DEVICE_TYPE_CPU)
    }

    /// A text that is the same for one physical device in every process on `host`, and differs
    /// between devices. Indices come last, since variables can hide devices from a process.
    pub fn identity(&self, host: &str) -> String {
        const KEYS: [&[&str]; 4] = [
            &["CL_DEVICE_UUID_KHR"],
            &["CL_DEVICE_PCI_BUS_INFO_KHR"],
            &["CL_DEVICE_PCI_BUS_ID_NV", "CL_DEVICE_PCI_SLOT_ID_NV", "CL_DEVICE_PCI_DOMAIN_ID_NV"],
            &["CL_DEVICE_TOPOLOGY_AMD"],
        ];
        let has = |keys: &&[&str]| match self.properties.get(keys[0]) {
            Some(Property::Text(hex)) => hex.bytes().any(|digit| digit != b'0'),
            other => other.is_some(),
        };
        match KEYS.into_iter().find(has).filter(|_| self.is_card()) {
            Some(keys) => {
                let values = keys.iter().filter_map(|key| self.properties.get(*key));
                values.fold(format!("{host} {}", keys[0]), |text, value| format!("{text} {value}"))
            }
            None => format!("{host} {} {} {}", self.platform_name(), self.name(), self.index),
        }
    }
}

/// The revision of `cl_khr_command_buffer` on a platform, as a `cl_version`.
///
/// # Safety
/// `platform` must be a valid handle of `driver`, or null for the default one.
pub unsafe fn command_buffer_revision(driver: &dyn Driver, platform: u64) -> Option<u32> {
    let all = [platform, cl::CL_DEVICE_TYPE_ALL];
    // SAFETY: the caller vouches for the platform.
    let devices = unsafe { query::enumerate(driver, Function::clGetDeviceIDs, &all) };
    devices.into_iter().find_map(|device| {
        // SAFETY: the driver has just listed the device.
        let query = unsafe { Query::new(driver, Function::clGetDeviceInfo, &[device]) };
        let extensions = query.bytes(cl::CL_DEVICE_EXTENSIONS_WITH_VERSION)?;
        let found = name_versions(&extensions).find(|&(name, _)| name == "cl_khr_command_buffer");
        found.map(|(_, revision)| revision)
    })
}

/// When an allocation starts to take up a device's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Commit {
    /// Whole, when a command on the device first touches any of it.
    AtFirstUse,
    /// At creation in a context of one device, and at first use in any other.
    AtCreation,
}

/// The mark of a device whose limits are a profile's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Emulated {
    /// The name of the profile's device.
    pub profile: String,
    pub commit: Commit,
}
