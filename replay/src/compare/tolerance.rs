//! How far two correct devices may round apart.

use half::f16;

/// When two floating-point numbers count as close. Integers never do, unless they are equal.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Tolerance {
    /// A relative bound for each type, taken of the numbers themselves or of the typical number
    /// around them, whichever is larger: a result near zero carries the error of the larger terms
    /// that cancelled in it.
    #[default]
    Usual,
    /// Within `absolute + relative × magnitude`, or within `ulps` steps.
    Given { relative: f64, absolute: f64, ulps: u64 },
    /// Only the same bits.
    Exact,
}

/// A floating-point number with its size in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Float {
    pub bits: u64,
    pub size: u8,
}

impl Float {
    pub fn value(self) -> f64 {
        match self.size {
            2 => f16::from_bits(self.bits as u16).into(),
            4 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        }
    }

    /// Its place among all numbers of its type, in ascending order. Both zeros have the same.
    fn rank(self) -> i128 {
        let sign = 1 << (8 * self.size - 1);
        let magnitude = i128::from(self.bits & (sign - 1));
        if self.bits & sign == 0 { magnitude } else { -magnitude }
    }

    /// The usual relative bound, and the least normal number: devices may flush smaller ones.
    fn limits(self) -> (f64, f64) {
        match self.size {
            2 => (1e-2, f16::MIN_POSITIVE.into()),
            4 => (1e-4, f32::MIN_POSITIVE.into()),
            _ => (1e-9, f64::MIN_POSITIVE),
        }
    }
}

impl Tolerance {
    /// For two numbers whose bits differ. `typical` gives the usual magnitude of those around them.
    pub(crate) fn allows(self, a: Float, b: Float, typical: impl FnOnce() -> f64) -> bool {
        let (x, y) = (a.value(), b.value());
        let (distance, magnitude) = ((x - y).abs(), x.abs().max(y.abs()));
        match self {
            Self::Exact => false,
            // A NaN's sign and payload are not specified.
            _ if !x.is_finite() || !y.is_finite() => x.is_nan() && y.is_nan(),
            Self::Given { relative, absolute, ulps } => {
                distance <= absolute + relative * magnitude
                    || a.rank().abs_diff(b.rank()) <= ulps.into()
            }
            Self::Usual => {
                let (relative, least_normal) = a.limits();
                magnitude < least_normal
                    || distance <= relative * magnitude
                    || distance <= relative * typical()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(tolerance: Tolerance, a: f32, b: f32, typical: f64) -> bool {
        let float = |x: f32| Float { bits: x.to_bits().into(), size: 4 };
        tolerance.allows(float(a), float(b), || typical)
    }

    #[test]
    fn special_values_are_close_only_to_their_like() {
        for tolerance in
            [Tolerance::Usual, Tolerance::Given { relative: 0.0, absolute: 0.0, ulps: 9 }]
        {
            assert!(allows(tolerance, f32::NAN, -f32::NAN, 1.0));
            assert!(allows(tolerance, 0.0, -0.0, 0.0));
            assert!(!allows(tolerance, f32::NAN, 1.0, 1.0));
            assert!(!allows(tolerance, f32::INFINITY, f32::MAX, 1.0));
            assert!(!allows(tolerance, f32::INFINITY, f32::NEG_INFINITY, 1.0));
        }
        assert!(!allows(Tolerance::Exact, 0.0, -0.0, 1.0));
    }

    #[test]
    fn a_cancelled_result_is_judged_by_its_neighbours() {
        assert!(allows(Tolerance::Usual, 1e-6, -1e-6, 1.0));
        assert!(!allows(Tolerance::Usual, 1e-6, -1e-6, 1e-6));
        assert!(!allows(Tolerance::Usual, 1.0, 1.001, 1.0));
    }

    #[test]
    fn steps_are_counted_across_zero() {
        let ulps = |ulps| Tolerance::Given { relative: 0.0, absolute: 0.0, ulps };
        let least = f32::from_bits(1);
        assert!(allows(ulps(2), least, -least, 0.0) && !allows(ulps(1), least, -least, 0.0));
    }
}
