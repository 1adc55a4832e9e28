//! What whoever repeats a call must know of the trace's later events.

use std::collections::{HashMap, HashSet};

use cltape_format::api::Action;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{CallId, ObjectId};
use cltape_model::{Effect, Process};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lookahead {
    /// The commands whose end the program learns of by a destructor, the callback of a free or a
    /// blocking free. Those name no event, and other drivers run them at other times. So these
    /// commands get an event, which is waited for at that point.
    awaited: HashSet<CallId>,
    /// The objects whose `host_ptr` shows results after their release, so that they must be kept:
    /// by the process and the object, how many snapshots do.
    outliving: HashMap<u32, HashMap<ObjectId, u64>>,
}

impl Lookahead {
    pub fn is_awaited(&self, enqueue: CallId) -> bool {
        self.awaited.contains(&enqueue)
    }

    /// How many snapshots show an object after the program has released it.
    pub fn late_snapshots(&self, process: u32, mem: ObjectId) -> u64 {
        self.outliving.get(&process).and_then(|objects| objects.get(&mem)).copied().unwrap_or(0)
    }

    /// Follows an event that the model has just applied.
    pub fn observe(&mut self, event: &Event, process: &Process, effects: &[Effect]) {
        match &event.kind {
            EventKind::Exit(call) if call.action() == Action::Free => self.add_awaited(effects),
            EventKind::Fact(fact) => match &**fact {
                Fact::Callback(callback) if callback.event.is_none() => self.add_awaited(effects),
                Fact::Seen(snapshot) => {
                    if let Some(mem) = process.released_object_of(snapshot) {
                        let objects = self.outliving.entry(event.process).or_default();
                        *objects.entry(mem).or_default() += 1;
                    }
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Of a queue that runs in order, the last command stands for all.
    fn add_awaited(&mut self, effects: &[Effect]) {
        let mut queues = HashSet::new();
        for effect in effects.iter().rev() {
            if let Effect::Completed(command) = effect
                && (!command.in_order || queues.insert(command.queue))
            {
                self.awaited.insert(command.call.id);
            }
        }
    }
}
