//! The rules: one module for each, with the explanation that is also its page in the manual.

mod address_limit;
mod allocation_too_large;
mod breach;
mod constant_memory;
mod context_mismatch;
mod death;
mod failed_call;
mod host_memory_race;
mod kernel_argument_race;
mod leak;
mod local_memory;
pub(crate) mod long_kernel;
mod misaligned_sub_buffer;
mod overrun;
mod oversubscription;
pub(crate) mod private_array;
mod process_died;
mod queue_race;
mod unfinished_call;
mod uninitialized_read;
mod use_after_release;
mod work_group_size;
mod wrong_device;

use cltape_format::emulation::Limit;

use crate::Report;
use crate::run::{Run, Step};

/// A rule can point to the findings of those before it.
pub const RULES: &[Rule] = &[
    allocation_too_large::RULE,
    private_array::RULE,
    oversubscription::RULE,
    address_limit::RULE,
    local_memory::RULE,
    constant_memory::RULE,
    work_group_size::RULE,
    misaligned_sub_buffer::RULE,
    long_kernel::RULE,
    wrong_device::RULE,
    queue_race::RULE,
    host_memory_race::RULE,
    kernel_argument_race::RULE,
    uninitialized_read::RULE,
    leak::RULE,
    use_after_release::RULE,
    context_mismatch::RULE,
    unfinished_call::RULE,
    failed_call::RULE,
    process_died::RULE,
];

/// The rule that holds a run to a limit.
pub(crate) fn of_limit(limit: Limit) -> &'static Rule {
    match limit {
        Limit::GlobalMemory => &oversubscription::RULE,
        Limit::Allocation => &allocation_too_large::RULE,
        Limit::LocalMemory => &local_memory::RULE,
        Limit::ConstantBuffer | Limit::ConstantArguments => &constant_memory::RULE,
        Limit::GroupSize | Limit::ItemSizes => &work_group_size::RULE,
        Limit::AlignmentBits => &misaligned_sub_buffer::RULE,
    }
}

/// Whether another device could change what the rule finds.
pub(crate) fn depends_on_device(rule: &Rule) -> bool {
    let modelled = [&private_array::RULE, &address_limit::RULE, &long_kernel::RULE];
    let limited = Limit::ALL.iter().map(|&limit| of_limit(limit));
    limited.chain(modelled).any(|other| other.name == rule.name)
}

#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    /// In Markdown: what it detects, why that hurts, an example and the fix.
    pub explanation: &'static str,
    pub(crate) start: fn() -> Box<dyn Check>,
}

/// A rule at work on one run.
pub(crate) trait Check {
    /// Sees every event but the exits that have no effect, so it must take constant time and keep little.
    fn observe(&mut self, step: &Step);

    /// Whether it also sees the successful calls that set an argument, which are most calls.
    fn follows_arguments(&self) -> bool {
        false
    }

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
    /// The first sentence of its explanation, on one line.
    pub fn summary(&self) -> String {
        let text = self.explanation.replace('\n', " ");
        text.split_inclusive(". ").next().unwrap_or_default().trim_end().to_owned()
    }

    pub fn named(name: &str) -> Result<&'static Self, UnknownRule> {
        RULES.iter().find(|rule| rule.name == name).ok_or(UnknownRule)
    }
}
