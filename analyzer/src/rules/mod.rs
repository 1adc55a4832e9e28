//! The rules: one module for each, with the explanation that is also its page in the manual.

mod address_limit;
mod allocation_too_large;
mod breach;
mod constant_memory;
mod context_mismatch;
mod death;
mod failed_call;
mod forbidden_access;
mod host_memory_race;
mod kernel_argument_race;
mod leak;
mod local_memory;
pub(crate) mod long_kernel;
mod misaligned_sub_buffer;
mod oversubscription;
pub(crate) mod private_array;
mod process_died;
mod queue_race;
mod suspicious_argument;
pub(crate) mod unfinished_call;
mod uninitialized_read;
mod unlaunched;
pub(crate) mod unsupported_feature;
mod use_after_release;
mod work_group_size;
pub(crate) mod wrong_device;

use cltape_format::device_limits::Limit;
use itertools::Itertools;

use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Rule, kernel_rules};

macro_rules! rules {
    (calls { $($module:ident: $check:ty,)* } kernels { $($kernel_rule:ident,)* }) => {
        pub const RULES: &[Rule] = &[$($module::RULE,)* $(kernel_rules::$kernel_rule),*];
        pub const CALL_RULES: &[Rule] = &[$($module::RULE),*];
        pub const KERNEL_RULES: &[Rule] = &[$(kernel_rules::$kernel_rule),*];

        /// One for each of the [`CALL_RULES`].
        pub(crate) fn new_checks() -> Vec<Box<dyn Check>> {
            vec![$(Box::<$check>::default()),*]
        }
    };
}

// A rule can point to the findings of those before it.
rules! {
    calls {
        unsupported_feature: unsupported_feature::UnsupportedFeature,
        allocation_too_large: allocation_too_large::AllocationTooLarge,
        private_array: private_array::AllKernelRuns,
        oversubscription: oversubscription::Oversubscription,
        address_limit: address_limit::Addresses,
        local_memory: local_memory::LocalMemoryCheck,
        constant_memory: breach::Breaches<constant_memory::ConstantMemory>,
        work_group_size: breach::Breaches<work_group_size::WorkGroupSize>,
        misaligned_sub_buffer: misaligned_sub_buffer::Misaligned,
        long_kernel: long_kernel::LongKernel,
        wrong_device: wrong_device::WrongDevice,
        queue_race: queue_race::QueueRace,
        host_memory_race: host_memory_race::HostMemoryRace,
        kernel_argument_race: kernel_argument_race::KernelArgumentRace,
        uninitialized_read: uninitialized_read::UninitializedRead,
        forbidden_access: forbidden_access::ForbiddenAccess,
        suspicious_argument: suspicious_argument::SuspiciousArgument,
        leak: leak::Leak,
        use_after_release: use_after_release::UseAfterRelease,
        context_mismatch: context_mismatch::ContextMismatch,
        unfinished_call: unfinished_call::UnfinishedCallCheck,
        failed_call: failed_call::FailedCall,
        process_died: process_died::ProcessDied,
    }
    kernels {
        OUT_OF_BOUNDS,
        MISALIGNED_ACCESS,
        DATA_RACE,
        BARRIER_DIVERGENCE,
        UNINITIALIZED_VALUE,
        NOT_A_NUMBER,
        UNDEFINED_ARITHMETIC,
    }
}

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
    let modelled = [
        &unsupported_feature::RULE,
        &private_array::RULE,
        &address_limit::RULE,
        &long_kernel::RULE,
    ];
    let limited = Limit::ALL.iter().map(|&limit| of_limit(limit));
    limited.chain(modelled).any(|other| other == rule)
}

/// Whether the end of a run could mislead the rule, which is then not applied to it.
pub(crate) fn judges_whole_run(rule: &Rule) -> bool {
    [&leak::RULE, &wrong_device::RULE].contains(&rule)
}

/// Whether the rule can miss a fault at the end of a run, for want of the calls before.
pub(crate) fn needs_start(rule: &Rule) -> bool {
    let partial = [&oversubscription::RULE, &uninitialized_read::RULE, &use_after_release::RULE];
    judges_whole_run(rule) || partial.contains(&rule)
}

/// A rule at work on one run.
pub(crate) trait Check {
    /// Sees every event but the exits that have no effect, so it must take constant time and keep
    /// little.
    fn observe(&mut self, step: &TraceStep);

    /// Whether it also sees the successful calls that set an argument, which are most calls.
    fn follows_arguments(&self) -> bool {
        false
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport);
}

#[derive(Debug, thiserror::Error)]
#[error("there is no such rule; the rules are {}", RULES.iter().map(|it| it.name).join(", "))]
pub struct UnknownRule;

impl Rule {
    pub fn named(name: &str) -> Result<&'static Self, UnknownRule> {
        RULES.iter().find(|rule| rule.name == name).ok_or(UnknownRule)
    }
}
