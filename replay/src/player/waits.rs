//! Waiting where the program waited, and never for a user event that is still to be set.
//!
//! In the program, another thread could set the event that a blocked call waited for. Here one
//! thread plays them all. So while any user event is unset, a call that would block is issued
//! without blocking, and the wait comes where the call had returned.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, ObjectType};
use cltape_format::facts::{Callback, End};
use cltape_format::pending::{Pending, Ticket, Tickets};
use cltape_format::proof::Proof;
use cltape_format::{Call, CallId, ObjectId, Outcome};
use cltape_model::{Command, Effect, RUNNING_CALLBACKS};
use opencl_sys::CL_SUCCESS;

use super::handles::{Handle, succeeded};
use super::marshal::Request;
use super::pointers::Flight;
use super::{Player, Result};
use crate::job::Halt;

#[derive(Default)]
pub struct Waits {
    /// The payload names a command's [`Flight`].
    pending: Pending<CallId>,
    put_off: HashMap<CallId, Wait>,
    /// The events that callbacks are registered for, by the registering call.
    with_callbacks: HashMap<CallId, Handle>,
    called_back: VecDeque<Handle>,
    /// The events of the commands that the lookahead says are awaited.
    awaited: HashMap<CallId, (Handle, Option<Ticket>)>,
    gated: Vec<Ticket>,
    flushes: HashMap<ObjectId, Handle>,
    releases: Vec<Handle>,
    /// For each queue, when its last enqueue returned.
    last_enqueue: HashMap<ObjectId, u64>,
}

/// A wait that was put off. The player holds a reference to each event.
struct Wait {
    call: Rc<Call>,
    events: Vec<Handle>,
    tickets: Tickets,
}

impl Player<'_> {
    /// Makes a blocking enqueue a non-blocking one with an event, if it must be. Returns whether.
    pub(super) fn unblock(&self, call: &Call, request: &mut Request) -> bool {
        let must = call.args().is_blocking() && self.waits.pending.has_user_events();
        if must {
            request.set(Arg::blocking, 0);
            request.point(Arg::event, &[]);
        }
        self.watch_for_hang(call, must);
        must
    }

    /// Follows a command that the driver has accepted. `event` is given where its wait was put off.
    /// Returns its ticket, if anything can be learnt from its end.
    pub(super) fn submit(
        &mut self,
        command: &Command,
        flight: Flight,
        event: Option<Handle>,
    ) -> Option<Ticket> {
        let (call, queue, in_order) = (&command.call, command.queue?, command.in_order);
        self.note_overlap(call, queue, in_order);
        if let Some((recorded, _)) = flight.destination {
            self.expect_read(command, recorded, in_order);
        }
        let payload = (!flight.is_empty()).then_some(call.id);
        self.commands.in_flight.extend(payload.map(|id| (id, flight)));
        let pending = &mut self.waits.pending;
        if payload.is_none() && pending.is_idle() {
            return None;
        }
        let ticket = pending.submit(call.args(), queue, in_order, payload);
        pending.accept(ticket, call.output(Arg::event).object());
        self.waits.gated.extend(pending.is_gated(ticket).then_some(ticket));
        if let Some(event) = event {
            let events = vec![self.retained(event)];
            let wait =
                Wait { call: Rc::clone(call), events, tickets: Tickets::from_slice(&[ticket]) };
            self.waits.put_off.insert(call.id, wait);
        } else if call.args().is_blocking() {
            self.complete(&[ticket]);
        }
        Some(ticket)
    }

    /// The program will learn of this command's end in a way that names no event.
    pub(super) fn expect_end(&mut self, call: CallId, event: Handle, ticket: Option<Ticket>) {
        self.waits.awaited.insert(call, (self.retained(event), ticket));
    }

    /// Waits for those of such commands that the program has just learnt to be done.
    pub(super) fn catch_up(&mut self, effects: &[Effect]) -> Result {
        for effect in effects {
            if let Effect::Completed(command) = effect
                && let Some((event, ticket)) = self.waits.awaited.remove(&command.call.id)
            {
                let status = self.wait_for(&[event], ticket.as_slice());
                self.release(event);
                succeeded(Function::clWaitForEvents, status.unwrap_or(CL_SUCCESS))?;
            }
        }
        Ok(())
    }

    fn note_overlap(&mut self, call: &Call, queue: ObjectId, in_order: bool) {
        let Outcome::Returned { time, .. } = call.outcome else { return };
        let before = self.waits.last_enqueue.insert(queue, time);
        if in_order && before.is_some_and(|returned| returned > call.entered()) {
            self.log.note(
                "threads enqueued on one queue at the same time; their commands run in the order \
                 in which the calls were entered, which may not be the recorded one",
            );
        }
    }

    /// Plays `clFinish` or `clWaitForEvents`.
    pub(super) fn wait(&mut self, call: &Rc<Call>) -> Result {
        let (args, mut request) = (call.args(), self.request(call)?);
        let (pending, listed) = (&self.waits.pending, args.get(Arg::event_wait_list));
        let queue = args.queue().and_then(|id| self.handle_of(ObjectType::Queue, id));
        let tickets = pending.awaited_by(args);
        let events: Vec<_> = listed.objects().filter_map(|id| self.handle(id)).collect();
        let is_valid =
            queue.is_some() || (!events.is_empty() && events.len() == listed.list().len());
        let is_put_off = pending.has_user_events()
            && is_valid
            && events.iter().all(|e| e.kind == ObjectType::Event);
        self.watch_for_hang(call, is_put_off);
        if !is_put_off {
            let (status, _) = request.issue();
            if status == CL_SUCCESS {
                self.complete(&tickets);
            }
            return self.settle(call, status);
        }
        let events = match queue {
            Some(queue) => vec![self.marker(queue)?],
            None => events.into_iter().map(|event| self.retained(event)).collect(),
        };
        self.waits.put_off.insert(call.id, Wait { call: Rc::clone(call), events, tickets });
        Ok(())
    }

    pub(super) fn exit(&mut self, call: &Call) -> Result {
        if let Some(wait) = self.waits.put_off.remove(&call.id) {
            self.seat.set_call(call.id);
            let status = self.wait_for(&wait.events, &wait.tickets);
            wait.events.iter().for_each(|&event| self.release(event));
            // `clFinish` does not report the commands that a user event has ended.
            let is_finish = call.action() == Action::Finish && call.succeeded();
            return status
                .filter(|_| !is_finish)
                .map_or(Ok(()), |status| self.settle(call, status));
        }
        // The program acted on a poll's answer, so the command must really be done.
        let proof = call.returned().and_then(|returned| Proof::answered(call.args(), returned));
        if let Some(Proof::Event(id)) = proof
            && let Some(event) = self.handle_of(ObjectType::Event, id)
        {
            let status = self.wait_for(&[event], &self.waits.pending.of_events([id]));
            succeeded(Function::clWaitForEvents, status.unwrap_or(CL_SUCCESS))?;
        }
        Ok(())
    }

    pub(super) fn set_callback(&mut self, call: &Call) -> Result {
        let args = call.args();
        // The callback does nothing, so a driver that cannot register it loses nothing.
        if self.find(call.function, self.device_for(args)).is_none() {
            return Ok(());
        }
        if let Some(event) =
            args.object(Arg::event).and_then(|id| self.handle(id)).filter(|_| call.succeeded())
        {
            // The program may release the event before it hears from it.
            self.waits.with_callbacks.insert(call.id, self.retained(event));
        }
        self.reissue(call)
    }

    pub(super) fn called_back(&mut self, callback: &Callback) -> Result {
        let Some(event) = self.waits.with_callbacks.remove(&callback.call) else { return Ok(()) };
        let mut status = None;
        if Proof::holds_at(callback.status) {
            status = self.wait_for(&[event], &self.waits.pending.of_events(callback.event));
        }
        // The callback's own calls follow, and may use the event.
        self.waits.called_back.push_back(event);
        if self.waits.called_back.len() > RUNNING_CALLBACKS {
            self.waits.called_back.pop_front().into_iter().for_each(|event| self.release(event));
        }
        succeeded(Function::clWaitForEvents, status.unwrap_or(CL_SUCCESS))
    }

    pub(super) fn user_event(&mut self, call: &Call) -> Result {
        let request = self.request(call)?;
        if self.conclude(call, request)?.is_none() {
            return Ok(());
        }
        let (args, pending) = (call.args(), &mut self.waits.pending);
        match (call.result().object(), args.object(Arg::event)) {
            (Some(created), _) => pending.add_user_event(created),
            (_, Some(event)) if args.int(Arg::execution_status) == 0 => {
                drop(pending.open_user_event(event))
            }
            (_, Some(event)) => {
                pending.fail_user_event(event).into_iter().for_each(|id| self.abort(id))
            }
            _ => {}
        }
        for (id, queue) in self.waits.flushes.clone() {
            if !self.is_held_up(id) {
                self.waits.flushes.remove(&id);
                // SAFETY: its release was put off too.
                unsafe { self.call(Function::clFlush, &[queue.raw]) };
            }
        }
        let Waits { pending, gated, .. } = &mut self.waits;
        while gated.last().is_some_and(|&ticket| !pending.is_gated(ticket)) {
            gated.pop();
        }
        if gated.is_empty() {
            self.inspect_waiting()?;
            std::mem::take(&mut self.waits.releases)
                .into_iter()
                .for_each(|handle| self.release(handle));
        }
        Ok(())
    }

    /// Some drivers run a queue's commands in its flush, so on another driver a flush is put off
    /// while a user event holds them. Returns whether it was.
    pub(super) fn flush_later(&mut self, call: &Call) -> bool {
        let is_risky =
            |&id: &ObjectId| self.is_held_up(id) && !self.is_recorded_driver(call.args());
        let queue =
            call.args().queue().filter(is_risky).and_then(|id| Some((id, self.handle(id)?)));
        self.waits.flushes.extend(queue);
        queue.is_some()
    }

    pub(super) fn has_gated_commands(&self) -> bool {
        !self.waits.gated.is_empty()
    }

    fn is_held_up(&self, queue: ObjectId) -> bool {
        let pending = &self.waits.pending;
        pending.of_queue(queue).iter().any(|&ticket| pending.is_gated(ticket))
    }

    /// Releasing an object while a user event holds commands is undefined, so it is put off until
    /// none does. Returns whether it was.
    pub(super) fn release_later(&mut self, handle: Handle) -> bool {
        let must = self.has_gated_commands();
        self.waits.releases.extend(must.then_some(handle));
        must
    }

    /// Waits for what was pending when the process died, since that may be what it died of.
    pub(super) fn wait_where_it_died(&mut self, end: End) -> Result {
        self.seat.in_last_wait.set(1);
        let mut waits: Vec<_> = self.waits.put_off.drain().map(|(_, wait)| wait).collect();
        waits.sort_by_key(|wait| wait.call.number);
        for wait in waits {
            self.seat.set_call(wait.call.id);
            if self.wait_for(&wait.events, &wait.tickets).is_none() && !end.is_crash() {
                let reason = "it waits for a user event that the program never sets";
                return Err(Halt::new(crate::Outcome::Timeout, reason));
            }
        }
        let pending: Vec<_> = self.process().iter().flat_map(|process| process.pending()).collect();
        let mut queues: Vec<_> = pending.iter().filter_map(|(command, _)| command.queue).collect();
        queues.sort_unstable();
        queues.dedup();
        for queue in queues {
            if let Some(queue) = self.handle(queue).filter(|_| !self.is_held_up(queue)) {
                // SAFETY: the queue is alive.
                unsafe { self.call(Function::clFinish, &[queue.raw]) };
            }
        }
        Ok(())
    }

    /// A call from which the recording never returned gets a time limit.
    pub(super) fn watch_for_hang(&self, call: &Call, is_put_off: bool) {
        if call.outcome == Outcome::Unfinished && !is_put_off {
            self.seat.in_last_wait.set(1);
        }
    }

    /// Returns the wait's status, or `None` where it would never end and so is left out.
    fn wait_for(&mut self, events: &[Handle], tickets: &[Ticket]) -> Option<i32> {
        if tickets.iter().any(|&ticket| self.waits.pending.is_gated(ticket)) {
            return None;
        }
        let list: Vec<_> = events.iter().map(|event| event.raw as usize).collect();
        // SAFETY: the events are alive, and the list is as long as is said.
        let status = unsafe {
            self.call(Function::clWaitForEvents, &[list.len() as u64, word(list.as_ptr())])
        };
        if status == CL_SUCCESS {
            self.complete(tickets);
        }
        Some(status)
    }

    fn complete(&mut self, tickets: &[Ticket]) {
        self.waits.pending.complete(tickets).into_iter().for_each(|id| self.land(id));
    }

    fn marker(&self, queue: Handle) -> Result<Handle> {
        let mut event = 0_usize;
        let (function, words) = match self.find(Function::clEnqueueMarkerWithWaitList, queue.device)
        {
            Some((function, _)) => (function, &[queue.raw, 0, 0, word(&raw mut event)][..]),
            None => (Function::clEnqueueMarker, &[queue.raw, word(&raw mut event)][..]),
        };
        // SAFETY: the queue is alive, and the event has its room.
        succeeded(function, unsafe { self.call(function, words) })?;
        Ok(Handle { raw: event as u64, kind: ObjectType::Event, device: queue.device })
    }

    pub(super) fn retained(&self, event: Handle) -> Handle {
        // SAFETY: the event is alive.
        unsafe { self.call(Function::clRetainEvent, &[event.raw]) };
        event
    }
}
