//! A fact about a driver, with how it is known.

use std::fmt;
use std::ops::Deref;

use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Known<T> {
    pub value: T,
    #[serde(flatten)]
    pub basis: Basis,
}

/// Each kind says where: on which card, or in which text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Measured(String),
    /// Read in the driver's source, or in its maker's documents.
    Source(String),
    SecondHand(String),
    Assumed(String),
    /// The driver's file is silent, so the value is the default.
    #[default]
    #[serde(skip)]
    Unknown,
}

impl<T> Known<T> {
    /// Whether a finding may rest its certainty on it.
    pub fn is_sure(&self) -> bool {
        matches!(self.basis, Basis::Measured(_) | Basis::Source(_))
    }
}

impl<T> Deref for Known<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Measured(on) => write!(f, "measured: {on}"),
            Self::Source(text) => write!(f, "source: {text}"),
            Self::SecondHand(from) => write!(f, "second-hand: {from}"),
            Self::Assumed(why) => write!(f, "assumed: {why}"),
            Self::Unknown => f.write_str("not known"),
        }
    }
}
