//! Waiting where the program waited, and never for a user event that is still to be set.
//!
//! One thread makes the calls of all. So a call that another thread had to unblock is made without
//! blocking, and the wait comes where the call had returned.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::facts::{Callback, End};
use cltape_format::proof::Proof;
use cltape_format::{Call, CallId, ObjectId, Outcome, Value};
use cltape_model::Effect;
use rustc_hash::FxHashMap;

use crate::invocation::objects;
use crate::references::References;
use crate::{Condition, Expected, Invocation, Scope, Step};

const PUT_OFF: &str = "this had blocked while another thread went on";
const STILL_WAITING: &str = "a thread was waiting for a user event when the program was stopped; \
                             nothing shows that it would have hung";
const OVERLAP: &str = "threads enqueued on one queue at the same time; their commands run in the \
                       order in which the calls were entered, which may not be the recorded one";

#[derive(Default)]
pub struct Waits {
    /// By the number of the call, with the events to wait for.
    put_off: BTreeMap<u64, (Rc<Call>, Vec<ObjectId>)>,
    /// The events that callbacks are registered for, by the registering call.
    with_callbacks: FxHashMap<CallId, ObjectId>,
    /// The events of the commands that the lookahead says are awaited.
    awaited: FxHashMap<CallId, ObjectId>,
    /// The queues whose flush was put off.
    flushes: BTreeSet<ObjectId>,
    /// For each queue that runs in order, when its last enqueue returned.
    last_enqueues: FxHashMap<ObjectId, u64>,
    /// When the last command of any queue was enqueued.
    last_command: u64,
}

/// Whether commands that the model now takes for done are so, and their memory is free again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    Certain,
    /// A user event has ended them or still holds them, so no wait tells.
    Uncertain,
}

impl Waits {
    /// Makes a call that the model has just applied, so that it blocks only where it can return.
    pub fn make(&mut self, call: &Rc<Call>, mut it: Box<Invocation>, scope: &mut Scope<'_>) {
        let (args, process) = (call.args(), scope.process);
        if let (Some(command), Outcome::Returned { time, .. }) = (&it.command, &call.outcome)
            && let Some(queue) = command.queue.filter(|_| command.in_order && call.succeeded())
            && self.last_enqueues.insert(queue, *time) > Some(call.entered())
        {
            scope.note(OVERLAP);
        }
        if it.command.is_some() {
            self.last_command = call.entered();
        }
        let must_put_off = process.has_user_events()
            && (scope.lookahead.unblocked.contains(&call.id)
                || call.outcome == Outcome::Unfinished
                || process.is_call_gated(call));
        let mut events = Vec::new();
        match call.action() {
            Action::Wait | Action::Finish if must_put_off && it.expected.is_invalid() => return,
            Action::Wait if must_put_off => {
                let events: Vec<_> = it.args().get(Arg::event_wait_list).objects().collect();
                events.iter().for_each(|&event| scope.references.hold(event));
                self.put_off.insert(call.number, (Rc::clone(call), events));
                return;
            }
            Action::Finish if must_put_off => {
                let queue = [(Arg::queue, it.args().get(Arg::queue).clone())];
                *it =
                    Invocation::new(Function::clEnqueueMarkerWithWaitList, queue).because(PUT_OFF);
                events.push(hold_event(&mut it, scope.references));
            }
            Action::Enqueue(_) if must_put_off && args.is_blocking() => {
                it.reason = Some(PUT_OFF.into());
                it.set(Arg::blocking, Value::Int(0));
                if !it.expected.is_invalid() {
                    events.push(hold_event(&mut it, scope.references));
                    it.expected =
                        if call.succeeded() { Expected::Success } else { Expected::Anything };
                }
            }
            // The program may release the event before it hears from it.
            Action::SetCallback if call.succeeded() => {
                let event = args.object(Arg::event).inspect(|&event| scope.references.hold(event));
                self.with_callbacks.extend(event.map(|event| (call.id, event)));
            }
            // Some drivers run a queue's commands in its flush.
            _ if call.function == Function::clFlush && call.succeeded() => {
                if let Some(queue) = args.queue().filter(|&queue| is_held_up(queue, scope)) {
                    self.flushes.insert(queue);
                    it.condition = Condition::OnRecordedDriver;
                }
            }
            _ => {}
        }
        if call.succeeded() && scope.lookahead.awaited.contains(&call.id) {
            self.awaited.insert(call.id, hold_event(&mut it, scope.references));
        }
        if !events.is_empty() {
            self.put_off.insert(call.number, (Rc::clone(call), events));
        }
        scope.steps.push(Step::Call(it));
    }

    pub fn forget(&mut self, queue: ObjectId) {
        self.last_enqueues.remove(&queue);
    }

    /// To be called before the model applies the exit.
    pub fn exit(&mut self, call: &Call, scope: &mut Scope<'_>) -> Completion {
        if let Some((call, events)) = self.put_off.remove(&call.number) {
            let is_gated = scope.process.is_call_gated(&call);
            if !is_gated {
                scope.call(catch_up(&call, &events));
            }
            events.into_iter().for_each(|event| scope.let_go(event));
            return if is_gated { Completion::Uncertain } else { Completion::Certain };
        }
        match call.returned().and_then(|returned| Proof::answered(call.args(), returned)) {
            Some(Proof::Event(event)) => learn_of(event, "the program had polled for it", scope),
            _ => Completion::Certain,
        }
    }

    /// To be called before the model applies the fact.
    pub fn call_back(&mut self, callback: &Callback, scope: &mut Scope<'_>) -> Completion {
        let mut completion = Completion::Certain;
        if let Some(event) = self.with_callbacks.remove(&callback.call) {
            if Proof::holds_at(callback.status) {
                completion = learn_of(event, "its callback ran here", scope);
            }
            scope.let_go(event);
        }
        completion
    }

    /// The program may have learnt that commands are done, in a way that names no event.
    pub fn complete(&mut self, effects: &[Effect], scope: &mut Scope<'_>) {
        const WHY: &str = "a callback or a free had shown the program that it is done";
        for effect in effects {
            if let Effect::Completed(command) = effect
                && let Some(event) = self.awaited.remove(&command.call.id)
            {
                scope.call(wait_for(&[event]).because(WHY));
                scope.let_go(event);
            }
        }
    }

    /// A user event has been set.
    pub fn flush_freed(&mut self, scope: &mut Scope<'_>) {
        let (held, mut freed): (_, BTreeSet<_>) =
            self.flushes.iter().partition(|&&queue| is_held_up(queue, scope));
        self.flushes = held;
        freed.retain(|&queue| scope.references.has(queue));
        for queue in freed {
            let device = scope.process.objects.device_of(queue);
            let (condition, flush) =
                (Condition::OnOtherDriver, Invocation::on(Function::clFlush, queue));
            scope.call(Invocation { condition, device, expected: Expected::Anything, ..flush });
        }
    }

    /// Whether a wait for a user event was a hang. Another thread that was still at work might have
    /// set the event.
    fn was_stuck(&self, call: &Call, (end, time): (End, u64)) -> bool {
        match end {
            End { timed_out: true, .. } => true,
            _ if end.is_crash() => false,
            End { signal: Some(_), .. } => {
                time.saturating_sub(self.last_command.max(call.entered())) >= End::LONG_WAIT
            }
            // The time of this end is not known.
            _ => self.last_command <= call.entered(),
        }
    }

    /// Waits for what was pending when the process died, since that may be what it died of.
    pub fn die(&mut self, (end, time): (End, u64), scope: &mut Scope<'_>) {
        scope.steps.push(Step::LastWait);
        for (call, events) in std::mem::take(&mut self.put_off).into_values() {
            let wait = catch_up(&call, &events);
            if !scope.process.is_call_gated(&call) {
                scope.call(wait);
            } else if self.was_stuck(&call, (end, time)) {
                scope.call(Invocation { expected: Expected::Deadlock, ..wait });
            } else if !end.is_crash() {
                scope.note(STILL_WAITING);
            }
        }
        let queues: BTreeSet<_> = scope.process.pending().filter_map(|(it, _)| it.queue).collect();
        for queue in queues {
            if scope.references.has(queue) && !is_held_up(queue, scope) {
                let why = format!("the program {end} with commands pending");
                scope.call(Invocation::on(Function::clFinish, queue).because(why));
            }
        }
    }
}

/// The event of an enqueue, which gets one if the program had asked for none.
fn hold_event(enqueue: &mut Invocation, references: &mut References) -> ObjectId {
    enqueue.set(Arg::event, Value::Int(1));
    let event = *enqueue.event.get_or_insert_with(|| references.add_own_event());
    references.hold(event);
    event
}

fn is_held_up(queue: ObjectId, scope: &Scope<'_>) -> bool {
    scope.process.is_gated(Proof::Queue(queue)) == Some(true)
}

fn wait_for(events: &[ObjectId]) -> Invocation {
    let events = objects(events.iter().copied());
    Invocation::new(Function::clWaitForEvents, [(Arg::event_wait_list, events)])
}

/// The wait of a call that was made without blocking.
fn catch_up(call: &Rc<Call>, events: &[ObjectId]) -> Invocation {
    // `clFinish` does not report the commands that a user event has ended.
    let is_finish = call.action() == Action::Finish && call.succeeded();
    let expected = if is_finish { Expected::Anything } else { Expected::of(call) };
    Invocation { recorded: Some(Rc::clone(call)), expected, ..wait_for(events) }
}

/// The program acts on the news that an event is over, so its command must really be done.
fn learn_of(event: ObjectId, why: &'static str, scope: &mut Scope<'_>) -> Completion {
    match scope.process.is_gated(Proof::Event(event)) {
        None => {}
        Some(false) if scope.references.has(event) => scope.call(wait_for(&[event]).because(why)),
        Some(_) => return Completion::Uncertain,
    }
    Completion::Certain
}
