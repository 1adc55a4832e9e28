//! What is known beside the calls: the memory in use, where in the program calls came from,
//! what kernels printed, and whose results a reduced trace holds.
//!
//! Notes have chunks of their own. They can be read without a pass over the calls, and can be
//! added after a process has ended without changing when it did.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::device::DeviceInfo;

/// The next bytes that a driver wrote to stdout. A process has one of these, if only an empty one,
/// where the trace holds all that its kernels printed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Printed {
    pub process: u32,
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
}

/// A figure of memory in use. It holds until the next of the same source, card and process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub source: Source,
    /// `None` for the host's memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<Card>,
    /// The recorded process that holds the bytes; `None` for all programs together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<u32>,
    pub bytes: u64,
    /// What the card has for programs, used or free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<u64>,
    /// The most that there has been so far, where the system keeps count between samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Nvml,
    /// `CL_DEVICE_GLOBAL_FREE_MEMORY_AMD`.
    Amd,
    /// The usage statistics of Linux's graphics drivers.
    Fdinfo,
    ResidentSet,
    /// From a later version.
    #[serde(other)]
    Other,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nvml => "NVML",
            Self::Amd => "AMD's free-memory query",
            Self::Fdinfo => "DRM fdinfo",
            Self::ResidentSet => "the resident set",
            Self::Other => "an unknown source",
        })
    }
}

/// A physical device, which the program need not have seen.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    /// As Linux writes it: `0000:3b:00.0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci: Option<String>,
    /// In 32 lower-case hexadecimal digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// The product's name, or else its kernel driver's.
    pub name: String,
}

impl Card {
    pub fn of(info: &DeviceInfo) -> Self {
        Self {
            pci: info.pci_address(),
            uuid: info.uuid().map(str::to_owned),
            name: info.card_name().to_owned(),
        }
    }

    /// Whether it is that OpenCL device, given that both are in one machine. The UUID comes
    /// first, since the partitions of a card share its address.
    pub fn describes(&self, info: &DeviceInfo) -> bool {
        match (self.uuid.as_deref(), info.uuid()) {
            (Some(own), Some(other)) => own == other,
            _ => self.pci.is_some() && self.pci == info.pci_address(),
        }
    }
}

/// An executable or a library, noted before the first [`Stack`] that passes through it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    pub process: u32,
    /// Its number in that process.
    pub module: u32,
    /// Relative to the trace's folder, if it lies within.
    pub path: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
}

/// The innermost frames of the program at a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub process: u32,
    /// What [`Call::stack`](crate::Call::stack) names it by.
    pub stack: u32,
    /// Each frame's module and its return address as that was linked, innermost first.
    pub frames: Vec<(u32, u64)>,
}

/// The frame of a [`Stack`] that a person would call the caller.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    pub process: u32,
    pub stack: u32,
    pub caller: Caller,
}

/// A place in the host program.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// The source file as the compiler knew it. Only a label: it is on another machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The file name of the executable or library.
    pub module: String,
    /// An address within the call instruction, as `addr2line` takes it.
    pub address: u64,
}

/// `at solver.c:41`, or else `in gemm (libblas.so)`, or else `in libblas.so+0x1a2b`.
impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { file: Some(file), line: Some(line), .. } => {
                write!(f, "at {}:{line}", file_name(file))
            }
            Self { function: Some(function), module, .. } => write!(f, "in {function} ({module})"),
            Self { module, address, .. } => write!(f, "in {module}+{address:#x}"),
        }
    }
}

impl Module {
    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    /// Whether it is an OpenCL loader, whose frames lie between a program and a layer.
    pub fn is_loader(&self) -> bool {
        self.name().starts_with("libOpenCL") || self.name().eq_ignore_ascii_case("OpenCL.dll")
    }
}

/// The device whose results a trace holds, where cltape has run the trace to make it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub device: DeviceName,
    /// Whether the user has said that it is right.
    pub is_good: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disagreement: Option<Disagreement>,
}

/// The first element on which another device differs from the reference.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disagreement {
    pub device: DeviceName,
    /// The last that may have written it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(rename = "type")]
    pub element_type: String,
    pub index: u64,
    /// On the reference, and on this device.
    pub expected: String,
    pub actual: String,
}

/// What tells one device and driver from another, on any machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceName {
    pub name: String,
    pub platform: String,
    pub driver: String,
}

impl DeviceName {
    pub fn of(info: &DeviceInfo) -> Self {
        Self {
            name: info.name().to_owned(),
            platform: info.platform_name().to_owned(),
            driver: info.text("CL_DRIVER_VERSION").unwrap_or_default().to_owned(),
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, driver {})", self.name, self.platform, self.driver)
    }
}

impl Reference {
    /// Who differs, where and by what, in a sentence and a line for each device.
    pub fn told(&self) -> Option<[String; 3]> {
        let Disagreement { device, kernel, element_type, index, expected, actual } =
            self.disagreement.as_ref()?;
        let writer = kernel.as_ref().map(|name| format!(", written by kernel `{name}`"));
        let who = if *device == self.device { "two runs on one device" } else { "two devices" };
        let role = if self.is_good { ", named as the good one" } else { "" };
        Some([
            format!("{who} differ in {element_type} [{index}]{}", writer.unwrap_or_default()),
            format!("{expected} on {}{role}", self.device),
            format!("{actual} on {device}"),
        ])
    }
}

/// The path may be of any system.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
