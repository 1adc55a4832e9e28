//! The version or extension that brought a function.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8, pub u8);

impl Version {
    /// Reads the version out of a platform's or device's `OpenCL 3.0 …`.
    pub fn parse(text: &str) -> Option<Self> {
        let number = text.strip_prefix("OpenCL ")?.split(' ').next()?;
        let (major, minor) = number.split_once('.')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    V1_0,
    V1_1,
    V1_2,
    V2_0,
    V2_1,
    V2_2,
    V3_0,
    V3_1,
    Gl,
    Gl1_2,
    GlEvent,
    Egl,
    EglEvent,
    Fission,
    SubGroups,
    QueueProperties,
    IlProgram,
    BufferProperties,
    Usm,
    CommandBuffers,
}

impl Origin {
    pub const fn extension(self) -> Option<&'static str> {
        Some(match self {
            Self::Gl | Self::Gl1_2 => "cl_khr_gl_sharing",
            Self::GlEvent => "cl_khr_gl_event",
            Self::Egl => "cl_khr_egl_image",
            Self::EglEvent => "cl_khr_egl_event",
            Self::Fission => "cl_ext_device_fission",
            Self::SubGroups => "cl_khr_subgroups",
            Self::QueueProperties => "cl_khr_create_command_queue",
            Self::IlProgram => "cl_khr_il_program",
            Self::BufferProperties => "cl_intel_create_buffer_with_properties",
            Self::Usm => "cl_intel_unified_shared_memory",
            Self::CommandBuffers => "cl_khr_command_buffer",
            _ => return None,
        })
    }

    /// The version under whose symbol node loaders export the function, if they do.
    pub const fn symbol_version(self) -> Version {
        match self {
            Self::V1_1 | Self::GlEvent | Self::Fission => Version(1, 1),
            Self::V1_2 | Self::Gl1_2 => Version(1, 2),
            Self::V2_0 | Self::SubGroups => Version(2, 0),
            Self::V2_1 => Version(2, 1),
            Self::V2_2 => Version(2, 2),
            Self::V3_0 => Version(3, 0),
            Self::V3_1 => Version(3, 1),
            _ => Version(1, 0),
        }
    }

    pub const fn core_version(self) -> Option<Version> {
        if self.extension().is_some() { None } else { Some(self.symbol_version()) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.extension() {
            Some(name) => f.write_str(name),
            None => write!(f, "OpenCL {}", self.symbol_version()),
        }
    }
}
