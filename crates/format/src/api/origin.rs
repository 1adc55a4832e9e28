//! The version or extension that brought a function.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u8, pub u8);

impl Version {
    /// Reads the version out of a platform's or device's `OpenCL 3.0 …`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::from_number(text.strip_prefix("OpenCL ")?.split(' ').next()?)
    }

    /// Reads `3.0`.
    pub fn from_number(number: &str) -> Option<Self> {
        let (major, minor) = number.split_once('.')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }

    /// Unpacks a `cl_version`.
    pub fn from_packed(packed: u32) -> Self {
        Self((packed >> 22) as u8, (packed >> 12) as u8)
    }

    pub fn packed(self) -> u32 {
        u32::from(self.0) << 22 | u32::from(self.1) << 12
    }

    /// As macros such as `__OPENCL_VERSION__` give it.
    pub fn in_macro(self) -> u32 {
        u32::from(self.0) * 100 + u32::from(self.1) * 10
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub extension: Option<&'static str>,
    /// The version under whose symbol node loaders export the function, if they do.
    pub symbol_version: Version,
}

#[allow(non_upper_case_globals)]
impl Origin {
    pub const V1_0: Self = Self::core(Version(1, 0));
    pub const V1_1: Self = Self::core(Version(1, 1));
    pub const V1_2: Self = Self::core(Version(1, 2));
    pub const V2_0: Self = Self::core(Version(2, 0));
    pub const V2_1: Self = Self::core(Version(2, 1));
    pub const V2_2: Self = Self::core(Version(2, 2));
    pub const V3_0: Self = Self::core(Version(3, 0));
    pub const V3_1: Self = Self::core(Version(3, 1));
    pub const Gl: Self = Self::V1_0.with("cl_khr_gl_sharing");
    pub const Gl1_2: Self = Self::V1_2.with("cl_khr_gl_sharing");
    pub const GlEvent: Self = Self::V1_1.with("cl_khr_gl_event");
    pub const Egl: Self = Self::V1_0.with("cl_khr_egl_image");
    pub const EglEvent: Self = Self::V1_0.with("cl_khr_egl_event");
    pub const Fission: Self = Self::V1_1.with("cl_ext_device_fission");
    pub const SubGroups: Self = Self::V2_0.with("cl_khr_subgroups");
    pub const QueueProperties: Self = Self::V1_0.with("cl_khr_create_command_queue");
    pub const IlProgram: Self = Self::V1_0.with("cl_khr_il_program");
    pub const BufferProperties: Self = Self::V1_0.with("cl_intel_create_buffer_with_properties");
    pub const Usm: Self = Self::V1_0.with("cl_intel_unified_shared_memory");
    pub const CommandBuffers: Self = Self::V1_0.with("cl_khr_command_buffer");
    pub const MutableDispatch: Self = Self::V1_0.with("cl_khr_command_buffer_mutable_dispatch");
    pub const Semaphores: Self = Self::V1_0.with("cl_khr_semaphore");
    pub const SyncFd: Self = Self::V1_0.with("cl_khr_external_semaphore_sync_fd");
    pub const ExternalMemory: Self = Self::V1_0.with("cl_khr_external_memory");
    pub const DeviceAddress: Self = Self::V1_0.with("cl_ext_buffer_device_address");
    pub const NvBuffer: Self = Self::V1_0.with("cl_nv_create_buffer");
    pub const GlobalVariables: Self = Self::V1_0.with("cl_intel_global_variable_access");
    pub const ArmImport: Self = Self::V1_0.with("cl_arm_import_memory");
    pub const ArmSvm: Self = Self::V1_0.with("cl_arm_shared_virtual_memory");

    const fn core(symbol_version: Version) -> Self {
        Self { extension: None, symbol_version }
    }

    const fn with(self, extension: &'static str) -> Self {
        Self { extension: Some(extension), ..self }
    }

    pub const fn core_version(self) -> Option<Version> {
        if self.extension.is_some() { None } else { Some(self.symbol_version) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.extension {
            Some(name) => f.write_str(name),
            None => write!(f, "OpenCL {}", self.symbol_version),
        }
    }
}
