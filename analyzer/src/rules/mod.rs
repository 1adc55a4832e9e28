//! The rules: one module for each, with the explanation that is also its page in the manual.

mod allocation_too_large;
mod oversubscription;
mod private_array;
mod unfinished_call;
mod wrong_device;

use crate::Report;
use crate::run::{Run, Step};

/// A rule can point to the findings of those before it.
pub const RULES: &[Rule] = &[
    allocation_too_large::RULE,
    private_array::RULE,
    oversubscription::RULE,
    wrong_device::RULE,
    unfinished_call::RULE,
];

#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    /// In Markdown: what it detects, why that hurts, an example and the fix.
    pub explanation: &'static str,
    pub(crate) start: fn() -> Box<dyn Check>,
}

/// A rule at work on one run.
pub(crate) trait Check {
    /// Sees every event, so it must take constant time and keep little.
    fn observe(&mut self, step: &Step);

    fn conclude(self: Box<Self>, run: &Run, report: &mut Report);
}

fn start<C: Check + Default + 'static>() -> Box<dyn Check> {
    Box::<C>::default()
}

#[derive(Debug, thiserror::Error)]
#[error("there is no such rule; the rules are {}", names())]
pub struct UnknownRule;

fn names() -> String {
    RULES.iter().map(|rule| rule.name).collect::<Vec<_>>().join(", ")
}

impl Rule {
    pub fn named(name: &str) -> Result<&'static Self, UnknownRule> {
        RULES.iter().find(|rule| rule.name == name).ok_or(UnknownRule)
    }
}
