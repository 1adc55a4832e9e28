//! The order in which proposals are tried: first what the dependencies suggest, then delta debugging.

use std::cmp::Reverse;
use std::hash::Hash;

use cltape_edit::Treatment;
use cltape_format::api::{Action, Function};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::graph::{CallNode, CallRole, Graph, Link};
use super::prefix::{self, Contents, Prefix};
use super::proposal::{Proposal, TraceCleanup};
use super::reducer::Reducer;
use super::{Result, excerpt};

/// Once so many parts of a set are each needed, it is not split further.
const MAX_PARTS: usize = 32;

const ALL_LINKS: [Link; 3] = [Link::Needs, Link::Awaits, Link::Reads];

pub fn search(reducer: &mut Reducer<'_>) -> Result {
    excerpt::shorten(reducer)?;
    let mut search = Search { reducer };
    search.cut_tail()?;
    // A slice would drop the read-backs that say what was in memory.
    search.replace_prefix(false)?;
    search.slice()?;
    search.drop_groups(|node| node.process)?;
    search.drop_all(|node| node.role == CallRole::Launch)?;
    search.replace_prefix(true)?;
    search.shrink()?;
    search.clean_up()?;
    // With zeros and without events, more calls may have become idle.
    search.shrink()
}

struct Search<'j, 'a> {
    reducer: &'j mut Reducer<'a>,
}

impl Search<'_, '_> {
    fn graph(&self) -> &Graph {
        self.reducer.best.graph()
    }

    /// The calls that show the symptom.
    fn cited(&self) -> Vec<usize> {
        let occurrence = &self.reducer.occurrence;
        let ids = occurrence.anchors.iter().chain(&occurrence.cited);
        ids.filter_map(|&id| self.graph().find(id)).collect()
    }

    /// The launches up to the symptom in its process, the latest first.
    fn launches(&self) -> Vec<usize> {
        let Some(last) = self.cited().into_iter().max() else { return Vec::new() };
        let process = self.graph().nodes[last].process;
        let all =
            self.graph().select(|_, node| node.role == CallRole::Launch && node.process == process);
        all.into_iter().rev().filter(|&call| call <= last).collect()
    }

    /// A read that does not block shows its bytes only after a later wait, so ever more is left.
    fn cut_tail(&mut self) -> Result {
        let Some(last) = self.cited().into_iter().max() else { return Ok(()) };
        let len = self.graph().len();
        for end in doubling().map(|more| last + more).take_while(|&end| end + 1 < len) {
            if self.reducer.attempt(Proposal::until(self.graph(), end))? {
                break;
            }
        }
        Ok(())
    }

    /// Keeps what the symptom's calls depend on. A wait may fail for the launch before it.
    fn slice(&mut self) -> Result {
        let cited = self.cited();
        let with_launch = cited.iter().copied().chain(self.launches().first().copied()).collect();
        for (roots, with_waits) in [(&cited, false), (&cited, true), (&with_launch, true)] {
            let wanted = self.graph().reach(roots.iter().copied(), &ALL_LINKS);
            if self.reducer.attempt(Proposal::keeping(self.graph(), &wanted, with_waits))? {
                break;
            }
        }
        Ok(())
    }

    /// Replaces all before the last launch, or else before an ever earlier one. Without
    /// `with_new_bytes`, only by bytes that the recording holds.
    fn replace_prefix(&mut self, with_new_bytes: bool) -> Result {
        let launches = self.launches();
        for point in doubling().map_while(|back| launches.get(back).copied()) {
            let Some(prefix) = Prefix::before(&self.reducer.best, point) else { continue };
            let is_replaced = if with_new_bytes {
                self.replace(&prefix, prefix::zeros(&prefix.state))?
                    || self.replace(&prefix, prefix::fetched(&prefix.state, self.reducer)?)?
            } else {
                self.replace(&prefix, prefix::recorded(&prefix.state, &self.reducer.best))?
            };
            if is_replaced {
                return self.slice();
            }
        }
        Ok(())
    }

    fn replace(&mut self, prefix: &Prefix, contents: Option<Contents>) -> Result<bool> {
        let proposal = contents.and_then(|contents| prefix.replace(self.graph(), contents));
        proposal.map_or(Ok(false), |proposal| self.reducer.attempt(proposal))
    }

    /// Drops calls, in large and meaningful sets first, until none of them helps.
    fn shrink(&mut self) -> Result {
        loop {
            let before = self.graph().weight();
            self.drop_unused()?;
            self.drop_groups(|node| node.process)?;
            self.drop_groups(|node| node.id.0)?;
            self.drop_groups(|node| node.function)?;
            for action in [Action::CreateProgram, Action::CreateKernels] {
                self.drop_some(|node| node.function.spec().action == action)?;
            }
            self.drop_some(|node| node.role.is_command())?;
            self.drop_unused()?;
            self.drop_some(|_| true)?;
            if self.graph().weight() >= before {
                return Ok(());
            }
        }
    }

    /// Drops what no command needs: queries, releases, and objects that nothing uses.
    fn drop_unused(&mut self) -> Result {
        let commands = self.graph().select(|_, node| node.role.is_command());
        let wanted = self.graph().reach(commands.into_iter().chain(self.cited()), &ALL_LINKS);
        self.reducer.attempt(Proposal::keeping(self.graph(), &wanted, true)).map(drop)
    }

    /// The calls that fit and may go by themselves.
    fn droppable(&self, fits: impl Fn(&CallNode) -> bool) -> Vec<usize> {
        let pinned = self.reducer.pinned();
        self.graph().select(|call, node| !pinned[call] && !node.role.follows() && fits(node))
    }

    fn drop_all(&mut self, fits: impl Fn(&CallNode) -> bool) -> Result {
        let proposal = Proposal::treating(self.graph(), &self.droppable(fits), Treatment::Drop);
        self.reducer.attempt(proposal).map(drop)
    }

    /// Drops all calls with one key at a time, the most numerous first.
    fn drop_groups<K: Ord + Hash + Copy>(&mut self, key: impl Fn(&CallNode) -> K) -> Result {
        let sizes =
            self.droppable(|_| true).into_iter().counts_by(|it| key(&self.graph().nodes[it]));
        let groups = sizes.into_iter().sorted_by_key(|&(group, size)| (Reverse(size), group));
        let mut largest = groups.take(2 * MAX_PARTS);
        largest.try_for_each(|(group, _)| self.drop_all(|node| key(node) == group))
    }

    fn drop_some(&mut self, fits: impl Fn(&CallNode) -> bool) -> Result {
        self.sweep(Treatment::Drop, |search| search.droppable(&fits))
    }

    /// Treats all of some calls, then each half, each quarter and so on. It goes from the last to
    /// the first, since a call can go once those that depend on it have.
    fn sweep(&mut self, treatment: Treatment, choose: impl Fn(&Self) -> Vec<usize>) -> Result {
        let mut calls = choose(self);
        let mut size = calls.len();
        while size > 0 {
            let (mut end, mut has_gained) = (calls.len(), false);
            while end > 0 {
                let part = &calls[end.saturating_sub(size)..end];
                let start = self.graph().nodes[part[0]].time();
                end -= part.len();
                if self.reducer.attempt(Proposal::treating(self.graph(), part, treatment))? {
                    (calls, has_gained) = (choose(self), true);
                    end = end.min(calls.partition_point(|&c| self.graph().nodes[c].time() < start));
                }
            }
            if size == 1 || (!has_gained && calls.len() / size >= MAX_PARTS) {
                break;
            }
            size = size.min(calls.len()).div_ceil(2);
        }
        Ok(())
    }

    /// Makes the calls that are left plainer.
    fn clean_up(&mut self) -> Result {
        let is_optional = |node: &CallNode| {
            let only_waits = [Function::clEnqueueWaitForEvents, Function::clEnqueueMarker];
            matches!(node.function.spec().action, Action::Enqueue(_))
                && !only_waits.contains(&node.function)
        };
        self.sweep(Treatment::NoWaitList, |search| {
            let waits = |call| search.graph().linked(call, Link::Awaits).next().is_some();
            search.graph().select(|call, node| is_optional(node) && waits(call))
        })?;
        self.sweep(Treatment::NoEvent, |search| {
            let graph = search.graph();
            let named = (0..graph.len()).cartesian_product([Link::Needs, Link::Awaits]);
            let named: FxHashSet<_> =
                named.flat_map(|(call, link)| graph.linked(call, link)).collect();
            graph.select(|call, node| node.has_event && is_optional(node) && !named.contains(&call))
        })?;
        self.sweep(Treatment::Zero, |search| search.graph().select(|_, node| node.has_data))?;
        let wanted = [
            (TraceCleanup::OneThread, self.graph().has_threads),
            (TraceCleanup::CleanEnds, !self.graph().dead.is_empty()),
            (TraceCleanup::NoSamples, true),
        ];
        for (cleanup, _) in wanted.into_iter().filter(|&(_, is_wanted)| is_wanted) {
            let proposal = Proposal { cleanup: Some(cleanup), ..Proposal::of(self.graph()) };
            self.reducer.attempt(proposal)?;
        }
        Ok(())
    }
}

/// 0, 1, 2, 4, 8 and so on.
fn doubling() -> impl Iterator<Item = usize> {
    std::iter::once(0).chain((0..usize::BITS - 1).map(|power| 1 << power))
}
