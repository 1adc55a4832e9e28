//! The run needs something that the profile's device lacks.

mod sources;
mod spirv;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_format::api::{Arg, Function, names};
use cltape_format::features::Feature;
use cltape_format::{Call, Value};
use cltape_model::text::{Grouped, list};
use cltape_model::{Build, Device, Effect};
use opencl_sys::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;

use super::{Check, Rule};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Site};

pub(crate) const RULE: Rule =
    Rule { name: "unsupported-feature", explanation: include_str!("explanation.md") };

const SHOWN: usize = 3;

#[derive(Default)]
pub(super) struct UnsupportedFeature {
    /// By what is lacking.
    findings: Repeats<String>,
    /// The queries that would tell the program of each such thing.
    queries: BTreeMap<String, Vec<u32>>,
    /// What the run needs, and the profile is silent on.
    unstated: BTreeSet<String>,
    /// They are compiled at the end, so that an allowed rule costs nothing.
    builds: Vec<(Site, Rc<Build>, Rc<Device>)>,
    /// The calls whose code could not be judged, by the reason.
    unread: BTreeMap<String, BTreeSet<u64>>,
}

impl Check for UnsupportedFeature {
    fn observe(&mut self, step: &TraceStep) {
        let Some(call) = step.entered().filter(|it| it.function != Function::clSetKernelArg) else {
            return;
        };
        // One profile stands for all devices.
        if !step.process.devices().next().is_some_and(|device| device.is_profile()) {
            return;
        }
        let owner = call.args().queue().or(call.args().subject());
        let ids = owner.map(|id| step.process.objects.devices_of(id)).unwrap_or_default();
        let own = ids.first().and_then(|&id| step.process.device(id));
        let Some(device) = own.or_else(|| step.process.devices().min_by_key(|it| it.id)) else {
            return;
        };
        if call.failure().is_some() {
            return;
        }
        let mut needs = Feature::needed_by(call.args());
        if passes_own_memory(step, call) {
            needs.push(Feature::Svm(CL_DEVICE_SVM_FINE_GRAIN_SYSTEM));
        }
        if let Some(module) = call.args().get(Arg::il).data() {
            match step.trace.read_code(module).ok().and_then(|bytes| spirv::needs(&bytes)) {
                Some(more) => needs.extend(more),
                None => self.leave_unread("its IL is not there, or is no SPIR-V", call.number),
            }
        }
        self.judge_call(step, call, device, &needs);
        if let [Effect::Built(build), ..] = step.effects {
            self.builds.push((step.site(call), Rc::clone(build), Rc::clone(device)));
        }
    }

    /// SVM comes to a kernel by an argument.
    fn follows_arguments(&self) -> bool {
        true
    }

    fn conclude(mut self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        self.judge_builds(run);
        for (lacking, mut finding) in self.findings.by_key() {
            run.questions.allow_for(&self.queries[&lacking], &mut finding);
            report.findings.push(finding);
        }
        if !self.unstated.is_empty() {
            let needs = list(self.unstated, SHOWN);
            report.gap(&RULE, format!("the profile does not say whether the device has {needs}"));
        }
        for (reason, calls) in self.unread {
            let calls = list(calls.iter().map(u64::to_string), SHOWN);
            report.gap(&RULE, format!("could not judge the code of call {calls}: {reason}"));
        }
    }
}

impl UnsupportedFeature {
    /// Only the first thing that the device lacks is named: the others tend to follow from it.
    fn judge_call(&mut self, step: &TraceStep, call: &Call, device: &Device, needs: &[Feature]) {
        let with = |answer| needs.iter().copied().filter(move |&it| device.info.has(it) == answer);
        let Some(feature) = with(Some(false)).next() else {
            return self.unstated.extend(with(None).map(|feature| feature.to_string()));
        };
        let queries = || with(Some(false)).flat_map(Feature::queries).collect();
        self.add(feature.to_string(), queries, device, || {
            let mut finding = in_call(call.function, feature, device);
            finding.cite(step.site(call), "needs it");
            if device.recorded().info.has(feature) == Some(false) {
                finding.severity = Severity::Warning;
                finding.note("the recorded device does not state it either, and let the call pass");
            }
            finding
        });
    }

    fn add(
        &mut self,
        lacking: String,
        queries: impl FnOnce() -> Vec<u32>,
        device: &Device,
        describe: impl FnOnce() -> Finding,
    ) {
        self.queries.entry(lacking.clone()).or_insert_with(queries);
        let unlisted = &device.driver.takes_unlisted;
        let is_taken = unlisted.contains(&lacking);
        self.findings.add(lacking, || {
            let mut finding = describe();
            if is_taken {
                finding.severity = Severity::Warning;
                let (driver, basis) = (&device.driver.name, &unlisted.basis);
                finding.note(format!("{driver} may take it all the same ({basis})"));
            }
            finding
        });
    }

    fn leave_unread(&mut self, reason: &str, call: u64) {
        self.unread.entry(reason.to_owned()).or_default().insert(call);
    }
}

/// Whether a kernel gets a pointer to memory that OpenCL did not allocate.
fn passes_own_memory(step: &TraceStep, call: &Call) -> bool {
    let pointer = call.args().get(Arg::arg_value);
    call.function == Function::clSetKernelArgSVMPointer
        && matches!(*pointer, Value::Int(at @ 1..) if step.process.shared_behind(at).is_none())
}

fn in_call(function: Function, feature: Feature, device: &Device) -> Finding {
    let query = feature.queries().first().and_then(|&query| names::constant(query.into()));
    let query = query.unwrap_or("the device");
    let mut limit = None;
    let message = match feature {
        Feature::ImageExtent { query: number, extent } => {
            limit = device.info.answer(number);
            let (extent, most) = (Grouped(extent), Grouped(limit.unwrap_or(0)));
            format!("an image measures {extent}, where {query} is {most}")
        }
        Feature::Standard(version) => {
            format!("a build asks for OpenCL C {version}, which the device lacks")
        }
        _ => format!("{function} needs {feature}, which the device lacks"),
    };
    let mut finding = Finding { limit, ..Finding::new(&RULE, Severity::Error, message) };
    if let (Feature::Api(_), Some(version)) = (feature, device.info.api_version()) {
        finding.note(format!("{device} has OpenCL {version}"));
    }
    finding.with_help(format!("ask for {query} first, and do without it where it is lacking"))
}
