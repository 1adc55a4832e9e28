//! `idle-device` among several: the program waits for one device before it starts another.
//!
//! A turn is the launches on one device, with the waits for them. Running two turns at once gains
//! the shorter one, unless they share memory.

use cltape_format::Call;
use cltape_model::text::Count;
use cltape_model::{Command, DeviceId};
use rustc_hash::FxHashSet;

use super::idle::is_launch;
use super::{Conclusion, Kind, Tally};
use crate::Advice;
use crate::collector::Step;
use crate::commands::Tracked;
use crate::lines::Site;

const KIND: Kind = Kind {
    rule: "idle-device",
    least_count: 2,
    help: "Where their work is independent, enqueue and flush on all devices before waiting for any.",
};
const ALLOCATIONS_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct DeviceTurns {
    /// The turn before, unless that has been paired with the one before it.
    previous: Option<Turn>,
    current: Turn,
    tally: Tally,
}

#[derive(Default)]
struct Turn {
    /// With its process.
    device: Option<(u32, DeviceId)>,
    /// What its kernels may write, by the allocations' calls.
    written: FxHashSet<u64>,
    /// Whether it uses what the turn before wrote, or began before that was over.
    is_tied: bool,
    may_compile: bool,
    waited: f64,
    last_wait: Option<Site>,
}

impl DeviceTurns {
    /// `running` counts the launches that are not known to be over, with this one.
    pub fn submit(&mut self, step: &Step, command: &Command, new: &Tracked, running: u64) {
        if !is_launch(command) || step.process.devices().nth(1).is_none() {
            return;
        }
        let device = command.device.map(|id| (step.event.process, id));
        if device != self.current.device {
            let is_same_process = self.current.device.is_some_and(|it| it.0 == step.event.process);
            self.end_turn();
            self.current.device = device;
            self.current.is_tied = running > 1 || !is_same_process;
        }
        self.current.may_compile |= new.is_first;
        for (allocation, access) in command.allocations() {
            let number = allocation.call.number;
            self.current.is_tied |=
                self.previous.as_ref().is_some_and(|it| it.written.contains(&number));
            if access.mode.writes() && self.current.written.len() < ALLOCATIONS_KEPT {
                self.current.written.insert(number);
            }
        }
    }

    pub fn wait(&mut self, step: &Step, call: &Call, share: f64) {
        if step.completed().any(is_launch) {
            self.current.waited += share;
            self.current.last_wait = Some(step.site(call));
        }
    }

    pub fn conclude(mut self, run: &Conclusion) -> Option<Advice> {
        self.end_turn();
        let waits = Count(self.tally.count, "wait");
        run.advise(&KIND, &self.tally, format!("{waits} for one device leave the next one idle"))
    }

    fn end_turn(&mut self) {
        let turn = std::mem::take(&mut self.current);
        match self.previous.take() {
            Some(Turn { last_wait: Some(wait), waited, may_compile: false, .. })
                if !turn.is_tied && !turn.may_compile =>
            {
                self.tally.add(wait, waited.min(turn.waited));
            }
            _ => self.previous = Some(turn),
        }
    }
}
