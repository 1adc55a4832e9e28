//! How a candidate differs from the trace that it is made of.

use cltape_edit::{AddedCall, ProcessEnd, Selection, Subset, Treatment, only_waits};
use cltape_format::CallId;
use cltape_format::api::Action;
use rustc_hash::FxHashMap;

use super::graph::{CallRole, Graph, Link};

/// A change to the trace as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TraceCleanup {
    /// Each process makes all of its calls from one thread, where none of them overlap.
    OneThread,
    /// A process that died exits instead, where the calls that it died in are gone.
    CleanEnds,
    /// The samples of memory in use are left out: they are of the whole program.
    NoSamples,
}

#[derive(Default)]
pub struct Proposal {
    /// One for each call.
    pub treatments: Vec<Treatment>,
    /// New calls, in the place of a dropped one.
    pub insertion: Option<(usize, Vec<AddedCall>)>,
    /// Whether those calls leave in memory what the recorded device had there.
    pub restores: bool,
    /// Whether results that no longer hold stay, for a run to replace them.
    pub keeps_stale_results: bool,
    /// The process that dies of a command, and so must wait for it.
    pub dies_in_wait: Option<u32>,
    pub cleanup: Option<TraceCleanup>,
}

impl Proposal {
    /// Changes nothing.
    pub fn of(graph: &Graph) -> Self {
        Self { treatments: vec![Treatment::Keep; graph.len()], ..Self::default() }
    }

    /// Treats some calls, and drops what cannot do without those that are dropped.
    pub fn treating(graph: &Graph, calls: &[usize], treatment: Treatment) -> Self {
        let mut proposal = Self::of(graph);
        calls.iter().for_each(|&call| proposal.treatments[call] = treatment);
        proposal.settle(graph);
        proposal
    }

    /// Keeps the calls that `wanted` marks, and the waits where `with_waits` is set.
    pub fn keeping(graph: &Graph, wanted: &[bool], with_waits: bool) -> Self {
        let spare = graph
            .select(|call, node| !(wanted[call] || (with_waits && node.role == CallRole::Wait)));
        Self::treating(graph, &spare, Treatment::Drop)
    }

    /// Ends the trace with this call, but for the user events that are still to be set.
    pub fn until(graph: &Graph, last: usize) -> Self {
        let later: Vec<_> = (last + 1..graph.len()).collect();
        let mut proposal = Self::treating(graph, &later, Treatment::Drop);
        for call in later.into_iter().filter(|&call| graph.nodes[call].role == CallRole::Undo) {
            proposal.treatments[call] = Treatment::Drop;
        }
        proposal
    }

    pub fn keeps(&self, call: usize) -> bool {
        self.treatments[call] != Treatment::Drop
    }

    /// Whether an object that stays loses a release before the last call.
    pub fn drops_release(&self, graph: &Graph) -> bool {
        let end = (0..graph.len()).rfind(|&call| self.keeps(call)).unwrap_or(0);
        (0..end).any(|call| {
            matches!(graph.nodes[call].function.spec().action, Action::Release | Action::Free)
                && !self.keeps(call)
                && graph.linked(call, Link::Needs).all(|needed| self.keeps(needed))
        })
    }

    fn settle(&mut self, graph: &Graph) {
        let mut is_argument_used = vec![None; graph.len()];
        for (call, node) in graph.nodes.iter().enumerate() {
            let awaited = || graph.linked(call, Link::Awaits);
            let is_idle = only_waits(node.function)
                && awaited().count() > 0
                && !awaited().any(|c| self.keeps(c));
            if is_idle || !graph.linked(call, Link::Needs).all(|needed| self.keeps(needed)) {
                self.treatments[call] = Treatment::Drop;
            } else if node.role.follows() && !self.keeps(call) {
                self.treatments[call] = Treatment::Keep;
            }
            for needed in graph.linked(call, Link::Needs) {
                if graph.nodes[needed].function.spec().action == Action::SetArg {
                    *is_argument_used[needed].get_or_insert(false) |= self.keeps(call);
                }
            }
        }
        // An argument goes with the last of its launches.
        for (treatment, is_used) in self.treatments.iter_mut().zip(is_argument_used) {
            if is_used == Some(false) {
                *treatment = Treatment::Drop;
            }
        }
    }

    /// For each call, whether it now works on other bytes than it did, or on none.
    pub fn altered(&self, graph: &Graph) -> Vec<bool> {
        let restored = self.insertion.as_ref().filter(|_| self.restores).map(|(at, _)| *at);
        let mut altered = Vec::with_capacity(graph.len());
        for call in 0..graph.len() {
            let is_restored = |source: usize| {
                restored.is_some_and(|at| source <= at && at < call) && !self.keeps(source)
            };
            let mut sources = graph.linked(call, Link::Reads);
            altered.push(
                matches!(self.treatments[call], Treatment::Drop | Treatment::Zero)
                    || sources.any(|source| altered[source] && !is_restored(source)),
            );
        }
        altered
    }
}

/// A proposal in the terms of an edit, which names calls by their ids.
pub struct GraphSelection<'a> {
    graph: &'a Graph,
    proposal: &'a Proposal,
    altered: Vec<bool>,
    last_calls: FxHashMap<u32, u64>,
}

impl<'a> GraphSelection<'a> {
    pub fn new(graph: &'a Graph, proposal: &'a Proposal) -> Self {
        let kept = (0..graph.len()).filter(|&call| proposal.keeps(call));
        let last_calls = kept.map(|call| (graph.nodes[call].process, call as u64 + 1)).collect();
        Self { graph, proposal, altered: proposal.altered(graph), last_calls }
    }

    pub fn subset(&self) -> Subset<'_> {
        let mut subset = Subset::new(self);
        if let Some((at, calls)) = &self.proposal.insertion {
            calls.iter().for_each(|call| subset.add_before(self.graph.nodes[*at].id, call.clone()));
        }
        subset
    }
}

impl Selection for GraphSelection<'_> {
    fn treatment(&self, call: CallId) -> Treatment {
        self.graph.find(call).map_or(Treatment::Keep, |call| self.proposal.treatments[call])
    }

    fn is_stale(&self, call: CallId) -> bool {
        !self.proposal.keeps_stale_results
            && self.graph.find(call).is_some_and(|it| self.altered[it])
    }

    fn last_call(&self, process: u32) -> Option<u64> {
        self.last_calls.get(&process).copied()
    }

    fn end(&self, process: u32) -> ProcessEnd {
        match self.proposal.cleanup {
            _ if self.proposal.dies_in_wait == Some(process) => ProcessEnd::InWait,
            Some(TraceCleanup::CleanEnds) if self.graph.dead.contains(&process) => {
                ProcessEnd::Clean
            }
            _ => ProcessEnd::AsRecorded,
        }
    }

    fn joins_threads(&self, process: u32) -> bool {
        self.proposal.cleanup == Some(TraceCleanup::OneThread)
            && !self.graph.concurrent.contains(&process)
    }

    fn keeps_samples(&self) -> bool {
        self.proposal.cleanup != Some(TraceCleanup::NoSamples)
    }
}
