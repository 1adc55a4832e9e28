//! The device that a source is read for, and the clang arguments that imitate its driver.

use cltape_model::Device;
use serde::{Deserialize, Serialize};

use crate::options::{BuildOption, Kind, is_macro};

/// What a driver tells the source about its device.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// `CL_DEVICE_ADDRESS_BITS`: 32 or 64.
    pub address_bits: u32,
    /// The major and minor number in `CL_DEVICE_VERSION`.
    pub opencl_version: (u8, u8),
    /// `CL_DEVICE_EXTENSIONS`. Where it is not known, all that clang supports are assumed.
    pub extensions: Option<String>,
}

impl Default for Target {
    fn default() -> Self {
        Self { address_bits: 64, opencl_version: (3, 0), extensions: None }
    }
}

/// Macros that clang defines for its generic target, but a driver only for some devices.
const OPTIONAL_MACROS: [&str; 12] = [
    "__opencl_c_fp64",
    "cl_amd_media_ops",
    "cl_amd_media_ops2",
    "cl_intel_subgroups",
    "cl_intel_subgroups_short",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_gl_msaa_sharing",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_mipmap_image",
    "cl_khr_subgroups",
];

/// Unlike `-w`, `-Wno-everything` also silences what only recent versions call an error.
pub(crate) const FIXED_ARGUMENTS: [&str; 4] =
    ["-xcl", "-nostdinc", "-Wno-everything", "-ferror-limit=0"];

const STANDARDS: [&str; 8] =
    ["CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0", "CLC++", "CLC++1.0", "CLC++2021"];

/// The options without an operand that define a macro or change a type.
const MEANINGFUL_FLAGS: [&str; 3] =
    ["-cl-fast-relaxed-math", "-cl-finite-math-only", "-cl-single-precision-constant"];

impl Target {
    pub fn of(Device { info, .. }: &Device) -> Self {
        Self {
            address_bits: if info.number("CL_DEVICE_ADDRESS_BITS") == Some(32) { 32 } else { 64 },
            opencl_version: info.version().map_or(Self::default().opencl_version, |v| (v.0, v.1)),
            extensions: info.text("CL_DEVICE_EXTENSIONS").map(String::from),
        }
    }

    /// The arguments that make clang read a source as this device's driver would.
    ///
    /// They name no file or folder, whatever `options` holds.
    pub(crate) fn arguments(&self, options: &[BuildOption]) -> Vec<String> {
        let (major, minor) = self.opencl_version;
        // Without `-cl-std`, the specification asks for the device's highest OpenCL C 1.x.
        let (_, default_minor) = self.opencl_version.clamp((1, 0), (1, 2));
        let mut arguments = vec![
            format!("--target={}", if self.address_bits == 32 { "spir" } else { "spir64" }),
            format!("-cl-std=CL1.{default_minor}"),
            format!("-D__OPENCL_VERSION__={}", u32::from(major) * 100 + u32::from(minor) * 10),
        ];
        arguments.extend(FIXED_ARGUMENTS.map(String::from));
        arguments.extend(self.extensions.as_deref().into_iter().flat_map(extension_macros));
        arguments.extend(options.iter().filter_map(allowed));
        arguments
    }
}

/// Only the macros are changed. The features stay on, since refusing a source sizes nothing.
fn extension_macros(extensions: &str) -> impl Iterator<Item = String> {
    let present = extensions.split_ascii_whitespace().filter(|name| is_macro(name));
    let fp64 = present.clone().any(|name| name == "cl_khr_fp64");
    let absent = OPTIONAL_MACROS.iter().filter(move |&&name| !(fp64 && name == "__opencl_c_fp64"));
    absent.map(|name| format!("-U{name}")).chain(present.map(|name| format!("-D{name}")))
}

pub(crate) fn allowed(option: &BuildOption) -> Option<String> {
    match &option.kind {
        Kind::Define(definition) if is_macro(definition) => Some(format!("-D{definition}")),
        Kind::Undefine(name) if is_macro(name) => Some(format!("-U{name}")),
        Kind::Standard(standard) => {
            let standard = standard.to_ascii_uppercase();
            // OpenCL 3.1 is newer than the versions of clang that most systems have.
            let standard = if standard == "CL3.1" { "CL3.0" } else { &standard };
            STANDARDS.contains(&standard).then(|| format!("-cl-std={standard}"))
        }
        _ => MEANINGFUL_FLAGS.contains(&option.text).then(|| option.text.to_owned()),
    }
}
