//! What can be wrong with a profile.

use std::io;

use cltape_format::device::Property;
use cltape_format::device_limits::Limit;
use serde_json::Value;

use super::VERSION;

#[derive(Debug, thiserror::Error)]
pub enum ProfileFlaw {
    #[error("{0}")]
    Unreadable(#[from] io::Error),
    #[error("{0}, and no built-in profile has that name; those are {1}")]
    Unknown(io::Error, String),
    #[error("it is too large to be one; give the output of `clinfo`, and nothing else")]
    TooLarge,
    #[error(
        "it describes no device; give the output of `clinfo`, of `cltape devices --format json` \
         or of `cltape probe`"
    )]
    NoDevice,
    #[error("its JSON is broken at line {line}: {cause}")]
    Syntax { line: usize, cause: String },
    #[error("it lists no \"devices\"; make one with `cltape devices --format json`")]
    EmptyListing,
    #[error("it has version {0}, and this cltape reads version {VERSION}")]
    Version(Value),
    #[error("no device matches \"{0}\"; choose one of these: {1}")]
    NoMatch(String, String),
    #[error("\"{0}\" is ambiguous; choose one device by its number: {1}")]
    Ambiguous(String, String),
    #[error("{name} is {:.80}, and must be {expected}", found.to_string())]
    Figure { name: &'static str, found: Value, expected: &'static str },
    #[error("line {line} gives {name} as \"{found:.80}\", which must be {expected}")]
    Garbled { line: usize, name: &'static str, found: String, expected: &'static str },
    #[error("its \"probed\" figures are broken: {0}")]
    Probed(serde_json::Error),
}

/// A mistyped limit must not pass for one that was left out. The error says what it must be.
pub fn check(limit: Limit, stated: Option<&Property>) -> Result<(), &'static str> {
    match (limit, stated) {
        (Limit::ItemSizes, Some(Property::Numbers(sizes))) if !sizes.contains(&0) => Ok(()),
        (Limit::ItemSizes, _) => Err("a list of whole numbers above 0"),
        (Limit::AlignmentBits, Some(Property::Number(bits @ 8..))) if bits.is_power_of_two() => {
            Ok(())
        }
        (Limit::AlignmentBits, _) => Err("a number of bits that is a power of two, from 8 on"),
        (_, Some(Property::Number(1..))) => Ok(()),
        _ => Err("a whole number above 0, without quotes or a unit"),
    }
}
