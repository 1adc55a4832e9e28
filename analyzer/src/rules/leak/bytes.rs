//! Memory that round after round leaves behind.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::ObjectType;
use cltape_model::text::{Count, Size};
use cltape_model::{Allocation, Effect, Stamp};
use rustc_hash::FxHashMap;

use super::{RULE, WorkDone, remedy};
use crate::run::{TraceStep, total};
use crate::{Finding, Severity, Site, Standing};

/// The rounds and bytes that make a leak, where one kernel ends each round and nothing is ever
/// released; and where only one of the two holds, as it may in a program that builds up its data.
const PLAIN: (u64, u64) = (6, 4 << 20);
const DOUBTFUL: (u64, u64) = (64, 16 << 20);
/// One round's result may be the next one's input.
const IDLE_ROUNDS: u64 = 2;

/// A round begins when, after some command, more allocations are alive than ever before.
#[derive(Default)]
pub(super) struct IdleMemory {
    /// By the call that asked for each.
    live: FxHashMap<u64, Held>,
    most: usize,
    round: AllocationRound,
    /// The latest kernel that was launched in this round.
    kernel: Option<Rc<str>>,
    /// What has been freed in this round, after it had lain idle.
    idle: Vec<Held>,
}

#[derive(Clone, Default)]
struct AllocationRound {
    number: u64,
    began: WorkDone,
    /// The last kernel of the round before.
    after: Option<Rc<str>>,
}

struct Held {
    call: Stamp,
    noun: &'static str,
    size: u64,
    made: AllocationRound,
    last_used: u64,
    is_released: bool,
}

impl IdleMemory {
    pub fn follow(&mut self, step: &TraceStep, clock: WorkDone) {
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) if allocation.is_granted() => {
                    self.add(allocation, clock)
                }
                Effect::Submitted(command) => {
                    for (allocation, _) in command.allocations() {
                        if let Some(held) = self.live.get_mut(&allocation.call.number) {
                            held.last_used = self.round.number;
                        }
                    }
                    if let Some(launch) = command.launches.last() {
                        self.kernel = Some(Rc::clone(&launch.kernel.name));
                    }
                }
                Effect::Freed(allocation) => {
                    let held = self.live.remove(&allocation.call.number);
                    let idle =
                        held.filter(|held| held.last_used + IDLE_ROUNDS <= self.round.number);
                    let is_released = step.ended().is_none();
                    self.idle.extend(idle.map(|held| Held { is_released, ..held }));
                }
                _ => {}
            }
        }
    }

    fn add(&mut self, allocation: &Allocation, clock: WorkDone) {
        if self.live.len() >= self.most && clock.commands > self.round.began.commands {
            let (number, after) = (self.round.number + 1, self.kernel.take());
            self.round = AllocationRound { number, began: clock, after };
            self.idle.clear();
        }
        let held = Held {
            call: Stamp::of(&allocation.call),
            noun: allocation.backing.noun(),
            size: allocation.size.unwrap_or(0),
            made: self.round.clone(),
            last_used: self.round.number,
            is_released: false,
        };
        self.live.insert(allocation.call.number, held);
        self.most = self.most.max(self.live.len());
    }

    /// Call it once the process's end has freed everything.
    pub fn finding(mut self, step: &TraceStep, now: WorkDone) -> Option<Finding> {
        self.idle.sort_unstable_by_key(|held| held.call.number);
        let mut loops = BTreeMap::<_, Vec<&Held>>::new();
        for held in &self.idle {
            loops.entry((&held.made.after, held.is_released)).or_default().push(held);
        }
        let (bytes, latest) =
            (total(self.idle.iter().map(|held| held.size)), self.round.began.work);
        let leaks = loops.into_iter().filter_map(|((kernel, is_released), members)| {
            let (least_rounds, least_bytes) = match (kernel, is_released) {
                (Some(_), false) => PLAIN,
                (None, true) => return None,
                _ => DOUBTFUL,
            };
            let rounds = members.chunk_by(|a, b| a.made.number == b.made.number).count() as u64;
            let goes_on = now.work - latest <= (latest - members[0].made.began.work) / 2;
            (goes_on && rounds >= least_rounds && bytes >= least_bytes).then_some((rounds, members))
        });
        let (rounds, members) = leaks.max_by_key(|(rounds, _)| *rounds)?;
        let typical = members[members.len() / 2];

        let left = format!("{} in {}", Size(bytes), Count(self.idle.len() as u64, "allocation"));
        let message =
            format!("memory grows round after round: {left} is left behind, and not used again");
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.set_bytes("left behind", bytes, Standing::Measured);
        let role = format!("makes one such {} of {}", typical.noun, Size(typical.size));
        finding.cite(Site::stamped(step.id, typical.call), role);
        let kernel = typical.made.after.as_ref().map(|name| format!(" of kernel `{name}`"));
        finding.note(format!(
            "{} or more{} each add to it, and it is {}",
            Count(rounds, "round"),
            kernel.unwrap_or_default(),
            if typical.is_released { "released only at the end" } else { "never released" }
        ));
        Some(finding.with_help(remedy(ObjectType::Mem)))
    }
}
