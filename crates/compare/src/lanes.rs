//! What the floating-point numbers of a read-back say about each other.
//!
//! A lane is one component of a vector or one field of a struct, over all elements. Numbers of
//! different lanes are different quantities, and say nothing about each other.

use rustc_hash::FxHashMap;

use super::Pair;
use super::shape::{Component, Shape};
use super::tolerance::{Neighbours, Precision, Tolerance};

/// A plain array may interleave up to so many quantities.
const MAX_STRIDE: usize = 8;

/// Fewer numbers than this have no median to go by.
const MIN_SAMPLE: usize = 16;

pub struct Lanes(FxHashMap<Component, LaneScale>);

#[derive(Default)]
struct LaneScale {
    error: f64,
    /// For each stride from 1, the median magnitude at each remainder.
    magnitudes: Vec<Vec<f64>>,
    underflow: bool,
}

#[derive(Default)]
struct Magnitudes {
    errors: Vec<f64>,
    /// Each with its place in the lane.
    magnitudes: Vec<(usize, f64)>,
    underflow: bool,
}

impl Lanes {
    pub fn survey(versions: [&[u8]; 2], shape: &Shape) -> Self {
        let mut samples = FxHashMap::<Component, Magnitudes>::default();
        for span in shape.spans.iter().filter(|span| span.is_typed()) {
            span.for_each_number(|at, lane| {
                let pair = Pair::at(versions, span, at, lane);
                if pair.numbers[0].is_float() {
                    samples.entry(lane).or_default().add(&pair);
                }
            });
        }
        Self(samples.into_iter().map(|(lane, sample)| (lane, sample.summary())).collect())
    }

    pub fn around(&self, pair: &Pair<'_>) -> Neighbours {
        let Some(lane) = self.0.get(&pair.lane) else { return Neighbours::default() };
        let place = pair.lane.place(pair.at);
        let medians = lane.magnitudes.iter().map(|medians| medians[place % medians.len()]);
        let magnitude = medians.reduce(f64::min).unwrap_or(0.0);
        Neighbours { error: lane.error, magnitude, underflow: lane.underflow }
    }
}

impl Magnitudes {
    fn add(&mut self, pair: &Pair<'_>) {
        let [expected, actual] = pair.numbers;
        let Precision { least_normal, epsilon, .. } = Precision::of(expected.scalar);
        let (magnitude, error) = (expected.value().abs(), expected.distance(actual));
        self.magnitudes.push((pair.lane.place(pair.at), magnitude));
        self.underflow |= (least_normal..least_normal / epsilon).contains(&magnitude);
        let is_rounded = || Tolerance::Usual.share(pair.numbers, Neighbours::default).is_some();
        if error > 0.0 && error.is_finite() && is_rounded() {
            self.errors.push(error);
        }
    }

    fn summary(self) -> LaneScale {
        let strides = 1..=(self.magnitudes.len() / MIN_SAMPLE).clamp(1, MAX_STRIDE);
        let magnitudes = strides.map(|stride| {
            let mut classes = vec![Vec::new(); stride];
            for &(place, magnitude) in &self.magnitudes {
                if magnitude > 0.0 && magnitude.is_finite() {
                    classes[place % stride].push(magnitude);
                }
            }
            classes.into_iter().map(median).collect()
        });
        let magnitudes = magnitudes.collect();
        LaneScale { error: median(self.errors), magnitudes, underflow: self.underflow }
    }
}

fn median(mut all: Vec<f64>) -> f64 {
    match all.len() {
        0 => 0.0,
        len => *all.select_nth_unstable_by((len - 1) / 2, f64::total_cmp).1,
    }
}
