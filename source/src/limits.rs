//! What the child may use. This is the crate's only Unix-specific code.

use std::io;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

/// What libclang may spend on one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub time: Duration,
    pub memory_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(30), memory_bytes: 2 << 30 }
    }
}

impl Limits {
    /// Binds the calling process for the rest of its life.
    pub(crate) fn impose(self) -> io::Result<()> {
        // Unlike the address space, this leaves out the hundreds of MiB of LLVM's own code.
        lower(Resource::Data, self.memory_bytes)?;
        // The parent keeps the time. This ends a child whose parent was killed first.
        lower(Resource::Cpu, self.time.as_secs().saturating_add(5).min(u32::MAX.into()))?;
        lower(Resource::Core, 0)
    }
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).current.map_or(limit, |current| current.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}
