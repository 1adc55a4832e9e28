//! The outcome of an analysis: what was found, and what could not be checked.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use cltape_format::facts::End;
use cltape_format::read::Trace;
use cltape_model::callers::Callers;
use cltape_model::privacy::Privacy;
use cltape_model::text::{Count, Printable, list};
use itertools::Itertools;
use serde::Serialize;

use crate::rules::wrong_device;
use crate::run::MergedRun;
use crate::{
    DeviceMemory, Finding, KERNEL_RULES, KernelReport, LaunchCounts, Rule, Severity, memory,
};

#[derive(Debug, Default, Serialize)]
pub struct AnalysisReport {
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// The last line of the text, such as `1 error in 52 calls of 2 processes`.
    pub summary: String,
    /// Whether the rules could be applied to all of the run.
    pub complete: bool,
    pub not_checked: Vec<Gap>,
    /// `None` where kernels were not looked into.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launches: Option<LaunchCounts>,
    /// What was asked of each device, and what was measured.
    pub memory: Vec<DeviceMemory>,
    /// Whether the calls put the data where it is computed on; `None` where they had no choice, or
    /// the trace leaves it open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls_place_rightly: Option<bool>,
    pub traces: Vec<AnalyzedTrace>,
    /// The rules that were applied.
    pub rules: Vec<&'static str>,
    /// The rules that were turned off.
    pub allowed: Vec<&'static str>,
    /// The profile that took the place of the recorded devices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// How the run fits each of several other devices.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<Fit>,
    #[serde(skip)]
    pub(crate) has_launches: bool,
    #[serde(skip)]
    pub(crate) skips_calls: bool,
    /// The machines that the processes ran on.
    #[serde(skip)]
    pub(crate) hosts: BTreeSet<String>,
    /// What has been left out.
    #[serde(skip)]
    pub(crate) privacy: Privacy,
}

/// How a run fits one of several profiles.
#[derive(Debug, Serialize)]
pub struct Fit {
    pub profile: String,
    pub device: String,
    /// In bytes.
    pub memory: Option<u64>,
    /// Whether the run needs nothing beyond what the profile states. `None` where there is a
    /// warning, where its memory or a needed feature is not stated, or where part of the run is not
    /// in the trace.
    pub fits: Option<bool>,
    /// The same in words, with what was not checked.
    pub verdict: String,
    /// The error that the program would meet first, or else the first warning.
    pub obstacle: Option<Finding>,
    /// The rules that give warnings.
    pub warnings: Vec<&'static str>,
    /// The rules that could not be applied in full.
    pub not_checked: Vec<&'static str>,
}

/// Something that a finding could be hiding in.
#[derive(Debug, Serialize)]
pub struct Gap {
    /// `None` where it concerns every rule.
    pub rule: Option<&'static str>,
    pub message: String,
    /// What the last line calls it.
    #[serde(skip)]
    pub(crate) subject: String,
}

#[derive(Debug, Serialize)]
pub struct AnalyzedTrace {
    pub path: String,
    pub calls: u64,
    pub processes: u64,
    /// False for a trace that is cut short, partial or damaged.
    pub whole: bool,
}

/// A badly damaged trace has a flaw in every chunk.
const FLAWS_LISTED: usize = 3;
const SUBJECTS_LISTED: usize = 4;

impl AnalysisReport {
    /// The severity of the gravest finding.
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().map(|finding| finding.severity).max()
    }

    /// Whether the data is placed rightly, and no other rule has a complaint.
    pub(crate) fn are_calls_right(&self) -> bool {
        let is_complaint =
            |it: &Finding| it.severity > Severity::Note && it.rule != wrong_device::RULE.name;
        self.calls_place_rightly == Some(true) && !self.findings.iter().any(is_complaint)
    }

    /// Adds what was found inside the kernels of each trace.
    pub fn add_kernel_reports(
        &mut self,
        traces: &[Trace],
        reports: Vec<KernelReport>,
        allowed: &[&Rule],
    ) {
        for (index, (trace, mut report)) in traces.iter().zip(reports).enumerate() {
            let sites = report.findings.iter_mut().flat_map(|it| &mut it.sites);
            sites.for_each(|site| site.trace = index);
            // A fault in a kernel is the likelier cause of a failed call, so it comes first.
            self.findings.splice(..0, report.findings);
            self.name_callers(index, trace);
            report.gaps.into_iter().for_each(|(subject, message)| self.unseen(subject, message));
            self.launches.get_or_insert_default().add(report.launches);
        }
        for rule in KERNEL_RULES {
            let names = if allowed.contains(&rule) { &mut self.allowed } else { &mut self.rules };
            names.push(rule.name);
        }
        self.sum_up();
    }

    fn sum_up(&mut self) {
        self.findings.sort_by_key(|finding| Reverse(finding.severity));
        self.complete = self.not_checked.is_empty();
        self.summary = summary(self);
    }

    /// Makes it fit to be sent, in any format. Returns what does the same for other texts.
    pub fn hide_personal(&mut self) -> Privacy {
        let privacy = Privacy::of(self.hosts.iter().map(String::as_str));
        self.findings.iter_mut().for_each(|finding| finding.hide(&privacy));
        for Fit { verdict, obstacle, .. } in &mut self.profiles {
            *verdict = privacy.hide(verdict);
            obstacle.iter_mut().for_each(|finding| finding.hide(&privacy));
        }
        let processes = self.memory.iter_mut().flat_map(|device| &mut device.processes);
        let texts = (self.not_checked.iter_mut().map(|gap| &mut gap.message))
            .chain(self.traces.iter_mut().map(|trace| &mut trace.path))
            .chain(processes.map(|process| &mut process.name))
            .chain(self.profile.iter_mut().chain([&mut self.summary]));
        texts.for_each(|text| *text = privacy.hide(text));
        self.privacy = privacy.clone();
        privacy
    }

    pub(crate) fn gap(&mut self, rule: &Rule, message: String) {
        self.not_checked.push(Gap { rule: Some(rule.name), message, subject: rule.name.into() });
    }

    /// A part of the run that no rule has seen.
    fn unseen(&mut self, subject: impl Into<String>, message: String) {
        self.not_checked.push(Gap { rule: None, message, subject: subject.into() });
    }

    /// What was not checked, each in a few words: `private-array, calls of clFooKHR`.
    pub(crate) fn subjects(&self) -> String {
        list(self.not_checked.iter().map(|gap| &gap.subject).unique().cloned(), SUBJECTS_LISTED)
    }

    fn name_callers(&mut self, index: usize, trace: &Trace) {
        let sites = self.findings.iter_mut().flat_map(|finding| &mut finding.sites);
        let sites: Vec<_> = sites.filter(|site| site.trace == index).collect();
        let cited: HashSet<_> = sites.iter().map(|site| (site.process, site.stack)).collect();
        let callers = Callers::of(trace, |process, stack| cited.contains(&(process, Some(stack))));
        for site in sites {
            site.host = callers.get(site.process, site.stack).cloned().map(Box::new);
        }
    }

    /// Call it last: rules read sources from the traces, which can bring damage to light.
    pub(crate) fn close(&mut self, run: &MergedRun) {
        self.memory = memory::summarize(run);
        for unrecorded in run.recordings.iter().map(|recording| recording.model.unrecorded()) {
            if let Some(message) = unrecorded.caveat() {
                let names = unrecorded.called().chain(unrecorded.perhaps_called());
                self.unseen(format!("calls of {}", list(names.map(str::to_owned), 1)), message);
            }
        }
        for (index, recording) in run.recordings.iter().enumerate() {
            self.name_callers(index, recording.trace);
            let processes = recording.model.processes();
            self.hosts.extend(processes.map(|(_, process)| process.facts.host.clone()));
            let (path, flaws) = (recording.trace.path().display(), recording.trace.flaws());
            let listed = flaws.iter().take(FLAWS_LISTED).map(|flaw| format!("{path}: {flaw}"));
            let more = flaws.len().checked_sub(FLAWS_LISTED).filter(|&more| more > 0);
            let rest = more.map(|more| format!("{path}: and {more} more damaged parts"));
            for flaw in listed.chain(rest) {
                self.unseen("the rest of an incomplete trace", flaw);
            }
            if recording.trace.lacks_start() {
                let message = format!(
                    "{path}: --keep-last has dropped the start of the run, and memory that was used \
                     there counts as written"
                );
                self.unseen("the start of the run", message);
            }
            let mut ends = recording.model.processes().map(|(_, process)| process.end);
            if recording.trace.is_live() && ends.any(|end| end == Some(End::default())) {
                let message = format!("{path}: the trace is still being written");
                self.unseen("the rest of a run that is still going on", message);
            }
            self.traces.push(AnalyzedTrace {
                path: path.to_string(),
                calls: recording.calls,
                processes: recording.model.processes().count() as u64,
                whole: flaws.is_empty(),
            });
        }
        self.sum_up();
    }
}

fn summary(report: &AnalysisReport) -> String {
    // They are in order of severity by now.
    let mut tally = Vec::new();
    for alike in report.findings.chunk_by(|a, b| a.severity == b.severity) {
        tally.push(Count(alike.len() as u64, &alike[0].severity.to_string()).to_string());
    }
    let found = if tally.is_empty() { "no findings".to_owned() } else { tally.join(", ") };
    let calls = Count(report.traces.iter().map(|trace| trace.calls).sum(), "call");
    let processes = Count(report.traces.iter().map(|trace| trace.processes).sum(), "process");
    let mut text = format!("{found} in {calls} of {processes}");
    if let Some(profile) = &report.profile {
        text += &format!(", against {}", Printable(profile));
    }
    text.extend(report.launches.iter().map(|launches| format!("; {}", launches.summary())));
    if report.traces.iter().any(|trace| !trace.whole) {
        text += "; the trace is incomplete, and says nothing of the rest of the run";
    } else if !report.complete {
        text += &format!("; not everything could be checked: {}", Printable(&report.subjects()));
    }
    if !report.allowed.is_empty() {
        text += &format!(" (allowed: {})", report.allowed.join(", "));
    }
    if report.has_launches && report.launches.is_none() {
        text += "; kernels were not looked into (`cltape sanitize`)";
    }
    text
}
