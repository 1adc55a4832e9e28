//! Which differences the order of atomics explains.

use std::ops::Range;
use std::rc::Rc;

use cltape_model::text::list;
use cltape_model::{Number, Scalar};
use cltape_source::KernelFootprint;
use derive_more::{Deref, Display};

use super::tolerance::{Neighbours, Tolerance};
use super::{Pair, Stretch};

/// A sum may be off by so many times the range that it takes over the runs on one device.
const SUM_SPREAD: f64 = 4.0;

/// A sum that is off by more than this share has lost terms, however much it varies.
const MAX_SUM_ERROR: f64 = 1e-2;

/// As a floating-point number, an integer below about 2^27 has a smaller magnitude than this.
const LEAST_SUM: f64 = 1e-30;

/// A kernel in whose results the order of its atomics can show.
#[derive(Debug, Clone, Deref, Display)]
#[display(
    "{} in kernel `{}`",
    list(_0.atomics.functions.iter().map(|it| format!("`{it}`")), 3),
    _0.name
)]
pub struct OrderedBy(pub(crate) Rc<KernelFootprint>);

/// Tells the pairs that differ only by the order of the atomics of the kernel that wrote them.
pub struct Reordering<'a> {
    versions: [&'a [u8]; 2],
    /// Further runs on the device of the second version.
    reruns: &'a [Vec<u8>],
    tolerance: Tolerance,
    /// The span that was asked about last, and whether it is a permutation.
    known: Option<(usize, bool)>,
}

impl<'a> Reordering<'a> {
    pub fn new(versions: [&'a [u8]; 2], reruns: &'a [Vec<u8>], tolerance: Tolerance) -> Self {
        Self { versions, reruns, tolerance, known: None }
    }

    /// `is_unwritten` tells the elements that are no part of the result.
    pub fn explains(
        &mut self,
        pair: &Pair<'_>,
        is_unwritten: impl Fn(Range<usize>) -> bool,
    ) -> bool {
        let Some(by) = pair.span.ordered_by().filter(|_| self.tolerance != Tolerance::Exact) else {
            return false;
        };
        if by.atomics.sum_floats && self.is_rounded_sum(pair) {
            return true;
        }
        let start = pair.span.bytes.start;
        let known = self.known.filter(|(span, _)| *span == start);
        let known = known.unwrap_or_else(|| (start, self.is_permutation(pair.span, is_unwritten)));
        self.known.insert(known).1
    }

    /// OpenCL 1.2 exchanges only integers, so such a sum is often declared as one.
    fn is_rounded_sum(&self, pair: &Pair<'_>) -> bool {
        let size @ (4 | 8) = pair.lane.scalar.size() as u8 else { return false };
        let float = |bytes: &[u8]| Number::at(bytes, pair.at, Scalar::Float(size));
        let numbers @ [expected, actual] = self.versions.map(float);
        let (magnitude, error) = (expected.value().abs(), expected.distance(actual));
        let spread = self.reruns.iter().map(|run| float(run).distance(actual)).fold(0.0, f64::max);
        let is_within_spread = self.tolerance == Tolerance::Usual
            && error <= (SUM_SPREAD * spread).min(MAX_SUM_ERROR * magnitude);
        (LEAST_SUM..f64::INFINITY).contains(&magnitude)
            && (is_within_spread || self.tolerance.share(numbers, Neighbours::default).is_some())
    }

    /// Whether both versions hold the same elements, each of them whole.
    fn is_permutation(&self, span: &Stretch, is_unwritten: impl Fn(Range<usize>) -> bool) -> bool {
        let Some((element, 0)) = span.element() else { return false };
        let (size, [expected, actual]) = (element.size as usize, self.versions);
        if !span.bytes.len().is_multiple_of(size) {
            return false;
        }
        let counts = |&at: &usize| {
            expected.get(at..at + size) != actual.get(at..at + size) && !is_unwritten(at..at + size)
        };
        let starts: Vec<_> = span.bytes.clone().step_by(size).filter(counts).collect();
        let numbers = |bytes: &'a [u8], start: usize| {
            let all = element.numbers();
            all.map(move |(offset, scalar)| Number::at(bytes, start + offset as usize, scalar))
        };
        let [first, second] = self.versions.map(|bytes| {
            let (mut starts, ranks) = (starts.clone(), |at| numbers(bytes, at).map(Number::rank));
            starts.sort_unstable_by(|&a, &b| ranks(a).cmp(ranks(b)));
            starts.into_iter().flat_map(move |start| numbers(bytes, start))
        });
        first.zip(second).all(|(a, b)| {
            a.bits == b.bits
                || (a.is_float() && self.tolerance.share([a, b], Neighbours::default).is_some())
        })
    }
}
