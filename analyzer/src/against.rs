//! What a report must add when it judges a trace against a profile.

use cltape_format::api::{Arg, Function, names};
use cltape_format::device_limits::Limit;
use cltape_model::driver::{Driver, PrivateMemory};
use cltape_model::profile::Profile;
use opencl_sys::CL_KERNEL_WORK_GROUP_SIZE;
use rustc_hash::FxHashMap;

use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, rules};

/// What the program has asked about its devices: by trace and query, the first call that did.
#[derive(Default)]
pub(crate) struct Questions(FxHashMap<(usize, u32), u64>);

impl Questions {
    pub fn observe(&mut self, step: &TraceStep) {
        const ABOUT_DEVICES: [Function; 3] = [
            Function::clGetDeviceInfo,
            Function::clGetPlatformInfo,
            Function::clGetKernelWorkGroupInfo,
        ];
        if let Some(call) = step.entered()
            && ABOUT_DEVICES.contains(&call.function)
            && call.succeeded()
        {
            let query = call.args().int(Arg::param_name) as u32;
            self.0.entry((step.id.trace, query)).or_insert(call.number);
        }
    }

    /// A program that has asked beforehand may well do otherwise on the other device, so the finding
    /// is no certainty.
    pub fn allow_for(&self, queries: &[u32], finding: &mut Finding) {
        let was_asked = |query: &&u32| {
            let asked = |trace| self.0.get(&(trace, **query)).copied();
            finding.sites.iter().any(|site| asked(site.trace).is_some_and(|call| call < site.call))
        };
        if let Some(&query) = queries.iter().find(was_asked) {
            finding.severity = finding.severity.min(Severity::Warning);
            finding.note(format!(
                "the program asked for {}, so it may adapt to that device; `record --emulate` \
                 shows whether it does",
                names::constant(query.into()).unwrap_or("it")
            ));
        }
    }
}

/// Makes a warning of each broken limit that the program may adapt to.
pub(crate) fn allow_for_questions(run: &MergedRun, report: &mut AnalysisReport) {
    // Tiles are often sized by the group, so a kernel that adapts the one may adapt the other.
    let of_groups =
        report.findings.iter().filter(|it| it.rule == rules::of_limit(Limit::GroupSize).name);
    let in_large_groups: Vec<_> = of_groups.map(|finding| finding.kernel.clone()).collect();
    for finding in &mut report.findings {
        let is_tile = finding.rule == rules::of_limit(Limit::LocalMemory).name
            && in_large_groups.contains(&finding.kernel);
        let limits =
            Limit::ALL.iter().filter(|&&limit| rules::of_limit(limit).name == finding.rule);
        let limits = limits.filter(|&&limit| !was_ignored(run, limit, finding));
        let queries =
            limits.copied().chain(is_tile.then_some(Limit::GroupSize)).flat_map(|limit| {
                let of_kernel = (limit == Limit::GroupSize).then_some(CL_KERNEL_WORK_GROUP_SIZE);
                [limit.query()].into_iter().chain(of_kernel)
            });
        let queries: Vec<_> = queries.collect();
        run.questions.allow_for(&queries, finding);
    }
}

/// Whether the request broke the recorded devices' limit too, which shows that the program does not
/// adapt to the answer.
fn was_ignored(run: &MergedRun, limit: Limit, finding: &Finding) -> bool {
    let process = finding.sites.first().and_then(|site| run.process(site.process_id()));
    let Some((process, bytes)) = process.zip(finding.bytes) else { return false };
    process.devices().map(|device| &device.recorded().limits).all(|limits| match limit {
        Limit::AlignmentBits => limits.check_origin(bytes).is_err(),
        _ => limits.check(limit, bytes).is_err(),
    })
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
