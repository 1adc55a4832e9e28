//! One number in memory.

use std::fmt;

use half::f16;
use serde::{Serialize, Serializer};

use crate::Scalar;

#[derive(Debug, Clone, Copy)]
pub struct Number {
    pub bits: u64,
    pub scalar: Scalar,
}

impl Number {
    pub fn at(bytes: &[u8], at: usize, scalar: Scalar) -> Self {
        let own = bytes.get(at..at + scalar.size() as usize).unwrap_or_default().iter().rev();
        Self { bits: own.fold(0, |bits, &byte| bits << 8 | u64::from(byte)), scalar }
    }

    pub fn is_float(self) -> bool {
        matches!(self.scalar, Scalar::Float(_))
    }

    pub fn value(self) -> f64 {
        match self.scalar {
            Scalar::Float(2) => f16::from_bits(self.bits as u16).into(),
            Scalar::Float(4) => f32::from_bits(self.bits as u32).into(),
            Scalar::Float(_) => f64::from_bits(self.bits),
            _ => self.rank() as f64,
        }
    }

    /// Its place among all numbers of its type, in ascending order. Both zeros have the same.
    pub fn rank(self) -> i128 {
        let sign = 1 << (8 * self.scalar.size() - 1);
        let magnitude = i128::from(self.bits & (sign - 1));
        match self.scalar {
            Scalar::Float(_) if self.bits & sign != 0 => -magnitude,
            Scalar::Signed(_) if self.bits & sign != 0 => magnitude - i128::from(sign),
            _ => self.bits.into(),
        }
    }

    pub fn distance(self, other: Self) -> f64 {
        if self.is_float() {
            // `min` turns a NaN into the greatest distance.
            (self.value() - other.value()).abs().min(f64::INFINITY)
        } else {
            self.rank().abs_diff(other.rank()) as f64
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar {
            Scalar::Float(8) => write!(f, "{:?}", self.value()),
            Scalar::Float(_) => write!(f, "{:?}", self.value() as f32),
            _ => write!(f, "{}", self.rank()),
        }
    }
}

/// JSON has no NaN or infinity, so those are text.
impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.scalar {
            Scalar::Signed(_) => serializer.serialize_i64(self.rank() as i64),
            Scalar::Unsigned(_) => serializer.serialize_u64(self.bits),
            Scalar::Float(_) if !self.value().is_finite() => serializer.collect_str(self),
            Scalar::Float(8) => serializer.serialize_f64(self.value()),
            Scalar::Float(_) => serializer.serialize_f32(self.value() as f32),
        }
    }
}
