//! Compares two versions of some memory as the numbers that its kernels wrote.

mod atomics;
mod difference;
mod lanes;
pub mod npy;
pub mod printed;
mod shape;
mod tolerance;
mod types;
mod unseen;
mod writers;

use std::cell::LazyCell;
use std::ops::Range;

use cltape_model::Number;

pub use atomics::{OrderedBy, Reordering};
pub use difference::{Difference, Sample, Tally};
use lanes::Lanes;
use shape::Component;
pub use shape::{Shape, Stretch};
pub use tolerance::Tolerance;
pub use types::{Parameter, Types};
pub use unseen::Unseen;
pub use writers::{Author, Lineage, Writer, Writers};

/// The expected and the actual number at one place.
pub struct Pair<'s> {
    pub span: &'s Stretch,
    pub at: usize,
    lane: Component,
    numbers: [Number; 2],
}

impl<'s> Pair<'s> {
    fn at(versions: [&[u8]; 2], span: &'s Stretch, at: usize, lane: Component) -> Self {
        Self { span, at, lane, numbers: versions.map(|bytes| Number::at(bytes, at, lane.scalar)) }
    }

    pub fn bytes(&self) -> Range<usize> {
        self.at..self.at + self.lane.scalar.size() as usize
    }

    /// Whether both are finite floating-point numbers.
    pub fn may_be_rounded(&self) -> bool {
        self.numbers.iter().all(|number| number.is_float() && number.value().is_finite())
    }
}

/// Calls `visit` for each pair that differs beyond the tolerance. Returns the pairs that differ
/// within it, ranked by how much of it they use.
pub fn compare<'s>(
    versions: [&[u8]; 2],
    shape: &'s Shape,
    tolerance: Tolerance,
    mut visit: impl FnMut(Pair<'s>),
) -> Tally {
    let (mut close, lanes) = (Tally::default(), LazyCell::new(|| Lanes::survey(versions, shape)));
    let differs = |bytes: Range<usize>| versions[0].get(bytes.clone()) != versions[1].get(bytes);
    for span in shape.spans.iter().filter(|span| differs(span.bytes.clone())) {
        span.for_each_number(|at, lane| {
            let pair = Pair::at(versions, span, at, lane);
            let [a, b] = pair.numbers;
            if a.bits == b.bits {
                return;
            }
            let share = if a.is_float() {
                tolerance.share(pair.numbers, || lanes.around(&pair))
            } else {
                let may_round = span.is_normalized() && tolerance != Tolerance::Exact;
                (may_round && a.distance(b) <= 1.0).then_some(1.0)
            };
            match share {
                Some(share) => close.add_ranked(&pair, shape, share),
                None => visit(pair),
            }
        });
    }
    close
}

/// For each byte, whether a number starts there that differs beyond the tolerance.
pub fn marks(versions: [&[u8]; 2], shape: &Shape, tolerance: Tolerance) -> Vec<bool> {
    let mut marks = vec![false; shape.size()];
    compare(versions, shape, tolerance, |pair| marks[pair.at] = true);
    marks
}
