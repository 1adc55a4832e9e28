//! How far two correct devices may round apart.

use cltape_model::{Number, Scalar};
use half::f16;

/// A cancelled result may be off by so many times the median rounding error of its lane.
const ERROR_SPREAD: f64 = 64.0;

/// When two floating-point numbers count as close. Integers never do, unless they are equal.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Tolerance {
    /// A relative bound for each type. A result near zero may also carry the error of the larger
    /// terms that cancelled in it, as far as its [`Neighbours`] show such errors.
    #[default]
    Usual,
    /// Within `absolute + relative × magnitude`, or within `ulps` steps.
    Given { relative: f64, absolute: f64, ulps: u64 },
    /// Only the same bits.
    Exact,
}

/// What the other numbers of a lane say about one of them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Neighbours {
    /// The median error of those that differ within the relative bound. A sentinel has none.
    pub error: f64,
    /// The median magnitude of those that may be the same quantity.
    pub magnitude: f64,
    /// Whether some come so near the subnormal range that others may have sunk into it. Where none
    /// do, a subnormal is more likely an integer's bits.
    pub underflow: bool,
}

/// What the usual tolerance takes from a floating-point type.
pub struct Precision {
    pub relative: f64,
    pub least_normal: f64,
    pub epsilon: f64,
}

impl Precision {
    pub fn of(scalar: Scalar) -> Self {
        let (relative, least_normal, epsilon) = match scalar.size() {
            2 => (1e-2, f16::MIN_POSITIVE.into(), f16::EPSILON.into()),
            4 => (1e-4, f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
            _ => (1e-9, f64::MIN_POSITIVE, f64::EPSILON),
        };
        Self { relative, least_normal, epsilon }
    }
}

impl Tolerance {
    /// For two floating-point numbers whose bits differ: if they are close, the share of the
    /// tolerance that they use.
    pub(super) fn share(
        self,
        [a, b]: [Number; 2],
        neighbours: impl FnOnce() -> Neighbours,
    ) -> Option<f64> {
        let (x, y) = (a.value(), b.value());
        let (distance, magnitude) = ((x - y).abs(), x.abs().max(y.abs()));
        let within = |bound: f64| (distance <= bound).then(|| distance / bound);
        let Precision { relative, least_normal, .. } = Precision::of(a.scalar);
        match self {
            Self::Exact => None,
            // A NaN's sign and payload are not specified.
            _ if !x.is_finite() || !y.is_finite() => (x.is_nan() && y.is_nan()).then_some(0.0),
            _ if x == y => Some(0.0),
            Self::Given { relative, absolute, ulps } => {
                let steps = a.rank().abs_diff(b.rank());
                let by_steps = (steps <= ulps.into()).then(|| steps as f64 / ulps as f64);
                within(absolute + relative * magnitude).or(by_steps)
            }
            Self::Usual if magnitude < least_normal => neighbours().underflow.then_some(0.0),
            Self::Usual => within(relative * magnitude).or_else(|| {
                let Neighbours { error, magnitude, .. } = neighbours();
                within((ERROR_SPREAD * error).min(relative * magnitude))
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(tolerance: Tolerance, a: f32, b: f32, neighbours: Neighbours) -> bool {
        let number = |x: f32| Number { bits: x.to_bits().into(), scalar: Scalar::Float(4) };
        tolerance.share([a, b].map(number), || neighbours).is_some()
    }

    #[test]
    fn special_values_are_close_only_to_their_like() {
        let around = Neighbours { error: 1e-7, magnitude: 1.0, underflow: false };
        for tolerance in
            [Tolerance::Usual, Tolerance::Given { relative: 0.0, absolute: 0.0, ulps: 9 }]
        {
            assert!(allows(tolerance, f32::NAN, -f32::NAN, around));
            assert!(allows(tolerance, 0.0, -0.0, around));
            assert!(!allows(tolerance, f32::NAN, 1.0, around));
            assert!(!allows(tolerance, f32::INFINITY, f32::MAX, around));
            assert!(!allows(tolerance, f32::INFINITY, f32::NEG_INFINITY, around));
        }
        assert!(!allows(Tolerance::Exact, 0.0, -0.0, around));
    }

    #[test]
    fn a_cancelled_result_may_err_as_its_neighbours_do() {
        let around = |error, magnitude| Neighbours { error, magnitude, underflow: false };
        assert!(allows(Tolerance::Usual, 1e-6, -1e-6, around(1e-7, 1.0)));
        assert!(!allows(Tolerance::Usual, 1e-6, -1e-6, around(0.0, 1.0)));
        assert!(!allows(Tolerance::Usual, 1e-6, -1e-6, around(1e-7, 1e-6)));
        assert!(!allows(Tolerance::Usual, 1.0, 1.001, around(1e-7, 1.0)));
    }

    #[test]
    fn subnormals_are_close_only_where_numbers_underflow() {
        let around = |underflow| Neighbours { error: 1.0, magnitude: 1.0, underflow };
        let [id, next] = [1_000_000, 1_000_001].map(f32::from_bits);
        assert!(allows(Tolerance::Usual, id, 0.0, around(true)));
        assert!(!allows(Tolerance::Usual, id, 0.0, around(false)));
        assert!(!allows(Tolerance::Usual, id, next, around(false)));
    }

    #[test]
    fn steps_are_counted_across_zero() {
        let (least, none) = (f32::from_bits(1), Neighbours::default());
        let ulps = |ulps| Tolerance::Given { relative: 0.0, absolute: 0.0, ulps };
        assert!(allows(ulps(2), least, -least, none) && !allows(ulps(1), least, -least, none));
    }
}
