//! Which commands are still pending, and what orders them.
//!
//! A program learns of one command's end, and with it of all that had to come first. The shim,
//! the model and the replayer draw that conclusion here, each with a payload of its own.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::api::{Arg, Work};
use crate::proof::Proof;
use crate::{Args, ObjectId};

/// Names a submitted command, or a user event that has not been set. Later ones are greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

pub type Tickets = SmallVec<[Ticket; 2]>;

#[derive(Debug)]
struct PendingNode<T> {
    payload: Option<T>,
    /// `None` for a user event.
    queue: Option<ObjectId>,
    event: Option<ObjectId>,
    is_barrier: bool,
    after: Tickets,
    /// How many of `after` wait for a user event. A user event counts itself.
    gates: usize,
    /// The commands that counted this one among their `gates`.
    holds: Vec<Ticket>,
}

impl<T> PendingNode<T> {
    fn new(queue: Option<ObjectId>, after: Tickets, payload: Option<T>) -> Self {
        let gates = usize::from(queue.is_none());
        Self { payload, queue, event: None, is_barrier: false, after, gates, holds: Vec::new() }
    }
}

#[derive(Debug, Default)]
struct QueueTail {
    /// The commands that no other command of the queue is known to follow. Threads that enqueue
    /// at the same time leave several even on an in-order queue.
    last: FxHashSet<Ticket>,
    barriers: Tickets,
}

/// Each wait for a binary semaphore takes one signal, in the order of their enqueues.
#[derive(Debug, Default)]
struct Semaphore {
    signals: VecDeque<Ticket>,
    /// The waits that came before their signals.
    early_waits: usize,
}

/// The commands of one process that it does not know to be done.
#[derive(Debug)]
pub struct Pending<T> {
    nodes: FxHashMap<Ticket, PendingNode<T>>,
    queues: FxHashMap<ObjectId, QueueTail>,
    events: FxHashMap<ObjectId, Ticket>,
    semaphores: FxHashMap<ObjectId, Semaphore>,
    issued: u64,
    payloads: usize,
    user_events: usize,
    /// The nodes that have gates, user events included.
    gated: usize,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        let (nodes, queues, events, semaphores) = Default::default();
        Self { nodes, queues, events, semaphores, issued: 0, payloads: 0, user_events: 0, gated: 0 }
    }
}

impl<T> Pending<T> {
    /// Whether there is no payload and no unset user event. A command without a payload then
    /// need not be submitted, since nothing can be learnt from its end. One that names semaphores
    /// must, for their count.
    pub fn is_idle(&self) -> bool {
        self.payloads == 0 && self.user_events == 0
    }

    /// Adds the command of an enqueue that is being entered. It follows only the commands that
    /// were accepted before now: whose call overlaps this one may run before it or after.
    pub fn submit(
        &mut self,
        args: Args<'_>,
        queue: ObjectId,
        in_order: bool,
        payload: Option<T>,
    ) -> Ticket {
        let work = args.action().work();
        let wait_list = args.get(Arg::event_wait_list);
        let mut after = self.of_events(wait_list.objects());
        if let Some(earlier) = self.queues.get(&queue) {
            let fences = matches!(work, Some(Work::Marker | Work::Barrier));
            if in_order || (fences && wait_list.list().is_empty()) {
                after.extend(earlier.last.iter().copied());
            }
            after.extend(earlier.barriers.iter().copied());
        }
        if work == Some(Work::Await) {
            after.extend(self.signals_for(args).flatten());
        }
        let is_barrier = !in_order && work == Some(Work::Barrier);
        self.insert(PendingNode { is_barrier, ..PendingNode::new(Some(queue), after, payload) })
    }

    /// The enqueue has returned success, so every later one follows it.
    pub fn accept(&mut self, ticket: Ticket, event: Option<ObjectId>) {
        let Some(node) = self.nodes.get_mut(&ticket) else { return };
        node.event = event;
        self.events.extend(event.map(|event| (event, ticket)));
        let Some(queue) = node.queue else { return };
        let queue = self.queues.entry(queue).or_default();
        for earlier in &node.after {
            queue.last.remove(earlier);
        }
        queue.last.insert(ticket);
        if node.is_barrier {
            queue.barriers.retain(|barrier| !node.after.contains(barrier));
            queue.barriers.push(ticket);
        }
    }

    /// The signal that a wait would take from each of its semaphores.
    pub fn signals_for(&self, wait: Args<'_>) -> impl Iterator<Item = Option<Ticket>> {
        let semaphores = wait.get(Arg::semaphores).objects();
        semaphores.map(|id| self.semaphores.get(&id)?.signals.front().copied())
    }

    /// Gives or takes the signals of an enqueue that has returned success.
    pub fn count_signals(&mut self, ticket: Ticket, args: Args<'_>) {
        for id in args.get(Arg::semaphores).objects() {
            let Semaphore { signals, early_waits } = self.semaphores.entry(id).or_default();
            match args.action().work() {
                Some(Work::Await) => *early_waits += usize::from(signals.pop_front().is_none()),
                _ if *early_waits > 0 => *early_waits -= 1,
                _ => signals.push_back(ticket),
            }
            if signals.is_empty() && *early_waits == 0 {
                self.semaphores.remove(&id);
            }
        }
    }

    /// The enqueue has failed.
    pub fn reject(&mut self, ticket: Ticket) -> Option<T> {
        self.remove(ticket)?.payload
    }

    pub fn add_user_event(&mut self, event: ObjectId) {
        let ticket = self.insert(PendingNode::new(None, Tickets::new(), None));
        self.accept(ticket, Some(event));
    }

    /// A user event is set to complete. Returns the commands that no user event holds any more.
    pub fn open_user_event(&mut self, event: ObjectId) -> Vec<Ticket> {
        let gate = self.user_event(event).and_then(|gate| self.remove(gate));
        let (mut unblocked, mut freed) =
            (gate.map_or_else(Vec::new, |gate| gate.holds), Vec::new());
        while let Some(ticket) = unblocked.pop() {
            let Some(node) = self.nodes.get_mut(&ticket) else { continue };
            node.gates -= 1;
            if node.gates == 0 {
                self.gated -= 1;
                unblocked.append(&mut node.holds);
                freed.push(ticket);
            }
        }
        freed.sort_unstable();
        freed
    }

    /// A user event is set to an error. Returns the payloads of the commands that waited for it.
    /// The commands keep their places, since those before them are still to end.
    pub fn fail_user_event(&mut self, event: ObjectId) -> Vec<T> {
        let mut doomed: BTreeSet<Ticket> = self.user_event(event).into_iter().collect();
        let mut payloads = Vec::new();
        // A command only ever holds later ones, so none is met twice.
        while let Some(ticket) = doomed.pop_first() {
            let Some(node) = self.nodes.get_mut(&ticket) else { continue };
            doomed.extend(&node.holds);
            payloads.extend(node.payload.take());
        }
        self.payloads -= payloads.len();
        self.open_user_event(event);
        payloads
    }

    /// The commands whose end a `clFinish`, entered now, waits for.
    pub fn of_queue(&self, queue: ObjectId) -> Tickets {
        self.queues.get(&queue).map_or_else(Tickets::new, |it| it.last.iter().copied().collect())
    }

    pub fn of_events(&self, events: impl IntoIterator<Item = ObjectId>) -> Tickets {
        events.into_iter().filter_map(|event| self.events.get(&event).copied()).collect()
    }

    /// The commands that these proofs cover. Which of them a call has made, or use an object or
    /// an allocation, is for `find` to say.
    pub fn covered_by(
        &self,
        proofs: impl IntoIterator<Item = Proof>,
        find: impl Fn(Proof) -> Tickets,
    ) -> Tickets {
        let of = |proof| match proof {
            Proof::Queue(queue) => self.of_queue(queue),
            Proof::Event(event) => self.of_events([event]),
            // Releasing what a held command uses is undefined, and may destroy it at once.
            Proof::Destroyed(_) => {
                find(proof).into_iter().filter(|&it| !self.is_gated(it)).collect()
            }
            Proof::Command(_) | Proof::Freed(_) => find(proof),
        };
        proofs.into_iter().flat_map(of).collect()
    }

    /// The commands whose payloads `is_wanted` picks.
    pub fn find(&self, is_wanted: impl Fn(&T) -> bool) -> Tickets {
        let nodes = self.nodes.iter();
        let wanted = nodes.filter(|(_, node)| node.payload.as_ref().is_some_and(&is_wanted));
        wanted.map(|(&ticket, _)| ticket).collect()
    }

    pub fn contains(&self, ticket: Ticket) -> bool {
        self.nodes.contains_key(&ticket)
    }

    /// These commands are done. Returns them and all that came before them, oldest first.
    pub fn complete(&mut self, tickets: &[Ticket]) -> Vec<T> {
        let (mut next, mut done) = (Tickets::from_slice(tickets), Vec::new());
        while let Some(ticket) = next.pop() {
            if let Some(node) = self.remove(ticket) {
                next.extend(node.after);
                done.extend(node.payload.map(|payload| (ticket, payload)));
            }
        }
        if self.is_idle() && !self.nodes.is_empty() {
            let semaphores = std::mem::take(&mut self.semaphores);
            *self = Self { issued: self.issued, semaphores, ..Self::default() };
        }
        done.sort_unstable_by_key(|(ticket, _)| *ticket);
        done.into_iter().map(|(_, payload)| payload).collect()
    }

    /// The commands and user events that a command directly follows. Some may be done by now.
    pub fn after(&self, ticket: Ticket) -> &[Ticket] {
        self.nodes.get(&ticket).map_or(&[], |node| &node.after)
    }

    /// Whether the command waits, directly or not, for a user event that has not been set.
    pub fn is_gated(&self, ticket: Ticket) -> bool {
        self.gated > 0 && self.nodes.get(&ticket).is_some_and(|node| node.gates > 0)
    }

    pub fn payloads(&self) -> usize {
        self.payloads
    }

    /// Whether any user event has not been set.
    pub fn has_user_events(&self) -> bool {
        self.user_events > 0
    }

    /// Whether such an event holds any command back.
    pub fn has_gated_commands(&self) -> bool {
        self.gated > self.user_events
    }

    pub fn get(&self, ticket: Ticket) -> Option<&T> {
        self.nodes.get(&ticket)?.payload.as_ref()
    }

    pub fn get_mut(&mut self, ticket: Ticket) -> Option<&mut T> {
        self.nodes.get_mut(&ticket)?.payload.as_mut()
    }

    /// Every pending payload, oldest first.
    pub fn all(&self) -> Vec<(Ticket, &T)> {
        let nodes = self.nodes.iter();
        let mut all: Vec<_> =
            nodes.filter_map(|(&ticket, node)| Some((ticket, node.payload.as_ref()?))).collect();
        all.sort_unstable_by_key(|(ticket, _)| *ticket);
        all
    }

    fn insert(&mut self, mut node: PendingNode<T>) -> Ticket {
        self.issued += 1;
        let ticket = Ticket(self.issued);
        for earlier in &node.after {
            if let Some(earlier) = self.nodes.get_mut(earlier).filter(|earlier| earlier.gates > 0) {
                earlier.holds.push(ticket);
                node.gates += 1;
            }
        }
        self.payloads += usize::from(node.payload.is_some());
        self.user_events += usize::from(node.queue.is_none());
        self.gated += usize::from(node.gates > 0);
        self.nodes.insert(ticket, node);
        ticket
    }

    fn remove(&mut self, ticket: Ticket) -> Option<PendingNode<T>> {
        let node = self.nodes.remove(&ticket)?;
        self.payloads -= usize::from(node.payload.is_some());
        self.user_events -= usize::from(node.queue.is_none());
        self.gated -= usize::from(node.gates > 0);
        if let Some(event) = node.event {
            self.events.remove(&event);
        }
        if let Some(id) = node.queue
            && let Some(queue) = self.queues.get_mut(&id)
        {
            queue.last.remove(&ticket);
            queue.barriers.retain(|barrier| *barrier != ticket);
            if queue.last.is_empty() && queue.barriers.is_empty() {
                self.queues.remove(&id);
            }
        }
        Some(node)
    }

    fn user_event(&self, event: ObjectId) -> Option<Ticket> {
        self.events.get(&event).copied().filter(|gate| self.nodes[gate].queue.is_none())
    }
}
