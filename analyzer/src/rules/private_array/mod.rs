//! A kernel needs much private memory for each work-item.

mod usage;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use cltape_model::text::{Count, Grouped, list};
use cltape_source::{KernelFootprint, Variable};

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
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let (findings, gaps) = Default::default();
        let mut review = Review { run, findings, gaps };
        self.in_order().iter().for_each(|usage| review.add(usage));
        report.findings.extend(review.findings.findings());
        for (reason, subjects) in review.gaps {
            report.gap(&RULE, format!("could not size {}: {reason}", list(subjects, 4)));
        }
    }
}

struct Review<'a> {
    run: &'a MergedRun<'a>,
    /// By kernel and size, since many processes or builds may run the same one.
    findings: Repeats<(String, u64)>,
    /// What was not sized, by the reason.
    gaps: BTreeMap<String, BTreeSet<String>>,
}

/// What one kernel needs for each work-item.
struct Need<'a> {
    kernel: &'a str,
    bytes: u64,
    standing: Standing,
    /// The largest first; none where the source could not be read.
    arrays: Vec<&'a Variable>,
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
        let (sources, build) = (self.run.sources, usage.build.as_deref());
        let Some(name) = &usage.kernel else {
            match sources.kernels(trace, build, &usage.device) {
                Ok(kernels) => kernels.iter().for_each(|kernel| self.add_source(usage, kernel)),
                Err(reason) => {
                    self.gap(reason, format!("the failed build at call {}", usage.first.call))
                }
            }
            return;
        };
        let footprint = sources.named(trace, build, &usage.device, name);
        let footprint = footprint.as_deref().map_err(|reason| &**reason);
        match (reported, footprint) {
            (Some(bytes), _) => {
                let arrays = footprint.into_iter().flat_map(KernelFootprint::arrays).collect();
                let need = Need { kernel: name, bytes, standing: Standing::Reported, arrays };
                self.judge(usage, &need);
                if let Err(reason) = footprint {
                    self.gap(reason.to_owned(), format!("the variables of kernel `{name}`"));
                }
            }
            (None, Ok(footprint)) => self.add_source(usage, footprint),
            (None, Err(reason)) => self.gap(reason.to_owned(), format!("kernel `{name}`")),
        }
    }

    fn add_source(&mut self, usage: &KernelRuns, footprint: &KernelFootprint) {
        let (kernel, arrays) = (&footprint.name, footprint.arrays().collect());
        let bytes = footprint.array_bytes();
        self.judge(usage, &Need { kernel, bytes, standing: Standing::Estimated, arrays });
        if let Some(unknown) = footprint.unknowns.first() {
            self.gap(unknown.to_string(), format!("all of kernel `{kernel}`"));
        }
    }

    fn judge(&mut self, usage: &KernelRuns, need: &Need) {
        let mut finding = need.warning();
        verdict::apply(self.run, usage, need.bytes, &mut finding);
        if finding.severity < Severity::Error && need.bytes < THRESHOLD {
            return;
        }
        finding.count = usage.count;
        self.findings.keep_gravest((need.kernel.to_owned(), need.bytes), finding);
    }

    fn gap(&mut self, reason: String, subject: String) {
        self.gaps.entry(reason).or_default().insert(subject);
    }
}

impl Need<'_> {
    fn warning(&self) -> Finding {
        let (kernel, bytes) = (self.kernel, Count(self.bytes, "byte"));
        let message =
            format!("kernel `{kernel}` needs {bytes} of private memory for each work-item");
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.kernel = Some(self.kernel.to_owned());
        finding.set_bytes("each work-item", self.bytes, self.standing);
        finding.help = Some(HELP.into());
        let Some((largest, others)) = self.arrays.split_first() else { return finding };
        let Variable { name, type_spelling, bytes, function, location } = largest;
        finding.message += &format!(" (`{name}`, line {})", location.line);
        let within =
            if function == self.kernel { String::new() } else { format!(", in `{function}`") };
        finding.source = Some(Quote {
            file: location.file.clone(),
            line: location.line,
            text: location.line_text.clone(),
            span: location.span.clone(),
            label: format!("`{type_spelling}` takes {} bytes{within}", Grouped(*bytes)),
        });
        if !others.is_empty() {
            let others = others.iter().map(|Variable { name, bytes, location, .. }| {
                format!("`{name}` ({} bytes, {}:{})", Grouped(*bytes), location.file, location.line)
            });
            finding.note(format!("alive at the same time: {}", list(others, 3)));
        }
        finding
    }
}
