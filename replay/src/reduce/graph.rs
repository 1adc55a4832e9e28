//! A trace's calls, and what each depends on. Calls go by their index: their number less one.

use std::collections::BTreeSet;

use cltape_format::CallId;
use cltape_format::api::Function;

#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: Vec<CallNode>,
    /// Those of each call follow those of the call before. They lead only to earlier calls.
    pub(super) edges: Vec<(Link, u32)>,
    /// The processes in which two threads were inside calls at the same time.
    pub concurrent: BTreeSet<u32>,
    /// Whether any process has calls from more than one thread.
    pub has_threads: bool,
    /// The processes that have ended otherwise than by their own exit.
    pub dead: BTreeSet<u32>,
}

#[derive(Debug, Clone, Copy)]
pub struct CallNode {
    pub id: CallId,
    pub process: u32,
    pub function: Function,
    pub role: CallRole,
    /// Whether it uploads any byte that is not zero.
    pub has_data: bool,
    pub has_event: bool,
    pub(super) first_edge: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallRole {
    Launch,
    /// Any other command that touches memory.
    Transfer,
    /// It orders commands, or tells the program that some are over.
    Wait,
    /// It undoes an earlier call, and without it that call would mean something else: an unmap,
    /// the release after a retain, or the end of memory that later calls find free.
    Undo,
    /// It sets a user event, which must happen wherever that is created.
    SetUserEvent,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// Without the earlier call this one is invalid, or another call.
    Needs,
    /// The earlier call's event is in its wait list.
    Awaits,
    /// It gets other bytes without the earlier call.
    Reads,
}

impl CallRole {
    pub fn is_command(self) -> bool {
        matches!(self, Self::Launch | Self::Transfer)
    }

    /// Whether it stays for as long as the calls that it needs do.
    pub fn follows(self) -> bool {
        matches!(self, Self::Undo | Self::SetUserEvent)
    }
}

impl CallNode {
    pub fn time(&self) -> u64 {
        self.id.1
    }
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The calls that fit, in order.
    pub fn select(&self, fits: impl Fn(usize, &CallNode) -> bool) -> Vec<usize> {
        (0..self.len()).filter(|&call| fits(call, &self.nodes[call])).collect()
    }

    pub fn find(&self, id: CallId) -> Option<usize> {
        let first = self.nodes.partition_point(|node| node.time() < id.1);
        let simultaneous = (first..self.len()).take_while(|&call| self.nodes[call].time() == id.1);
        simultaneous.into_iter().find(|&call| self.nodes[call].id == id)
    }

    /// The id of the call with this number.
    pub fn id_of(&self, number: u64) -> Option<CallId> {
        Some(self.nodes.get(usize::try_from(number).ok()?.checked_sub(1)?)?.id)
    }

    pub fn linked(&self, call: usize, link: Link) -> impl Iterator<Item = usize> {
        let end = self.nodes.get(call + 1).map_or(self.edges.len(), |n| n.first_edge as usize);
        let edges = &self.edges[self.nodes[call].first_edge as usize..end];
        edges.iter().filter(move |edge| edge.0 == link).map(|edge| edge.1 as usize)
    }

    /// For each call, whether it is a root or these links lead from one to it.
    pub fn reach(&self, roots: impl IntoIterator<Item = usize>, links: &[Link]) -> Vec<bool> {
        let mut reached = vec![false; self.len()];
        roots.into_iter().for_each(|root| reached[root] = true);
        for call in (0..self.len()).rev() {
            if reached[call] {
                let earlier = links.iter().flat_map(|&link| self.linked(call, link));
                earlier.for_each(|earlier| reached[earlier] = true);
            }
        }
        reached
    }

    /// What a reduction must lower. `clFinish` is the plainest way to wait, and so counts least.
    pub fn weight(&self) -> usize {
        self.nodes.iter().map(|node| if node.function == Function::clFinish { 1 } else { 2 }).sum()
    }
}
