//! What a report must add when it judges a trace against a profile.

use cltape_format::api::{Arg, Function};
use cltape_format::device_limits::Limit;
use cltape_model::driver::{Driver, PrivateMemory};
use cltape_model::profile::Profile;
use opencl_sys::CL_KERNEL_WORK_GROUP_SIZE;
use rustc_hash::FxHashSet;

use crate::run::TraceStep;
use crate::{AnalysisReport, rules};

/// The limits that the program has asked its device for.
#[derive(Default)]
pub(crate) struct QueriedLimits(FxHashSet<u32>);

impl QueriedLimits {
    pub fn observe(&mut self, step: &TraceStep) {
        let Some(call) = step.entered().filter(|call| call.succeeded()) else { return };
        let (function, args) = (call.function, call.args());
        if function == Function::clGetDeviceInfo {
            self.0.insert(args.int(Arg::param_name) as u32);
        } else if function == Function::clGetKernelWorkGroupInfo
            && args.asks_for(CL_KERNEL_WORK_GROUP_SIZE)
        {
            self.0.insert(Limit::GroupSize.query());
        }
    }

    /// A program that asks for a limit may well keep within it on the other device.
    pub fn add_caveats(&self, report: &mut AnalysisReport) {
        for finding in &mut report.findings {
            let mut limits =
                Limit::ALL.iter().filter(|&&l| rules::of_limit(l).name == finding.rule);
            if let Some(limit) = limits.find(|limit| self.0.contains(&limit.query())) {
                finding.note(format!(
                    "the program asked for {}, so it may adapt to that device; `record --emulate` \
                     shows whether it does",
                    limit.name()
                ));
            }
        }
    }
}

/// Names each figure that the profile lacks, under the rule that needs it.
pub(crate) fn add_gaps(profile: &Profile, report: &mut AnalysisReport) {
    const UNITS: &str = "CL_DEVICE_MAX_COMPUTE_UNITS";
    let (unstated, driver) = (profile.lacking(), Driver::of(&profile.info));
    let limits = Limit::ALL.iter().filter(|limit| unstated.contains(&limit.name()));
    let mut lacking: Vec<_> = limits.map(|&limit| (rules::of_limit(limit), limit.name())).collect();

    let is_reserved = matches!(*driver.private_memory, PrivateMemory::Reserved { .. });
    if is_reserved && unstated.contains(&UNITS) && profile.probed.private_reserve.is_none() {
        lacking.push((&rules::private_array::RULE, UNITS));
    }
    if unstated.contains(&"CL_PLATFORM_NAME") {
        let name = "CL_PLATFORM_NAME, which chooses the driver's model";
        lacking.extend([(&rules::private_array::RULE, name), (&rules::long_kernel::RULE, name)]);
    }
    for of_rule in lacking.chunk_by(|a, b| a.0.name == b.0.name) {
        let (rule, names) = (of_rule[0].0, of_rule.iter().map(|(_, name)| *name));
        if report.rules.contains(&rule.name) {
            let message = format!("the profile lacks {}", names.collect::<Vec<_>>().join(" and "));
            report.gap(rule, message);
        }
    }
}
