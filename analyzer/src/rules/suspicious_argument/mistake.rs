//! Which other type the bytes of a number seem to have.

use cltape_model::{Element, Field, Number, Scalar};
use cltape_source::NumberRole::{self, Any, Bits, Factor, Offset, Quantity, Reinterpreted};

/// Integers up to this are common, and rare by chance.
const SMALL: u64 = 1 << 20;
/// People write numbers with no more digits than this.
const FEW_DIGITS: usize = 4;

/// Parts of the names of integers that are no quantities.
const PATTERNS: [&str; 17] = [
    "addr", "bits", "color", "colour", "flag", "hash", "key", "magic", "mask", "nonce", "pack",
    "pattern", "ptr", "random", "rng", "salt", "seed",
];
/// Starts of the names of numbers that are meant to be subnormal.
const TINY: [&str; 4] = ["denorm", "eps", "subnormal", "tiny"];

const INT: Scalar = Scalar::Signed(4);
const FLOAT: Scalar = Scalar::Float(4);
const DOUBLE: Scalar = Scalar::Float(8);

pub(super) enum Verdict {
    Plausible,
    /// The mistake may give such a value too.
    Neutral,
    Suspect(Mistake),
}

pub(super) struct Mistake {
    pub declared: Element,
    /// What the program seems to have had. It is smaller where the rest came from a neighbour.
    meant: Element,
    /// The role without which the value may well be meant as it is.
    telling_role: NumberRole,
}

/// [`Mistake::meant`] for one lane, and [`Mistake::telling_role`].
type Guess = Option<(Scalar, NumberRole)>;

impl Verdict {
    /// `reach` gives the most that an offset or a count could sensibly be.
    pub fn of(declared: &Element, bytes: &[u8], reach: impl Fn() -> u64) -> Self {
        let (&[field], [], true) =
            (&declared.fields[..], &declared.names[..], declared.size == bytes.len() as u64)
        else {
            return Self::Plausible;
        };
        let Field { scalar, count, .. } = field;
        let suspect = |meant, telling_role| {
            Self::Suspect(Mistake { declared: declared.clone(), meant, telling_role })
        };
        if (scalar, count) == (FLOAT, 2) && is_double(field, bytes) {
            return suspect(Element::of(DOUBLE), Any);
        }
        let mut lanes =
            field.numbers(bytes).filter(|lane| lane.bits != 0).map(|lane| match scalar {
                Scalar::Float(4 | 8) => in_float(lane),
                Scalar::Signed(4 | 8) | Scalar::Unsigned(4 | 8) => in_integer(lane, &reach),
                _ => None,
            });
        let Some(first) = lanes.next() else { return Self::Neutral };
        match first.filter(|&(meant, _)| lanes.all(|it| it.is_some_and(|it| it.0 == meant))) {
            Some((meant, role)) if count == 1 || meant.size() == scalar.size() => {
                suspect(Element::array(meant, count), role)
            }
            // The neighbour of a variable that is too short may be zero.
            None if matches!(scalar, Scalar::Signed(8) | Scalar::Unsigned(8))
                && Number::at(bytes, 4, INT).bits == 0 =>
            {
                Self::Neutral
            }
            _ => Self::Plausible,
        }
    }
}

impl Mistake {
    /// Any bytes are a fine integer, so only its use can make one suspect.
    pub fn needs_source(&self) -> bool {
        self.telling_role != Any
    }

    /// Whether a parameter of this name and with these roles is unlikely to be meant so.
    pub fn is_borne_out(&self, name: &str, roles: &[NumberRole]) -> bool {
        let (name, has) = (name.to_ascii_lowercase(), |role| roles.contains(&role));
        let is_meant = if self.needs_source() {
            has(Bits) || (!has(Offset) && PATTERNS.iter().any(|part| name.contains(part)))
        } else {
            TINY.iter().any(|start| name.starts_with(start))
        };
        has(self.telling_role) && !has(Reinterpreted) && !is_meant
    }

    /// To follow the value.
    pub fn describe(&self, bytes: &[u8]) -> String {
        let (meant, value) = (&self.meant, self.meant.show(bytes));
        if meant.size * 2 <= self.declared.size {
            format!("whose lower half is the {meant} {value}: the variable may have only 4 bytes")
        } else {
            format!("whose bytes are the {meant} {value}")
        }
    }
}

fn in_float(number: Number) -> Guess {
    let size = number.scalar.size() as u8;
    let (integer, value) = (Number { scalar: Scalar::Signed(size), ..number }, number.value());
    let is_small = integer.rank().unsigned_abs() <= SMALL.into();
    if number.scalar == FLOAT {
        // 1e-40 is a subnormal number on purpose.
        let is_chosen = || number.bits > 4096 && digits(number) == 1;
        let is_subnormal = integer.rank() > 0 && (value as f32).is_subnormal();
        return ((is_small || is_subnormal) && !is_chosen()).then_some((INT, Any));
    }
    let (lower, upper) = halves(number);
    let lower_float = Number { bits: lower, scalar: FLOAT };
    // A double that was once a float, or is whole, ends in many zeros as a round float does.
    let ends_by_chance = || f64::from(value as f32) == value || value.fract() == 0.0;
    match upper {
        0 if is_round(lower_float) => Some((FLOAT, Any)),
        _ if is_small => Some((integer.scalar, Any)),
        0 => Some((INT, Any)),
        _ if is_round(lower_float) && digits(lower_float) <= FEW_DIGITS && !ends_by_chance() => {
            (digits(number) > 2 * FEW_DIGITS).then_some((FLOAT, Any))
        }
        _ => None,
    }
}

fn in_integer(number: Number, reach: impl Fn() -> u64) -> Guess {
    let float = Number { scalar: Scalar::Float(number.scalar.size() as u8), ..number };
    let size = number.rank().unsigned_abs();
    if size <= SMALL.into() || size <= reach().into() {
        return None;
    }
    if is_round(float) {
        // The bits of 2.0 are a power of two, which is a common bound.
        return Some((float.scalar, if float.value().abs() == 2.0 { Factor } else { Quantity }));
    }
    let (lower, upper) = halves(number);
    let is_mixed = lower != 0 && !upper.is_power_of_two();
    match upper {
        0 | 0xffff_ffff => None,
        _ if lower <= SMALL && is_mixed => Some((INT, Quantity)),
        _ if lower <= SMALL.max(reach()) && !number.bits.is_power_of_two() => Some((INT, Offset)),
        _ => None,
    }
}

/// Whether two floats are a round double, and not both round themselves, as 0 and 2.5 are.
fn is_double(pair: Field, bytes: &[u8]) -> bool {
    let double = Number::at(bytes, 0, DOUBLE);
    let longest = pair.numbers(bytes).map(digits).max().unwrap_or(0);
    is_round(double) && longest >= FEW_DIGITS && digits(double) < longest
}

/// Whether it is a floating-point number as people write them.
fn is_round(number: Number) -> bool {
    let size = number.value().abs();
    (1e-7..1e7).contains(&size)
        && (digits(number) <= FEW_DIGITS || (size.fract() == 0.0 && size <= SMALL as f64))
}

/// The significant digits of a floating-point number's shortest spelling.
fn digits(number: Number) -> usize {
    let value = number.value();
    let text =
        if number.scalar == FLOAT { format!("{:e}", value as f32) } else { format!("{value:e}") };
    text.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count()
}

fn halves(number: Number) -> (u64, u64) {
    (number.bits & u64::from(u32::MAX), number.bits >> 32)
}
