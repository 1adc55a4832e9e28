//! The files that a program's source reaches through `#include`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::device::DeviceInfo;

/// The property with a device's feature macros, which spaces separate.
pub const FEATURES: &str = "CL_DEVICE_OPENCL_C_FEATURES";

/// A build whose includes the shim asks `cltape` for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct IncludeRequest {
    pub source: ByteBuf,
    pub options: String,
    /// The headers that `clCompileProgram` is given: each one's name and text.
    pub named_headers: Vec<(String, ByteBuf)>,
    pub devices: Vec<DeviceInfo>,
    /// The variables that steer drivers.
    pub environment: BTreeMap<String, String>,
}

/// Everything that one build includes, directly or not.
///
/// `C` is a file's contents: bytes in memory, or a reference into a trace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Includes<C> {
    pub files: Vec<IncludedFile<C>>,
    pub directives: Vec<Directive>,
    /// Why files may be missing, one sentence each. Empty where the list is known to be whole.
    pub gaps: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IncludedFile<C> {
    /// Where the file was found. It is a label for people, and never opened again.
    pub path: String,
    pub contents: C,
}

/// One `#include`, and the file that it led to.
///
/// A name can be computed or absolute, so no search path can redirect it. Whoever builds the
/// source again replaces the directive instead. A `-include` option is an empty directive at the
/// start of the source.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Directive {
    /// The index of the file that holds the directive; `None` for the program's own source.
    pub within: Option<u32>,
    /// The directive's first byte, the `#`.
    pub start: u32,
    /// The byte after the directive's last token.
    pub end: u32,
    /// The index of the included file.
    pub file: u32,
}

impl<C> Includes<C> {
    /// The same includes with each file's contents converted.
    pub fn try_map<D, E>(
        &self,
        mut convert: impl FnMut(&C) -> Result<D, E>,
    ) -> Result<Includes<D>, E> {
        let files = self.files.iter().map(|file| {
            Ok(IncludedFile { path: file.path.clone(), contents: convert(&file.contents)? })
        });
        Ok(Includes {
            files: files.collect::<Result<_, E>>()?,
            directives: self.directives.clone(),
            gaps: self.gaps.clone(),
        })
    }
}
