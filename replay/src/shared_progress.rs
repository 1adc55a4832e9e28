//! Each player's progress, in memory that outlives its crash and that the others can see.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cltape_format::CallId;
use memmap2::MmapRaw;

#[derive(Debug)]
#[repr(transparent)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Release);
    }

    /// Each counter has one writer.
    pub fn add(&self, amount: u64) {
        self.set(self.get() + amount);
    }
}

#[derive(Debug)]
#[repr(C, align(128))]
pub struct ProgressSlot {
    /// The recorded time up to which the process has been played; all ones once it is gone.
    pub time: Counter,
    /// The call that is being played.
    call: [Counter; 2],
    pub calls: Counter,
    pub launches: Counter,
    pub exact: Counter,
    pub reproduced: Counter,
    pub gone: Counter,
    /// How many invalid calls the driver has accepted, or is still in.
    pub unrefused: Counter,
    /// Set when a build that had succeeded fails with cltape's own option.
    pub option_in_doubt: Counter,
    /// Set when it begins to wait where the recorded process died or hung.
    pub in_last_wait: Counter,
    /// How many refused launches it has asked about. The supervisor writes the next two: how many it
    /// has answered, and the last answer.
    pub asked: Counter,
    pub answered: Counter,
    pub may_regroup: Counter,
    /// Set when it has said all that it has to say.
    pub finished: Counter,
}

impl ProgressSlot {
    pub fn call(&self) -> CallId {
        CallId(self.call[0].get() as u32, self.call[1].get())
    }

    pub fn set_call(&self, CallId(lane, time): CallId) {
        self.call[0].set(lane.into());
        self.call[1].set(time);
    }
}

#[derive(Debug)]
pub struct SharedProgress(MmapRaw);

impl SharedProgress {
    pub fn create(path: &Path, slots: usize) -> io::Result<Self> {
        std::fs::write(path, vec![0; slots * size_of::<ProgressSlot>()])?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        MmapRaw::map_raw(&OpenOptions::new().read(true).write(true).open(path)?).map(Self)
    }

    pub fn slots(&self) -> &[ProgressSlot] {
        // SAFETY: the mapping is aligned to a page, and a slot is nothing but atomic integers.
        unsafe {
            std::slice::from_raw_parts(
                self.0.as_ptr().cast(),
                self.0.len() / size_of::<ProgressSlot>(),
            )
        }
    }

    /// Waits until every process has come as far as it had at `time`. The one that is furthest
    /// behind never waits, so this cannot deadlock.
    pub fn wait_for(&self, time: u64) {
        let behind = || self.slots().iter().filter(|slot| slot.time.get() < time).count() as u32;
        // Each of them has a turn to take first. If all looked as often as the next in line must,
        // their looking would leave it no processor.
        while let turns @ 1.. = behind() {
            std::thread::sleep(Duration::from_micros(100) * turns.min(100));
        }
    }
}
