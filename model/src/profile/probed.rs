//! What `cltape probe` has measured on a device.

use cltape_format::emulation::Commit;
use serde::{Deserialize, Serialize};

/// The `probed` key of a listing's device. What could not be measured is absent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Probed {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The bytes that a context with a queue takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_reserve: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_reserve: Option<PrivateReserve>,
}

/// A launch takes (private bytes of a work-item − `included`) × `threads` of device memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateReserve {
    /// The bytes for each work-item that the context has paid for.
    pub included: u64,
    /// The threads that could be resident, however small the launch.
    pub threads: u64,
}
