//! Puts the bytes that commands had left in memory in the place of those commands.

use cltape_edit::{AddedCall, MemoryState, Treatment, Upload};
use cltape_model::Backing;
use rustc_hash::FxHashSet;

use super::candidate::Candidate;
use super::graph::{CallRole, Graph};
use super::proposal::Proposal;

/// The commands of one process before some call, and the memory in which later ones find their
/// work.
pub struct Prefix {
    pub state: MemoryState,
    /// The first call that is not part of it.
    point: usize,
    /// Its commands and its waits, but for the few uploads that alone fill some memory.
    calls: Vec<usize>,
}

impl Prefix {
    /// `None` where there is nothing to replace, or something that cannot be.
    pub fn before(candidate: &Candidate, point: usize) -> Option<Self> {
        let process = candidate.graph.nodes[point].process;
        let mut state =
            MemoryState::around(&candidate.trace, point as u64 + 1..=u64::MAX, |_, access, _| {
                access.mode.writes()
            });
        let uploads = state.inputs.iter().flat_map(|memory| memory.uploads.iter().flatten());
        let uploads: FxHashSet<_> = uploads.collect();
        let mut calls = candidate.graph.select(|node| {
            node.process == process
                && (node.role.is_command() || node.role == CallRole::Wait)
                && !uploads.contains(&node.id)
        });
        calls.retain(|&call| call < point);
        state.inputs.retain(|memory| memory.range.process == process && memory.uploads.is_none());
        let is_replaceable =
            !state.inputs.is_empty() && state.inputs.iter().all(|it| it.range.can_transfer());
        is_replaceable.then_some(Self { state, point, calls })
    }

    /// Uploads what the recording had read back.
    pub fn as_recorded(&self, candidate: &Candidate) -> Option<Proposal> {
        let uploads = self.state.before.known.all(&self.state.input_ranges(), &candidate.trace)?;
        Some(Proposal { restores: true, ..self.replace(&candidate.graph, uploads)? })
    }

    /// Fills the buffers with zeros.
    pub fn as_zeros(&self, graph: &Graph) -> Option<Proposal> {
        let backings = self.state.inputs.iter().map(|memory| memory.range.allocation.backing);
        let zeros = backings.map(|backing| (backing == Backing::Buffer).then_some(Upload::Zeros));
        self.replace(graph, zeros.collect::<Option<_>>()?)
    }

    pub fn replace(&self, graph: &Graph, uploads: Vec<Upload>) -> Option<Proposal> {
        let ranges = self.state.input_ranges().into_iter();
        let writes = ranges.zip(uploads).map(|(range, bytes)| AddedCall::Write(range, bytes));
        let proposal = Proposal::treating(graph, &self.calls, Treatment::Drop);
        let process = graph.nodes[self.point].process;
        let last = (0..self.point)
            .rfind(|&it| !proposal.keeps(it) && graph.nodes[it].process == process)?;
        Some(Proposal { insertion: Some((last, writes.collect())), ..proposal })
    }
}
