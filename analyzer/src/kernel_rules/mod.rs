//! The rules that `cltape sanitize` applies inside kernels, and what it hands to a report.

use cltape_model::text::{Count, Grouped, Printable};
use serde::Serialize;

pub use crate::rules::unfinished_call::RULE as UNFINISHED_CALL;
use crate::{Finding, Rule};

pub const OUT_OF_BOUNDS: Rule =
    Rule { name: "out-of-bounds", explanation: include_str!("out_of_bounds.md") };
pub const MISALIGNED_ACCESS: Rule =
    Rule { name: "misaligned-access", explanation: include_str!("misaligned_access.md") };
pub const DATA_RACE: Rule = Rule { name: "data-race", explanation: include_str!("data_race.md") };
pub const BARRIER_DIVERGENCE: Rule =
    Rule { name: "barrier-divergence", explanation: include_str!("barrier_divergence.md") };
pub const UNINITIALIZED_VALUE: Rule =
    Rule { name: "uninitialized-value", explanation: include_str!("uninitialized_value.md") };
pub const NOT_A_NUMBER: Rule =
    Rule { name: "not-a-number", explanation: include_str!("not_a_number.md") };
pub const UNDEFINED_ARITHMETIC: Rule =
    Rule { name: "undefined-arithmetic", explanation: include_str!("undefined_arithmetic.md") };

/// What a run with checks has shown of one trace.
#[derive(Debug, Default)]
pub struct KernelReport {
    pub findings: Vec<Finding>,
    /// What was not checked: in a few words, and in a sentence.
    pub gaps: Vec<(String, String)>,
    pub launches: LaunchCounts,
    /// Whether some launches did not run at all.
    pub is_cut_short: bool,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct LaunchCounts {
    /// Those that got every check.
    pub checked: u64,
    pub unchecked: u64,
    /// Those in which only some work-groups were watched for races.
    pub sampled: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
}

impl LaunchCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.checked += other.checked;
        self.unchecked += other.unchecked;
        self.sampled += other.sampled;
        self.device = self.device.take().or(other.device);
    }

    /// Its part of a report's last line.
    pub(crate) fn summary(&self) -> String {
        let Self { checked, unchecked, sampled, device } = self;
        let Some(device) = device else { return "no kernel was launched".into() };
        let all = Count(checked + unchecked, "launch");
        let share =
            if *unchecked > 0 { format!("{} of ", Grouped(*checked)) } else { String::new() };
        let mut text = format!("{share}{all} checked on {}", Printable(device));
        if *sampled > 0 {
            text += &format!(
                ", {} with a sample of the work-groups for races (--all-groups)",
                Grouped(*sampled)
            );
        }
        text
    }
}
