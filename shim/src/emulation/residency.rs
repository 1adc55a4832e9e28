//! This process's allocations, and the devices on which each takes up memory.
//!
//! An allocation ends when the program holds nothing that refers to it. The driver's own moment
//! comes later and on any thread, which would make a run's errors a matter of chance.

use std::collections::BTreeMap;

use cltape_format::ObjectId;
use cltape_format::device_limits::Limit;
use opencl_sys::CL_MEM_OBJECT_ALLOCATION_FAILURE;
use rustc_hash::FxHashMap;

use super::Admission;
use super::devices::PhysicalDevice;
use super::ledger::{DeviceKey, Ledger};

/// Names an allocation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// By the memory object that it was made for, whose views share it.
    Object(ObjectId),
    /// SVM or USM, by its first address.
    Shared(u64),
}

struct HeldMemory {
    size: u64,
    /// The program's references to all objects that share it.
    references: u64,
    resident_on: Vec<DeviceKey>,
}

pub struct Holdings {
    allocations: BTreeMap<Key, HeldMemory>,
    /// What each live memory object shares, by its handle, and the program's references to it.
    objects: FxHashMap<u64, (ObjectId, u64)>,
    ledger: Ledger,
}

impl Holdings {
    pub fn new(ledger: Ledger) -> Self {
        Self { allocations: BTreeMap::new(), objects: FxHashMap::default(), ledger }
    }

    /// Takes memory that no allocation has yet.
    pub fn reserve(&mut self, device: &PhysicalDevice, bytes: u64) -> Admission {
        let capacity = device.limits.get(Limit::GlobalMemory).unwrap_or(u64::MAX);
        let fits = bytes == 0 || self.ledger.take(device.key, bytes, capacity);
        fits.then_some(()).ok_or(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    }

    pub fn cancel(&mut self, device: DeviceKey, bytes: u64) {
        self.ledger.give_back(device, bytes);
    }

    /// Adds an allocation, which takes over the memory that was reserved for it.
    pub fn add(&mut self, key: Key, size: u64, reserved_on: Option<DeviceKey>) {
        self.end(key);
        let resident_on = Vec::from_iter(reserved_on);
        self.allocations.insert(key, HeldMemory { size, references: 0, resident_on });
    }

    pub fn end(&mut self, key: Key) {
        self.evict(key, |_| true);
        self.allocations.remove(&key);
    }

    /// Counts the first reference to a new object, which shares the allocation of `creator`.
    pub fn add_object(&mut self, handle: u64, creator: ObjectId) {
        self.objects.insert(handle, (creator, 0));
        self.retain(handle);
    }

    pub fn retain(&mut self, handle: u64) -> Option<()> {
        let (creator, references) = self.objects.get_mut(&handle)?;
        *references += 1;
        self.allocations.get_mut(&Key::Object(*creator))?.references += 1;
        Some(())
    }

    pub fn release(&mut self, handle: u64) -> Option<()> {
        let (creator, references) = self.objects.get_mut(&handle)?;
        let key = Key::Object(*creator);
        *references -= 1;
        if *references == 0 {
            self.objects.remove(&handle);
        }
        let allocation = self.allocations.get_mut(&key)?;
        allocation.references -= 1;
        if allocation.references == 0 {
            self.end(key);
        }
        Some(())
    }

    /// The shared allocation that an address points into.
    pub fn shared_at(&self, address: u64) -> Option<Key> {
        match self.allocations.range(..=Key::Shared(address)).next_back()? {
            (&key @ Key::Shared(start), found) if address - start < found.size => Some(key),
            _ => None,
        }
    }

    /// Makes all of the allocations resident, or none. Returns those that were not before.
    pub fn commit(&mut self, mut keys: Vec<Key>, device: &PhysicalDevice) -> Admission<Vec<Key>> {
        let is_absent = |allocation: &HeldMemory| !allocation.resident_on.contains(&device.key);
        keys.retain(|key| self.allocations.get(key).is_some_and(is_absent));
        keys.sort_unstable();
        keys.dedup();
        let sizes = keys.iter().map(|key| self.allocations[key].size);
        self.reserve(device, sizes.fold(0, u64::saturating_add))?;
        for key in &keys {
            self.allocations.entry(*key).and_modify(|new| new.resident_on.push(device.key));
        }
        Ok(keys)
    }

    /// Takes an allocation off the devices that it `leaves`.
    pub fn evict(&mut self, key: Key, leaves: impl Fn(DeviceKey) -> bool) {
        let Some(allocation) = self.allocations.get_mut(&key) else { return };
        for device in allocation.resident_on.extract_if(.., |device| leaves(*device)) {
            self.ledger.give_back(device, allocation.size);
        }
    }
}
