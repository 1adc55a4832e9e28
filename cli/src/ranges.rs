//! Ranges of numbers on the command line: `7`, `10..20` with both ends, `10..` or `..20`.

use std::ops::RangeInclusive;

type Parsed = Result<RangeInclusive<u64>, String>;

pub fn calls(text: &str) -> Parsed {
    parse(text, "call", 1)
}

pub fn launches(text: &str) -> Parsed {
    parse(text, "launch", 1)
}

pub fn elements(text: &str) -> Parsed {
    parse(text, "element", 0)
}

fn parse(text: &str, noun: &str, lowest: u64) -> Parsed {
    let (first, last) = text.split_once("..").or(text.split_once('-')).unwrap_or((text, text));
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    match bound(first, lowest).zip(bound(last, u64::MAX)).filter(|_| !text.is_empty()) {
        Some((first, last)) if first <= last && last >= lowest => Ok(first..=last),
        Some(_) => {
            Err(format!("the range holds no {noun}; they are numbered upward from {lowest}"))
        }
        None => {
            Err(format!("give one {noun}'s number or a range, such as 7, 10..20, 10.. or ..20"))
        }
    }
}
