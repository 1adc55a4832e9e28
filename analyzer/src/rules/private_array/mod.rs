//! A kernel needs much private memory for each work-item.

mod usage;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use cltape_model::text::{Count, Grouped, list};
use cltape_source::{KernelFootprint, Variable};

use super::unlaunched::IdleKernel;
use super::{Check, Rule};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Quote, Severity, Standing};
pub(super) use usage::AllKernelRuns;
use usage::KernelRuns;

pub(crate) const RULE: Rule =
    Rule { name: "private-array", explanation: include_str!("explanation.md") };

const THRESHOLD: u64 = 8 << 10;
const HELP: &str =
    "give each work-item a slice of a global scratch buffer instead, or make the array smaller";

impl Check for AllKernelRuns {
    fn observe(&mut self, step: &TraceStep) {
        self.follow(step);
        self.unlaunched.observe(step);
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let (findings, gaps) = Default::default();
        let mut review = Review { run, findings, gaps };
        self.unlaunched.for_each(run, |kernel| review.add_unlaunched(&kernel));
        self.in_order().iter().for_each(|usage| review.add(usage));
        report.findings.extend(review.findings.findings());
        for (reason, subjects) in review.gaps {
            report.gap(
                &RULE,
                format!("the private memory of {} is not known: {reason}", list(subjects, 4)),
            );
        }
    }
}

struct Review<'a> {
    run: &'a MergedRun<'a>,
    /// By kernel and size, since many processes or builds may run the same one.
    findings: Repeats<(Option<String>, u64)>,
    /// What was not sized, by the reason.
    gaps: BTreeMap<String, BTreeSet<String>>,
}

impl Review<'_> {
    fn add(&mut self, usage: &KernelRuns) {
        // Some drivers give every kernel the same small figure, but none makes up a large one.
        let is_trusted = *usage.device.recorded().driver.reports_private_memory;
        let reported = usage.reported.filter(|&bytes| is_trusted || bytes >= THRESHOLD);
        if reported.is_some_and(|bytes| bytes < THRESHOLD) {
            return;
        }
        let trace = self.run.trace(usage.first.process_id());
        let (sources, device) = (self.run.sources, &usage.device);
        let Some(kernel) = &usage.kernel else {
            let kernels = sources.kernels(trace, usage.build.as_deref(), device);
            match kernels {
                Ok(kernels) => kernels.iter().for_each(|kernel| self.add_source(usage, kernel)),
                Err(reason) => {
                    self.gap(&reason, format!("the failed build at call {}", usage.first.call))
                }
            }
            return;
        };
        let (name, footprint) = (&kernel.name, sources.footprint(trace, kernel, device));
        match (reported, footprint.as_deref()) {
            (Some(bytes), footprint) => {
                self.judge(usage, warning(name, bytes, Standing::Reported, footprint.ok()));
                if let Err(reason) = footprint {
                    self.gap(reason, format!("the variables of kernel `{name}`"));
                }
            }
            (None, Ok(footprint)) => self.add_source(usage, footprint),
            (None, Err(reason)) => self.gap(reason, format!("kernel `{name}`")),
        }
    }

    /// Only the limit for one work-item can fail a build.
    fn add_unlaunched(&mut self, kernel: &IdleKernel) {
        let Some((source, limit)) = kernel.source.zip(kernel.device.private_limit()) else {
            return;
        };
        let bytes = source.array_bytes();
        if bytes > limit {
            let mut finding = warning(kernel.name, bytes, Standing::Estimated, Some(source));
            finding.set_limit("limit", limit, Standing::Estimated);
            let key = (finding.kernel.clone(), bytes);
            self.findings.keep_gravest(key, kernel.refuse(finding, true));
        }
    }

    fn add_source(&mut self, usage: &KernelRuns, footprint: &KernelFootprint) {
        let (kernel, bytes) = (&footprint.name, footprint.array_bytes());
        self.judge(usage, warning(kernel, bytes, Standing::Estimated, Some(footprint)));
        if let Some(unknown) = footprint.unknowns.first() {
            self.gap(&unknown.to_string(), format!("all of kernel `{kernel}`"));
        }
    }

    fn judge(&mut self, usage: &KernelRuns, mut finding: Finding) {
        let bytes = finding.bytes.unwrap_or(0);
        verdict::apply(self.run, usage, bytes, &mut finding);
        if finding.severity < Severity::Error && bytes < THRESHOLD {
            return;
        }
        finding.count = usage.count;
        self.findings.keep_gravest((finding.kernel.clone(), bytes), finding);
    }

    fn gap(&mut self, reason: &str, subject: String) {
        self.gaps.entry(reason.to_owned()).or_default().insert(subject);
    }
}

/// For a kernel that needs so many bytes for each work-item. It quotes the largest array.
fn warning(
    kernel: &str,
    bytes: u64,
    standing: Standing,
    source: Option<&KernelFootprint>,
) -> Finding {
    let size = Count(bytes, "byte");
    let message = format!("kernel `{kernel}` needs {size} of private memory for each work-item");
    let mut finding = Finding::new(&RULE, Severity::Warning, message).with_help(HELP);
    finding.kernel = Some(kernel.to_owned());
    finding.set_bytes("each work-item", bytes, standing);
    let arrays: Vec<_> = source.into_iter().flat_map(KernelFootprint::arrays).collect();
    let Some((largest, others)) = arrays.split_first() else { return finding };
    let Variable { name, type_spelling, bytes, function, location } = largest;
    finding.message += &format!(" (`{name}`, line {})", location.line);
    let within = if function == kernel { String::new() } else { format!(", in `{function}`") };
    let label = format!("`{type_spelling}` takes {} bytes{within}", Grouped(*bytes));
    finding.source = Some(Quote::of(location, label));
    if !others.is_empty() {
        let others = others.iter().map(|Variable { name, bytes, location, .. }| {
            format!("`{name}` ({} bytes, {}:{})", Grouped(*bytes), location.file, location.line)
        });
        finding.note(format!("alive at the same time: {}", list(others, 3)));
    }
    finding
}
