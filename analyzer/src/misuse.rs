//! Calls that are given an object which they must not have, folded into findings.

use std::rc::Rc;

use cltape_format::facts::KernelParam;
use cltape_format::{Call, ObjectId, Outcome};
use cltape_model::residency::ProcessId;
use cltape_model::text::Count;
use cltape_model::{Device, Kernel};

use crate::handles::Lookalike;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Rule, Severity};

const MAX_GROUPS: usize = 64;
const CALLS_SHOWN: usize = 5;

/// What is wrong with one call.
pub(crate) struct Misuse<'a> {
    pub rule: &'static Rule,
    pub call: &'a Call,
    pub culprit: ObjectId,
    pub noun: &'static str,
    /// Misuses of one manner and noun are repeats of each other.
    pub manner: &'static str,
    /// The kernel argument that it rests on, where that may be a scalar.
    pub guess: Option<Lookalike<'a>>,
}

#[derive(Default)]
pub(crate) struct Misuses {
    groups: Vec<MisuseGroup>,
    /// The calls that no group had room for.
    left_out: u64,
}

struct MisuseGroup {
    key: (&'static str, &'static str),
    /// The first object. Whatever else goes wrong with it belongs here too.
    culprit: (ProcessId, ObjectId),
    guess: Option<(KernelSource, u64)>,
    finding: Finding,
}

/// A kernel, with what it takes to read its source once the run is over.
pub(crate) struct KernelSource {
    process: ProcessId,
    device: Option<Rc<Device>>,
    pub kernel: Kernel,
}

impl Misuses {
    /// `describe` is called only for the first of its kind.
    pub fn add(&mut self, step: &TraceStep, misuse: &Misuse, describe: impl FnOnce() -> Finding) {
        let Misuse { rule, call, .. } = *misuse;
        let (key, culprit) = ((misuse.manner, misuse.noun), (step.id, misuse.culprit));
        let guess = misuse.guess.map(|guess| (&*guess.kernel.name, guess.index));
        let is_repeat = |group: &&mut MisuseGroup| {
            group.guess.as_ref().map(|(source, index)| (&*source.kernel.name, *index)) == guess
                && (group.culprit == culprit || group.key == key)
        };
        if let Some(group) = self.groups.iter_mut().find(is_repeat) {
            let finding = &mut group.finding;
            finding.count += 1;
            let is_news = finding.sites.iter().all(|site| {
                (site.function, site.error) != (call.function.name(), call.error())
                    || call.outcome == Outcome::Unfinished
            });
            if is_news && finding.sites.len() < CALLS_SHOWN {
                let what = if group.culprit == culprit { "it too" } else { "another one" };
                finding.cite(step.site(call), role_with_outcome(call, &format!("uses {what}")));
            }
        } else if self.groups.len() < MAX_GROUPS {
            let guess = misuse.guess.map(|it| (KernelSource::of(step, it.kernel), it.index));
            self.groups.push(MisuseGroup { key, culprit, guess, finding: describe() });
        } else {
            self.left_out += 1;
            return;
        }
        if guess.is_none() {
            step.claim(rule);
        }
    }

    /// Reports the findings, without those whose handle the source shows to be a scalar.
    pub fn conclude(self, rule: &Rule, run: &MergedRun, report: &mut AnalysisReport) {
        if self.left_out > 0 {
            let calls = Count(self.left_out, "more call");
            report.gap(rule, format!("{calls} may be wrong in the same way, and are not listed"));
        }
        let settle = |MisuseGroup { key: (_, noun), guess, mut finding, .. }| {
            let Some((source, index)) = guess else { return Some(finding) };
            let params = source.params(run).unwrap_or_default();
            if let Some(param) = params.get(index as usize) {
                let is_opaque = matches!(noun, "sampler" | "queue");
                let takes = if is_opaque { param.may_take_opaque() } else { param.takes_memory() };
                return takes.then_some(finding);
            }
            finding.severity = Severity::Warning;
            finding.note(format!(
                "argument {index} may be a number that only equals the handle; build with \
                 -cl-kernel-arg-info to be sure"
            ));
            Some(finding)
        };
        report.findings.extend(self.groups.into_iter().filter_map(settle));
    }
}

/// A call's role, with how it ended where no error code says so.
pub(crate) fn role_with_outcome(call: &Call, role: &str) -> String {
    match call.outcome {
        Outcome::Unfinished => format!("{role}, and never returns"),
        _ => role.to_owned(),
    }
}

impl KernelSource {
    pub fn of(step: &TraceStep, kernel: &Kernel) -> Self {
        let device = kernel.build.as_ref().and_then(|build| step.target_of(build)).cloned();
        Self { process: step.id, device, kernel: kernel.clone() }
    }

    pub fn params(&self, run: &MergedRun) -> Option<Vec<KernelParam>> {
        let (trace, device) = (run.trace(self.process), self.device.as_ref()?);
        Some(run.sources.footprint(trace, &self.kernel, device).ok()?.params.clone())
    }
}
