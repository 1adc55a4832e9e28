//! The objects that the steps so far have made, and when each is released.
//!
//! A release comes later than in the program where a step still needs the object, and while a user
//! event holds commands: releasing what those use is undefined.

use cltape_format::api::{Action, ObjectType};
use cltape_format::{Call, ObjectId};
use cltape_model::Process;
use rustc_hash::FxHashMap;

use crate::{Invocation, Scope, Step};

/// Ids from here on name what the program never had.
pub const FIRST_OWN_ID: u64 = 1 << 63;

#[derive(Default)]
pub struct References {
    live: FxHashMap<ObjectId, Entry>,
    /// The objects whose releases wait for user events.
    gated: Vec<ObjectId>,
    own_ids: u64,
}

struct Entry {
    kind: ObjectType,
    /// How many later steps need it.
    holds: u64,
    /// The releases that were put off.
    owed: u64,
}

impl References {
    pub fn new_id(&mut self) -> ObjectId {
        self.own_ids += 1;
        ObjectId(FIRST_OWN_ID + self.own_ids)
    }

    /// An event that the program had not asked for. It is released once nothing holds it.
    pub fn add_own_event(&mut self) -> ObjectId {
        let id = self.new_id();
        self.live.insert(id, Entry { kind: ObjectType::Event, holds: 0, owed: 1 });
        id
    }

    /// Whether the object has a handle, even if the program has released it.
    pub fn has(&self, id: ObjectId) -> bool {
        self.live.contains_key(&id)
    }

    /// How many releases its handle still takes.
    pub fn count(&self, id: ObjectId, process: &Process) -> u64 {
        let held = process.objects.get(id).map_or(0, |object| object.references);
        held + self.live.get(&id).map_or(0, |entry| entry.owed)
    }

    pub fn hold(&mut self, id: ObjectId) {
        self.live.entry(id).and_modify(|entry| entry.holds += 1);
    }
}

impl Scope<'_> {
    /// A step gives the object a handle.
    pub fn adopt(&mut self, id: ObjectId, kind: ObjectType) {
        let holds = self.lookahead.late_uses.get(&id).copied().unwrap_or(0);
        self.references.live.insert(id, Entry { kind, holds, owed: 0 });
    }

    /// Whether a call may name it. Few drivers would notice a handle of another type.
    pub fn is_usable(&self, id: ObjectId, wanted: ObjectType) -> bool {
        match self.process.objects.get(id) {
            Some(it) => {
                it.state.kind() == wanted && (it.created.is_none() || self.references.has(id))
            }
            // The model learns of a platform only with its first device.
            None => wanted == ObjectType::Platform,
        }
    }

    pub fn let_go(&mut self, id: ObjectId) {
        self.references.live.entry(id).and_modify(|it| it.holds = it.holds.saturating_sub(1));
        self.settle(id);
    }

    /// Whether to make a retain or a release that had not failed now.
    pub fn admit(&mut self, call: &Call, id: ObjectId) -> bool {
        let references = self.process.objects.get(id).map(|object| object.references);
        let is_release = call.action() == Action::Release;
        if references.is_none() || (is_release && references == Some(0)) {
            self.note(format!("a {} too many was left out", call.function));
            return false;
        }
        // Root devices are not counted, and the rest that has no handle came of a failed call.
        let Some(entry) = self.references.live.get_mut(&id) else { return false };
        let is_last = is_release && references == Some(1);
        if is_last && entry.kind == ObjectType::Mem {
            self.steps.push(Step::TakeTurn);
        }
        let is_put_off =
            is_release && ((is_last && entry.holds > 0) || entry.is_gated(self.process));
        entry.owed += u64::from(is_put_off);
        !is_put_off
    }

    /// Makes the releases that are due, and forgets the object if it is gone.
    pub fn settle(&mut self, id: ObjectId) {
        let unheld = self.references.live.get_mut(&id).filter(|entry| entry.holds == 0);
        let Some(entry) = unheld else { return };
        if entry.owed > 0 && entry.is_gated(self.process) {
            return self.references.gated.push(id);
        }
        let (kind, owed) = (entry.kind, std::mem::take(&mut entry.owed));
        (0..owed).filter_map(|_| Invocation::release(id, kind)).for_each(|it| self.call(it));
        // The model keeps an event for its callbacks.
        let is_event = kind == ObjectType::Event;
        if self.process.objects.get(id).is_none_or(|object| is_event && object.references == 0) {
            self.references.live.remove(&id);
            self.steps.push(Step::Forget(id));
        }
    }

    /// A user event has been set.
    pub fn settle_gated(&mut self) {
        if !self.process.has_gated_commands() {
            std::mem::take(&mut self.references.gated).into_iter().for_each(|id| self.settle(id));
        }
    }
}

impl Entry {
    fn is_gated(&self, process: &Process) -> bool {
        self.kind != ObjectType::Event && process.has_gated_commands()
    }
}
