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
use std::rc::Rc;

use cltape_format::api::Action;
use cltape_format::read::{Event, EventKind, Trace};
use cltape_model::Effect;
use cltape_model::measured::Measured;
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
use rules::{CALL_RULES, Check};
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
    history: Option<&mut RunHistory>,
) -> Result<AnalysisReport, NoCalls> {
    analyze_with_cards(traces, options, &[], sources, history, &|_| ())
}

/// The same pass also finds how the run fits each of the `cards`. `progress` gets the percent of
/// that pass which is done.
pub fn analyze_with_cards(
    traces: &[Trace],
    options: &AnalysisOptions,
    cards: &[Profile],
    sources: &Inspector,
    mut history: Option<&mut RunHistory>,
    progress: &dyn Fn(u64),
) -> Result<AnalysisReport, NoCalls> {
    let traces = run::distinct(traces);
    let measured: Vec<_> = traces.iter().map(|&it| (it, Rc::new(Measured::of(it)))).collect();
    let start = |profile, uses: fn(&Rule) -> bool| {
        Analysis::new(MergedRun::new(&measured, profile, sources), profile, uses)
    };
    let mut own = start(options.profile, if options.skips_calls { |_| false } else { |_| true });
    let mut others: Vec<_> =
        cards.iter().map(|card| start(Some(card), rules::depends_on_device)).collect();
    run::merge(&traces, progress, |trace, event| {
        own.advance(trace, event, history.as_deref_mut());
        others.iter_mut().for_each(|other| other.advance(trace, event, None));
    });
    if let Some(empty) = own.run.recordings.iter().find(|recording| recording.calls == 0) {
        return Err(NoCalls(empty.trace.path().to_owned()));
    }
    let fit = |(other, card): (Analysis, _)| Fit::of(card, other.conclude(options, None));
    let profiles = others.into_iter().zip(cards).map(fit).collect();
    Ok(AnalysisReport { profiles, ..own.conclude(options, history) })
}

/// The rules at work on a run, with its own devices or with a profile's.
struct Analysis<'a> {
    run: MergedRun<'a>,
    profile: Option<&'a Profile>,
    /// An allowed rule still observes, so that the failed calls it explains are allowed with it.
    checks: Vec<(&'static Rule, Box<dyn Check>)>,
    /// Those of them that follow arguments.
    followers: Vec<usize>,
    has_launches: bool,
}

impl<'a> Analysis<'a> {
    fn new(run: MergedRun<'a>, profile: Option<&'a Profile>, uses: fn(&Rule) -> bool) -> Self {
        let checks = CALL_RULES.iter().zip(rules::new_checks());
        let checks: Vec<_> = checks.filter(|(rule, _)| uses(rule)).collect();
        let followers = (0..checks.len()).filter(|&at| checks[at].1.follows_arguments()).collect();
        Self { run, profile, checks, followers, has_launches: false }
    }

    #[inline]
    fn advance(&mut self, trace: usize, event: &Event, history: Option<&mut RunHistory>) {
        let Self { run, checks, followers, has_launches, .. } = self;
        run.advance(trace, event, |step| {
            *has_launches |=
                matches!(step.effects.first(), Some(Effect::Submitted(it)) if !it.launches.is_empty());
            match &step.event.kind {
                EventKind::Enter(call) if call.action() == Action::SetArg && call.succeeded() => {
                    followers.iter().for_each(|&index| checks[index].1.observe(step));
                }
                _ => checks.iter_mut().for_each(|(_, check)| check.observe(step)),
            }
            history.into_iter().for_each(|history| history.observe(step));
        });
    }

    fn conclude(
        self,
        options: &AnalysisOptions,
        history: Option<&mut RunHistory>,
    ) -> AnalysisReport {
        let Self { run, profile, checks, has_launches, .. } = self;
        let skips_calls = options.skips_calls;
        let mut report = AnalysisReport { has_launches, skips_calls, ..AnalysisReport::default() };
        let (allowed, applied): (Vec<_>, Vec<_>) =
            checks.into_iter().partition(|(rule, _)| options.allowed.contains(rule));
        report.rules = applied.iter().map(|(rule, _)| rule.name).collect();
        report.allowed = allowed.iter().map(|(rule, _)| rule.name).collect();
        let lacks_start = run.recordings.iter().any(|it| it.trace.lacks_start());
        for (rule, check) in applied {
            if !(lacks_start && rules::judges_whole_run(rule)) {
                check.conclude(&run, &mut report);
            }
            if lacks_start && rules::needs_start(rule) {
                let what = match rules::judges_whole_run(rule) {
                    true => "it needs the start of the run",
                    false => "it may miss what depends on the start of the run",
                };
                report.gap(rule, format!("{what}, which --keep-last has dropped"));
            }
        }
        if let Some(profile) = profile {
            report.profile = Some(profile.name.clone());
            against::allow_for_questions(&run, &mut report);
            against::add_gaps(profile, &mut report);
        }
        history.into_iter().for_each(|history| history.close(&run));
        report.close(&run);
        report
    }
}
