//! A fact about a driver, with how it is known.

use derive_more::{Deref, Display};
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deref, Deserialize)]
pub struct Known<T> {
    #[deref]
    pub value: T,
    #[serde(flatten)]
    pub basis: Basis,
}

/// Each kind says where: on which card, or in which text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Display, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    #[display("measured: {_0}")]
    Measured(String),
    /// Read in the driver's source, or in its maker's documents.
    #[display("source: {_0}")]
    Source(String),
    #[display("second-hand: {_0}")]
    SecondHand(String),
    #[display("assumed: {_0}")]
    Assumed(String),
    /// The driver's file is silent, so the value is the default.
    #[default]
    #[serde(skip)]
    #[display("not known")]
    Unknown,
}

impl<T> Known<T> {
    /// Whether a finding may rest its certainty on it.
    pub fn is_sure(&self) -> bool {
        matches!(self.basis, Basis::Measured(_) | Basis::Source(_))
    }
}
