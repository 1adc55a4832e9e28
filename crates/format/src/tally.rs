//! The count of a poll that a thread is still repeating.
//!
//! It changes with every call, so it stands at the end of the thread's chunk, where no checksum
//! covers it. The lane's next record turns it into a fact.

use crate::CallId;
use crate::facts::Repeated;

/// The chunk's last word while it has tallies. The word before is their number, and they lie before
/// that, from the last to the first.
pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"REPEATS\n");

pub(crate) const MOST: usize = 256;

pub(crate) const WORDS: usize = 5;

/// The bytes that so many tallies take.
pub(crate) const fn room_for(count: usize) -> usize {
    (2 + count * WORDS) * size_of::<u64>()
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    /// The time of the call that is repeated, whose entry is in the same chunk.
    pub call: u64,
    pub nanoseconds: u64,
    /// When the last repeat was entered, and when the last returned.
    pub entered: u64,
    pub last: u64,
    /// Of those that have returned.
    pub count: u64,
    pub is_in_call: bool,
}

impl Tally {
    /// They are stored in this order, so the count comes last.
    #[inline(always)]
    pub fn words(&self) -> [u64; WORDS] {
        let state = self.count << 1 | u64::from(self.is_in_call);
        [self.call, self.nanoseconds, self.entered, self.last, state]
    }

    pub fn from_words([call, nanoseconds, entered, last, state]: [u64; WORDS]) -> Self {
        Self { call, nanoseconds, entered, last, count: state >> 1, is_in_call: state & 1 != 0 }
    }

    /// `None` where the call was not repeated.
    pub fn fact(&self, lane: u32, function: u16, status: i32) -> Option<Repeated> {
        let &Self { call, count, nanoseconds, last, .. } = self;
        let call = CallId(lane, call);
        (count > 0).then_some(Repeated { call, function, status, count, nanoseconds, last })
    }
}
