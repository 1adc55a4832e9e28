//! How the dialects write values.

use cltape_format::api::Version;
use cltape_format::device::Property;
use itertools::Itertools;
use opencl_sys as cl;

use super::lists;
use crate::profile::pasted;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    Text,
    /// `65536 (64KiB)`, `720Mhz`, `64, Little-Endian`, `0x10de`, `10deh`.
    Number,
    /// `1024x1024x64`, `1024 1024 64`.
    Sizes,
    Truth,
    Type,
    LocalType,
    Svm,
    Extensions,
    /// Words, of which there may be none.
    List,
    /// `__opencl_c_fp64 0xc00000 (3.0.0)` and the like, of which the names are kept.
    Features,
    /// `OpenCL C 0xc00000 (3.0.0)` and the like, of which the versions are kept.
    Versions,
    /// Whether queues may run out of order, or all their flags.
    QueueFlags,
}

/// Words in lower case, without the `CL_` prefixes of `--raw`.
type FlagNames = &'static [(&'static str, u64)];

const TRUTHS: FlagNames = &[("yes", 1), ("true", 1), ("no", 0), ("false", 0)];
const LOCAL_TYPES: FlagNames = &[("none", 0), ("local", 1), ("scratchpad", 1), ("global", 2)];
const TYPES: FlagNames = &[
    ("default", cl::CL_DEVICE_TYPE_DEFAULT),
    ("cpu", cl::CL_DEVICE_TYPE_CPU),
    ("gpu", cl::CL_DEVICE_TYPE_GPU),
    ("accelerator", cl::CL_DEVICE_TYPE_ACCELERATOR),
    ("custom", cl::CL_DEVICE_TYPE_CUSTOM),
];
const SVM: FlagNames = &[
    ("coarse_grain_buffer", 1),
    ("fine_grain_buffer", 2),
    ("fine_grain_system", 4),
    ("atomics", 8),
];

/// Whether clinfo says that it got no answer, as in `<printDeviceInfo:6: get … : error -30>`.
pub fn is_unanswered(value: &str) -> bool {
    value.is_empty() || value == "(n/a)" || (value.starts_with('<') && value.contains("error"))
}

impl Notation {
    /// Whether the value tells nothing. An empty list tells that the device has none.
    pub fn is_silent(self, value: &str) -> bool {
        let may_be_empty = matches!(self, Self::List | Self::Svm);
        is_unanswered(value) && (!may_be_empty || value.starts_with('<'))
    }

    /// The error says what the value must be.
    pub fn parse(self, value: &str) -> Result<Property, &'static str> {
        let value = if value == "(n/a)" { "" } else { value };
        let words = || value.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (figure, expected) = match self {
            Self::Text | Self::List => return Ok(Property::Text(pasted::collapsed(value))),
            Self::Extensions => return Ok(Property::Text(lists::extensions(value))),
            Self::Features => {
                return Ok(Property::Text(words().filter(|word| word.starts_with("__")).join(" ")));
            }
            Self::Versions => {
                let packed = words().filter_map(|word| u32::try_from(number(word)?).ok());
                let versions = packed.map(Version::from_packed);
                return Ok(Property::Text(versions.filter(|version| version.0 > 0).join(" ")));
            }
            Self::QueueFlags => (number(value).or(Some(queue_flags(value))), "a queue's flags"),
            Self::Sizes => {
                let sizes = value.split(['x', ' ', '\t']).filter(|size| !size.is_empty());
                let sizes: Option<_> = sizes.map(|size| size.parse().ok()).collect();
                return sizes.map(Property::Numbers).ok_or("whole numbers, as in 1024x1024x64");
            }
            Self::Number => (number(value), "a whole number, as clinfo prints it"),
            Self::Truth => (bits(value, TRUTHS), "Yes or No"),
            Self::Type => (bits(value, TYPES), "a type such as GPU"),
            Self::LocalType => (bits(value, LOCAL_TYPES), "Local, Global or None"),
            Self::Svm => (bits(value, SVM), "a list of SVM capabilities"),
        };
        figure.map(Property::Number).ok_or(expected)
    }
}

/// Only units that leave the figure as it is may follow: `4 GB` must not be read as 4.
fn number(value: &str) -> Option<u64> {
    const UNITS: [&str; 8] =
        ["", "bits", "bytes", "pixels", "images", "mhz", ", little-endian", ", big-endian"];
    let value = value.split('(').next()?.trim_end().to_ascii_lowercase();
    let hex = value.strip_prefix("0x").or(value.strip_suffix('h'));
    if let Some(figure) = hex.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        return Some(figure);
    }
    let unit = value.trim_start_matches(|c: char| c.is_ascii_digit());
    let figure = value[..value.len() - unit.len()].parse().ok()?;
    UNITS.contains(&unit.trim_start()).then_some(figure)
}

/// Every device can profile. Vendors add flags of their own, which play no part.
fn queue_flags(value: &str) -> u64 {
    let is_out_of_order = value.eq_ignore_ascii_case("Yes") || value.contains("OUT_OF_ORDER");
    let order = if is_out_of_order { cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE } else { 0 };
    order | cl::CL_QUEUE_PROFILING_ENABLE
}

fn bits(value: &str, names: FlagNames) -> Option<u64> {
    const PREFIXES: [&str; 3] = ["cl_device_type_", "cl_device_svm_", "cl_"];
    let value = value.to_ascii_lowercase();
    let mut words = value.split([',', '|', ' ', '\t']).filter(|word| !word.is_empty());
    words.try_fold(0, |bits, word| {
        let word = PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word);
        let named = names.iter().find(|(name, _)| *name == word).map(|&(_, bit)| bit);
        Some(bits | named.or_else(|| number(word))?)
    })
}
