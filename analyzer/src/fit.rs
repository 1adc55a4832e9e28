//! Which of many profiles a run fits, and the first obstacle on each of the others.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use cltape_model::profile::Profile;
use cltape_model::text::{Printable, Size};
use itertools::Itertools;

use crate::rules::unsupported_feature;
use crate::{AnalysisReport, Finding, Fit, Severity};

impl Fit {
    /// Sums up a report against the profile.
    pub(crate) fn of(profile: &Profile, mut report: AnalysisReport) -> Self {
        let mut findings = std::mem::take(&mut report.findings);
        findings.retain(|finding| finding.severity > Severity::Note);
        findings.sort_by_key(|it| (Reverse(it.severity), it.sites.iter().map(|at| at.call).min()));
        let is_warning = |finding: &&Finding| finding.severity == Severity::Warning;
        let warnings: Vec<_> =
            findings.iter().filter(is_warning).map(|it| it.rule).unique().collect();
        let obstacle = findings.into_iter().next();

        let rules: BTreeSet<_> = report.not_checked.iter().filter_map(|gap| gap.rule).collect();
        let not_checked = Vec::from_iter(rules);
        let gap_of = |rule| report.not_checked.iter().find(|gap| gap.rule == rule);
        let memory = profile.info.global_memory();
        let (fits, verdict) = match (&obstacle, gap_of(Some(unsupported_feature::RULE.name))) {
            (Some(Finding { severity, rule, message, .. }), _) => {
                let others = warnings.iter().filter(|&other| other != rule);
                let others: String = others.map(|rule| format!("; warning[{rule}]")).collect();
                let fits = (*severity == Severity::Error).then_some(false);
                (fits, format!("{severity}[{rule}]: {message}{others}"))
            }
            _ if memory.is_none() => (None, "not known: the profile lacks its memory".into()),
            _ if gap_of(None).is_some() => {
                (None, format!("not known; not checked: {}", report.subjects()))
            }
            (_, Some(gap)) => (None, format!("not known: {}", gap.message)),
            _ if report.complete => (Some(true), "fits".into()),
            _ => (Some(true), format!("fits; not checked: {}", not_checked.join(", "))),
        };
        let (profile, device) = (profile.name.clone(), profile.info.name().to_owned());
        Self { profile, device, memory, fits, verdict, obstacle, warnings, not_checked }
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
    write!(f, "the run fits the stated limits and features of {fitting} of {cards} cards")?;
    if let partly @ 1.. = with(Some(true)).filter(|fit| !fit.not_checked.is_empty()).count() {
        write!(f, ", {partly} of them not checked in full")?;
    }
    if let warned @ 1.. = with(None).filter(|fit| fit.obstacle.is_some()).count() {
        write!(f, "; for {warned} there are warnings")?;
    }
    if let unknown @ 1.. = with(None).filter(|fit| fit.obstacle.is_none()).count() {
        write!(f, "; for {unknown} that is not known")?;
    }
    writeln!(f, "; as recorded: {summary}")
}
