//! What the rules on a launch's limits have in common: repeats, blame and severity.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::Outcome;
use cltape_model::{Command, Device, Effect, Launch};
use opencl_sys as cl;

use super::{Check, Rule};
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Site};

/// A limit that each launch is held to.
pub(super) trait LaunchLimit: Default {
    const RULE: &'static Rule;
    /// The errors by which drivers refuse a launch that breaks it.
    const REFUSALS: &'static [i32] = &[cl::CL_OUT_OF_RESOURCES];

    /// How the launch breaks the limit, if it does.
    fn excess(&mut self, attempt: &Attempt) -> Option<Excess>;

    /// Says what could not be judged.
    fn report_gaps(self, _report: &mut AnalysisReport) {}
}

pub(super) struct Attempt<'a> {
    pub step: &'a TraceStep<'a>,
    pub launch: &'a Launch,
    pub device: &'a Device,
    /// Whether this very device answered with one of the [`LaunchLimit::REFUSALS`].
    pub is_refused: bool,
}

pub(super) struct Excess {
    /// Which of the rule's limits it is.
    pub kind: &'static str,
    pub amount: u64,
    /// A warning without calls. Only the largest excess of each kernel is asked for it.
    pub describe: Box<dyn FnOnce() -> Finding>,
}

#[derive(Default)]
pub(super) struct Breaches<L> {
    limit: L,
    /// By device, kernel and kind.
    found: BTreeMap<(String, Rc<str>, &'static str), Breach>,
}

struct Breach {
    excess: Excess,
    outcome: LaunchOutcome,
    site: Site,
    device: Rc<Device>,
    count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LaunchOutcome {
    Passed,
    /// It was refused, and the program went on to launch the kernel within the limit.
    Recovered,
    /// The device is a profile.
    Untried,
    Refused,
    /// The process died before it saw the launch end.
    Fatal,
}

impl<L: LaunchLimit> Check for Breaches<L> {
    fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            if let Effect::Submitted(command) = effect {
                self.judge(step, command, false);
            }
        }
        if !self.found.is_empty() && step.ended().is_some_and(|end| end.is_crash()) {
            step.process.pending().for_each(|(command, _)| self.judge(step, command, true));
        }
    }

    fn conclude(self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        let findings =
            self.found.into_iter().map(|((_, kernel, _), breach)| breach.finding(&kernel));
        report.findings.extend(findings);
        self.limit.report_gaps(report);
    }
}

impl<L: LaunchLimit> Breaches<L> {
    fn judge(&mut self, step: &TraceStep, command: &Command, has_crashed: bool) {
        for launch in &command.launches {
            let Some(device) = step.device_of(command) else { return };
            let error = command.call.error();
            let is_refusal = error.is_some_and(|code| L::REFUSALS.contains(&code));
            let is_refused = is_refusal && !device.is_profile();
            if error.is_some() && !is_refusal {
                return;
            }
            let attempt = Attempt { step, launch, device, is_refused };
            let Some(excess) = self.limit.excess(&attempt) else {
                if !self.found.is_empty() && error.is_none() && !has_crashed {
                    self.recover(device, &launch.kernel.name);
                }
                continue;
            };
            if is_refusal {
                step.claim(L::RULE);
            }
            let outcome = match command.call.outcome {
                _ if device.is_profile() => LaunchOutcome::Untried,
                _ if is_refused => LaunchOutcome::Refused,
                Outcome::Unfinished => LaunchOutcome::Fatal,
                _ if has_crashed => LaunchOutcome::Fatal,
                _ => LaunchOutcome::Passed,
            };
            let key = (device.identity.clone(), Rc::clone(&launch.kernel.name), excess.kind);
            let (site, device) = (step.site(&command.call), Rc::clone(device));
            let mut breach = Breach { excess, outcome, site, device, count: (!has_crashed).into() };
            if let Some(earlier) = self.found.remove(&key) {
                let count = earlier.count + breach.count;
                let is_graver =
                    (outcome, breach.excess.amount) > (earlier.outcome, earlier.excess.amount);
                breach = Breach { count, ..if is_graver { breach } else { earlier } };
            }
            self.found.insert(key, breach);
        }
    }

    /// Tuners find a limit by breaking it.
    fn recover(&mut self, device: &Device, kernel: &Rc<str>) {
        let from = (device.identity.clone(), Rc::clone(kernel), "");
        let own = self.found.range_mut(from..);
        let own = own.take_while(|((of, name, _), _)| *of == device.identity && name == kernel);
        for (_, breach) in own.filter(|(_, breach)| breach.outcome == LaunchOutcome::Refused) {
            breach.outcome = LaunchOutcome::Recovered;
        }
    }
}

impl Breach {
    fn finding(self, kernel: &str) -> Finding {
        let mut finding = (self.excess.describe)();
        finding.count = self.count;
        finding.kernel = Some(kernel.to_owned());
        finding.cite(self.site, "launches it");
        if self.outcome > LaunchOutcome::Recovered {
            finding.severity = Severity::Error;
        }
        let (device, driver) = (&self.device, &self.device.driver.name);
        let on_device = |outcome: &str| format!("on {device}, {driver} {outcome}");
        finding.note(match self.outcome {
            LaunchOutcome::Passed => on_device("let it pass, which another need not"),
            LaunchOutcome::Recovered => on_device("refused it, and a smaller one ran"),
            LaunchOutcome::Refused => on_device("refused the launch"),
            LaunchOutcome::Fatal => {
                format!("on {device}, the process died before the launch had ended")
            }
            LaunchOutcome::Untried => format!("the limit is that of {device}"),
        });
        finding
    }
}
