//! From a driver's handles to the trace's ids.
//!
//! An entry stays until its address is reused. So a stale handle still has the id of the object
//! that it was, and no release has to race with another thread's creation.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, RwLock};

use cltape_format::zero_copy::ZeroCopy;
use cltape_format::{Encoder, ObjectId, Value};
use cltape_system::locks;
use rustc_hash::FxHashMap;

use crate::commands::{MemState, QueueState, Reach};
use crate::programs::ProgramState;

/// What the shim needs to remember about an object.
#[derive(Clone, Default)]
pub enum Details {
    #[default]
    None,
    Platform,
    RootDevice,
    Context(ZeroCopy),
    Queue(Arc<QueueState>),
    Mem(Arc<MemState>),
    Program(Arc<ProgramState>),
    /// A kernel or a command buffer.
    Work(Arc<Reach>),
    ExternalSemaphore,
    /// An event that has times only because the shim asked for them.
    SecretlyTimed,
}

impl Details {
    pub fn mem(self) -> Option<Arc<MemState>> {
        if let Self::Mem(mem) = self { Some(mem) } else { None }
    }
}

/// Each has a cache line of its own, so that threads with different objects share nothing.
#[derive(Default)]
#[repr(align(64))]
struct Shard(RwLock<FxHashMap<u64, (ObjectId, Details)>>);

const SHARD_BITS: u32 = 8;

pub struct Handles {
    shards: Box<[Shard]>,
    last_id: AtomicU64,
    recent: Recent,
}

/// The ids of the latest handles, which threads read without a lock. A handle's slot is written
/// only under the lock of its shard, so it never holds an id that the shard has replaced.
struct Recent(Box<[AtomicU64]>);

/// A slot is one word: the id, and the bits of the handle that its place does not tell.
const PLACE_BITS: u32 = 12;
const ID_BITS: u32 = 28;

impl Recent {
    /// `None` for a handle that is too wide for a slot.
    #[inline(always)]
    fn slot(&self, handle: u64) -> Option<(&AtomicU64, u64)> {
        let place = ((handle >> 4) ^ (handle >> 16) ^ (handle >> 28)) % (1 << PLACE_BITS);
        let rest = ((handle >> (4 + PLACE_BITS)) << 4) | (handle & 0xf);
        (rest >> (64 - ID_BITS) == 0).then(|| (&self.0[place as usize], rest))
    }

    #[inline(always)]
    fn get(&self, handle: u64) -> Option<ObjectId> {
        let (slot, rest) = self.slot(handle)?;
        let word = slot.load(Ordering::Acquire);
        let id = word % (1 << ID_BITS);
        (word >> ID_BITS == rest && id != 0).then_some(ObjectId(id))
    }

    fn set(&self, handle: u64, ObjectId(id): ObjectId) {
        if let Some((slot, rest)) = self.slot(handle) {
            let word = if id >> ID_BITS == 0 { rest << ID_BITS | id } else { 0 };
            slot.store(word, Ordering::Release);
        }
    }
}

impl Default for Handles {
    fn default() -> Self {
        let shards = (0..1 << SHARD_BITS).map(|_| Shard::default()).collect();
        let recent = Recent((0..1 << PLACE_BITS).map(|_| AtomicU64::new(0)).collect());
        Self { shards, last_id: AtomicU64::new(0), recent }
    }
}

impl Handles {
    pub fn new_id(&self) -> ObjectId {
        ObjectId(self.last_id.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn insert(&self, handle: u64, id: ObjectId, details: Details) {
        let mut shard = locks::write(self.shard(handle));
        shard.insert(handle, (id, details));
        self.recent.set(handle, id);
    }

    /// Gives a new object its id.
    pub fn add(&self, handle: u64, details: Details) -> ObjectId {
        let id = self.new_id();
        self.insert(handle, id, details);
        id
    }

    #[inline(always)]
    pub fn id(&self, handle: u64) -> Option<ObjectId> {
        self.recent.get(handle).or_else(|| self.look_up(handle))
    }

    #[inline(never)]
    fn look_up(&self, handle: u64) -> Option<ObjectId> {
        let shard = locks::read(self.shard(handle));
        let &(id, _) = shard.get(&handle)?;
        self.recent.set(handle, id);
        Some(id)
    }

    pub fn details(&self, handle: u64) -> Details {
        self.with_details(handle, Details::clone).unwrap_or_default()
    }

    /// `look` runs under a lock, so it must not use the handles.
    #[inline(always)]
    pub fn with_details<T>(&self, handle: u64, look: impl FnOnce(&Details) -> T) -> Option<T> {
        locks::read(self.shard(handle)).get(&handle).map(|(_, details)| look(details))
    }

    /// Writes what [`Self::value`] gives.
    #[inline(always)]
    pub fn encode(&self, handle: u64, to: &mut Encoder) {
        match self.recent.get(handle) {
            Some(id) => to.object(id),
            None => to.value(&self.value(handle)),
        }
    }

    /// A handle as the trace holds it. One that the shim never saw created keeps its address.
    #[inline(always)]
    pub fn value(&self, handle: u64) -> Value {
        match handle {
            0 => Value::Null,
            _ => self.id(handle).map_or(Value::Int(handle), Value::Object),
        }
    }

    #[inline(always)]
    fn shard(&self, handle: u64) -> &RwLock<FxHashMap<u64, (ObjectId, Details)>> {
        // Handles are aligned, so their low bits say nothing until they are mixed.
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        &self.shards[(handle.wrapping_mul(GOLDEN_RATIO) >> (64 - SHARD_BITS)) as usize].0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handles_that_share_a_slot_keep_their_own_ids() {
        let handles = Handles::default();
        let all: Vec<_> = (0..64).map(|bit| 0x7f00_0000_1230 ^ (1 << bit)).collect();
        for round in 0..2 {
            let ids: Vec<_> = all.iter().map(|&it| Some(handles.add(it, Details::None))).collect();
            assert_eq!(all.iter().map(|&it| handles.id(it)).collect::<Vec<_>>(), ids, "{round}");
        }
        assert_eq!(handles.id(0x7f00_0000_1230), None);
    }
}
