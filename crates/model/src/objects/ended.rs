//! What is remembered of objects after their end, for the calls that still name them.

use cltape_format::api::{Function, ObjectType};
use cltape_format::{Call, ObjectId};
use rustc_hash::FxHashMap;

/// A call without its arguments, which is small enough to keep with every object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub number: u64,
    /// The time of entry.
    pub entered: u64,
    pub function: Function,
    pub stack: Option<u32>,
}

impl Stamp {
    pub fn of(call: &Call) -> Self {
        let Call { number, function, stack, .. } = *call;
        Self { number, entered: call.entered(), function, stack }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Ended {
    pub kind: ObjectType,
    pub noun: &'static str,
    pub created: Stamp,
    /// The release of the program's last reference.
    pub released: Stamp,
}

/// At least this many of the latest events are remembered, and as many other objects. Drivers
/// soon hand an address out again, and from then on a stale handle names the new object anyway.
const REMEMBERED: usize = 8192;

/// Events have their own share, so that a flood of them does not push the rest out.
#[derive(Debug, Default)]
pub(crate) struct EndedObjects([Generations; 2]);

#[derive(Debug, Default)]
struct Generations {
    young: FxHashMap<ObjectId, Ended>,
    old: FxHashMap<ObjectId, Ended>,
}

impl EndedObjects {
    pub fn add(&mut self, id: ObjectId, ended: Ended) {
        let Generations { young, old } = &mut self.0[usize::from(ended.kind == ObjectType::Event)];
        if young.len() == REMEMBERED {
            std::mem::swap(young, old);
            young.clear();
        }
        young.insert(id, ended);
    }

    pub fn remove(&mut self, id: ObjectId) {
        for Generations { young, old } in &mut self.0 {
            young.remove(&id).or_else(|| old.remove(&id));
        }
    }

    pub fn get(&self, id: ObjectId) -> Option<&Ended> {
        self.0.iter().find_map(|share| share.young.get(&id).or_else(|| share.old.get(&id)))
    }
}
