//! Compares two texts that work-items have printed in any order.
//!
//! `crates/export/runtime/printed.c` follows the same rules.

use std::collections::{HashSet, VecDeque};

use super::items::{Token, items, order};
use super::{Agreement, Formats};
use crate::Tolerance;

pub struct Comparison {
    pub tolerance: Tolerance,
    pub formats: Formats,
}

/// A line of each text that has no like in the other.
pub type Lines<'t> = [Option<&'t [u8]>; 2];

/// A line, or a single item.
struct Comparable<'t> {
    text: &'t [u8],
    items: Vec<Token<'t>>,
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

pub fn have_same_lines(texts: [&[u8]; 2]) -> bool {
    are_permutations(texts.map(|text| lines(text).collect()))
}

fn are_permutations<T: Ord>([mut a, mut b]: [Vec<T>; 2]) -> bool {
    a.sort_unstable();
    b.sort_unstable();
    a == b
}

impl Comparison {
    /// For texts that do not have the same lines.
    pub fn compare<'t>(&self, texts: [&'t [u8]; 2]) -> (Agreement, Lines<'t>) {
        let Formats { split_lines, follow_atomics, .. } = self.formats;
        let line = |text| Comparable { text, items: items(text, &self.formats) };
        let Some(differing) = self.unmatched(texts.map(|text| lines(text).map(line).collect()))
        else {
            return (Agreement::Close, [None; 2]);
        };
        let have_same_items = || {
            let units = |text| items(text, &self.formats).into_iter();
            let unit = |item| Comparable { text: &[], items: vec![item] };
            self.unmatched(texts.map(|text| units(text).map(unit).collect())).is_none()
        };
        // Digits that work-items print without a gap run together into other numbers.
        let have_same_characters = || are_permutations(texts.map(<[u8]>::to_vec));
        let agreement = if (split_lines || follow_atomics) && have_same_items() {
            if split_lines { Agreement::Reordered } else { Agreement::Undecided }
        } else if split_lines && have_same_characters() {
            Agreement::Undecided
        } else {
            Agreement::Different
        };
        (agreement, differing)
    }

    /// Pairs the units off. Where that fails, it returns one that is left, and its nearest like.
    fn unmatched<'t>(&self, mut units: [Vec<Comparable<'t>>; 2]) -> Option<Lines<'t>> {
        units.iter_mut().for_each(|units| units.sort_by(|a, b| order(&a.items, &b.items)));
        let [expected, actual] = units;
        let mut actual = VecDeque::from(actual);
        for unit in &expected {
            let is_like = |other: &Comparable<'_>| {
                other.items.len() == unit.items.len() && self.alike(unit, other) == unit.items.len()
            };
            let Some(place) = actual.iter().position(is_like) else {
                let known: HashSet<_> = expected.iter().map(|unit| unit.text).collect();
                let new = actual.iter().rev().filter(|other| !known.contains(other.text));
                let nearest = new.max_by_key(|other| self.alike(unit, other));
                return Some([Some(unit.text), nearest.map(|other| other.text)]);
            };
            actual.remove(place);
        }
        actual.front().map(|extra| [None, Some(extra.text)])
    }

    /// How many items agree, from the start.
    fn alike(&self, a: &Comparable<'_>, b: &Comparable<'_>) -> usize {
        let pairs = a.items.iter().zip(&b.items);
        pairs.take_while(|(a, b)| a.agrees(**b, self.tolerance, &self.formats)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(formats: Formats, a: &str, b: &str) -> Agreement {
        Comparison { tolerance: Tolerance::Usual, formats }.compare([a, b].map(str::as_bytes)).0
    }

    #[test]
    fn spelling_and_rounding_are_no_difference() {
        for (a, b) in [
            ("x 0.841471\ny -nan", "y NaN\nx 0.841470"),
            ("-0.000000 inf 1e+20", " 0.000000 Infinity 1.000000e+020"),
            ("0x1p-1 1 0.000001", "0x1.000000p-1 0.999999 0.000000"),
            ("1.000000 b\n0.999999 a", "0.999999 b\n1.000000 a"),
        ] {
            assert_eq!(compare(Formats::default(), a, b), Agreement::Close, "{a}");
        }
    }

    #[test]
    fn other_values_words_and_counts_are() {
        for (a, b) in [
            ("1000003", "1000004"),
            ("0.5", "0.6"),
            ("0.000003", "0.000001"),
            ("1e-07", "2e-07"),
            ("10000e1", "10001e1"),
            ("inf", "-inf"),
            ("nan", "1.0"),
            ("info", "Info"),
            ("0x10", "0x11"),
            ("a\na", "a"),
            ("0: 5\n1: 7", "0: 7\n1: 5"),
        ] {
            assert_eq!(compare(Formats::default(), a, b), Agreement::Different, "{a}");
            assert_eq!(compare(Formats::default(), b, a), Agreement::Different, "{b}");
        }
    }

    #[test]
    fn the_formats_say_what_else_may_vary() {
        let plain = Formats::default();
        let split = Formats { split_lines: true, ..plain };
        assert_eq!(compare(split, "a: 1\nb: 2\n", "b: a: 1\n2\n"), Agreement::Reordered);
        assert_eq!(compare(split, "0123", "2301"), Agreement::Undecided);
        assert_eq!(compare(split, "0 1 2", "2 1 1"), Agreement::Different);
        let atomics = Formats { follow_atomics: true, ..plain };
        assert_eq!(compare(atomics, "0: 5\n1: 7", "0: 7\n1: 5"), Agreement::Undecided);
        let addresses = Formats { print_addresses: true, ..plain };
        assert_eq!(compare(addresses, "at 0x7f10", "at 0x2000"), Agreement::Close);
        let short = Formats { least_decimals: 1, ..plain };
        assert_eq!(compare(short, "0.2", "0.3"), Agreement::Close);
        assert_eq!(compare(short, "0.2", "0.4"), Agreement::Different);
    }
}
