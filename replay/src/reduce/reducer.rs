//! Decides whether a candidate takes the place of the best trace so far.

use std::hash::{DefaultHasher, Hash, Hasher};

use cltape_edit::{NewResults, Treatment};
use rustc_hash::FxHashSet;

use super::Result;
use super::candidate::Candidate;
use super::faults::Faults;
use super::graph::Link;
use super::proposal::{GraphSelection, Proposal};
use super::runner::{CandidateRunner, Side};
use super::symptom::{Occurrence, Symptom};
use crate::Error;
use crate::reference::results_of;

pub struct Reducer<'a> {
    pub best: Candidate,
    pub occurrence: Occurrence,
    pub symptom: &'a Symptom,
    pub runner: &'a CandidateRunner<'a>,
    /// How many candidates have been run or analyzed.
    pub tried: u64,
    /// Those of the input.
    pub allowed: Faults,
    pub rejected: FxHashSet<u64>,
    /// Called with each new best trace.
    pub on_gain: &'a dyn Fn(&Reducer<'_>) -> Result,
}

impl Reducer<'_> {
    pub fn anchors(&self) -> Vec<usize> {
        self.occurrence.anchors.iter().filter_map(|&id| self.best.graph().find(id)).collect()
    }

    /// Whether the bytes that the anchors get must stay as they were recorded.
    pub fn pins_data(&self) -> bool {
        matches!(self.symptom, Symptom::Mismatch(_, false))
    }

    /// For each call, whether no candidate can do without it.
    pub fn pinned(&self) -> Vec<bool> {
        let links: &[_] =
            if self.pins_data() { &[Link::Needs, Link::Reads] } else { &[Link::Needs] };
        self.best.graph().reach(self.anchors(), links)
    }

    /// Returns whether the proposal is accepted. The cheap reasons to reject it come first.
    pub fn attempt(&mut self, mut proposal: Proposal) -> Result<bool> {
        if self.runner.observer.is_interrupted() {
            return Err(Error::Interrupted);
        }
        let (graph, anchors) = (self.best.graph(), self.anchors());
        if self.symptom.is_of_command() {
            proposal.dies_in_wait = anchors.first().map(|&call| graph.nodes[call].process);
        }
        let altered = proposal.altered(graph);
        let is_altered = anchors.iter().any(|&call| altered[call]);
        let changes = |treatment: &Treatment| *treatment != Treatment::Keep;
        if !(proposal.treatments.iter().any(changes) || proposal.cleanup.is_some())
            || !anchors.iter().all(|&call| proposal.keeps(call))
            || (is_altered && self.pins_data())
            || (matches!(self.symptom, Symptom::Finding(found, ..) if found.needs_releases)
                && proposal.drops_release(graph))
            || (proposal.insertion.is_none() && !self.rejected.insert(self.fingerprint(&proposal)))
        {
            return Ok(false);
        }
        let needs_new_results = is_altered && matches!(self.symptom, Symptom::Mismatch(..));
        proposal.keeps_stale_results = needs_new_results;
        let candidate = self.best.edited(&mut GraphSelection::new(graph, &proposal).subset())?;
        let only_drops =
            proposal.insertion.is_none() && proposal.treatments.contains(&Treatment::Drop);
        let is_no_gain = match only_drops {
            true => candidate.graph().weight() >= graph.weight(),
            false => candidate.graph().len() > graph.len() && proposal.cleanup.is_none(),
        };
        Ok(!is_no_gain && self.consider(candidate, needs_new_results)?)
    }

    /// Takes a candidate that is a valid program and shows the symptom. Returns whether it did.
    pub fn consider(&mut self, mut candidate: Candidate, needs_new_results: bool) -> Result<bool> {
        if candidate.size.calls == 0 || !candidate.faults.is_within(&self.allowed) {
            return Ok(false);
        }
        self.tried += 1;
        self.runner.observer.reducing(self.best.size.calls, self.tried);
        if needs_new_results {
            let run = self.runner.read_back(&candidate.trace, Side::Reference)?;
            let fetch = &results_of(&run);
            candidate =
                candidate.edited(&mut NewResults { fetch, fills_gaps: true, notes: Vec::new() })?;
        }
        let Some(occurrence) = self.test(&candidate)? else { return Ok(false) };
        (self.best, self.occurrence) = (candidate, occurrence);
        (self.on_gain)(self).map(|()| true)
    }

    /// Where a trace shows the symptom, in any of its runs.
    pub fn test(&self, candidate: &Candidate) -> Result<Option<Occurrence>> {
        let find = || self.symptom.find_in(candidate, self.runner);
        if let Symptom::Finding(..) = self.symptom { find() } else { self.runner.in_any_run(find) }
    }

    /// The same for proposals that lead to the same calls, from whichever trace.
    fn fingerprint(&self, proposal: &Proposal) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (node, treatment) in self.best.graph().nodes.iter().zip(&proposal.treatments) {
            if *treatment != Treatment::Drop {
                (node.id, node.function, node.has_data, treatment).hash(&mut hasher);
            }
        }
        proposal.cleanup.hash(&mut hasher);
        hasher.finish()
    }
}
