//! What the probe and the process of one trial tell each other.

use cltape_format::device::DeviceInfo;
use cltape_model::profile::BufferPlace;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct TrialJob {
    pub device: Option<String>,
    pub trial: Trial,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Trial {
    /// Find the device, and run the smallest kernel on it.
    Begin,
    /// Watch the memory in use while a buffer is made and used.
    Commit { bytes: u64 },
    /// Make one buffer, and have a kernel write its last byte.
    Buffer { placement: BufferPlace, bytes: u64 },
    /// Add buffers of `piece` bytes, and smaller ones after a refusal, until `bytes` are held.
    Fill { placement: BufferPlace, bytes: u64, piece: u64 },
    /// Launch one work-item with a private array.
    Private { bytes: u64 },
}

/// How far a trial has got. It is stored before each call, and so outlives a crash or a hang.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TrialReport {
    /// The latest call.
    pub function: String,
    pub outcome: Option<TrialResult>,
    pub device: Option<DeviceInfo>,
    /// The device's free memory before the context was made.
    pub free: Option<u64>,
    /// The device memory that went into the context, the buffer's creation, and the launch.
    pub context_cost: Option<u64>,
    pub creation_cost: Option<u64>,
    pub launch_cost: Option<u64>,
    /// In [`Trial::Fill`], the bytes that are in use, and what they would be with the next buffer.
    pub held: u64,
    pub wanted: u64,
}

pub type TrialResult<T = ()> = Result<T, TrialFailure>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TrialFailure {
    /// The latest call returned this.
    Status(i32),
    /// What became of the process, to follow "the process".
    End(String),
    TimedOut,
    /// There is no such device.
    Setup(String),
}
