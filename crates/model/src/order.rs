//! Which commands must be over before another begins.
//!
//! [`Pending`](cltape_format::pending::Pending) has the graph, and this answers questions about it
//! in constant time. Commands are dealt into chains, in which each follows the one before, and
//! carry a vector clock: the last command of each chain that they follow.
//!
//! A command gets its place once no user event holds it back. What the program knows to be over
//! by then comes first, whichever thread learnt it: a trace does not show how threads signal.
//! Wherever the answer is not exact, it errs towards "ordered".

use std::cell::OnceCell;
use std::rc::Rc;

use cltape_format::ObjectId;
use smallvec::SmallVec;

/// It bounds the size of a clock. Further independent commands share chains.
const MAX_CHAINS: usize = 256;

/// Where a command stands in the [`Order`] of its process.
#[derive(Debug, Clone)]
pub struct Position {
    chain: usize,
    /// It grows over all chains, so that a chain can be used again.
    number: u32,
    /// By chain. A run of commands that wait only for each other shares one.
    follows: Option<Rc<[u32]>>,
    /// The same with itself, for the commands of other chains that wait for it alone.
    passed_on: OnceCell<Rc<[u32]>>,
}

#[derive(Debug)]
struct Chain {
    queue: ObjectId,
    last: u32,
    /// The last command that is known to be over.
    over: u32,
}

#[derive(Debug, Default)]
pub struct Order {
    chains: Vec<Chain>,
    placed: u32,
}

impl Position {
    fn clock(&self) -> &[u32] {
        self.follows.as_deref().unwrap_or_default()
    }

    fn follows(&self, earlier: &Self) -> bool {
        self.chain == earlier.chain || self.clock().get(earlier.chain) >= Some(&earlier.number)
    }
}

impl Order {
    /// Whether the program knows that the command is over.
    pub fn is_over(&self, position: &Position) -> bool {
        self.chains.get(position.chain).is_none_or(|chain| position.number <= chain.over)
    }

    /// Whether `earlier` must be over before the command begins that has just become
    /// [ready](crate::Effect::Ready).
    pub fn precedes(&self, earlier: &Position, ready: &Position) -> bool {
        ready.follows(earlier) || self.is_over(earlier)
    }

    /// Adds a command that directly follows those at `after`.
    pub(crate) fn place<'a>(
        &mut self,
        queue: ObjectId,
        in_order: bool,
        after: impl Iterator<Item = &'a Position>,
    ) -> Position {
        let after: SmallVec<[_; 4]> = after.collect();
        self.placed = self.placed.saturating_add(1);
        let (chain, number) = (self.chain_for(queue, in_order, &after), self.placed);
        match self.chains.get_mut(chain) {
            Some(chain) => (chain.queue, chain.last) = (queue, number),
            None => self.chains.push(Chain { queue, last: number, over: 0 }),
        }
        let follows = match after[..] {
            [] => None,
            [only] if only.chain == chain => only.follows.clone(),
            [only] => Some(Rc::clone(only.passed_on.get_or_init(|| join(&after)))),
            _ => Some(join(&after)),
        };
        Position { chain, number, follows, passed_on: OnceCell::new() }
    }

    pub(crate) fn complete(&mut self, position: &Position) {
        if let Some(chain) = self.chains.get_mut(position.chain) {
            chain.over = chain.over.max(position.number);
        }
    }

    /// Takes all commands to be over, where the trace cannot say which are.
    pub(crate) fn lose_track(&mut self) {
        self.chains.iter_mut().for_each(|chain| chain.over = chain.last);
    }

    fn chain_for(&self, queue: ObjectId, in_order: bool, after: &[&Position]) -> usize {
        let continued = if in_order {
            // Calls that overlap have no known order, but such a queue runs one command at a time.
            self.chains.iter().position(|chain| chain.queue == queue)
        } else {
            let ends_chain = |earlier: &&&Position| {
                let chain = &self.chains[earlier.chain];
                (chain.queue, chain.last) == (queue, earlier.number)
            };
            after.iter().find(ends_chain).map(|earlier| earlier.chain)
        };
        let idle = || self.chains.iter().position(|chain| chain.over >= chain.last);
        continued.or_else(idle).unwrap_or(match self.chains.len() {
            MAX_CHAINS => self.placed as usize % MAX_CHAINS,
            unused => unused,
        })
    }
}

/// The clock of a command that follows all of these.
fn join(after: &[&Position]) -> Rc<[u32]> {
    let width = after.iter().map(|earlier| earlier.clock().len().max(earlier.chain + 1)).max();
    let mut clock = SmallVec::<[u32; 64]>::from_elem(0, width.unwrap_or(0));
    for earlier in after {
        for (own, &theirs) in clock.iter_mut().zip(earlier.clock()) {
            *own = theirs.max(*own);
        }
        clock[earlier.chain] = clock[earlier.chain].max(earlier.number);
    }
    clock.as_slice().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    /// A queue, the commands to wait for, and one whose end the program learns first.
    type Enqueue = (u64, Vec<Index>, Option<Index>);

    fn enqueues(queues: u64, count: usize) -> impl Strategy<Value = Vec<Enqueue>> {
        let waits = prop::collection::vec(any::<Index>(), 0..3);
        let learnt = prop::option::weighted(0.02, any::<Index>());
        prop::collection::vec((0..queues, waits, learnt), count)
    }

    /// For each pair of commands, whether a search of the graph orders them and whether the
    /// clocks do. Even queues are in order.
    fn verdicts(enqueues: &[Enqueue]) -> Vec<(bool, bool)> {
        let (mut order, mut positions, mut verdicts) = (Order::default(), vec![], vec![]);
        let (mut reaches, mut over) = (Vec::<Vec<bool>>::new(), vec![false; enqueues.len()]);
        for (new, (queue, waits, learnt)) in enqueues.iter().enumerate() {
            for done in learnt.iter().filter(|_| new > 0).map(|done| done.index(new)) {
                for earlier in (0..=done).filter(|&earlier| reaches[done][earlier]) {
                    over[earlier] = true;
                    order.complete(&positions[earlier]);
                }
            }
            let in_order = queue % 2 == 0;
            let previous = enqueues[..new].iter().rposition(|other| in_order && other.0 == *queue);
            let waits = waits.iter().filter(|_| new > 0).map(|wait| wait.index(new));
            let after: Vec<_> = waits.chain(previous).collect();
            let is_reached = |to| after.iter().any(|&at| reaches[at].get(to) == Some(&true));
            reaches.push((0..new).map(is_reached).chain([true]).collect());

            let after = after.iter().map(|&at| &positions[at]);
            let position = order.place(ObjectId(*queue), in_order, after);
            verdicts.extend(positions.iter().enumerate().map(|(old, earlier)| {
                (over[old] || reaches[new][old], order.precedes(earlier, &position))
            }));
            positions.push(position);
        }
        verdicts
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn clocks_agree_with_the_graph(enqueues in enqueues(6, 200)) {
            prop_assert!(verdicts(&enqueues).iter().all(|(graph, clocks)| graph == clocks));
        }

        #[test]
        fn shared_chains_lose_no_order(enqueues in enqueues(400, 3 * MAX_CHAINS)) {
            prop_assert!(verdicts(&enqueues).iter().all(|(graph, clocks)| graph <= clocks));
        }
    }
}
