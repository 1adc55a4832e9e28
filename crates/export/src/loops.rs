//! Folds runs of statements that have the same shapes into loops.

use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::code::{Code, Template};
use crate::series::Sequence;

/// Statements are folded this many at a time, so that memory follows the output, not the trace.
const BATCH: usize = 1 << 19;
const MAX_BODY: usize = 4096;
/// How many lengths of a body are tried at each statement.
const ATTEMPTS: usize = 48;
/// A table is as hard to read as this many lines, which a loop must save to be worth it.
const TABLE_COST: usize = 12;

/// What a statement is about. A blank line sets off one topic from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Setup,
    Program,
    Memory,
    Transfer,
    Launch,
    /// It prepares the launch that follows.
    Argument,
    Release,
    /// It belongs with the statement before it.
    Sequel,
}

#[derive(Debug)]
pub enum ScriptNode {
    Statement(Rc<(Topic, Template)>, Vec<Sequence>),
    Loop(usize, Vec<ScriptNode>),
}

/// The statements of one process.
#[derive(Debug, Default)]
pub struct Script {
    nodes: Vec<ScriptNode>,
    /// The statements so far, with ten numbers of a table counting as one.
    length: usize,
    batch: Batch,
}

#[derive(Debug, Default)]
struct Batch {
    shapes: IndexSet<Rc<(Topic, Template)>, FxBuildHasher>,
    /// For each statement its shape, and where its values start.
    sequence: Vec<u32>,
    starts: Vec<usize>,
    values: Vec<u64>,
}

/// A loop around the statements at hand.
#[derive(Clone, Copy)]
struct Repeat {
    body: usize,
    count: usize,
}

impl Script {
    pub fn push(&mut self, topic: Topic, Code { shape, values }: Code) {
        let batch = &mut self.batch;
        let (id, _) = batch.shapes.insert_full(Rc::new((topic, shape)));
        batch.sequence.push(id as u32);
        batch.starts.push(batch.values.len());
        batch.values.extend(values);
        if batch.sequence.len() == BATCH {
            self.fold();
        }
    }

    /// Moves the last statement before the arguments that were just set. A loop of launches then
    /// begins with its arguments, although only its first round has that statement.
    pub fn move_before_arguments(&mut self) {
        let Batch { shapes, sequence, starts, .. } = &mut self.batch;
        let is_argument = |&&id: &&u32| shapes[id as usize].0 == Topic::Argument;
        let count = sequence.iter().rev().skip(1).take(MAX_BODY).take_while(is_argument).count();
        if let Some(first) = sequence.len().checked_sub(count + 1) {
            sequence[first..].rotate_right(1);
            starts[first..].rotate_right(1);
        }
    }

    /// Takes the last statement back, if it is this one. Returns whether it was.
    pub fn retract(&mut self, code: &Code) -> bool {
        let batch = &mut self.batch;
        let Some((&id, &start)) = batch.sequence.last().zip(batch.starts.last()) else {
            return false;
        };
        let is_it =
            batch.shapes[id as usize].1 == code.shape && batch.values[start..] == code.values;
        if is_it {
            batch.sequence.pop();
            batch.starts.pop();
            batch.values.truncate(start);
        }
        is_it
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn finish(mut self) -> Vec<ScriptNode> {
        self.fold();
        self.nodes
    }

    fn fold(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        let mut latest = vec![usize::MAX; batch.shapes.len()];
        let mut next = vec![0; batch.sequence.len()];
        for (at, &id) in batch.sequence.iter().enumerate().rev() {
            next[at] = std::mem::replace(&mut latest[id as usize], at);
        }
        let nodes = LoopFinder { batch: &batch, next }.fold(0..batch.sequence.len(), &[]);
        self.length += nodes.iter().map(ScriptNode::length).sum::<usize>();
        self.nodes.extend(nodes);
    }
}

impl ScriptNode {
    fn lines(&self) -> usize {
        match self {
            Self::Statement(..) => 1,
            Self::Loop(_, body) => 2 + body.iter().map(Self::lines).sum::<usize>(),
        }
    }

    /// How many of its tables the loop at this level runs through.
    fn tables(&self, level: usize) -> usize {
        let is_table =
            |it: &&Sequence| matches!(it, Sequence::Table { cycles, .. } if cycles[level] > 1);
        match self {
            Self::Statement(_, series) => series.iter().filter(is_table).count(),
            Self::Loop(_, body) => body.iter().map(|node| node.tables(level)).sum(),
        }
    }

    pub fn length(&self) -> usize {
        match self {
            Self::Statement(_, series) => {
                1 + series.iter().map(Sequence::cells).sum::<usize>() / 10
            }
            Self::Loop(_, body) => 1 + body.iter().map(Self::length).sum::<usize>(),
        }
    }
}

struct LoopFinder<'a> {
    batch: &'a Batch,
    /// For each statement, the next of its shape.
    next: Vec<usize>,
}

impl LoopFinder<'_> {
    /// `range` is the first round of each loop of `around`.
    fn fold(&self, range: Range<usize>, around: &[Repeat]) -> Vec<ScriptNode> {
        let (mut nodes, mut at) = (Vec::new(), range.start);
        while at < range.end {
            match self.longest_repeat(at, range.end) {
                Some(repeat) => {
                    let body = self.fold(at..at + repeat.body, &[around, &[repeat]].concat());
                    let tables: usize = body.iter().map(|node| node.tables(around.len())).sum();
                    let lines: usize = body.iter().map(ScriptNode::lines).sum();
                    if tables * TABLE_COST <= lines * (repeat.count - 1) {
                        nodes.push(ScriptNode::Loop(repeat.count, body));
                    } else {
                        let starts = (0..repeat.count).map(|round| at + round * repeat.body);
                        nodes.extend(starts.flat_map(|at| self.fold(at..at + repeat.body, around)));
                    }
                    at += repeat.body * repeat.count;
                }
                None => {
                    nodes.push(self.statement(at, around));
                    at += 1;
                }
            }
        }
        nodes
    }

    fn longest_repeat(&self, start: usize, end: usize) -> Option<Repeat> {
        let sequence = &self.batch.sequence[start..end];
        let (mut best, mut covered, mut candidate) = (None, 0, start);
        for _ in 0..ATTEMPTS {
            candidate = self.next[candidate];
            let body = candidate - start;
            if body > MAX_BODY.min(sequence.len() / 2) {
                break;
            }
            let rounds = sequence.chunks_exact(body);
            let count = rounds.take_while(|round| *round == &sequence[..body]).count();
            // A few short rounds read better one after the other.
            if (count >= 4 || body * (count - 1) >= 10) && body * count > covered {
                (best, covered) = (Some(Repeat { body, count }), body * count);
                // A body that ends within this loop would only be a multiple of this one.
                candidate = start + covered - body;
            }
        }
        best
    }

    fn statement(&self, at: usize, around: &[Repeat]) -> ScriptNode {
        let Batch { shapes, sequence, starts, values } = self.batch;
        let places = around.iter().fold(vec![at], |places, &Repeat { body, count }| {
            let rounds = |first: usize| (0..count).map(move |round| first + round * body);
            places.into_iter().flat_map(rounds).collect()
        });
        let counts: Vec<_> = around.iter().map(|repeat| repeat.count).collect();
        let shape = &shapes[sequence[at] as usize];
        let series = shape.1.holes.iter().enumerate().map(|(index, hole)| {
            let taken: Vec<_> = places.iter().map(|&place| values[starts[place] + index]).collect();
            Sequence::of(hole, &taken, &counts)
        });
        ScriptNode::Statement(Rc::clone(shape), series.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::code;

    fn outline(nodes: &[ScriptNode]) -> String {
        let spell = |node: &ScriptNode| match node {
            ScriptNode::Statement(shape, _) => shape.1.text.clone(),
            ScriptNode::Loop(count, body) => format!("{count}({})", outline(body)),
        };
        nodes.iter().map(spell).collect()
    }

    #[test]
    fn loops_nest_and_short_repeats_stay() {
        let mut script = Script::default();
        let text = format!("aab{}e", format!("{}d", "bc".repeat(100)).repeat(3));
        text.chars().for_each(|c| script.push(Topic::Launch, code!("$", c.to_string())));
        assert_eq!(outline(&script.finish()), "aab3(100(bc)d)e");
    }
}
