//! Many objects of one kind, whose number still grows.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::{Action, Function, ObjectType};
use cltape_format::{Call, ObjectId};
use cltape_model::text::{Count, Grouped, noun};
use cltape_model::{Objects, Stamp};

use super::{Leaked, RULE, WorkDone, kind_made_by, remedy, typical_creation};
use crate::handles::{lookalikes, parameters};
use crate::run::TraceStep;
use crate::{Finding, Severity, Site};

const THRESHOLD: u64 = 1000;
/// Growth is followed from here on, so that its pace is known by the threshold.
const FIRST_MILESTONE: u64 = 256;
/// Each milestone is an eighth above the one before, so this many double the number.
const DOUBLING: usize = 6;
/// After this many commands, what was made without any in between was the program's start-up.
const STEADY_COMMANDS: u64 = 16;

#[derive(Default)]
pub(super) struct Counts {
    /// Only the kinds that have reached the first milestone.
    kinds: BTreeMap<ObjectType, Growth>,
    callbacks: u64,
}

#[derive(Default)]
struct Growth {
    peak: u64,
    milestones: Vec<Milestone>,
    typical: Option<Stamp>,
    /// Whether an object of middle age has been used since the last milestone, as in a pool.
    is_reused: bool,
    /// The most since the set was last released, and how often that has happened.
    top: u64,
    times_released: u64,
}

#[derive(Clone, Copy)]
struct Milestone {
    count: u64,
    call: u64,
    clock: WorkDone,
}

impl Counts {
    pub fn follow(&mut self, step: &TraceStep, call: &Rc<Call>, clock: WorkDone) {
        let (objects, made) = (&step.process.objects, kind_made_by(call));
        self.callbacks += u64::from(call.function == Function::clSetEventCallback);
        for (&kind, growth) in &mut self.kinds {
            if call.action() == Action::Release && objects.held(kind) < growth.top / 4 {
                (growth.top, growth.times_released) = (0, growth.times_released + 1);
            }
            // An event cannot be used again: waiting for it is only a part of getting rid of it.
            if made.is_some() && kind != ObjectType::Event && !growth.is_reused {
                growth.is_reused = growth.is_reused_by(call, kind, objects);
            }
        }
        if let Some(kind) = made.filter(|&kind| objects.held(kind) >= FIRST_MILESTONE) {
            let now = Milestone { count: objects.held(kind), call: call.number, clock };
            self.kinds.entry(kind).or_default().reach(now, kind, objects);
        }
    }

    pub fn findings(self, step: &TraceStep, now: WorkDone) -> Vec<(Leaked, Finding)> {
        let leaks = self.kinds.into_iter().filter_map(|(kind, growth)| {
            let left = step.process.objects.held(kind);
            let is_released = left < growth.peak / 4;
            // Events that their callbacks release pile up only while the host runs ahead.
            let is_in_flight = kind == ObjectType::Event && self.callbacks >= growth.peak / 2;
            let is_recycled = is_released && (growth.times_released > 1 || is_in_flight);
            let leaks = growth.peak >= THRESHOLD
                && !(growth.is_reused || is_recycled)
                && growth.goes_on(now, is_released);
            leaks.then(|| (Leaked::Objects(kind), growth.finding(step, kind, left)))
        });
        leaks.collect()
    }
}

impl Growth {
    fn reach(&mut self, now: Milestone, kind: ObjectType, objects: &Objects) {
        (self.peak, self.top) = (self.peak.max(now.count), self.top.max(now.count));
        if self.milestones.last().is_some_and(|last| now.count < last.count + last.count / 8) {
            return;
        }
        // The objects may all be released before the verdict. One look for each doubling is cheap.
        if self.milestones.len().is_multiple_of(DOUBLING) {
            let held = objects.iter().filter(|it| it.state.kind() == kind && it.references > 0);
            self.typical = typical_creation(held);
        }
        self.milestones.push(now);
        self.is_reused = false;
    }

    fn is_reused_by(&self, call: &Rc<Call>, kind: ObjectType, objects: &Objects) -> bool {
        let [.., from, to, _] = self.milestones[..] else { return false };
        let is_middle_aged = |id: ObjectId| {
            objects.get(id).is_some_and(|object| {
                object.state.kind() == kind && (from.call..to.call).contains(&object.created_by())
            })
        };
        let named = parameters(call).filter_map(|it| it.value.object());
        named.chain(lookalikes(call, objects).map(|argument| argument.id)).any(is_middle_aged)
    }

    /// Whether less work has followed the last milestone than it took to double the number.
    fn goes_on(&self, now: WorkDone, is_released: bool) -> bool {
        let mut clocks = self.milestones.iter().rev().map(|milestone| milestone.clock);
        let (Some(last), Some(half)) = (clocks.next(), clocks.take(DOUBLING).next_back()) else {
            return false;
        };
        let commands_since = now.commands - last.commands;
        let was_start_up = half.commands == last.commands
            && commands_since >= if is_released { 1 } else { STEADY_COMMANDS };
        !was_start_up && now.work - last.work <= last.work - half.work
    }

    fn finding(&self, step: &TraceStep, kind: ObjectType, left: u64) -> Finding {
        let objects = Count(self.peak, noun(kind));
        let message = format!("{objects} are alive at once, and their number still grows");
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        if let Some(typical) = self.typical {
            finding.cite(Site::stamped(step.id, typical), "makes one that is typical of them");
        }
        finding.note(if left < self.peak / 4 {
            "they are released only at the end, so a longer run holds more".to_owned()
        } else {
            format!("{} are never released", Grouped(left))
        });
        finding.with_help(remedy(kind))
    }
}
