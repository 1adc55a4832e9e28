//! Two commands touch the same bytes, one writes, and nothing orders them.

mod history;
mod reach;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_model::residency::ProcessId;
use cltape_model::text::Size;
use cltape_model::{Effect, Element, Mode};
use cltape_source::Usage;
use derive_more::Display;
use rustc_hash::FxHashMap;

use super::{Check, Rule};
use crate::accesses::{
    Accessor, CommandAccess, Doubts, TOO_INDIRECT, describe_allocation, note_if_incomplete,
};
use crate::run::{MergedRun, TraceStep, total};
use crate::{AnalysisReport, Finding, Severity, Site, Standing};
use history::RecentAccesses;
use reach::{KernelTraits, PairShape, shared_bytes};

pub(super) const RULE: Rule =
    Rule { name: "queue-race", explanation: include_str!("explanation.md") };

/// How many kinds of unordered pairs are kept.
const MAX_SUSPECTS: usize = 10_000;

#[derive(Default)]
pub(super) struct QueueRace {
    histories: FxHashMap<ProcessId, RecentAccesses>,
    suspects: FxHashMap<PairKind, UnorderedPair>,
    has_overflowed: bool,
}

/// Pairs of one kind get one verdict.
#[derive(PartialEq, Eq, Hash)]
struct PairKind {
    process: ProcessId,
    actors: [Accessor; 2],
    may_write: [bool; 2],
    is_in_host_memory: bool,
    reach: PairShape,
}

/// The first unordered pair of a kind.
struct UnorderedPair {
    process: ProcessId,
    /// The earlier, and the later.
    touches: [CommandAccess; 2],
    reach: PairShape,
    /// How many commands came as the later one, and the call of the last.
    count: u64,
    last: u64,
}

/// What an access does to the bytes that it reaches.
#[derive(PartialEq, Display)]
#[display(rename_all = "lowercase")]
enum AccessEffect {
    #[display("uses")]
    Nothing,
    Reads,
    Writes,
    /// With the reason why that is not known.
    #[display("uses")]
    MayWrite(Rc<str>),
}

impl Check for QueueRace {
    fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            let Effect::Ready(command) = effect else { continue };
            for later in CommandAccess::all(command) {
                let history = self.histories.entry(step.id).or_default();
                for earlier in history.add(&later, &step.process.order) {
                    self.suspect(step.id, [&earlier, &later]);
                }
            }
        }
        if step.ended().is_some() {
            self.histories.remove(&step.id);
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let mut suspects: Vec<_> = self.suspects.into_values().collect();
        suspects.sort_by_key(|UnorderedPair { process, touches: [earlier, later], .. }| {
            let place = |touch: &CommandAccess| (touch.command.call.number, touch.index);
            (process.trace, place(later), place(earlier))
        });
        let mut folded = BTreeMap::new();
        let mut doubts = Doubts::default();
        for suspect in suspects {
            let [(first, first_traits), (second, second_traits)] =
                suspect.touches.each_ref().map(|touch| judge(run, suspect.process, touch));
            let effects = [first, second];
            if effects.contains(&AccessEffect::Nothing)
                || !suspect.reach.meets([first_traits, second_traits])
            {
                continue;
            }
            if effects.contains(&AccessEffect::Writes) {
                let parties =
                    BTreeSet::from(suspect.touches.each_ref().map(CommandAccess::subject));
                let index = *folded.entry(parties).or_insert_with(|| {
                    report.findings.push(Finding { count: 0, ..suspect.finding(run, &effects) });
                    report.findings.len() - 1
                });
                report.findings[index].count += suspect.count;
                continue;
            }
            for (effect, touch) in effects.into_iter().zip(&suspect.touches) {
                if let AccessEffect::MayWrite(reason) = effect
                    && let Some((launch, _)) = touch.argument()
                {
                    doubts.add(reason, launch);
                }
            }
        }
        doubts.report(&RULE, report, |kernels| {
            format!("whether {kernels} writes memory that an unordered command uses")
        });
        if self.has_overflowed {
            report.gap(&RULE, "there were too many kinds of unordered commands to judge".into());
        }
    }
}

impl QueueRace {
    fn suspect(&mut self, process: ProcessId, touches: [&CommandAccess; 2]) {
        let [earlier, later] = touches;
        let Some(reach) = PairShape::of(earlier, later) else { return };
        let kind = PairKind {
            process,
            actors: touches.map(CommandAccess::actor),
            may_write: touches.map(|touch| touch.access().mode.writes()),
            is_in_host_memory: later.access().allocation().is_none(),
            reach,
        };
        let last = later.command.call.number;
        if let Some(suspect) = self.suspects.get_mut(&kind) {
            suspect.count += u64::from(suspect.last != last);
            suspect.last = last;
        } else if self.suspects.len() < MAX_SUSPECTS {
            let touches = touches.map(CommandAccess::clone);
            self.suspects.insert(kind, UnorderedPair { process, touches, reach, count: 1, last });
        } else {
            self.has_overflowed = true;
        }
    }
}

/// What an access does, and where.
fn judge(run: &MergedRun, id: ProcessId, touch: &CommandAccess) -> (AccessEffect, KernelTraits) {
    let access = touch.access();
    let Some((launch, index)) = touch.argument() else {
        let effect = if access.mode.writes() { AccessEffect::Writes } else { AccessEffect::Reads };
        return (effect, KernelTraits::default());
    };
    let parameter = touch.parameter(run, id);
    let pixel = access.through.and_then(|through| Some(through.image?.pixel));
    let named = || Some(Element::named(&launch.kernel.param(index)?.type_name)?.size);
    let element = pixel.or_else(named).or_else(|| parameter.as_ref().ok()?.element);
    let ignores_numbers = parameter.as_ref().is_ok_and(|parameter| !parameter.usage.is_steered);
    // A kernel has to leave its result somewhere.
    let outputs = touch.command.accesses.iter().filter(|access| access.mode.writes());
    let is_output = access.mode == Mode::Write || outputs.count() == 1;
    let effect = match parameter.map(|parameter| parameter.usage) {
        Ok(Usage { reads: false, writes: false, is_open: false, .. }) => AccessEffect::Nothing,
        _ if access.mode == Mode::Read => AccessEffect::Reads,
        Ok(Usage { writes: true, .. }) => AccessEffect::Writes,
        Ok(Usage { is_open: false, .. } | Usage { is_const: true, .. }) => AccessEffect::Reads,
        _ if is_output => AccessEffect::Writes,
        Ok(_) => AccessEffect::MayWrite(TOO_INDIRECT.into()),
        Err(reason) => AccessEffect::MayWrite(reason),
    };
    (effect, KernelTraits { element, ignores_numbers })
}

impl UnorderedPair {
    fn finding(&self, run: &MergedRun, effects: &[AccessEffect; 2]) -> Finding {
        let [earlier, later] = &self.touches;
        let (writer, other, effect) = match effects {
            [AccessEffect::Writes, effect] => (earlier, later, effect),
            [effect, _] => (later, earlier, effect),
        };
        let allocation = later.access().allocation();
        let also = if *effect == AccessEffect::Writes { "also " } else { "" };
        let message = format!(
            "{} writes {} that {} {also}{effect}, and nothing orders them",
            writer.subject(),
            allocation.map_or("host memory".into(), |allocation| describe_allocation(allocation)),
            other.subject(),
        );
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.kernel = later.kernel().or(earlier.kernel());
        for (touch, effect) in self.touches.iter().zip(effects).rev() {
            finding.cite(touch.site(self.process), role(touch, effect));
        }
        if let Some(allocation) = allocation {
            let role = format!("creates the {}", allocation.backing.noun());
            finding.cite(Site::new(self.process, &allocation.call), role);
        }
        let [own, theirs] = [later, earlier].map(CommandAccess::access);
        let shared = total(shared_bytes(own, theirs).map(|run| run.end - run.start));
        if finding.kernel.is_some() {
            finding.set_bytes("open to both", shared, Standing::Estimated);
            finding.note("the trace does not show which bytes of an argument a kernel touches");
        } else {
            finding.set_bytes("touched by both, at least", shared, Standing::Measured);
        }
        let (why, other_way) = if earlier.command.queue == later.command.queue {
            ("an out-of-order queue may run its commands in any order", "enqueue a barrier")
        } else {
            ("commands of different queues may run in any order", "finish the first queue")
        };
        finding.note(format!("{why}, or at once, even if this driver happened not to"));
        note_if_incomplete(&mut finding, run, self.process);
        let [first, second] = [earlier, later].map(|touch| touch.command.call.number);
        finding.with_help(format!(
            "put the event of call {first} in the wait list of call {second}, or {other_way} \
             between them"
        ))
    }
}

fn role(touch: &CommandAccess, effect: &AccessEffect) -> String {
    let access = touch.access();
    let queue = touch.command.queue.map(|id| format!(" on queue {id}")).unwrap_or_default();
    let Some((launch, index)) = touch.argument() else {
        let (bytes, start) = (Size(access.layout.bytes()), access.layout.extent().start);
        return match access.allocation() {
            Some(_) => format!("{effect} {bytes} from offset {start}{queue}"),
            None => format!("{effect} {bytes} at {start:#x}{queue}"),
        };
    };
    let argument = launch.kernel.describe_argument(index);
    format!("launches `{}`{queue}, which {effect} it as {argument}", launch.kernel.name)
}
