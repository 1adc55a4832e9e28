//! What the child may use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What libclang may spend on one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompilerLimits {
    pub time: Duration,
    pub memory_bytes: u64,
}

impl Default for CompilerLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(30), memory_bytes: 2 << 30 }
    }
}
