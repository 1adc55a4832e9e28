//! What `cltape probe` has measured on a device.

use std::collections::BTreeMap;

use cltape_format::api::names;
use cltape_format::device::Commit;
use serde::{Deserialize, Serialize};

use crate::text::Printable;

/// The `probed` key of a listing's device. What could not be measured is absent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Probed {
    /// The largest single buffer that could be made and used.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub allocation: BTreeMap<BufferPlace, Ceiling>,
    /// The most memory that could be in use at once, over several buffers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub total: BTreeMap<BufferPlace, Ceiling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The bytes that a context with a queue takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_reserve: Option<u64>,
    /// The largest private array with which a launch ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_array: Option<Ceiling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_reserve: Option<PrivateReserve>,
}

/// Where a buffer's flags ask for it to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BufferPlace {
    /// None of the flags below.
    Device,
    AllocHostPtr,
    UseHostPtr,
    CopyHostPtr,
}

impl BufferPlace {
    pub const ALL: [Self; 4] =
        [Self::Device, Self::AllocHostPtr, Self::UseHostPtr, Self::CopyHostPtr];
}

/// How far a series of trials got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceiling {
    /// The most that worked.
    pub bytes: u64,
    /// Absent where more was not tried, so that the limit is at least `bytes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<FailedTrial>,
}

/// The smallest trial that failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedTrial {
    pub bytes: u64,
    /// The call that returned the error, or in which the trial ended.
    pub function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<i32>,
    /// Where there was no error code: how the trial's process ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
}

/// A launch takes (private bytes of a work-item − `included`) × `threads` of device memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateReserve {
    /// The bytes for each work-item that the context has paid for.
    pub included: u64,
    /// The threads that could be resident, however small the launch.
    pub threads: u64,
}

impl FailedTrial {
    pub fn cause(&self) -> String {
        let Self { function, error, end, .. } = self;
        let (function, end) = (Printable(function), Printable(end.as_deref().unwrap_or("failed")));
        match *error {
            Some(code) => format!("{function} returns {code} {}", names::status(code)),
            None => format!("the process {end} in {function}"),
        }
    }
}
