//! `idle-device`: the host and the devices take turns, where they could work at the same time.
//!
//! A round is the host's waits for kernels, and then its own work while no kernel is enqueued.
//! Overlapping the two gains the shorter one.

use cltape_format::Call;
use cltape_format::api::Action;
use cltape_model::text::Count;
use cltape_model::{Command, Effect};

use super::{Conclusion, Kind, Tally};
use crate::collector::Step;
use crate::commands::Tracked;
use crate::durations::MICROSECOND;
use crate::lines::Site;
use crate::{Advice, Nanos};

const KIND: Kind = Kind {
    rule: "idle-device",
    least_count: 4,
    help: "Where the next launch does not depend on that work, enqueue and flush it first, and \
           wait afterwards. Two sets of buffers often allow that.",
};
/// A shorter pause is the cost of making calls.
const LEAST_PAUSE: f64 = 200.0 * MICROSECOND;
/// The recorder stores an upload before its call begins, in up to so many nanoseconds a byte.
const RECORDING_RATE: f64 = 2.0;

#[derive(Default)]
pub(super) struct IdleDevice {
    /// The launches of all processes that are not known to be over.
    running: u64,
    outside: f64,
    /// These four are of the current round.
    pause: f64,
    waited: f64,
    last_wait: Option<Site>,
    may_compile: bool,
    tally: Tally,
    pauses: f64,
}

pub(super) fn is_launch(command: &Command) -> bool {
    !command.launches.is_empty()
}

impl IdleDevice {
    pub fn enter(&mut self, step: &Step, call: &Call, outside: f64) {
        let passed = outside - std::mem::replace(&mut self.outside, outside);
        if self.running == 0 {
            let stores = matches!(call.action(), Action::Enqueue(_));
            let data = call.values.iter().filter_map(|value| value.data()).filter(|_| stores);
            let recording: f64 = data.map(|data| data.len() as f64 * RECORDING_RATE).sum();
            self.pause += (passed - recording).max(0.0);
        }
        if let Some(Effect::Submitted(command)) = step.effects.first() {
            self.running += u64::from(is_launch(command) && call.error().is_none());
        }
        self.follow_completions(step);
    }

    pub fn running(&self) -> u64 {
        self.running
    }

    pub fn submit(&mut self, command: &Tracked) {
        if !command.is_kernel() {
            return;
        }
        let pause = std::mem::take(&mut self.pause);
        if pause >= LEAST_PAUSE {
            let (waited, may_compile) =
                (std::mem::take(&mut self.waited), std::mem::take(&mut self.may_compile));
            if let Some(wait) =
                self.last_wait.take().filter(|_| waited >= LEAST_PAUSE && !may_compile)
            {
                self.tally.add(wait, pause.min(waited));
                self.pauses += pause;
            }
        }
        self.may_compile |= command.is_first;
    }

    pub fn wait(&mut self, step: &Step, call: &Call, share: f64) {
        if step.completed().any(is_launch) {
            self.waited += share;
            self.last_wait = Some(step.site(call));
        }
        self.follow_completions(step);
    }

    pub fn follow_completions(&mut self, step: &Step) {
        let over = step.completed().filter(|it| is_launch(it)).count();
        self.running = self.running.saturating_sub(over as u64);
    }

    pub fn end(&mut self, step: &Step) {
        let lost = step.process.pending().filter(|(it, _)| is_launch(it)).count();
        self.running = self.running.saturating_sub(lost as u64);
    }

    pub fn conclude(&self, run: &Conclusion) -> Option<Advice> {
        let (idle, waits) = (Nanos(self.pauses as u64), Count(self.tally.count, "wait"));
        let what =
            format!("the device has no kernel for {idle} while the host works after {waits}");
        run.advise(&KIND, &self.tally, what)
    }
}
