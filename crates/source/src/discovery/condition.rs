//! The value of the expression in an `#if`.

use crate::directive::Token;

/// From the loosest binding to the tightest.
const BINARY: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// Answers `defined` and the tests that look like calls, such as `__has_include`.
pub(super) type Test<'a> = dyn FnMut(&str, &[Token]) -> bool + 'a;

/// The tokens must have been expanded. `None` where they are no expression.
pub(super) fn holds(tokens: &[Token], test: &mut Test<'_>) -> Option<bool> {
    let mut parser = Parser { rest: tokens, test };
    let value = parser.choice()?;
    parser.rest.is_empty().then_some(value.bits != 0)
}

#[derive(Clone, Copy)]
struct Integer {
    bits: u64,
    is_unsigned: bool,
}

impl From<bool> for Integer {
    fn from(truth: bool) -> Self {
        Self { bits: truth.into(), is_unsigned: false }
    }
}

impl Integer {
    fn number(self) -> i128 {
        if self.is_unsigned { self.bits.into() } else { self.bits.cast_signed().into() }
    }

    fn combine(self, operator: &str, right: Self) -> Self {
        let is_shift = matches!(operator, "<<" | ">>");
        let is_unsigned = self.is_unsigned || right.is_unsigned && !is_shift;
        let [a, b] = [self, right].map(|value| Self { is_unsigned, ..value }.number());
        let result = match operator {
            "||" => return (a != 0 || b != 0).into(),
            "&&" => return (a != 0 && b != 0).into(),
            "==" => return (a == b).into(),
            "!=" => return (a != b).into(),
            "<" => return (a < b).into(),
            ">" => return (a > b).into(),
            "<=" => return (a <= b).into(),
            ">=" => return (a >= b).into(),
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "<<" => a.wrapping_shl(b as u32),
            ">>" => a.wrapping_shr(b as u32),
            "+" => a + b,
            "-" => a - b,
            "*" => a.wrapping_mul(b),
            // A division by zero is allowed where its result is not needed.
            "/" => a.checked_div(b).unwrap_or(0),
            _ => a.checked_rem(b).unwrap_or(0),
        };
        Self { bits: result as u64, is_unsigned }
    }
}

struct Parser<'a, 'b> {
    rest: &'a [Token],
    test: &'a mut Test<'b>,
}

impl<'a> Parser<'a, '_> {
    fn choice(&mut self) -> Option<Integer> {
        let condition = self.binary(0)?;
        if self.eat(&["?"]).is_none() {
            return Some(condition);
        }
        let (then, _, otherwise) = (self.choice()?, self.eat(&[":"])?, self.choice()?);
        let bits = if condition.bits != 0 { then.bits } else { otherwise.bits };
        Some(Integer { bits, is_unsigned: then.is_unsigned || otherwise.is_unsigned })
    }

    fn binary(&mut self, level: usize) -> Option<Integer> {
        let Some(operators) = BINARY.get(level) else { return self.unary() };
        let mut value = self.binary(level + 1)?;
        while let Some(operator) = self.eat(operators) {
            value = value.combine(operator, self.binary(level + 1)?);
        }
        Some(value)
    }

    fn unary(&mut self) -> Option<Integer> {
        match self.rest.split_off_first()?.text.as_str() {
            "+" => self.unary(),
            "-" => self.unary().map(|value| Integer { bits: value.bits.wrapping_neg(), ..value }),
            "~" => self.unary().map(|value| Integer { bits: !value.bits, ..value }),
            "!" => self.unary().map(|value| (value.bits == 0).into()),
            "(" => self.choice().filter(|_| self.eat(&[")"]).is_some()),
            name if name.starts_with(|first: char| first.is_alphabetic() || first == '_') => {
                let operand = match self.eat(&["("]) {
                    Some(_) => self.up_to_parenthesis()?,
                    None if name == "defined" => self.rest.split_off(..1)?,
                    // A name that is no macro counts as zero, unless it is this keyword.
                    None => return Some((name == "true").into()),
                };
                Some((self.test)(name, operand).into())
            }
            text => literal(text),
        }
    }

    fn up_to_parenthesis(&mut self) -> Option<&'a [Token]> {
        let close = self.rest.iter().position(|token| token.text == ")")?;
        self.rest.split_off(..=close).map(|taken| &taken[..close])
    }

    fn eat(&mut self, wanted: &[&'static str]) -> Option<&'static str> {
        let next = self.rest.first()?;
        let found = wanted.iter().find(|&&text| next.text == text)?;
        self.rest = &self.rest[1..];
        Some(found)
    }
}

fn literal(text: &str) -> Option<Integer> {
    if let [b'\'', character, b'\''] = text.as_bytes() {
        return Some(Integer { bits: (*character).into(), is_unsigned: false });
    }
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(['u', 'l']);
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (rest, 16),
        Some(("0b", rest)) => (rest, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let bits = u64::from_str_radix(digits, radix).ok()?;
    Some(Integer { bits, is_unsigned: text.contains('u') || bits.cast_signed() < 0 })
}
