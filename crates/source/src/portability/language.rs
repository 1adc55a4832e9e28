//! OpenCL C as one device has it. Unlike a [`Target`](crate::Target), it refuses what that lacks.

use std::collections::BTreeSet;

use cltape_format::api::Version;
use cltape_format::device::DeviceInfo;
use cltape_format::features::{FEATURES_OF_2_0, IMAGE_MACRO, standard_in};
use serde::{Deserialize, Serialize};

use crate::discovery::driver::DriverDialect;
use crate::options;
use crate::target::{FIXED_ARGUMENTS, allowed};

/// What changes the code that clang accepts, besides the features of OpenCL C 2.0. What sources
/// need most often comes first.
const OPTIONAL: &str = "cl_khr_fp64 cl_khr_fp16 cl_khr_int64_base_atomics \
    cl_khr_int64_extended_atomics cl_khr_3d_image_writes cl_khr_subgroups __opencl_c_subgroups \
    cl_intel_subgroups cl_intel_subgroups_short cl_khr_depth_images cl_khr_mipmap_image \
    cl_khr_mipmap_image_writes cl_khr_gl_msaa_sharing cl_khr_subgroup_extended_types \
    cl_khr_subgroup_non_uniform_vote cl_khr_subgroup_ballot cl_khr_subgroup_shuffle \
    cl_khr_subgroup_shuffle_relative cl_khr_subgroup_non_uniform_arithmetic \
    cl_khr_subgroup_clustered_reduce cl_khr_subgroup_rotate cl_khr_extended_bit_ops \
    cl_khr_integer_dot_product __opencl_c_integer_dot_product_input_4x8bit \
    __opencl_c_integer_dot_product_input_4x8bit_packed cl_arm_integer_dot_product_int8 \
    cl_ext_float_atomics __opencl_c_ext_fp32_global_atomic_add \
    __opencl_c_ext_fp32_local_atomic_add __opencl_c_ext_fp32_global_atomic_min_max \
    __opencl_c_ext_fp32_local_atomic_min_max __opencl_c_ext_fp64_global_atomic_add \
    __opencl_c_ext_fp64_local_atomic_add";

const ALWAYS: &str = "cl_khr_byte_addressable_store cl_khr_global_int32_base_atomics \
    cl_khr_global_int32_extended_atomics cl_khr_local_int32_base_atomics \
    cl_khr_local_int32_extended_atomics";

/// In OpenCL C 3.0, clang refuses to have the first without the second.
const IMPLIED: [(&str, &str); 7] = [
    ("cl_khr_fp64", "__opencl_c_fp64"),
    ("cl_khr_3d_image_writes", "__opencl_c_3d_image_writes"),
    ("cl_khr_3d_image_writes", "__opencl_c_images"),
    ("__opencl_c_read_write_images", "__opencl_c_images"),
    ("__opencl_c_pipes", "__opencl_c_generic_address_space"),
    ("__opencl_c_device_enqueue", "__opencl_c_generic_address_space"),
    ("__opencl_c_device_enqueue", "__opencl_c_program_scope_global_variables"),
];

pub(super) fn optional_names() -> impl Iterator<Item = &'static str> {
    OPTIONAL.split_whitespace().chain(FEATURES_OF_2_0.split_whitespace()).chain([IMAGE_MACRO])
}

/// What in a unit decides how a device reads it.
#[derive(Debug, Clone)]
pub(crate) struct Demands {
    /// What its options ask for.
    pub standard: Option<Version>,
    /// The names that its conditions test.
    pub tested: BTreeSet<String>,
}

impl Demands {
    pub fn of(unit: &crate::Unit) -> Self {
        Self { standard: standard_in(&unit.options), tested: unit.tested_names() }
    }

    /// A device's versions of OpenCL and of OpenCL C, for this unit.
    pub fn versions_on(&self, device: &DeviceInfo) -> (Version, Version) {
        let or_usual = |version: Option<Version>| version.unwrap_or(Version(1, 2));
        (or_usual(device.version()), or_usual(self.standard.or(device.default_standard())))
    }
}

/// It holds only what the unit can notice, so that many devices share one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Language {
    is_narrow: bool,
    /// `__OPENCL_VERSION__`.
    device_version: u32,
    standard: (u8, u8),
    /// Those of the optional names that the device has.
    names: BTreeSet<String>,
    /// The device's other macros, as for `-D`.
    macros: Vec<String>,
}

impl Language {
    /// For a device with these versions of OpenCL and of OpenCL C. `has` tells which extensions and
    /// features are on.
    pub fn new(
        demands: &Demands,
        device: &DeviceInfo,
        (version, standard): (Version, Version),
        has: impl Fn(&str) -> bool,
    ) -> Self {
        let is_in_standard = |name: &str| standard.0 >= 3 || !name.starts_with("__opencl_c_");
        let names = optional_names().filter(|name| is_in_standard(name) && has(name));
        let is_other =
            |name: &str| name != "__opencl_c_fp64" && optional_names().all(|it| it != name);
        let tested = demands.tested.iter().filter(|name| {
            let is_feature = ["cl_", "cles_", "__opencl_c_"].iter().any(|it| name.starts_with(it));
            is_feature && is_other(name) && is_in_standard(name) && has(name)
        });
        let vendors = DriverDialect::of(device).macros.split_whitespace().filter(|definition| {
            let name = definition.split('=').next().unwrap_or_default();
            demands.tested.contains(name) && is_other(name)
        });
        let tests_version = demands.tested.contains("__OPENCL_VERSION__");
        Self {
            is_narrow: device.number("CL_DEVICE_ADDRESS_BITS") == Some(32),
            device_version: if tests_version { version.in_macro() } else { 120 },
            standard: (standard.0, standard.1),
            names: names.map(String::from).collect(),
            macros: tested.cloned().chain(vendors.map(String::from)).collect(),
        }
    }

    /// The arguments name no file or folder, whatever `options` holds.
    pub fn arguments(&self, options: &str) -> Vec<String> {
        let standard =
            Version(self.standard.0, self.standard.1).clamp(Version(1, 0), Version(3, 0));
        let standard = if standard.0 == 2 { Version(2, 0) } else { standard };
        let implied = IMPLIED.iter().filter(|(by, _)| standard.0 == 3 && self.names.contains(*by));
        let names = self.names.iter().map(String::as_str).chain(ALWAYS.split_whitespace());
        let names: Vec<_> = names.chain(implied.map(|&(_, name)| name)).collect();
        let mut arguments = vec![
            format!("--target={}", if self.is_narrow { "spir" } else { "spir64" }),
            format!("-cl-std=CL{standard}"),
            format!("-D__OPENCL_VERSION__={}", self.device_version),
            "-Xclang".to_owned(),
            format!("-cl-ext=-all,+{}", names.join(",+")),
        ];
        arguments.extend(FIXED_ARGUMENTS.map(String::from));
        // For SPIR, clang's header turns on every feature that the compiler itself does not know.
        arguments.extend(["__SPIR__", IMAGE_MACRO].map(|name| format!("-U{name}")));
        let macros = self.macros.iter().map(String::as_str).filter(|&name| name != "__SPIR__");
        arguments.extend(names.into_iter().chain(macros).map(|name| format!("-D{name}")));
        arguments.extend(options::split(options).iter().filter_map(allowed));
        arguments
    }
}
