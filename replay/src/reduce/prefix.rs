//! Puts the bytes that commands had left in memory in the place of those commands.

use cltape_edit::{AddedCall, MemoryState, Treatment, Upload};
use cltape_model::Backing;
use rustc_hash::FxHashSet;

use super::Result;
use super::candidate::Candidate;
use super::graph::{CallRole, Graph};
use super::proposal::Proposal;
use super::reducer::Reducer;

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
        let process = candidate.graph().nodes[point].process;
        let mut state =
            MemoryState::around(&candidate.trace, point as u64 + 1..=u64::MAX, |_, access, _| {
                access.mode.writes()
            });
        let uploads = state.inputs.iter().flat_map(|memory| memory.uploads.iter().flatten());
        let uploads: FxHashSet<_> = uploads.collect();
        let calls = candidate.graph().select(|call, node| {
            call < point
                && node.process == process
                && (node.role.is_command() || node.role == CallRole::Wait)
                && !uploads.contains(&node.id)
        });
        state.inputs.retain(|memory| memory.range.process == process && memory.uploads.is_none());
        let is_replaceable =
            !state.inputs.is_empty() && state.inputs.iter().all(|it| it.range.can_transfer());
        is_replaceable.then_some(Self { state, point, calls })
    }

    pub fn replace(&self, graph: &Graph, contents: Contents) -> Option<Proposal> {
        let (ranges, restores) = (self.state.input_ranges().into_iter(), contents.is_recorded);
        let writes = ranges.zip(contents.uploads).map(|(range, it)| AddedCall::Write(range, it));
        let proposal = Proposal::treating(graph, &self.calls, Treatment::Drop);
        let process = graph.nodes[self.point].process;
        let last = (0..self.point)
            .rfind(|&it| !proposal.keeps(it) && graph.nodes[it].process == process)?;
        Some(Proposal { insertion: Some((last, writes.collect())), restores, ..proposal })
    }
}

/// Bytes for each input of a [`MemoryState`].
pub struct Contents {
    pub uploads: Vec<Upload>,
    /// Whether they are what the recorded device had there.
    pub is_recorded: bool,
}

/// What the recording had uploaded or read back.
pub fn recorded(state: &MemoryState, candidate: &Candidate) -> Option<Contents> {
    let uploads = state.before.known.all(&state.input_ranges(), &candidate.trace)?;
    Some(Contents { uploads, is_recorded: true })
}

/// `None` unless all of the inputs are buffers.
pub fn zeros(state: &MemoryState) -> Option<Contents> {
    let backings = state.inputs.iter().map(|memory| memory.range.allocation.backing);
    let zeros = backings.map(|backing| (backing == Backing::Buffer).then_some(Upload::Zeros));
    Some(Contents { uploads: zeros.collect::<Option<_>>()?, is_recorded: false })
}

/// What the earlier commands of the best trace leave on a device that can be trusted with them.
pub fn fetched(state: &MemoryState, reducer: &Reducer<'_>) -> Result<Option<Contents>> {
    let Some(side) = reducer.symptom.trusted_side() else { return Ok(None) };
    let probe = state.before.probe(&reducer.best.trace, &state.input_ranges())?;
    let run = reducer.runner.read_back(&probe.edited.trace, side)?;
    let uploads: Option<_> = probe.reads.iter().map(|&read| run.delivered(read)).collect();
    Ok(uploads.map(|uploads| Contents { uploads, is_recorded: false }))
}
