//! Printed text as characters and numbers, whatever a driver's spelling and padding.

use std::cmp::Ordering;

use super::Formats;
use crate::Tolerance;

/// The usual share by which two printed numbers may differ. Their type is not known, so it is
/// that of `float`.
const USUAL: f64 = 1e-4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'t> {
    Character(u8),
    Integer(&'t str),
    Float {
        value: f64,
        decimals: usize,
        /// The worth of its last digit.
        step: f64,
    },
}

pub fn items<'t>(mut text: &'t [u8], formats: &Formats) -> Vec<Token<'t>> {
    let (mut items, mut before) = (Vec::new(), b' ');
    while let Some(&first) = text.first() {
        let (item, len) = number(text, before).unwrap_or((Token::Character(first), 1));
        match item {
            // Rusticl prints `%%` as it stands.
            Token::Character(byte) if byte.is_ascii_whitespace() || [before, byte] == *b"%%" => {}
            Token::Integer(digits) if formats.print_addresses && digits.starts_with("0x") => {}
            item => items.push(item),
        }
        (before, text) = (text[len - 1], &text[len..]);
    }
    items
}

/// The number that a text starts with, and its length.
fn number(text: &[u8], before: u8) -> Option<(Token<'_>, usize)> {
    let has = |at: usize, word: &str| {
        text.get(at..at + word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    };
    let spelt = |start, end| str::from_utf8(&text[start..end]).unwrap_or_default();
    let skip = |at: usize, radix| {
        at + text[at..].iter().take_while(|&&byte| char::from(byte).is_digit(radix)).count()
    };
    let start = usize::from(has(0, "-") || has(0, "+"));
    if let Some(word) = ["infinity", "inf", "nan"].into_iter().find(|word| has(start, word)) {
        let end = start + word.len();
        let is_word =
            !before.is_ascii_alphabetic() && !text.get(end).is_some_and(u8::is_ascii_alphabetic);
        let value = spelt(0, end).parse().ok().filter(|_| is_word)?;
        return Some((Token::Float { value, decimals: 0, step: 0.0 }, end));
    }
    let is_hex = has(start, "0x") && skip(start + 2, 16) > start + 2;
    let (radix, digits, mark) = if is_hex { (16, start + 2, "p") } else { (10, start, "e") };
    let point = Some(skip(digits, radix)).filter(|&point| point > digits)?;
    let decimals = if has(point, ".") { skip(point + 1, radix) - point - 1 } else { 0 };
    let tail = if decimals > 0 { point + 1 + decimals } else { point };
    // `printf` gives an exponent a sign, which tells it from the digits of `%x`.
    let has_exponent = has(tail, mark)
        && (has(tail + 1, "+") || has(tail + 1, "-"))
        && skip(tail + 2, 10) > tail + 2;
    let end = if has_exponent { skip(tail + 2, 10) } else { tail };
    if end == point {
        return Some((Token::Integer(spelt(0, end)), end));
    }
    let exponent = if has_exponent { spelt(tail + 1, end).parse().ok()? } else { 0.0 };
    let (value, step) = if is_hex {
        let digits = spelt(digits, tail).chars().filter_map(|digit| digit.to_digit(16));
        let whole = digits.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit));
        let sign = if has(0, "-") { -1.0 } else { 1.0 };
        (sign * whole / 16_f64.powi(decimals as i32) * f64::exp2(exponent), 0.0)
    } else {
        (spelt(0, end).parse().ok()?, 10_f64.powf(exponent - decimals as f64))
    };
    Some((Token::Float { value, decimals, step }, end))
}

impl Token<'_> {
    /// `%g` spells some floating-point numbers as integers.
    fn as_float(self) -> Option<(f64, usize, f64)> {
        match self {
            Self::Character(_) => None,
            Self::Integer(digits) => Some((digits.parse().ok()?, 0, 1.0)),
            Self::Float { value, decimals, step } => Some((value, decimals, step)),
        }
    }

    pub fn agrees(self, other: Self, tolerance: Tolerance, formats: &Formats) -> bool {
        let (Self::Float { .. }, _) = (self, other) else {
            return self == other
                || matches!(other, Self::Float { .. }) && other.agrees(self, tolerance, formats);
        };
        let Some((a, b)) = self.as_float().zip(other.as_float()) else { return false };
        let (distance, magnitude) = ((a.0 - b.0).abs(), a.0.abs().max(b.0.abs()));
        if a.0 == b.0 || !a.0.is_finite() || !b.0.is_finite() {
            return a.0 == b.0 || a.0.is_nan() && b.0.is_nan();
        }
        // However close two numbers are, they can round to neighbouring last digits.
        let is_rounded = a.1.max(b.1) >= formats.least_decimals;
        let rounding = if is_rounded { 1.5 * a.2.min(b.2) } else { 0.0 };
        match tolerance {
            Tolerance::Exact => false,
            Tolerance::Usual => distance <= rounding.max(USUAL * magnitude),
            Tolerance::Given { relative, absolute, ulps } => {
                let share = relative.max(ulps as f64 * f64::from(f32::EPSILON));
                distance <= rounding.max(absolute + share * magnitude)
            }
        }
    }
}

/// An order in which lines that agree stand near each other: floating-point numbers decide last.
pub fn order(a: &[Token<'_>], b: &[Token<'_>]) -> Ordering {
    fn fixed<'t>(item: &Token<'t>) -> (u8, &'t str) {
        match *item {
            Token::Character(byte) => (byte, ""),
            Token::Integer(digits) => (b'0', digits),
            Token::Float { .. } => (b'1', ""),
        }
    }
    // A NaN's sign is not specified.
    let value = |item: &Token<'_>| item.as_float().map(|it| it.0).filter(|it| !it.is_nan());
    a.iter().map(fixed).cmp(b.iter().map(fixed)).then_with(|| {
        a.iter().map(value).partial_cmp(b.iter().map(value)).unwrap_or(Ordering::Equal)
    })
}
