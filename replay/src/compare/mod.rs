//! Compares two versions of some memory as the numbers that its kernels wrote.

mod shape;
mod tolerance;
mod types;
mod writers;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use cltape_model::text::{Count, Grouped};
use cltape_source::Scalar;
use serde::Serialize;

pub use shape::{Shape, Span};
use tolerance::Float;
pub use tolerance::Tolerance;
pub use types::{Parameter, Types};
pub use writers::{Writer, Writers};

/// What two versions come to, apart from the bits that are the same.
#[derive(Debug, Default)]
pub struct Comparison {
    pub has_close: bool,
    pub has_excused: bool,
    pub difference: Option<Difference>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Difference {
    /// The number of the call that created the buffer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer: Option<u64>,
    /// The last launch that may have written the first differing element, and its kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The type of that element; `byte` where it is not known.
    #[serde(rename = "type")]
    pub element_type: String,
    /// How many bytes were compared.
    pub size: u64,
    /// How many elements differ.
    pub elements: u64,
    pub first: Sample,
    /// The one that is furthest off.
    pub worst: Sample,
    /// Whether a device also differs from itself, from run to run.
    pub unstable: bool,
}

/// One element in both versions. The values are text, as JSON has no NaN.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Sample {
    /// From the start of what was compared, in elements of its type and in bytes.
    pub index: u64,
    pub offset: u64,
    pub expected: String,
    pub actual: String,
}

/// What else is known about bytes that differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plea {
    None,
    /// They were never written, and so do not count.
    Excused,
    Unstable,
}

pub fn compare(
    [expected, actual]: [&[u8]; 2],
    shape: &Shape,
    tolerance: Tolerance,
    plead: impl Fn(Range<usize>) -> Plea,
) -> Comparison {
    let (mut comparison, mut typicals) = (Comparison::default(), HashMap::new());
    let mut furthest = -1.0;
    let differs = |span: &&Span| expected.get(span.bytes.clone()) != actual.get(span.bytes.clone());
    for span in shape.spans.iter().filter(differs) {
        span.for_each_number(|at, scalar| {
            let bytes = at..at + scalar.size() as usize;
            let [a, b] = [expected, actual].map(|all| Number::at(all, bytes.clone(), scalar));
            if a.bits == b.bits {
                return;
            }
            let is_close = match scalar {
                Scalar::Float(_) => tolerance.allows(a.float(), b.float(), || {
                    *typicals.entry(scalar).or_insert_with(|| typical(expected, shape, scalar))
                }),
                _ => span.is_normalized() && tolerance != Tolerance::Exact && a.distance(b) <= 1.0,
            };
            let plea = if is_close { return comparison.has_close = true } else { plead(bytes) };
            if plea == Plea::Excused {
                return comparison.has_excused = true;
            }
            let sample = || Sample {
                index: at as u64 / scalar.size(),
                offset: at as u64,
                expected: a.to_string(),
                actual: b.to_string(),
            };
            let difference = comparison.difference.get_or_insert_with(|| {
                let launch =
                    span.writer.as_ref().and_then(Writer::argument).map(|(launch, _)| launch);
                Difference {
                    buffer: shape.allocation,
                    launch: span.writer.as_ref().map(|writer| writer.command.call.number),
                    kernel: launch.map(|launch| launch.kernel.name.to_string()),
                    element_type: if span.is_typed() { scalar.to_string() } else { "byte".into() },
                    size: expected.len() as u64,
                    first: sample(),
                    ..Difference::default()
                }
            });
            difference.elements += 1;
            difference.unstable |= plea == Plea::Unstable;
            if a.distance(b) > furthest {
                (furthest, difference.worst) = (a.distance(b), sample());
            }
        });
    }
    comparison
}

/// The median magnitude of the numbers of one type, zeros aside. A few huge ones do not move it.
fn typical(bytes: &[u8], shape: &Shape, of: Scalar) -> f64 {
    let mut magnitudes = Vec::new();
    for span in shape.spans.iter().filter(|span| span.is_typed()) {
        span.for_each_number(|at, scalar| {
            let number = (scalar == of).then(|| Number::at(bytes, at..at + of.size() as usize, of));
            magnitudes.extend(number.map(|n| n.float().value().abs()).filter(|x| x.is_normal()));
        });
    }
    match magnitudes.len() {
        0 => 0.0,
        len => *magnitudes.select_nth_unstable_by((len - 1) / 2, f64::total_cmp).1,
    }
}

#[derive(Debug, Clone, Copy)]
struct Number {
    bits: u64,
    scalar: Scalar,
}

impl Number {
    fn at(all: &[u8], bytes: Range<usize>, scalar: Scalar) -> Self {
        let bytes = all.get(bytes).unwrap_or_default().iter().rev();
        Self { bits: bytes.fold(0, |bits, &byte| bits << 8 | u64::from(byte)), scalar }
    }

    fn float(self) -> Float {
        Float { bits: self.bits, size: self.scalar.size() as u8 }
    }

    fn integer(self) -> i128 {
        let unused = 64 - 8 * self.scalar.size();
        match self.scalar {
            Scalar::Signed(_) => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    fn distance(self, other: Self) -> f64 {
        match self.scalar {
            // `min` turns a NaN into the greatest distance.
            Scalar::Float(_) => {
                (self.float().value() - other.float().value()).abs().min(f64::INFINITY)
            }
            _ => self.integer().abs_diff(other.integer()) as f64,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar {
            Scalar::Float(8) => write!(f, "{:?}", self.float().value()),
            Scalar::Float(_) => write!(f, "{:?}", self.float().value() as f32),
            _ => write!(f, "{}", self.integer()),
        }
    }
}

impl Difference {
    /// The headline: how much differs, and where.
    pub fn summary(&self) -> String {
        let noun = format!("{} element", self.element_type).replace("byte element", "byte");
        let verb = if self.elements == 1 { "differs" } else { "differ" };
        let buffer = self.buffer.map(|call| format!(" of the buffer from call {call}"));
        format!(
            "{} {verb} in {} bytes{}",
            Count(self.elements, &noun),
            Grouped(self.size),
            buffer.unwrap_or_default()
        )
    }

    /// The first and the worst element, with the two versions called by these names.
    pub fn samples(&self, names: [&str; 2]) -> Vec<String> {
        let line = |label: &str, Sample { index, expected, actual, .. }: &Sample| {
            format!("  {label:<11} [{index}] is {expected} {}, {actual} {}", names[0], names[1])
        };
        let worst = (self.worst != self.first).then(|| line("worst:", &self.worst));
        [line("first:", &self.first)].into_iter().chain(worst).collect()
    }
}
