//! What a replay found.

use std::fmt;

use cltape_format::CallId;
use cltape_format::api::Action;
use cltape_format::read::Trace;
use cltape_model::text::{Count, Grouped, Printable};
use cltape_model::{InFlight, Launched};
use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::call_site::examine;
use crate::judge::{Cause, Discrepancy};
use crate::printed::{Agreement, Printed};
use crate::run::Run;
use crate::timing::Table;
use crate::{Difference, KernelTiming, Obstacle, Placed, Tuning};

/// The gravest comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Crashed,
    Timeout,
    Failed,
    Mismatch,
    Incomplete,
    /// Results differ or are missing, and nothing shows what is to blame.
    Inconclusive,
    Match,
}

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub outcome: Outcome,
    /// The calls that were played.
    pub calls: u64,
    pub launches: u64,
    pub checks: Checks,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub printed: Option<Printed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// The read-back with the worst difference that the tolerance let pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_tolerance: Option<Difference>,
    pub recorded_failures: RecordedFailures,
    pub devices: Vec<Placed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Vec<KernelTiming>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    #[serde(flatten)]
    pub remarks: Remarks,
    /// What the driver printed on stderr, as Oclgrind does its findings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_output: Option<String>,
    /// The skipped read-backs that were compared, but for bytes that were never written.
    #[serde(skip)]
    pub(crate) unwritten: u64,
    /// The first read-back that differs, even where something graver is the problem.
    #[serde(skip)]
    pub(crate) mismatch: Option<Problem>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Remarks {
    /// What the first line says beside the outcome.
    pub caveats: Vec<String>,
    pub obstacles: Vec<Obstacle>,
    pub adaptations: Vec<String>,
    pub notes: Vec<String>,
}

/// Counts of read-backs.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Checks {
    pub exact: u64,
    pub close: u64,
    pub different: u64,
    pub skipped: u64,
}

/// The calls that had failed when they were recorded.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct RecordedFailures {
    pub reproduced: u64,
    pub gone: u64,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Problem {
    /// The call's number; 0 where the problem is with no call.
    pub call: u64,
    pub function: String,
    /// The kernel of that call, the last to write what differs, or the only one in flight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The number of the launch that the call makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_number: Option<u64>,
    /// The kernels that may have been running when the driver crashed or hung.
    #[serde(skip_serializing_if = "InFlight::is_empty")]
    pub in_flight: InFlight,
    pub message: String,
    /// What may explain the difference, other than a fault of a device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launched>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

impl Outcome {
    /// The gravest of these and of the trace's own flaws.
    pub(crate) fn gravest(
        trace: &Trace,
        found: impl Iterator<Item = (Self, Problem)>,
    ) -> (Self, Option<Problem>) {
        let flaws = trace.flaws().into_iter().map(|flaw| {
            (Self::Incomplete, Problem { message: flaw.to_string(), ..Problem::default() })
        });
        let gravest = found.chain(flaws).min_by_key(|(outcome, _)| *outcome);
        gravest.map_or((Self::Match, None), |(outcome, problem)| (outcome, Some(problem)))
    }
}

impl Remarks {
    pub(crate) fn first_line(&self, outcome: Outcome, headline: &str) -> String {
        let mut clauses = [headline].into_iter().chain(self.caveats.iter().map(String::as_str));
        format!("{outcome}: {}", Printable(&clauses.join("; ")))
    }

    pub(crate) fn add(&mut self, run: &Run) {
        self.adaptations =
            self.adaptations.iter().chain(&run.adaptations).unique().cloned().collect();
        self.notes = self.notes.iter().chain(&run.notes).unique().cloned().collect();
    }
}

impl Problem {
    /// Finds a call's number, its function and its kernel. A driver can die in one call of a launch
    /// that was enqueued earlier, which `or_pending` asks for.
    pub(crate) fn at(trace: &Trace, id: CallId, or_pending: bool) -> Self {
        let found = examine(trace, id, |call, command, process| {
            let own = command.and_then(|command| command.launches.first());
            let waits =
                call.args().is_blocking() || matches!(call.action(), Action::Wait | Action::Finish);
            let in_flight = match process.in_flight() {
                _ if !or_pending => InFlight::default(),
                none if none.is_empty() && waits => process.held_back(),
                running => running,
            };
            let own_kernel = own.map(|launch| &*launch.kernel.name);
            let kernel = if in_flight.is_empty() { own_kernel } else { in_flight.only() };
            Self {
                call: call.number,
                function: call.function.to_string(),
                kernel: kernel.map(String::from),
                launch_number: own.map(|launch| launch.number),
                in_flight,
                ..Self::default()
            }
        });
        found.unwrap_or_default()
    }

    pub(crate) fn with(self, finding: &Discrepancy) -> Self {
        let difference = finding.difference.clone();
        Self {
            kernel: difference.as_ref().and_then(|found| found.kernel.clone()).or(self.kernel),
            message: finding.message(),
            cause: finding.cause.as_ref().map(Cause::name),
            difference,
            ..self
        }
    }

    /// The lines under its message, with the expected and the actual version of what differs called
    /// by these names.
    pub fn details(&self, versions: [&str; 2]) -> String {
        let mut lines = Vec::new();
        let writer = self.difference.as_ref().and_then(|it| it.launch.zip(it.launch_number));
        let writer = writer.filter(|&(call, _)| call != self.call);
        let kernel = self.kernel.as_ref().map(|name| format!("kernel `{}`", Printable(name)));
        if self.call != 0 {
            let launch = self.launch_number.map(|number| format!("launch {number}"));
            let call = Some(format!("call {}, {}", self.call, self.function));
            let parts = [launch, call, kernel.clone().filter(|_| writer.is_none())];
            lines.push(format!("  at:         {}", parts.iter().flatten().join(", ")));
        }
        if let Some(oldest) = self.in_flight.kernels().first().map(|it| it.first_launch)
            && (self.in_flight.kernels().len() > 1 || self.launch_number != Some(oldest))
        {
            let kernels = self.in_flight.to_string();
            lines.push(format!("  in flight:  {}, from launch {oldest} on", Printable(&kernels)));
        }
        if let Some(((call, launch), kernel)) = writer.zip(kernel) {
            lines.push(format!("  written by: launch {launch}, call {call}, {kernel}"));
        }
        if let Some(launch) = &self.launch {
            lines.push(format!("  launch:     {}", Printable(&launch.to_string())));
        }
        lines.extend(self.difference.iter().flat_map(|difference| difference.samples(versions)));
        lines.extend(self.log.iter().flat_map(|log| quoted(log)));
        lines.into_iter().map(|line| line + "\n").collect()
    }
}

fn quoted(log: &str) -> impl Iterator<Item = String> {
    log.lines().map(|line| format!("  | {}", Printable(&line.replace('\t', "    "))))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printed = self.printed.as_ref().map(|printed| printed.agreement);
        let printed = printed.filter(|&agreement| agreement != Agreement::NotCompared);
        let headline = match &self.problem {
            Some(problem) => &problem.message,
            None if self.checks.exact + self.checks.close + self.unwritten == 0
                && printed.is_none() =>
            {
                "every call was replayed, but nothing could be compared"
            }
            None if self.within_tolerance.is_some() => {
                "every call was replayed, and nothing differs beyond rounding"
            }
            None if self.checks.close + self.unwritten > 0
                || printed.is_some_and(|it| it != Agreement::Exact) =>
            {
                "every call was replayed, and the results agree"
            }
            None => "every call was replayed, and nothing differs",
        };
        writeln!(f, "{}", self.remarks.first_line(self.outcome, headline))?;
        if let Some(problem) = &self.problem {
            write!(f, "{}", problem.details(["recorded", "replayed"]))?;
        }
        for placed in &self.devices {
            let Placed { recorded, recorded_name, device, name, platform, .. } = placed;
            let mut line = format!("{device} {name} ({platform})");
            let original = format!("recorded device {recorded}, {recorded_name}");
            if placed.substituted {
                line += &format!(", chosen because {original}, is not here");
            } else if name != recorded_name || self.devices.len() > 1 {
                line += &format!(", for {original}");
            }
            writeln!(f, "  device:     {}", Printable(&line))?;
        }
        let (calls, launches) = (Count(self.calls, "call"), Count(self.launches, "launch"));
        writeln!(f, "  replayed:   {calls}, {launches}")?;
        let Checks { exact, close, different, skipped } = self.checks;
        let [exact, close, different, skipped] = [exact, close, different, skipped].map(Grouped);
        writeln!(
            f,
            "  read-backs: {exact} exact, {close} close, {different} different, {skipped} skipped"
        )?;
        self.printed.iter().try_for_each(|printed| write!(f, "{printed}"))?;
        let RecordedFailures { reproduced, gone } = self.recorded_failures;
        if reproduced + gone > 0 {
            writeln!(f, "  calls that had failed: {reproduced} reproduced, {gone} gone")?;
        }
        match (&self.tuning, &self.timing) {
            (Some(tuning), _) => write!(f, "{tuning}")?,
            (None, Some(timing)) => write!(f, "{}", Table(timing))?,
            (None, None) => {}
        }
        write!(f, "{}", self.remarks)?;
        write_output(f, "the driver", self.driver_output.as_deref())
    }
}

pub(crate) fn write_output(
    f: &mut fmt::Formatter<'_>,
    driver: &str,
    output: Option<&str>,
) -> fmt::Result {
    let Some(output) = output else { return Ok(()) };
    writeln!(f, "  {driver} printed:")?;
    quoted(output).try_for_each(|line| writeln!(f, "{line}"))
}

/// The obstacles are left out: they were told before the replay.
impl fmt::Display for Remarks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for adaptation in &self.adaptations {
            writeln!(f, "  adapted: {}", Printable(adaptation))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  note: {}", Printable(note)))
    }
}
