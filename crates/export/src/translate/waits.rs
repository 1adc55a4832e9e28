//! Waiting where the program waited, and never for a user event that is still to be set.
//!
//! One thread makes the calls of all. So a call that another thread had to unblock is made without
//! blocking, and the wait comes where the call had returned.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::facts::{Callback, End};
use cltape_format::pending::{Pending, Ticket, Tickets};
use cltape_format::proof::Proof;
use cltape_format::{Call, CallId, ObjectId, Outcome};
use cltape_model::Command;
use rustc_hash::FxHashMap;

use super::calls::Request;
use super::handles::list_of;
use super::{Translator, refusal};
use crate::Result;
use crate::code::{Code, code};
use crate::loops::Topic;

const PUT_OFF: &str = "// In the recording this blocked, while another thread went on.";

#[derive(Default)]
pub struct Waits {
    pending: Pending<CallId>,
    /// By the number of the call.
    put_off: BTreeMap<u64, Wait>,
    /// The events that callbacks are registered for, by the registering call.
    with_callbacks: FxHashMap<CallId, ObjectId>,
    /// The events of the commands that the lookahead says are awaited.
    awaited: FxHashMap<CallId, (ObjectId, Ticket)>,
    /// The events that a wait is still to come for.
    held: FxHashMap<ObjectId, Hold>,
    flushes: BTreeSet<ObjectId>,
    own_events: u64,
}

struct Wait {
    call: Rc<Call>,
    events: Vec<ObjectId>,
    tickets: Tickets,
}

#[derive(Default)]
struct Hold {
    waits: u64,
    /// The releases that are put off until those are over.
    releases: u64,
}

impl Translator<'_, '_, '_> {
    pub(super) fn has_user_events(&self) -> bool {
        self.own.waits.pending.has_user_events()
    }

    fn must_put_off(&self, call: &Call) -> bool {
        self.own.waits.pending.has_user_events()
            && (self.common.survey.unblocked.contains(&call.id)
                || call.outcome == Outcome::Unfinished)
    }

    /// Makes a blocking enqueue a non-blocking one, if it must be. Returns the event to wait for.
    pub(super) fn unblock(&mut self, request: &mut Request<'_>) -> Option<ObjectId> {
        if !request.call.args().is_blocking() || !self.must_put_off(request.call) {
            return None;
        }
        self.emit(request.topic, code!(PUT_OFF));
        request.give(Arg::blocking, code!("CL_FALSE"));
        request.failure = None;
        Some(self.hold_event_of(request))
    }

    /// The event to wait for, where the program will learn of a command's end in a way that names
    /// none. `given` is one that the request has got already.
    pub(super) fn expect_end(
        &mut self,
        request: &mut Request<'_>,
        given: Option<ObjectId>,
    ) -> Option<ObjectId> {
        if !request.call.succeeded() || !self.common.survey.lookahead.is_awaited(request.call.id) {
            return None;
        }
        given.inspect(|&event| self.hold(event)).or_else(|| Some(self.hold_event_of(request)))
    }

    /// Waits for a command that the program has just learnt to be done, if it is such a one.
    pub(super) fn await_end(&mut self, command: &Command) -> Result {
        const WHY: &str = "a callback or a free had shown the program that it is done";
        let Some((event, ticket)) = self.own.waits.awaited.remove(&command.call.id) else {
            return Ok(());
        };
        if !self.is_gated(&[ticket]) {
            self.emit(Topic::Sequel, code!("CHECK($); // $", self.waiting_for(&[event])?, WHY));
            self.complete(&[ticket]);
        }
        self.let_go(event);
        Ok(())
    }

    /// The event of an enqueue, which gets one if the program had asked for none.
    fn hold_event_of(&mut self, request: &mut Request<'_>) -> ObjectId {
        let event = request.call.output(Arg::event).object().unwrap_or_else(|| self.own_event());
        request.give(Arg::event, code!("&$", self.new_event(event)));
        self.hold(event);
        event
    }

    /// An id for an event that the program never had, and that is released after its wait.
    fn own_event(&mut self) -> ObjectId {
        self.own.waits.own_events += 1;
        let event = ObjectId(u64::MAX - self.own.waits.own_events);
        self.own.waits.held.insert(event, Hold { waits: 0, releases: 1 });
        event
    }

    fn hold(&mut self, event: ObjectId) {
        self.own.waits.held.entry(event).or_default().waits += 1;
    }

    fn let_go(&mut self, event: ObjectId) {
        let Some(hold) = self.own.waits.held.get_mut(&event) else { return };
        hold.waits = hold.waits.saturating_sub(1);
        let (0, releases) = (hold.waits, hold.releases) else { return };
        self.own.waits.held.remove(&event);
        let Some(variable) = self.variable(event) else { return };
        (0..releases)
            .for_each(|_| self.emit(Topic::Sequel, code!("CHECK(clReleaseEvent($));", variable)));
        if self.objects().get(event).is_none_or(|event| event.references == 0) {
            self.unbind(event);
        }
    }

    pub(super) fn release_event(&mut self, call: &Call, event: ObjectId, is_last: bool) -> Result {
        if let Some(hold) = self.own.waits.held.get_mut(&event).filter(|_| is_last) {
            hold.releases += 1;
            return Ok(());
        }
        self.plain(call, Topic::Sequel)?;
        if is_last {
            self.unbind(event);
        }
        Ok(())
    }

    /// Follows a command that the driver has accepted. `event` is given where its wait is put off,
    /// and `awaited` by [`Self::expect_end`].
    pub(super) fn submit(
        &mut self,
        command: &Command,
        event: Option<ObjectId>,
        awaited: Option<ObjectId>,
    ) {
        let (call, Some(queue)) = (&command.call, command.queue) else { return };
        let waits = &mut self.own.waits;
        let ticket = waits.pending.submit(call.args(), queue, command.in_order, Some(call.id));
        waits.awaited.extend(awaited.map(|event| (call.id, (event, ticket))));
        waits.pending.accept(ticket, call.output(Arg::event).object());
        if let Some(event) = event {
            let tickets = Tickets::from_slice(&[ticket]);
            waits
                .put_off
                .insert(call.number, Wait { call: Rc::clone(call), events: vec![event], tickets });
        } else if call.args().is_blocking() {
            self.complete(&[ticket]);
        }
    }

    fn complete(&mut self, tickets: &[Ticket]) {
        self.own.waits.pending.complete(tickets).into_iter().for_each(|id| self.land(id));
    }

    fn is_gated(&self, tickets: &[Ticket]) -> bool {
        tickets.iter().any(|&ticket| self.own.waits.pending.is_gated(ticket))
    }

    /// Writes `clFinish` or `clWaitForEvents`.
    pub(super) fn wait(&mut self, call: &Rc<Call>) -> Result {
        let (args, pending) = (call.args(), &self.own.waits.pending);
        let mut events: Vec<_> = args.get(Arg::event_wait_list).objects().collect();
        let tickets = pending.awaited_by(args);
        if !self.must_put_off(call) || !self.is_gated(&tickets) {
            self.plain(call, Topic::Sequel)?;
            if call.error().is_none() {
                self.complete(&tickets);
            }
            return Ok(());
        }
        if let Some(queue) = args.queue().and_then(|queue| self.variable(queue)) {
            events = vec![self.own_event()];
            let marker = "$\nCHECK(clEnqueueMarkerWithWaitList($, 0, NULL, &$));";
            let statement = code!(marker, PUT_OFF, queue, self.new_event(events[0]));
            self.emit(Topic::Sequel, statement);
        }
        events.iter().for_each(|&event| self.hold(event));
        self.own.waits.put_off.insert(call.number, Wait { call: Rc::clone(call), events, tickets });
        Ok(())
    }

    pub(super) fn exit(&mut self, call: &Call) -> Result {
        if let Some(wait) = self.own.waits.put_off.remove(&call.number) {
            if !self.is_gated(&wait.tickets) {
                self.catch_up(&wait)?;
            }
            wait.events.into_iter().for_each(|event| self.let_go(event));
            return Ok(());
        }
        // The program acted on a poll's answer, so the command must really be done.
        match call.returned().and_then(|returned| Proof::answered(call.args(), returned)) {
            Some(Proof::Event(event)) => self.learn_of(event, "the program had polled for it"),
            _ => Ok(()),
        }
    }

    /// Waits for an event, unless it is known to be over.
    fn learn_of(&mut self, event: ObjectId, why: &str) -> Result {
        let tickets = self.own.waits.pending.of_events([event]);
        if !tickets.is_empty() && !self.is_gated(&tickets) && self.variable(event).is_some() {
            let statement = code!("CHECK($); // $", self.waiting_for(&[event])?, why);
            self.emit(Topic::Sequel, statement);
            self.complete(&tickets);
        }
        Ok(())
    }

    /// Writes a wait that was put off.
    fn catch_up(&mut self, wait: &Wait) -> Result {
        let (call, waiting) = (&wait.call, self.waiting_for(&wait.events)?);
        // `clFinish` does not report the commands that a user event has ended.
        let is_finish = call.action() == Action::Finish && call.succeeded();
        let statement = code!(if is_finish { "$;" } else { "CHECK($);" }, waiting);
        self.emit(Topic::Sequel, code!("$$", self.remarks(call, call.error()), statement));
        self.complete(&wait.tickets);
        Ok(())
    }

    fn waiting_for(&self, events: &[ObjectId]) -> Result<Code> {
        let variables: Option<Vec<_>> = events.iter().map(|&event| self.variable(event)).collect();
        let variables =
            variables.ok_or_else(|| refusal("it waits for an event that was released"))?;
        Ok(code!("clWaitForEvents($, $)", events.len() as u64, list_of("cl_event", &variables)))
    }

    pub(super) fn set_callback(&mut self, call: &Call) -> Result {
        self.plain(call, Topic::Sequel)?;
        // The program may release the event before it hears from it.
        if let Some(event) = call.args().object(Arg::event).filter(|_| call.succeeded()) {
            self.hold(event);
            self.own.waits.with_callbacks.insert(call.id, event);
        }
        Ok(())
    }

    pub(super) fn called_back(&mut self, callback: &Callback) -> Result {
        const WHY: &str = "its callback ran here";
        let Some(event) = self.own.waits.with_callbacks.remove(&callback.call) else {
            return Ok(());
        };
        if Proof::holds_at(callback.status) {
            self.learn_of(event, WHY)?;
        }
        self.let_go(event);
        Ok(())
    }

    pub(super) fn user_event(&mut self, call: &Call) -> Result {
        self.plain(call, Topic::Sequel)?;
        let (args, pending) = (call.args(), &mut self.own.waits.pending);
        match (call.result().object(), args.object(Arg::event).filter(|_| call.error().is_none())) {
            (Some(created), _) => pending.add_user_event(created),
            (_, Some(event)) if args.int(Arg::execution_status) == 0 => {
                pending.open_user_event(event);
            }
            (_, Some(event)) => {
                pending.fail_user_event(event).into_iter().for_each(|id| self.abort(id))
            }
            _ => {}
        }
        for id in std::mem::take(&mut self.own.waits.flushes) {
            if self.is_held_up(id) {
                self.own.waits.flushes.insert(id);
            } else if let Some(queue) = self.variable(id) {
                let statement = code!("if (!on_recorded_platform)\n    CHECK(clFlush($));", queue);
                self.emit(Topic::Sequel, statement);
            }
        }
        Ok(())
    }

    /// Some drivers run a queue's commands in its flush, so on another driver a flush is put off
    /// while a user event holds them.
    pub(super) fn flush(&mut self, call: &Call) -> Result {
        let mut statement = self.statement(Request::new(call, Topic::Sequel))?;
        if let Some(queue) =
            call.args().queue().filter(|&id| call.succeeded() && self.is_held_up(id))
        {
            self.own.waits.flushes.insert(queue);
            statement = code!("if (on_recorded_platform)$", Code::block([statement]));
        }
        self.emit(Topic::Sequel, statement);
        Ok(())
    }

    pub(super) fn has_gated_commands(&self) -> bool {
        let pending = &self.own.waits.pending;
        pending.has_user_events() && self.is_gated(&pending.find(|_| true))
    }

    fn is_held_up(&self, queue: ObjectId) -> bool {
        self.is_gated(&self.own.waits.pending.of_queue(queue))
    }

    /// Waits for what was pending when the process died, since that may be what it died of.
    pub(super) fn wait_where_it_died(&mut self, end: End) -> Result {
        for wait in std::mem::take(&mut self.own.waits.put_off).into_values() {
            // A wait for a user event that is never set hangs, as it had.
            if !(end.is_crash() && self.is_gated(&wait.tickets)) {
                self.catch_up(&wait)?;
            }
        }
        let queues: BTreeSet<_> = self.process.pending().filter_map(|(c, _)| c.queue).collect();
        for id in queues {
            let is_busy = !self.own.waits.pending.of_queue(id).is_empty() && !self.is_held_up(id);
            if let Some(queue) = self.variable(id).filter(|_| is_busy) {
                let why = format!("// The program {end} with commands pending.");
                self.emit(Topic::Sequel, code!("$\nCHECK(clFinish($));", why, queue));
            }
        }
        Ok(())
    }
}
