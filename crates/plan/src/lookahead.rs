//! What a planner must know of a process's later events.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use cltape_format::api::{Action, Arg, ObjectType, Work};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, CallId, ObjectId};
use cltape_model::{Effect, Mode, Process};
use opencl_sys::CL_MEM_USE_HOST_PTR;
use rangemap::{RangeMap, RangeSet};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::host_memory::host_pointer_range;

/// It holds only what is rare, so it stays small however long the trace is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lookahead {
    /// The commands whose end the program learns of by a destructor, the callback of a free or a
    /// blocking free. Those name no event, and other drivers run them at other times.
    pub(crate) awaited: FxHashSet<CallId>,
    /// The calls that were waiting while another thread set a user event.
    pub(crate) unblocked: FxHashSet<CallId>,
    /// The writes whose source was filled after they were enqueued.
    pub(crate) refilled: FxHashSet<CallId>,
    /// The builds that returned success, and failed in the background.
    pub(crate) failed_later: FxHashSet<CallId>,
    /// How often each object is needed after its release: memory whose `host_ptr` shows results, and
    /// events that their callbacks use.
    pub(crate) late_uses: HashMap<ObjectId, u64>,
    /// The host memory in which one command or object gets at another's bytes.
    arenas: RangeSet<u64>,
    #[serde(skip)]
    open: Open,
}

/// What is going on at the event that was observed last.
#[derive(Debug, Clone, Default)]
struct Open {
    waits: FxHashSet<CallId>,
    background_builds: HashMap<ObjectId, CallId>,
    reads: Users,
    host_pointers: Users,
}

/// Ranges of host memory, each with the number of the call that uses it.
#[derive(Debug, Clone, Default)]
struct Users(RangeMap<u64, (u64, Range<u64>)>);

impl Lookahead {
    /// Follows an event of the process that the model has just applied.
    pub fn observe(&mut self, event: &Event, process: &Process, effects: &[Effect]) {
        effects.iter().for_each(|effect| self.follow_host_memory(effect));
        match &event.kind {
            EventKind::Enter(call) => self.enter(call, process),
            EventKind::Exit(call) if call.action() == Action::Free => self.add_awaited(effects),
            EventKind::Exit(call) => drop(self.open.waits.remove(&call.id)),
            EventKind::Fact(fact) => match &**fact {
                Fact::Callback(callback) if callback.event.is_none() => self.add_awaited(effects),
                Fact::Refill(refill) => drop(self.refilled.insert(refill.call)),
                Fact::Build(build) => {
                    let call = self.open.background_builds.remove(&build.program);
                    self.failed_later.extend(call.filter(|_| !build.succeeded));
                }
                Fact::Seen(snapshot) => {
                    if let Some(mem) = process.released_object_of(snapshot) {
                        *self.late_uses.entry(mem).or_default() += 1;
                    }
                }
                _ => {}
            },
            EventKind::Ended(_) => self.open = Open::default(),
        }
    }

    fn enter(&mut self, call: &Call, process: &Process) {
        let (args, action) = (call.args(), call.action());
        if matches!(action, Action::Wait | Action::Finish) || args.is_blocking() {
            self.open.waits.insert(call.id);
        } else if action == Action::SetUserEvent {
            self.unblocked.extend(self.open.waits.drain());
        } else if action.runs_compiler() && call.succeeded() && args.int(Arg::callback) != 0 {
            let program = args.object(Arg::program).or(call.result().object());
            self.open.background_builds.extend(program.map(|program| (program, call.id)));
        }
        let retained = args.subject().filter(|_| action == Action::Retain);
        let registered = args.subject().filter(|_| action == Action::SetCallback);
        for id in args.get(Arg::event_wait_list).objects().chain(retained).chain(registered) {
            let event = process.objects.get(id).filter(|it| it.state.kind() == ObjectType::Event);
            if event.is_some_and(|event| event.references == u64::from(retained.is_some())) {
                self.late_uses.insert(id, 1);
            }
        }
    }

    /// Of a queue that runs in order, the last command stands for all.
    fn add_awaited(&mut self, effects: &[Effect]) {
        let mut queues = HashSet::new();
        for effect in effects.iter().rev() {
            if let Effect::Completed(command) = effect
                && command.call.function.position(Arg::event).is_some()
                && (!command.in_order || queues.insert(command.queue))
            {
                self.awaited.insert(command.call.id);
            }
        }
    }

    fn follow_host_memory(&mut self, effect: &Effect) {
        let (Open { reads, host_pointers, .. }, arenas) = (&mut self.open, &mut self.arenas);
        match effect {
            Effect::Submitted(command) | Effect::Completed(command)
                if matches!(command.work, Work::Copy(..)) && command.call.error().is_none() =>
            {
                let on_host = command.accesses.iter().filter(|a| a.allocation().is_none());
                for access in on_host {
                    let (range, number) = (access.layout.extent(), command.call.number);
                    match (effect, access.mode) {
                        (Effect::Completed(_), _) => reads.remove(range, number),
                        (_, Mode::Read) => reads.share(&range, arenas),
                        _ => {
                            host_pointers.share(&range, arenas);
                            reads.add(range, number);
                        }
                    }
                }
            }
            Effect::Requested(memory) | Effect::Freed(memory)
                if memory.is_granted() && memory.flags & CL_MEM_USE_HOST_PTR != 0 =>
            {
                let Some(range) = host_pointer_range(&memory.call) else { return };
                if matches!(effect, Effect::Freed(_)) {
                    return host_pointers.remove(range, memory.call.number);
                }
                host_pointers.share(&range, arenas);
                reads.share(&range, arenas);
                host_pointers.add(range, memory.call.number);
            }
            _ => {}
        }
    }

    /// The arena that holds all of a range.
    pub(crate) fn arena(&self, range: &Range<u64>) -> Option<&Range<u64>> {
        self.arenas.get(&range.start).filter(|arena| range.end <= arena.end)
    }
}

impl Users {
    fn add(&mut self, range: Range<u64>, call: u64) {
        self.0.insert(range.clone(), (call, range));
    }

    fn remove(&mut self, range: Range<u64>, call: u64) {
        let own = self.0.overlapping(&range).filter(|(_, (user, _))| *user == call);
        let own: Vec<_> = own.map(|(part, _)| part.clone()).collect();
        own.into_iter().for_each(|part| self.0.remove(part));
    }

    /// Puts `range` into one arena with each that it overlaps.
    fn share(&self, range: &Range<u64>, arenas: &mut RangeSet<u64>) {
        for (_, (_, whole)) in self.0.overlapping(range) {
            arenas.extend([whole.clone(), range.clone()]);
        }
    }
}
