//! Which of many profiles a run fits, and the first obstacle on each of the others.

use std::fmt;

use cltape_format::read::Trace;
use cltape_model::profile::Profile;
use cltape_model::text::{Printable, Size};
use serde::Serialize;

use crate::{Finding, NoCalls, Options, RULES, Severity, Sources, analyze, rules};

#[derive(Debug, Serialize)]
pub struct Fit {
    pub profile: String,
    pub device: String,
    /// In bytes.
    pub memory: Option<u64>,
    /// Whether no limit that the profile states is broken; `None` where its memory is not one.
    pub fits: Option<bool>,
    /// The error that the program would meet first.
    pub obstacle: Option<Finding>,
    /// The rules that could not be applied in full.
    pub not_checked: Vec<&'static str>,
}

impl Fit {
    pub fn of(
        traces: &[Trace],
        profile: &Profile,
        options: &Options,
        sources: &Sources,
    ) -> Result<Self, NoCalls> {
        let others = RULES.iter().filter(|rule| !rules::depends_on_device(rule));
        let allowed: Vec<_> = others.chain(options.allowed.iter().copied()).collect();
        let options = Options { allowed: &allowed, profile: Some(profile) };
        let report = analyze(traces, &options, sources, None)?;
        let errors = report.findings.into_iter().filter(|found| found.severity == Severity::Error);
        let obstacle = errors.min_by_key(|found| found.sites.iter().map(|site| site.call).min());
        let mut not_checked: Vec<_> =
            report.not_checked.iter().filter_map(|gap| gap.rule).collect();
        not_checked.sort_unstable();
        not_checked.dedup();
        let memory = profile.info.global_memory();
        Ok(Self {
            profile: profile.name.clone(),
            device: profile.info.name().to_owned(),
            memory,
            fits: if obstacle.is_some() { Some(false) } else { memory.map(|_| true) },
            obstacle,
            not_checked,
        })
    }
}

/// Displays a line for each profile.
pub(crate) struct Table<'a>(pub &'a [Fit]);

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|fit| fit.profile.len()).max().unwrap_or(0);
        for Fit { profile, memory, fits, obstacle, not_checked, .. } in self.0 {
            let memory = memory.map_or("?".into(), |bytes| Size(bytes).to_string());
            write!(f, "{profile:width$}  {memory:>9}  ")?;
            match obstacle {
                Some(Finding { rule, message, .. }) => {
                    writeln!(f, "error[{rule}]: {}", Printable(message))?;
                }
                None if fits.is_none() => writeln!(f, "not known: the profile lacks its memory")?,
                None if not_checked.is_empty() => writeln!(f, "fits")?,
                None => writeln!(f, "fits; not checked: {}", not_checked.join(", "))?,
            }
        }
        let fitting = self.0.iter().filter(|fit| fit.fits == Some(true)).count();
        writeln!(f, "the run fits the stated limits of {fitting} of {} cards", self.0.len())
    }
}
