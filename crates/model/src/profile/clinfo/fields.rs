//! The properties that are read, and what each dialect calls them.

use super::notation::Notation::{
    self, Extensions, Features, List, LocalType, Number, QueueFlags, Sizes, Svm, Text, Truth, Type,
    Versions,
};

#[derive(Debug)]
pub struct DumpField {
    /// The query's name, which is also the label in `--raw` and the key in `--json`.
    pub name: &'static str,
    pub notation: Notation,
    /// In the usual dialect, old and new, and in AMD's.
    pub labels: &'static [&'static str],
}

macro_rules! fields {
    ($($name:ident: $notation:ident $($label:literal)*;)*) => {
        &[$(DumpField { name: stringify!($name), notation: $notation, labels: &[$($label),*] }),*]
    };
}

pub const FIELDS: &[DumpField] = fields! {
    CL_PLATFORM_NAME: Text "Platform Name";
    CL_PLATFORM_VENDOR: Text "Platform Vendor";
    CL_PLATFORM_VERSION: Text "Platform Version";
    CL_DEVICE_NAME: Text "Device Name" "Name:";
    CL_DEVICE_VENDOR: Text "Device Vendor" "Vendor:";
    CL_DEVICE_VENDOR_ID: Number "Device Vendor ID" "Vendor ID:";
    CL_DEVICE_VERSION: Text "Device Version" "Version:";
    CL_DRIVER_VERSION: Text "Driver Version";
    CL_DEVICE_PROFILE: Text "Device Profile" "Profile:";
    CL_DEVICE_OPENCL_C_VERSION: Text "Device OpenCL C Version";
    CL_DEVICE_EXTENSIONS: Extensions "Device Extensions" "Extensions:";
    CL_DEVICE_OPENCL_C_ALL_VERSIONS: Versions "Device OpenCL C all versions";
    CL_DEVICE_OPENCL_C_FEATURES: Features "Device OpenCL C features";
    CL_DEVICE_IL_VERSION: List "IL version";
    CL_DEVICE_MAX_PIPE_ARGS: Number "Max number of pipe args" "Max pipe arguments";
    CL_DEVICE_MAX_NUM_SUB_GROUPS: Number "Max sub-groups per work group";
    CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT: Truth "Non-uniform work-groups";
    CL_DEVICE_QUEUE_ON_HOST_PROPERTIES: QueueFlags "Out-of-order execution" "Out-of-Order:"
        "CL_DEVICE_QUEUE_PROPERTIES";
    CL_DEVICE_TYPE: Type "Device Type";
    CL_DEVICE_MAX_COMPUTE_UNITS: Number "Max compute units";
    CL_DEVICE_MAX_CLOCK_FREQUENCY: Number "Max clock frequency";
    CL_DEVICE_ADDRESS_BITS: Number "Address bits";
    CL_DEVICE_GLOBAL_MEM_SIZE: Number "Global memory size";
    CL_DEVICE_MAX_MEM_ALLOC_SIZE: Number "Max memory allocation";
    CL_DEVICE_LOCAL_MEM_SIZE: Number "Local memory size" "Local memory syze";
    CL_DEVICE_LOCAL_MEM_TYPE: LocalType "Local memory type";
    CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE: Number "Max constant buffer size" "Constant buffer size"
        "Max constant strbuf size";
    CL_DEVICE_MAX_CONSTANT_ARGS: Number "Max number of constant args";
    CL_DEVICE_MAX_PARAMETER_SIZE: Number "Max size of kernel argument";
    CL_DEVICE_MAX_WORK_GROUP_SIZE: Number "Max work group size";
    CL_DEVICE_MAX_WORK_ITEM_SIZES: Sizes "Max work item sizes" "Max work items[0]"
        "Max work item size[0]";
    CL_DEVICE_MEM_BASE_ADDR_ALIGN: Number "Alignment of base address"
        "Alignment (bits) of base address";
    CL_DEVICE_HOST_UNIFIED_MEMORY: Truth "Unified memory for Host and Device";
    CL_DEVICE_SVM_CAPABILITIES: Svm;
    CL_DEVICE_IMAGE_SUPPORT: Truth "Image support";
    CL_DEVICE_IMAGE2D_MAX_WIDTH: Number "Max image 2D width";
    CL_DEVICE_IMAGE2D_MAX_HEIGHT: Number "Max image 2D height";
    CL_DEVICE_IMAGE3D_MAX_WIDTH: Number "Max image 3D width";
    CL_DEVICE_IMAGE3D_MAX_HEIGHT: Number "Max image 3D height";
    CL_DEVICE_IMAGE3D_MAX_DEPTH: Number "Max image 3D depth";
    CL_DEVICE_IMAGE_MAX_BUFFER_SIZE: Number "Max size for 1D images from buffer";
    CL_DEVICE_IMAGE_MAX_ARRAY_SIZE: Number "Max 1D or 2D image array size";
    CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: Number;
    CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: Number;
    CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV: Truth "Kernel execution timeout (NV)"
        "NVIDIA kernel execution timeout";
    CL_DEVICE_BOARD_NAME_AMD: Text "Device Board Name (AMD)" "Board Name (AMD)" "Board name";
    CL_DEVICE_WAVEFRONT_WIDTH_AMD: Number "Wavefront width (AMD)";
};

pub fn named(name: &str) -> Option<&'static DumpField> {
    FIELDS.iter().find(|field| field.name == name)
}

/// What a line of a dump says.
#[derive(Debug, Clone, Copy)]
pub enum LineMeaning {
    Field(&'static DumpField),
    /// Several properties with a character between them, as in `9.0` or `8192x8192 pixels`.
    Parts(char, &'static [&'static str]),
    /// A further dimension of the work-item sizes.
    NextItemSize,
    /// One of the lines that spell out the SVM capabilities, with its bit.
    Svm(u64),
    /// The start of a dump.
    Platforms,
    /// The start of a platform's devices.
    Devices,
    /// The start of the devices that AMD's compiler knows and the machine does not have.
    OfflineDevices,
    /// Nothing of use, under a label that begins like another.
    Other,
}

const CAPABILITY: &[&str] =
    &["CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV", "CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV"];

const IMAGE_2D: &[&str] = &["CL_DEVICE_IMAGE2D_MAX_WIDTH", "CL_DEVICE_IMAGE2D_MAX_HEIGHT"];
const IMAGE_3D: &[&str] =
    &["CL_DEVICE_IMAGE3D_MAX_WIDTH", "CL_DEVICE_IMAGE3D_MAX_HEIGHT", "CL_DEVICE_IMAGE3D_MAX_DEPTH"];

const IRREGULAR: &[(LineMeaning, &[&str])] = &[
    (LineMeaning::Platforms, &["Number of platforms", "#PLATFORMS"]),
    (LineMeaning::Devices, &["Number of devices", "#DEVICES"]),
    (LineMeaning::OfflineDevices, &["Number of offline devices (AMD)", "#OFFDEVICES"]),
    (LineMeaning::OfflineDevices, &["Number of offine devices (AMD)"]),
    (
        LineMeaning::Parts('.', CAPABILITY),
        &["Compute Capability (NV)", "NVIDIA Compute Capability"],
    ),
    (LineMeaning::Parts('x', IMAGE_2D), &["Max 2D image size"]),
    (LineMeaning::Parts('x', IMAGE_3D), &["Max 3D image size"]),
    (LineMeaning::NextItemSize, &["Max work items[1]", "Max work item size[1]"]),
    (LineMeaning::NextItemSize, &["Max work items[2]", "Max work item size[2]"]),
    (LineMeaning::Svm(1), &["Coarse-grained buffer sharing", "Coarse grain buffer"]),
    (LineMeaning::Svm(2), &["Fine-grained buffer sharing", "Fine grain buffer"]),
    (LineMeaning::Svm(4), &["Fine-grained system sharing", "Fine grain system"]),
    (LineMeaning::Svm(8), &["Atomics"]),
    (LineMeaning::Other, &["Device Extensions with Version"]),
];

pub fn labels() -> impl Iterator<Item = (&'static str, LineMeaning)> {
    let regular = FIELDS.iter().flat_map(|field| {
        let labels = field.labels.iter().chain([&field.name]);
        labels.map(move |&label| (label, LineMeaning::Field(field)))
    });
    let irregular = IRREGULAR.iter();
    regular
        .chain(irregular.flat_map(|&(meaning, labels)| labels.iter().map(move |&l| (l, meaning))))
}
