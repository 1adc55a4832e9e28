//! The rules that name what is wrong in a trace.
//!
//! [`analyze`] reads the traces once, merged by time, and shows each event to every rule together
//! with what the model makes of it. Rules keep only what a finding may need.

mod accesses;
mod against;
mod finding;
mod fit;
mod handles;
mod history;
mod html;
pub mod kernel_rules;
mod memory;
mod misuse;
mod naming;
mod overrun;
mod report;
mod rule;
mod rules;
mod run;
mod sarif;
mod site;
mod text;

use std::path::PathBuf;

use cltape_format::api::Action;
use cltape_format::read::{EventKind, Trace};
use cltape_model::Effect;
use cltape_model::profile::Profile;
use cltape_source::Inspector;

pub use cltape_model::Launched;
pub use cltape_model::callers::Caller;
pub use finding::{Figure, Finding, Quote, Severity, Standing};
pub use history::{CommandSpan, RunHistory, SpanBasis, Spans};
pub use html::html;
pub use kernel_rules::{KernelReport, LaunchCounts};
pub use memory::{DeviceMemory, ProcessMemory};
pub use report::{AnalysisReport, AnalyzedTrace, Fit, Gap};
pub use rule::Rule;
use rules::CALL_RULES;
pub use rules::{KERNEL_RULES, RULES, UnknownRule};
use run::MergedRun;
pub use sarif::sarif;
pub use site::Site;
pub use text::{Style, TextReport};

#[derive(Debug, thiserror::Error)]
#[error(
    "{} holds no OpenCL call, so there is nothing to analyze: the program made none, or reached \
     OpenCL in a way that was not recorded",
    .0.display()
)]
pub struct NoCalls(PathBuf);

#[derive(Debug, Clone, Copy, Default)]
pub struct AnalysisOptions<'a> {
    /// The rules that are not applied.
    pub allowed: &'a [&'static Rule],
    /// It takes the place of each recorded device.
    pub profile: Option<&'a Profile>,
    /// Whether no rule is applied, for a report on the kernels alone.
    pub skips_calls: bool,
}

/// A `history` is filled in the same pass.
pub fn analyze(
    traces: &[Trace],
    options: &AnalysisOptions,
    sources: &Inspector,
    mut history: Option<&mut RunHistory>,
) -> Result<AnalysisReport, NoCalls> {
    let AnalysisOptions { allowed, profile, skips_calls } = *options;
    let rules = if skips_calls { &[] } else { CALL_RULES };
    let (allowed, applied): (Vec<&Rule>, Vec<_>) =
        rules.iter().partition(|rule| allowed.contains(rule));
    // An allowed rule still observes, so that the failed calls it explains are allowed with it.
    let mut checks = rules::new_checks();
    checks.truncate(rules.len());
    let followers: Vec<_> =
        (0..checks.len()).filter(|&at| checks[at].follows_arguments()).collect();
    let mut questions = against::QueriedLimits::default();
    let mut has_launches = false;
    let run = MergedRun::read(traces, profile, sources, |step| {
        has_launches |=
            matches!(step.effects.first(), Some(Effect::Submitted(it)) if !it.launches.is_empty());
        match &step.event.kind {
            EventKind::Enter(call) if call.action() == Action::SetArg && call.succeeded() => {
                followers.iter().for_each(|&index| checks[index].observe(step));
            }
            _ => {
                questions.observe(step);
                checks.iter_mut().for_each(|check| check.observe(step));
            }
        }
        history.iter_mut().for_each(|history| history.observe(step));
    });
    if let Some(empty) = run.recordings.iter().find(|recording| recording.calls == 0) {
        return Err(NoCalls(empty.trace.path().to_owned()));
    }
    let mut report = AnalysisReport { has_launches, skips_calls, ..AnalysisReport::default() };
    report.rules = applied.iter().map(|rule| rule.name).collect();
    report.allowed = allowed.iter().map(|rule| rule.name).collect();
    for (rule, check) in rules.iter().zip(checks) {
        if report.rules.contains(&rule.name) {
            check.conclude(&run, &mut report);
        }
    }
    if let Some(profile) = profile {
        report.profile = Some(profile.name.clone());
        questions.add_caveats(&mut report);
        against::add_gaps(profile, &mut report);
    }
    history.into_iter().for_each(|history| history.close(&run));
    report.close(&run);
    Ok(report)
}
