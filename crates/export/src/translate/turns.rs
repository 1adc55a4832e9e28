//! Keeps the order in which several processes start, end, and take and give back memory.
//!
//! The clock ticks wherever one does so after another has done anything. That one then waits until
//! the others have made all the calls that they had made by then.

use super::Translator;
use crate::code::{Hole, code};
use crate::loops::Topic;
use crate::runtime::Runtime;

#[derive(Default)]
pub struct Clock {
    step: u64,
    /// The statements, starts and ends of all processes.
    deeds: u64,
}

#[derive(Default)]
pub struct Turns {
    pub first_step: u64,
    /// The last step that it has told the others of.
    announced: u64,
    deeds: u64,
    /// How many deeds of the others it has waited for.
    awaited: u64,
}

impl Translator<'_, '_, '_> {
    pub fn join_clock(&mut self) {
        let clock = &mut self.shared.clock;
        clock.step += 1;
        let (step, awaited) = (clock.step, clock.deeds);
        self.own.turns = Turns { first_step: step, announced: step, deeds: 0, awaited };
        if self.shared.survey.lives.len() > 1 {
            self.need(Runtime::Processes);
        }
    }

    pub fn leave_clock(&mut self) {
        self.shared.clock.deeds += 1;
    }

    /// Comes before each statement.
    pub fn keep_time(&mut self, topic: Topic) {
        let (clock, turns) = (&mut self.shared.clock, &mut self.own.turns);
        (clock.deeds, turns.deeds) = (clock.deeds + 1, turns.deeds + 1);
        if std::mem::replace(&mut turns.announced, clock.step) < clock.step {
            self.own.script.push(topic, code!("arrive_at($);", Hole::Unsigned.with(clock.step)));
        }
    }

    pub fn wait_for_other_processes(&mut self) {
        let (clock, turns) = (&mut self.shared.clock, &mut self.own.turns);
        let of_others = clock.deeds - turns.deeds;
        if std::mem::replace(&mut turns.awaited, of_others) < of_others {
            clock.step += 1;
            turns.announced = clock.step;
            let statement = code!("wait_for_others($);", Hole::Unsigned.with(clock.step));
            self.own.script.push(self.topic, statement);
        }
    }
}
