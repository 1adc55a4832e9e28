//! How much room a trace leaves: on the disk for the program, and under a limit on its size for
//! the notes of how its processes ended.

use cltape_system::Disk;

const MIB: u64 = 1 << 20;

/// A trace may always grow this long, so that a disk that is nearly full still takes a short run.
const SHORT_TRACE: u64 = 64 << 10;

/// What a chunk is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Recording,
    /// The contents of memory. A ring that is full goes on without them.
    Contents,
    /// The little that is written once a process has ended. It may use what recording has left.
    Closing,
}

impl Purpose {
    /// How far below a limit on its size a trace of this length has to stay.
    pub fn margin(self, len: u64) -> u64 {
        if self == Self::Closing { 0 } else { (len / 8).min(MIB) }
    }

    /// How much of a ring may be filled with what cannot be dropped.
    #[inline(always)]
    pub fn share_of_ring(self, size: u64) -> u64 {
        match self {
            Self::Contents => size - size / 16,
            Self::Recording => size - size / 64,
            Self::Closing => size,
        }
    }

    /// Whether the disk keeps room to spare when the trace grows by `size` bytes, to `len`.
    pub fn spares(self, disk: Disk, size: u64, len: u64) -> bool {
        let spare = (disk.total / 4).min(16 * MIB).max(len / 4).min(1024 * MIB);
        self == Self::Closing || len <= SHORT_TRACE || disk.free >= size + spare
    }
}
