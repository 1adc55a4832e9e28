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

use super::{Check, Rule};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Severity};
use bytes::IdleMemory;
use contexts::Contexts;
use counts::Counts;

pub(super) const RULE: Rule = Rule { name: "leak", explanation: include_str!("explanation.md") };

#[derive(Default)]
pub(super) struct Leak {
    processes: FxHashMap<ProcessId, ProcessGrowth>,
    /// By what leaks, since many processes may run the same code.
    findings: Repeats<(Leaked, Severity)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Leaked {
    Objects(ObjectType),
    Bytes,
    Contexts,
}

/// One process.
#[derive(Default)]
struct ProcessGrowth {
    clock: WorkDone,
    counts: Counts,
    memory: IdleMemory,
    contexts: Contexts,
}

/// Time, as the work that a process has done. Waits, queries and releases are none, so that neither
/// a slow machine nor a long clean-up changes a verdict.
#[derive(Clone, Copy, Default)]
struct WorkDone {
    /// Creations and commands.
    work: u64,
    commands: u64,
}

impl Check for Leak {
    fn observe(&mut self, step: &TraceStep) {
        if let Some(end) = step.ended() {
            return self.end(step, end);
        }
        let matters = |call: &Call| !matches!(call.action(), Action::SetArg | Action::Query);
        let Some(call) = step.entered().filter(|call| matters(call) && call.succeeded()) else {
            return;
        };
        let growth = self.processes.entry(step.id).or_default();
        let (is_command, made) = (matches!(call.action(), Action::Enqueue(_)), kind_made_by(call));
        growth.clock.work +=
            u64::from(made.is_some() || matches!(call.action(), Action::Allocate(_)));
        growth.clock.commands += u64::from(is_command);
        growth.counts.follow(step, call, growth.clock);
        growth.memory.follow(step, growth.clock);
        if made == Some(ObjectType::Context) {
            growth.contexts.add(step, call);
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        for mut finding in self.findings.findings() {
            if finding.sites.iter().any(|site| !run.is_whole(site.process_id())) {
                finding.note("the trace is incomplete, so releases may be missing from it");
            }
            report.findings.push(finding);
        }
    }
}

impl Leak {
    fn end(&mut self, step: &TraceStep, end: End) {
        let Some(growth) = self.processes.remove(&step.id) else { return };
        let ProcessGrowth { clock, counts, mut memory, contexts } = growth;
        let mut found = counts.findings(step, clock);
        memory.follow(step, clock);
        if let Some(bytes) = memory.finding(step, clock) {
            match found.iter_mut().find(|(what, _)| *what == Leaked::Objects(ObjectType::Mem)) {
                Some((_, same)) => (same.bytes, same.figures) = (bytes.bytes, bytes.figures),
                None => found.push((Leaked::Bytes, bytes)),
            }
        }
        let contexts = contexts.finding(step, end, !found.is_empty());
        for (what, finding) in found.into_iter().chain(contexts.map(|it| (Leaked::Contexts, it))) {
            self.findings.add((what, finding.severity), || finding);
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

fn remedy(kind: ObjectType) -> &'static str {
    match kind {
        ObjectType::Event => {
            "call clReleaseEvent after each event's last use, or pass NULL where you need no event"
        }
        _ => "release each one after its last use, or create it once and reuse it",
    }
}
