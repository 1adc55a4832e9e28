//! What not every device can do: which of it a call needs, and whether a device has it. Emulation
//! and the analyzer both ask here.

mod calls;
mod support;

use std::fmt;

use opencl_sys as cl;

use crate::api::Version;
pub use calls::standard_in;
pub use support::{FEATURES_OF_2_0, IMAGE_MACRO, STANDARDS};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    /// The functions of this version of OpenCL.
    Api(Version),
    /// This version of OpenCL C, for `-cl-std`.
    Standard(Version),
    Extension(&'static str),
    /// One bit of `cl_device_svm_capabilities`.
    Svm(u64),
    Images,
    /// An image with so many pixels or layers, where the query gives the most.
    ImageExtent {
        query: u32,
        extent: u64,
    },
    /// A format that the specification leaves to the driver, or requires only of OpenCL 2.
    ImageFormat {
        is_required_by_2: bool,
    },
    Pipes,
    /// Programs from SPIR-V.
    Il,
    /// Modules of this version of SPIR-V.
    SpirV(Version),
    SubGroups,
    /// A global size that is no multiple of the local size.
    NonUniformGroups,
    OutOfOrderQueues,
    DeviceQueues,
    /// Something that no description of a device holds.
    Undescribed(&'static str),
}

impl Feature {
    /// The queries by which a program can learn of it. The first is the one that states it.
    pub fn queries(self) -> Vec<u32> {
        const EXTENSIONS: [u32; 2] =
            [cl::CL_DEVICE_EXTENSIONS, cl::CL_DEVICE_EXTENSIONS_WITH_VERSION];
        let queries: &[u32] = match self {
            Self::Api(_) => &[
                cl::CL_DEVICE_VERSION,
                cl::CL_PLATFORM_VERSION,
                cl::CL_DEVICE_NUMERIC_VERSION,
                cl::CL_PLATFORM_NUMERIC_VERSION,
            ],
            Self::Standard(_) => &[
                cl::CL_DEVICE_OPENCL_C_VERSION,
                cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS,
                cl::CL_DEVICE_VERSION,
            ],
            Self::Extension("cl_khr_fp64") => &[
                EXTENSIONS[0],
                EXTENSIONS[1],
                cl::CL_DEVICE_DOUBLE_FP_CONFIG,
                cl::CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE,
                cl::CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE,
            ],
            Self::Extension("cl_khr_fp16") => {
                &[EXTENSIONS[0], EXTENSIONS[1], cl::CL_DEVICE_HALF_FP_CONFIG]
            }
            Self::Extension(name) if name.starts_with("__") => &[cl::CL_DEVICE_OPENCL_C_FEATURES],
            Self::Extension(_) => &EXTENSIONS,
            Self::Svm(_) => &[cl::CL_DEVICE_SVM_CAPABILITIES],
            Self::Images => &[cl::CL_DEVICE_IMAGE_SUPPORT],
            Self::ImageExtent { query, .. } => &[query],
            Self::Pipes => &[cl::CL_DEVICE_MAX_PIPE_ARGS, cl::CL_DEVICE_PIPE_SUPPORT],
            Self::Il | Self::SpirV(_) => {
                &[cl::CL_DEVICE_IL_VERSION, cl::CL_DEVICE_ILS_WITH_VERSION]
            }
            Self::SubGroups => &[cl::CL_DEVICE_MAX_NUM_SUB_GROUPS, EXTENSIONS[0]],
            Self::NonUniformGroups => &[cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT],
            Self::OutOfOrderQueues => &[cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES],
            Self::DeviceQueues => {
                &[cl::CL_DEVICE_OPENCL_C_FEATURES, cl::CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES]
            }
            Self::ImageFormat { .. } | Self::Undescribed(_) => &[],
        };
        queries.to_vec()
    }

    /// The error with which a device that lacks it refuses the call.
    pub fn refusal(self) -> i32 {
        match self {
            Self::Standard(_) => cl::CL_INVALID_BUILD_OPTIONS,
            Self::ImageExtent { .. } => cl::CL_INVALID_IMAGE_SIZE,
            Self::NonUniformGroups => cl::CL_INVALID_WORK_GROUP_SIZE,
            Self::OutOfOrderQueues | Self::DeviceQueues => cl::CL_INVALID_QUEUE_PROPERTIES,
            _ => cl::CL_INVALID_OPERATION,
        }
    }
}

/// To follow "needs".
impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Api(version) => return write!(f, "OpenCL {version}"),
            Self::Standard(version) => return write!(f, "OpenCL C {version}"),
            Self::SpirV(version) => return write!(f, "SPIR-V {version}"),
            Self::Extension(name) | Self::Undescribed(name) => name,
            Self::Svm(cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER) => "fine-grained SVM",
            Self::Svm(cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM) => "system SVM",
            Self::Svm(cl::CL_DEVICE_SVM_ATOMICS) => "SVM atomics",
            Self::Svm(_) => "SVM",
            Self::Images => "images",
            Self::ImageExtent { .. } => "images of that size",
            Self::ImageFormat { .. } => "an optional image format",
            Self::Pipes => "pipes",
            Self::Il => "programs from SPIR-V",
            Self::SubGroups => "sub-groups",
            Self::NonUniformGroups => "non-uniform work-groups",
            Self::OutOfOrderQueues => "out-of-order queues",
            Self::DeviceQueues => "queues on the device",
        })
    }
}
