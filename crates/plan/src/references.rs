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
    pub fn add(&mut self, id: ObjectId, kind: ObjectType, scope: &Scope<'_>) {
        self.live.insert(id, Entry { kind, holds: scope.lookahead.late_uses(id), owed: 0 });
    }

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

    /// Whether a call may name it. Few drivers would notice a handle of another type.
    pub fn is_usable(&self, id: ObjectId, wanted: ObjectType, process: &Process) -> bool {
        match process.objects.get(id) {
            Some(object) => {
                object.state.kind() == wanted && (object.created.is_none() || self.has(id))
            }
            // The model learns of a platform only with its first device.
            None => wanted == ObjectType::Platform,
        }
    }

    /// How many releases its handle still takes.
    pub fn count(&self, id: ObjectId, process: &Process) -> u64 {
        let held = process.objects.get(id).map_or(0, |object| object.references);
        held + self.live.get(&id).map_or(0, |entry| entry.owed)
    }

    pub fn hold(&mut self, id: ObjectId) {
        self.live.entry(id).and_modify(|entry| entry.holds += 1);
    }

    pub fn let_go(&mut self, id: ObjectId, scope: &mut Scope<'_>) {
        self.live.entry(id).and_modify(|entry| entry.holds = entry.holds.saturating_sub(1));
        self.settle(id, scope);
    }

    /// Whether to make a retain or a release that had not failed now.
    pub fn admit(&mut self, call: &Call, id: ObjectId, scope: &mut Scope<'_>) -> bool {
        let references = scope.process.objects.get(id).map(|object| object.references);
        let is_release = call.action() == Action::Release;
        if references.is_none() || (is_release && references == Some(0)) {
            scope.note(format!("a {} too many was left out", call.function));
            return false;
        }
        // Root devices are not counted, and the rest that has no handle came of a failed call.
        let Some(entry) = self.live.get_mut(&id) else { return false };
        let is_last = is_release && references == Some(1);
        if is_last && entry.kind == ObjectType::Mem {
            scope.steps.push(Step::TakeTurn);
        }
        let is_put_off = (is_last && entry.holds > 0) || (is_release && entry.is_gated(scope));
        entry.owed += u64::from(is_put_off);
        !is_put_off
    }

    /// Makes the releases that are due, and forgets the object if it is gone.
    pub fn settle(&mut self, id: ObjectId, scope: &mut Scope<'_>) {
        let Some(entry) = self.live.get_mut(&id).filter(|entry| entry.holds == 0) else { return };
        if entry.owed > 0 && entry.is_gated(scope) {
            return self.gated.push(id);
        }
        let releases = (0..std::mem::take(&mut entry.owed)).map(|_| (id, entry.kind));
        releases
            .filter_map(|(id, kind)| Invocation::release(id, kind))
            .for_each(|it| scope.call(it));
        // The model keeps an event for its callbacks.
        let is_event = entry.kind == ObjectType::Event;
        if scope.process.objects.get(id).is_none_or(|object| is_event && object.references == 0) {
            self.live.remove(&id);
            scope.steps.push(Step::Forget(id));
        }
    }

    /// A user event has been set.
    pub fn settle_gated(&mut self, scope: &mut Scope<'_>) {
        if !scope.process.has_gated_commands() {
            std::mem::take(&mut self.gated).into_iter().for_each(|id| self.settle(id, scope));
        }
    }
}

impl Entry {
    fn is_gated(&self, scope: &Scope<'_>) -> bool {
        self.kind != ObjectType::Event && scope.process.has_gated_commands()
    }
}
