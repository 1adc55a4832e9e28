//! The memory that a command may touch, and what leads a kernel to it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use cltape_format::ObjectId;
use cltape_system::locks::lock;

use super::objects::MemState;
use super::region::RegionAccess;
use crate::session::Session;

/// Memory that a command may touch.
#[derive(Clone)]
pub enum Touched {
    Mem(Arc<MemState>, RegionAccess),
    /// Into shared memory, or anywhere else.
    Pointer(u64),
    /// Any USM allocation, which a kernel has been allowed to reach indirectly.
    Anything,
}

impl Touched {
    pub fn output(session: &Session, handle: u64) -> Option<Self> {
        Some(Self::Mem(session.handles.details(handle).mem()?, RegionAccess::Output))
    }

    pub fn mem(&self) -> Option<&MemState> {
        if let Self::Mem(mem, _) = self { Some(mem) } else { None }
    }

    /// The address by which it may lie in shared memory.
    pub fn address(&self) -> Option<u64> {
        if let Self::Pointer(address) = *self { Some(address) } else { self.mem()?.storage.shared }
    }
}

/// The memory that a kernel or a command buffer may touch when it runs.
#[derive(Default)]
pub struct Reach {
    arguments: Mutex<BTreeMap<u64, Touched>>,
    indirect: Mutex<Vec<Touched>>,
    /// The objects behind the first arguments, or 0.
    ids: [AtomicU64; 32],
    /// What [`Self::launch_unwatched`] has found, until a target changes.
    is_unwatched: AtomicBool,
    /// For each of a kernel's parameters, whether it promises not to write through it.
    only_reads: Arc<[bool]>,
    /// A command buffer's own queue.
    pub queue: u64,
}

impl Reach {
    pub fn for_kernel(only_reads: Arc<[bool]>) -> Self {
        Self { only_reads, ..Self::default() }
    }

    pub fn for_queue(queue: u64) -> Self {
        Self { queue, ..Self::default() }
    }

    /// Whether the argument is known to be this object already.
    #[inline(always)]
    pub fn has(&self, index: u64, id: Option<ObjectId>) -> bool {
        self.ids.get(index as usize).is_some_and(|own| Some(ObjectId(own.load(Relaxed))) == id)
    }

    pub fn set(&self, index: u64, id: Option<ObjectId>, target: Option<Touched>) {
        let mut arguments = lock(&self.arguments);
        match target {
            Some(Touched::Mem(mem, _)) => {
                let is_input =
                    mem.is_read_only || self.only_reads.get(index as usize) == Some(&true);
                let role = if is_input { RegionAccess::Input } else { RegionAccess::Output };
                arguments.insert(index, Touched::Mem(mem, role))
            }
            Some(target) => arguments.insert(index, target),
            None => arguments.remove(&index),
        };
        self.ids.get(index as usize).inspect(|own| own.store(id.map_or(0, |id| id.0), Relaxed));
        self.is_unwatched.store(false, Relaxed);
    }

    pub fn set_indirect(&self, pointers: impl Iterator<Item = u64>) {
        *lock(&self.indirect) = pointers.map(Touched::Pointer).collect();
        self.is_unwatched.store(false, Relaxed);
    }

    pub fn add(&self, targets: impl IntoIterator<Item = Touched>) {
        lock(&self.indirect).extend(targets);
    }

    pub fn targets(&self) -> Vec<Touched> {
        lock(&self.arguments).values().chain(lock(&self.indirect).iter()).cloned().collect()
    }

    /// Whether the host can reach none of its memory but by a map. If so, that counts as launched.
    #[inline(always)]
    pub fn launch_unwatched(&self) -> bool {
        self.is_unwatched.load(Relaxed) || self.look_at_targets()
    }

    fn look_at_targets(&self) -> bool {
        let arguments = lock(&self.arguments);
        let launch = |target: &Touched| {
            let Some(MemState { storage, .. }) = target.mem() else { return false };
            storage.was_launched.store(true, Relaxed);
            storage.host_memory.is_none() && storage.shared.is_none() && storage.import.is_none()
        };
        let is_unwatched = arguments.values().all(launch) && lock(&self.indirect).is_empty();
        self.is_unwatched.store(is_unwatched, Relaxed);
        is_unwatched
    }

    pub fn copy(&self) -> Self {
        let arguments = Mutex::new(lock(&self.arguments).clone());
        let indirect = Mutex::new(lock(&self.indirect).clone());
        Self { arguments, indirect, queue: self.queue, ..Self::for_kernel(self.only_reads.clone()) }
    }
}
