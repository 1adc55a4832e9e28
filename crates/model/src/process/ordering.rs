//! A command's way through the order of its process: held back, ready, and over.

use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::pending::{Ticket, Tickets};
use cltape_format::proof::Proof;
use cltape_format::{Args, Call};
use rustc_hash::FxHashMap;

use super::{BACKLOG, Process};
use crate::{Effect, KernelLaunches};

impl Process {
    /// Whether any user event has not been set.
    pub fn has_user_events(&self) -> bool {
        self.pending.has_user_events()
    }

    /// Whether such an event holds any command back.
    pub fn has_gated_commands(&self) -> bool {
        self.pending.has_gated_commands()
    }

    /// Whether one holds back what a call that has not returned enqueues or waits for.
    pub fn is_call_gated(&self, call: &Call) -> bool {
        let mut tickets = self.under_way.get(&call.id).into_iter().flatten();
        tickets.any(|&ticket| self.pending.is_gated(ticket))
    }

    /// Whether one holds back any command that a proof would cover. `None` where none is pending.
    pub fn is_gated(&self, proof: Proof) -> Option<bool> {
        self.covered_by([proof]).iter().map(|&ticket| self.pending.is_gated(ticket)).max()
    }

    /// Places a command that no user event holds back.
    pub(super) fn make_ready(&mut self, ticket: Ticket, effects: &mut Vec<Effect>) -> Option<()> {
        let command = self.pending.get(ticket)?;
        let queue = command.queue?;
        // An event from a function that cltape does not know may stand for any command.
        let events = command.call.args().get(Arg::event_wait_list).list();
        if events.iter().any(|event| event.object().is_none()) {
            self.order.lose_track();
        }
        let after = self.pending.after(ticket).iter();
        let after = after.filter_map(|&earlier| self.pending.get(earlier)?.position.get());
        let in_order = self.objects.queue(queue).is_none_or(|queue| queue.in_order);
        command.position.set(self.order.place(queue, in_order, after)).ok()?;
        effects.push(Effect::Ready(Rc::clone(command)));
        Some(())
    }

    pub(super) fn set_user_event(&mut self, args: Args<'_>, effects: &mut Vec<Effect>) {
        let Some(event) = args.subject() else { return };
        if args.int(Arg::execution_status) == 0 {
            for ticket in self.pending.open_user_event(event) {
                self.make_ready(ticket, effects);
            }
        } else {
            // What becomes of the other commands is left to the driver.
            self.order.lose_track();
            effects.extend(self.pending.fail_user_event(event).into_iter().map(Effect::Completed));
        }
    }

    /// A wait covers what is pending at its entry, and not what is enqueued while it lasts.
    pub(super) fn begin_wait(&mut self, call: &Call) {
        self.under_way.insert(call.id, self.covered_by(Proof::awaited_by(call.args())));
    }

    pub(super) fn expect_callback(&mut self, call: &Call) {
        self.promised
            .extend(Proof::promised_by(call.args(), call.id).map(|proof| (call.id, proof)));
    }

    pub(super) fn covered_by(&self, proofs: impl IntoIterator<Item = Proof>) -> Tickets {
        let find = |proof| self.pending.find(|command| command.is_covered_by(proof));
        self.pending.covered_by(proofs, find)
    }

    /// A call returns that has enqueued these commands, or has waited for them.
    pub(super) fn settle(&mut self, call: &Call, tickets: &[Ticket], effects: &mut Vec<Effect>) {
        match (tickets, call.action()) {
            (&[ticket], Action::Enqueue(_)) if !call.succeeded() => {
                drop(self.pending.reject(ticket))
            }
            (&[ticket], Action::Enqueue(_)) if !call.args().is_blocking() => {
                self.pending.accept(ticket, call.output(Arg::event).object());
                self.pending.count_signals(ticket, call.args());
            }
            _ if call.succeeded() => self.complete(tickets, effects),
            // The wait has ended, but does not say for which commands.
            ([_, ..], _) => self.order.lose_track(),
            _ => {}
        }
    }

    /// Takes the older half of a long backlog for done.
    pub(super) fn forget_backlog(&mut self, effects: &mut Vec<Effect>) {
        if self.pending.payloads() > BACKLOG + 2 * self.held_back {
            let all = self.pending.all().into_iter().map(|(ticket, _)| ticket);
            let (held, free): (Vec<_>, Vec<_>) = all.partition(|&it| self.pending.is_gated(it));
            self.held_back = held.len();
            let (before, mut forgotten) = (effects.len(), std::mem::take(&mut self.forgotten));
            self.complete(&free[..free.len() / 2], effects);
            let mut launches = FxHashMap::<_, Vec<_>>::default();
            for effect in &effects[before..] {
                if let Effect::Completed(command) = effect {
                    launches.entry(command.queue).or_default().extend(KernelLaunches::of(command));
                }
            }
            for (queue, launches) in launches {
                forgotten.entry(queue).or_default().add(launches.into_iter());
            }
            self.forgotten = forgotten;
        }
    }

    /// The program has learnt that these commands are over, and so all before them.
    pub(super) fn complete(&mut self, tickets: &[Ticket], effects: &mut Vec<Effect>) {
        for command in self.pending.complete(tickets) {
            command.position.get().inspect(|position| self.order.complete(position));
            if !self.forgotten.is_empty() {
                self.forgotten.remove(&command.queue);
            }
            effects.push(Effect::Completed(command));
        }
    }
}
