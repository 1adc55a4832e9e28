//! What a device's description says that it has. `None` is where it does not say.

use opencl_sys as cl;

use super::Feature;
use crate::api::Version;
use crate::device::DeviceInfo;
use crate::includes::FEATURES;

/// The property with a device's versions of OpenCL C, as in `1.2 3.0`.
pub const STANDARDS: &str = "CL_DEVICE_OPENCL_C_ALL_VERSIONS";

pub const IMAGE_MACRO: &str = "__IMAGE_SUPPORT__";

/// OpenCL C 3.0 made these optional, and clang names them for 2.0 too.
pub const FEATURES_OF_2_0: &str = "__opencl_c_generic_address_space \
    __opencl_c_program_scope_global_variables __opencl_c_images __opencl_c_read_write_images \
    __opencl_c_pipes __opencl_c_work_group_collective_functions __opencl_c_atomic_order_acq_rel \
    __opencl_c_atomic_order_seq_cst __opencl_c_atomic_scope_device \
    __opencl_c_atomic_scope_all_devices __opencl_c_device_enqueue";

/// Part of the language since OpenCL 1.1.
const CORE: &str = "cl_khr_byte_addressable_store cl_khr_global_int32_base_atomics \
    cl_khr_global_int32_extended_atomics cl_khr_local_int32_base_atomics \
    cl_khr_local_int32_extended_atomics __opencl_c_int64";

/// Part of OpenCL 2, whose devices need not list them.
const CORE_IN_2: &str = "cl_khr_3d_image_writes cl_khr_depth_images cl_khr_image2d_from_buffer";

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

impl DeviceInfo {
    pub fn has(&self, feature: Feature) -> Option<bool> {
        let is_set = |name| self.number(name).map(|value| value != 0);
        let is_2 = self.version().map(|version| version.0 == 2);
        // What OpenCL 2.0 brought, and 3.0 made optional.
        let since_2 = |stated: Option<bool>| match self.version() {
            Some(Version(..2, _)) => Some(false),
            _ => stated.or(is_2.filter(|&is_2| is_2)),
        };
        let or_extension = |has: Option<bool>, extension| match self.has_extension(extension) {
            true => Some(true),
            false => has,
        };
        let since_2_1 = |stated: Option<bool>| match self.version() {
            Some(version) if version < Version(2, 1) => {
                self.text("CL_DEVICE_EXTENSIONS").map(|_| false)
            }
            _ => since_2(stated),
        };
        match feature {
            // No driver of OpenCL 1.0 is left.
            Feature::Api(needed) => match self.api_version() {
                Some(version) => Some(version >= needed),
                None => (needed <= Version(1, 1)).then_some(true),
            },
            Feature::Standard(version) => self.has_standard(version),
            Feature::Extension(name) => self.defines(name),
            Feature::Svm(bit) => match self.number("CL_DEVICE_SVM_CAPABILITIES") {
                Some(bits) => since_2(Some(bits & bit != 0)),
                None => since_2(None).filter(|&has| !has || bit == 1),
            },
            Feature::Images => is_set("CL_DEVICE_IMAGE_SUPPORT"),
            Feature::ImageExtent { query, extent } => self.answer(query).map(|most| extent <= most),
            Feature::ImageFormat { is_required_by_2 } => {
                is_2.filter(|&is_2| is_2 && is_required_by_2)
            }
            Feature::Pipes => since_2(is_set("CL_DEVICE_MAX_PIPE_ARGS")),
            Feature::Il => {
                let stated = self.text("CL_DEVICE_IL_VERSION").map(|list| !list.is_empty());
                or_extension(since_2_1(stated), "cl_khr_il_program")
            }
            Feature::SpirV(needed) => {
                let listed = self.text("CL_DEVICE_IL_VERSION")?.split_whitespace();
                let versions = listed.filter_map(|name| name.strip_prefix("SPIR-V_"));
                versions.filter_map(Version::from_number).max().map(|newest| needed <= newest)
            }
            Feature::SubGroups => {
                or_extension(since_2_1(is_set("CL_DEVICE_MAX_NUM_SUB_GROUPS")), "cl_khr_subgroups")
            }
            Feature::NonUniformGroups => or_extension(
                since_2(is_set("CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT")),
                "cl_arm_non_uniform_work_group_size",
            ),
            Feature::OutOfOrderQueues => {
                let flags = self.number("CL_DEVICE_QUEUE_ON_HOST_PROPERTIES")?;
                Some(flags & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0)
            }
            Feature::DeviceQueues => self.defines("__opencl_c_device_enqueue"),
            Feature::Undescribed(_) => None,
        }
    }

    /// Whether it has the extension or the feature of OpenCL C whose macro has this name.
    pub fn defines(&self, name: &str) -> Option<bool> {
        let is_2 = self.version().is_some_and(|version| version.0 == 2);
        match name {
            _ if lists(CORE, name) => Some(true),
            IMAGE_MACRO | "__opencl_c_images" => self.has(Feature::Images),
            "__opencl_c_fp64" => self.defines("cl_khr_fp64"),
            "__opencl_c_3d_image_writes" => self.defines("cl_khr_3d_image_writes"),
            _ if name.starts_with("__") => match self.text(FEATURES) {
                Some(features) => Some(lists(features, name)),
                None if name == "__opencl_c_subgroups" => self.has(Feature::SubGroups),
                None => {
                    (self.version()? < Version(3, 0)).then(|| is_2 && lists(FEATURES_OF_2_0, name))
                }
            },
            _ if is_2 && lists(CORE_IN_2, name) => self.has(Feature::Images),
            "cl_khr_gl_sharing" if self.has_extension("cl_APPLE_gl_sharing") => Some(true),
            _ => self.text("CL_DEVICE_EXTENSIONS").map(|extensions| lists(extensions, name)),
        }
    }

    /// The macros of the extensions and features that it lists.
    pub fn listed_macros(&self) -> impl Iterator<Item = &str> {
        let lists = ["CL_DEVICE_EXTENSIONS", FEATURES].into_iter();
        lists.filter_map(|name| self.text(name)).flat_map(str::split_whitespace)
    }

    /// The OpenCL C of a build without `-cl-std`. The specification asks for the highest 1.x, but
    /// PoCL gives its newest.
    pub fn default_standard(&self) -> Option<Version> {
        match self.platform_name().starts_with("Portable Computing Language") {
            true => self.version(),
            false => Some(self.stated_standard().or(self.version())?.min(Version(1, 2))),
        }
    }

    /// A loader calls the functions that the platform has, which may be newer than the device.
    pub fn api_version(&self) -> Option<Version> {
        self.platform_version().or(self.version())
    }

    pub fn stated_standard(&self) -> Option<Version> {
        let text = self.text("CL_DEVICE_OPENCL_C_VERSION")?.strip_prefix("OpenCL C ")?;
        Version::from_number(text.split(' ').next()?)
    }

    fn has_standard(&self, needed: Version) -> Option<bool> {
        // Many lists leave out old versions that the specification requires.
        if let Some(list) = self.text(STANDARDS) {
            return Some(needed <= Version(1, 2) || lists(list, &needed.to_string()));
        }
        match (self.version(), self.stated_standard()) {
            (None, None) => (needed <= Version(1, 1)).then_some(true),
            // Only 2.0 is optional there, and a device that has it states just that.
            (Some(version @ Version(3.., _)), stated) => match needed {
                Version(2, 0) => stated.filter(|it| it.0 < 3).map(|stated| stated >= needed),
                _ => Some(needed.0 != 2 && needed <= version),
            },
            (version, stated) => Some(stated.or(version) >= Some(needed)),
        }
    }
}
