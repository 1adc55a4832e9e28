//! Objects or memory pile up as the program works.

mod bytes;
mod contexts;
mod counts;

use std::collections::BTreeMap;

use cltape_format::Call;
use cltape_format::api::{Action, ObjectType, Returns};
use cltape_format::facts::End;
use cltape_model::residency::ProcessId;
use cltape_model::{Object, Stamp};
use rustc_hash::FxHashMap;

use super::{Check, Rule, start};
use crate::run::{Run, Step};
use crate::{Finding, Report, Severity};
use bytes::Hoard;
use contexts::Contexts;
use counts::Counts;

pub(super) const RULE: Rule =
    Rule { name: "leak", explanation: include_str!("explanation.md"), start: start::<Leak> };

#[derive(Default)]
struct Leak {
    watches: FxHashMap<ProcessId, Watch>,
    /// By what leaks, since many processes may run the same code.
    findings: BTreeMap<(Leaked, Severity), Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Leaked {
    Objects(ObjectType),
    Bytes,
    Contexts,
}

/// One process.
#[derive(Default)]
struct Watch {
    clock: Clock,
    counts: Counts,
    hoard: Hoard,
    contexts: Contexts,
}

/// Time, as the work that a process has done. Waits, queries and releases are none, so that neither
/// a slow machine nor a long clean-up changes a verdict.
#[derive(Clone, Copy, Default)]
struct Clock {
    /// Creations and commands.
    work: u64,
    commands: u64,
}

impl Check for Leak {
    fn observe(&mut self, step: &Step) {
        if let Some(end) = step.ended() {
            return self.end(step, end);
        }
        let matters = |call: &Call| !matches!(call.action(), Action::SetArg | Action::Query);
        let Some(call) = step.entered().filter(|call| matters(call) && call.succeeded()) else {
            return;
        };
        let watch = self.watches.entry(step.id).or_default();
        let (is_command, made) = (matches!(call.action(), Action::Enqueue(_)), kind_made_by(call));
        watch.clock.work +=
            u64::from(made.is_some() || matches!(call.action(), Action::Allocate(_)));
        watch.clock.commands += u64::from(is_command);
        watch.counts.follow(step, call, made, watch.clock);
        watch.hoard.follow(step, watch.clock);
        if made == Some(ObjectType::Context) {
            watch.contexts.add(step, call);
        }
    }

    fn conclude(self: Box<Self>, run: &Run, report: &mut Report) {
        for mut finding in self.findings.into_values() {
            if finding.sites.iter().any(|site| !run.is_whole(site.process_id())) {
                finding.note("the trace is incomplete, so releases may be missing from it");
            }
            report.findings.push(finding);
        }
    }
}

impl Leak {
    fn end(&mut self, step: &Step, end: End) {
        let Some(Watch { clock, counts, mut hoard, contexts }) = self.watches.remove(&step.id)
        else {
            return;
        };
        let counted = counts.findings(step, clock);
        let mut found: Vec<_> = counted.map(|(kind, it)| (Leaked::Objects(kind), it)).collect();
        hoard.follow(step, clock);
        if let Some(bytes) = hoard.finding(step, clock) {
            match found.iter_mut().find(|(what, _)| *what == Leaked::Objects(ObjectType::Mem)) {
                Some((_, same)) => (same.bytes, same.figures) = (bytes.bytes, bytes.figures),
                None => found.push((Leaked::Bytes, bytes)),
            }
        }
        let contexts = contexts.finding(step, end, !found.is_empty());
        for (what, finding) in found.into_iter().chain(contexts.map(|it| (Leaked::Contexts, it))) {
            let entry = self.findings.entry((what, finding.severity));
            entry.and_modify(|first| first.count += 1).or_insert(finding);
        }
    }
}

/// The kind of object that a call can add.
fn kind_made_by(call: &Call) -> Option<ObjectType> {
    match (call.function.spec().returns, call.action()) {
        (Returns::New(kind), _) => Some(kind),
        (_, Action::Enqueue(_)) => Some(ObjectType::Event),
        (_, Action::CreateKernels) => Some(ObjectType::Kernel),
        (_, Action::CreateSubDevices) => Some(ObjectType::Device),
        _ => None,
    }
}

/// A call that stands for the creation of most of these objects: the middle one of the commonest
/// function. The oldest are often meant to last, and the youngest still in use.
fn typical_creation<'a>(objects: impl Iterator<Item = &'a Object>) -> Option<Stamp> {
    let mut by_function = BTreeMap::<_, Vec<_>>::new();
    for created in objects.filter_map(|object| object.created.as_ref()) {
        by_function.entry(created.function).or_default().push(created);
    }
    let mut calls = by_function.into_values().max_by_key(Vec::len)?;
    let middle = calls.len() / 2;
    Some(**calls.select_nth_unstable_by_key(middle, |call| call.number).1)
}

fn remedy(kind: ObjectType) -> String {
    match kind {
        ObjectType::Event => {
            "call clReleaseEvent on each event once it has served, or pass NULL for one that is \
             not needed"
        }
        ObjectType::Mem => {
            "release each round's memory in that round, or create it once and reuse it"
        }
        _ => "release each one once it has served, or create it once and reuse it",
    }
    .into()
}
