//! Decides whether a candidate takes the place of the best trace so far.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashSet;

use super::draft::Draft;
use super::edit::{Edit, Treatment};
use super::faults::Faults;
use super::graph::Link;
use super::lab::{Lab, Side};
use super::symptom::{Sighting, Symptom};
use super::{Request, Watcher};
use crate::Error;

pub struct Judge<'a> {
    pub best: Draft,
    pub sighting: Sighting,
    pub symptom: &'a Symptom<'a>,
    pub lab: &'a Lab<'a>,
    /// How many candidates have been run or analyzed.
    pub tried: u64,
    runs: u32,
    watcher: &'a dyn Watcher,
    /// Those of the input.
    allowed: Faults,
    rejected: FxHashSet<u64>,
}

impl<'a> Judge<'a> {
    pub fn new(
        (input, sighting): (Draft, Sighting),
        symptom: &'a Symptom<'a>,
        request: &Request<'_>,
        lab: &'a Lab<'a>,
        watcher: &'a dyn Watcher,
    ) -> Self {
        let (allowed, rejected, runs) = (input.faults.clone(), FxHashSet::default(), request.runs);
        Self { best: input, sighting, symptom, lab, tried: 0, runs, watcher, allowed, rejected }
    }

    pub fn anchors(&self) -> Vec<usize> {
        self.sighting.anchors.iter().filter_map(|&id| self.best.graph.find(id)).collect()
    }

    /// Whether the bytes that the anchors get must stay as they were recorded.
    pub fn pins_data(&self) -> bool {
        matches!(self.symptom, Symptom::Mismatch(_, false))
    }

    /// For each call, whether no candidate can do without it.
    pub fn pinned(&self) -> Vec<bool> {
        let links: &[_] =
            if self.pins_data() { &[Link::Needs, Link::Reads] } else { &[Link::Needs] };
        self.best.graph.reach(self.anchors(), links)
    }

    /// Returns whether the edit is accepted. The cheap reasons to reject it come first.
    pub fn attempt(&mut self, mut edit: Edit<'_>) -> Result<bool, Error> {
        if self.watcher.is_interrupted() {
            return Err(Error::Interrupted);
        }
        let (graph, anchors) = (&self.best.graph, self.anchors());
        if matches!(self.symptom, Symptom::Failure(failure) if failure.is_of_command) {
            edit.doomed = anchors.first().map(|&call| graph.nodes[call].process);
        }
        let altered = edit.altered(graph);
        let is_altered = anchors.iter().any(|&call| altered[call]);
        let changes = |treatment: &Treatment| *treatment != Treatment::Keep;
        if !(edit.treatments.iter().any(changes) || edit.polish.is_some())
            || !anchors.iter().all(|&call| edit.keeps(call))
            || (is_altered && self.pins_data())
            || (matches!(self.symptom, Symptom::Finding(found, ..) if found.needs_releases)
                && edit.drops_release(graph))
            || (edit.insertion.is_none() && !self.rejected.insert(self.fingerprint(&edit)))
        {
            return Ok(false);
        }
        let mut candidate = self.best.edited(&edit)?;
        let only_drops = edit.insertion.is_none() && edit.treatments.contains(&Treatment::Drop);
        let is_no_gain = match only_drops {
            true => candidate.graph.weight() >= graph.weight(),
            false => candidate.graph.len() > graph.len() && edit.polish.is_none(),
        };
        if is_no_gain || candidate.graph.len() == 0 || !candidate.faults.is_within(&self.allowed) {
            return Ok(false);
        }
        self.tried += 1;
        self.watcher.reducing(graph.len() as u64, self.tried);
        if is_altered && matches!(self.symptom, Symptom::Mismatch(..)) {
            let run = self.lab.read_back(&candidate.trace, Side::Reference)?;
            let edit = Edit { deliveries: Some(&run), ..Edit::of(&candidate.graph) };
            candidate = candidate.edited(&edit)?;
        }
        let Some(sighting) = self.test(&candidate)? else { return Ok(false) };
        (self.best, self.sighting) = (candidate, sighting);
        Ok(true)
    }

    /// Where a trace shows the symptom, in any of its runs.
    pub fn test(&self, draft: &Draft) -> Result<Option<Sighting>, Error> {
        let runs = if matches!(self.symptom, Symptom::Finding(..)) { 1 } else { self.runs };
        (0..runs).find_map(|_| self.symptom.find_in(draft, self.lab).transpose()).transpose()
    }

    /// The same for edits that lead to the same calls, from whichever trace.
    fn fingerprint(&self, edit: &Edit<'_>) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (node, treatment) in self.best.graph.nodes.iter().zip(&edit.treatments) {
            if *treatment != Treatment::Drop {
                (node.id, node.function, node.has_data, treatment).hash(&mut hasher);
            }
        }
        edit.polish.hash(&mut hasher);
        hasher.finish()
    }
}
