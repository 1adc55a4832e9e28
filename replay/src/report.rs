//! What a replay found.

use std::fmt;

use cltape_format::CallId;
use cltape_format::read::{EventKind, Trace};
use cltape_model::text::{Count, Grouped, Printable};
use cltape_model::{Effect, Model};
use serde::{Deserialize, Serialize};

use crate::Placed;
use crate::job::Halt;
use crate::judge::Verdict;
use crate::supervisor::Run;
use crate::survey::Survey;

/// The gravest comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Crashed,
    Timeout,
    Failed,
    Mismatch,
    Incomplete,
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
    pub problem: Option<Problem>,
    pub recorded_failures: RecordedFailures,
    pub devices: Vec<Placed>,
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
    /// The kernel of that call, or the oldest that may have been running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

/// How one read-back differs from the recording.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Difference {
    /// The read-back's size.
    pub size: u64,
    /// How many of its bytes differ.
    pub bytes: u64,
    /// The first of them, and its two values.
    pub offset: u64,
    pub recorded: u8,
    pub replayed: u8,
    /// Whether the replay also differs from itself, from run to run.
    pub unstable: bool,
}

impl Report {
    pub(crate) fn new(
        trace: &Trace,
        survey: &Survey,
        devices: Vec<Placed>,
        run: Run,
        verdict: Verdict,
        mut notes: Vec<String>,
    ) -> Self {
        let mut checks = verdict.checks;
        let compared = checks.exact + checks.close + checks.different;
        checks.skipped = survey.read_backs.saturating_sub(compared);
        let mismatch = verdict.first.map(|(call, difference)| {
            (Halt::new(Outcome::Mismatch, difference.to_string()), call, Some(difference))
        });
        let halt = run.halt.map(|(halt, call)| (halt, call, None));
        let flaw =
            trace.flaws().first().map(|f| (Halt::incomplete(f.to_string()), CallId(0, 0), None));
        let gravest =
            [halt, mismatch, flaw].into_iter().flatten().min_by_key(|(halt, ..)| halt.outcome);
        notes.extend(run.notes);
        if verdict.unwritten > 0 {
            let read_backs = Count(verdict.unwritten, "read-back");
            notes.push(format!(
                "{read_backs} differed only in bytes that the replayed program never wrote"
            ));
        }
        Self {
            outcome: gravest.as_ref().map_or(Outcome::Match, |(halt, ..)| halt.outcome),
            calls: run.calls,
            launches: run.launches,
            checks,
            problem: gravest.map(|(halt, call, difference)| {
                let is_driver_death = matches!(halt.outcome, Outcome::Crashed | Outcome::Timeout);
                let place = locate(trace, call, is_driver_death);
                Problem { message: halt.reason, log: halt.log, difference, ..place }
            }),
            recorded_failures: run.recorded_failures,
            devices,
            adaptations: run.adaptations,
            notes,
        }
    }
}

/// Finds a call's number, its function and its kernel. A driver can die in one call of a launch
/// that was enqueued earlier, which `or_pending` asks for.
fn locate(trace: &Trace, id: CallId, or_pending: bool) -> Problem {
    let (mut model, mut effects) = (Model::default(), Vec::new());
    for event in trace.events() {
        model.apply(&event, &mut effects);
        let EventKind::Enter(call) = &event.kind else { continue };
        if call.id != id {
            continue;
        }
        let own = effects.iter().filter_map(|effect| match effect {
            Effect::Submitted(command) => Some(command),
            _ => None,
        });
        let process = model.process(event.process).filter(|_| or_pending);
        let pending = process.into_iter().flat_map(|process| process.pending());
        let mut commands = own.chain(pending.map(|(command, _)| command));
        let kernel =
            commands.find_map(|command| Some(command.launches.first()?.kernel.name.to_string()));
        return Problem {
            call: call.number,
            function: call.function.to_string(),
            kernel,
            ..Problem::default()
        };
    }
    Problem::default()
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, bytes, offset, recorded, replayed, unstable } = *self;
        if bytes == 0 {
            return f.write_str("a read-back differs from the recording, whose bytes are missing");
        }
        write!(
            f,
            "{} of {} read back differ, the first at offset ",
            Grouped(bytes),
            Count(size, "byte")
        )?;
        write!(f, "{offset}: recorded {recorded:#04x}, replayed {replayed:#04x}")?;
        f.write_str(if unstable { "; unstable: it changes from run to run here too" } else { "" })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.problem {
            None if self.checks.exact + self.checks.close == 0 => {
                writeln!(f, "match: every call was replayed, but nothing could be compared")?;
            }
            None => writeln!(f, "match: every call was replayed, and nothing differs")?,
            Some(problem) => write!(f, "{}: {problem}", self.outcome)?,
        }
        for Placed { recorded, recorded_name, device, name, platform, substituted } in &self.devices
        {
            let mut line = format!("{device} {name} ({platform})");
            if *substituted {
                line += &format!(
                    ", chosen because recorded device {recorded}, {recorded_name}, is not here"
                );
            } else if name != recorded_name || self.devices.len() > 1 {
                line += &format!(", for recorded device {recorded}, {recorded_name}");
            }
            writeln!(f, "  device:     {}", Printable(&line))?;
        }
        writeln!(
            f,
            "  replayed:   {}, {}",
            Count(self.calls, "call"),
            Count(self.launches, "launch")
        )?;
        let Checks { exact, close, different, skipped } = self.checks;
        let counts = [exact, close, different, skipped].map(Grouped);
        let [exact, close, different, skipped] = counts;
        writeln!(
            f,
            "  read-backs: {exact} exact, {close} close, {different} different, {skipped} skipped"
        )?;
        let RecordedFailures { reproduced, gone } = self.recorded_failures;
        if reproduced + gone > 0 {
            writeln!(f, "  calls that had failed: {reproduced} reproduced, {gone} gone")?;
        }
        for adaptation in &self.adaptations {
            writeln!(f, "  adapted: {}", Printable(adaptation))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  note: {}", Printable(note)))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", Printable(&self.message))?;
        if self.call != 0 {
            let kernel = self.kernel.as_ref().map(|name| format!(", kernel `{}`", Printable(name)));
            writeln!(
                f,
                "  at:         call {}, {}{}",
                self.call,
                self.function,
                kernel.unwrap_or_default()
            )?;
        }
        let log = self.log.iter().flat_map(|log| log.lines());
        log.into_iter()
            .try_for_each(|line| writeln!(f, "  | {}", Printable(&line.replace('\t', "    "))))
    }
}
