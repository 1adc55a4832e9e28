//! Which of many profiles a run fits, and the first obstacle on each of the others.

use std::collections::BTreeSet;
use std::fmt;

use cltape_format::read::Trace;
use cltape_model::profile::Profile;
use cltape_model::text::{Printable, Size};
use cltape_source::Inspector;

use crate::rules::{RULES, depends_on_device};
use crate::{AnalysisOptions, AnalysisReport, Fit, NoCalls, Severity, analyze};

impl Fit {
    pub fn of(
        traces: &[Trace],
        profile: &Profile,
        options: &AnalysisOptions,
        sources: &Inspector,
    ) -> Result<Self, NoCalls> {
        let others = RULES.iter().filter(|rule| !depends_on_device(rule));
        let allowed: Vec<_> = others.chain(options.allowed.iter().copied()).collect();
        let options =
            AnalysisOptions { allowed: &allowed, profile: Some(profile), skips_calls: false };
        let report = analyze(traces, &options, sources, None)?;
        let (subjects, is_all_seen) =
            (report.subjects(), report.not_checked.iter().all(|gap| gap.rule.is_some()));
        let errors = report.findings.into_iter().filter(|found| found.severity == Severity::Error);
        let obstacle = errors.min_by_key(|found| found.sites.iter().map(|site| site.call).min());
        let rules: BTreeSet<_> = report.not_checked.iter().filter_map(|gap| gap.rule).collect();
        let not_checked = Vec::from_iter(rules);
        let memory = profile.info.global_memory();
        let (fits, verdict) = match &obstacle {
            Some(first) => (Some(false), format!("error[{}]: {}", first.rule, first.message)),
            None if memory.is_none() => (None, "not known: the profile lacks its memory".into()),
            None if !is_all_seen => (None, format!("not known; not checked: {subjects}")),
            None if report.complete => (Some(true), "fits".into()),
            None => (Some(true), format!("fits; not checked: {}", not_checked.join(", "))),
        };
        let (profile, device) = (profile.name.clone(), profile.info.name().to_owned());
        Ok(Self { profile, device, memory, fits, verdict, obstacle, not_checked })
    }
}

/// A line for each of a report's profiles, and one that sums it all up.
pub(crate) fn write_table(f: &mut fmt::Formatter<'_>, report: &AnalysisReport) -> fmt::Result {
    let AnalysisReport { profiles: all, summary, .. } = report;
    let width = all.iter().map(|fit| fit.profile.len()).max().unwrap_or(0);
    for Fit { profile, memory, verdict, .. } in all {
        let memory = memory.map_or("?".into(), |bytes| Size(bytes).to_string());
        writeln!(f, "{profile:width$}  {memory:>9}  {}", Printable(verdict))?;
    }
    let with = |fits| all.iter().filter(move |fit| fit.fits == fits);
    let (fitting, cards) = (with(Some(true)).count(), all.len());
    write!(f, "the run fits the stated limits of {fitting} of {cards} cards")?;
    if let partly @ 1.. = with(Some(true)).filter(|fit| !fit.not_checked.is_empty()).count() {
        write!(f, ", {partly} of them not checked in full")?;
    }
    if let unknown @ 1.. = with(None).count() {
        write!(f, "; for {unknown} that is not known")?;
    }
    writeln!(f, "; as recorded: {summary}")
}
