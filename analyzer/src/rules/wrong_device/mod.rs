//! Data or work is on one device where it belongs on another.

mod bounce;
mod crowd;
mod stray;

use super::{Check, Rule, start};
use crate::Report;
use crate::run::{Run, Step};

pub(super) const RULE: Rule = Rule {
    name: "wrong-device",
    explanation: include_str!("explanation.md"),
    start: start::<WrongDevice>,
};

/// Less than this costs too little to mention.
const THRESHOLD: u64 = 1 << 20;

#[derive(Default)]
struct WrongDevice {
    strays: stray::Strays,
    bounces: bounce::Bounces,
    crowds: crowd::Crowds,
}

impl Check for WrongDevice {
    fn observe(&mut self, step: &Step) {
        if step.effects.is_empty() && step.ended().is_none() {
            return;
        }
        self.strays.observe(step);
        self.bounces.observe(step);
        self.crowds.observe(step);
    }

    fn conclude(self: Box<Self>, run: &Run, report: &mut Report) {
        report.findings.extend(self.strays.findings());
        report.findings.extend(self.bounces.findings());
        report.findings.extend(self.crowds.findings(run));
    }
}
