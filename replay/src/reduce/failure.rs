//! What makes two runs fail in the same way.

use std::fmt;
use std::rc::Rc;

use cltape_format::CallId;
use cltape_format::api::{Action, Function, names};
use cltape_format::read::Trace;
use cltape_model::Command;
use cltape_model::text::Printable;
use itertools::Itertools;

use super::Result;
use super::runner::CandidateRunner;
use crate::Outcome;
use crate::call_site::examine;
use crate::run::Run;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunFailure {
    kind: FailureKind,
    culprit: Culprit,
    /// Whether a command is to blame. The host is in whatever call it has come to by then.
    pub is_of_command: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum FailureKind {
    /// A crash with its signal, an error with its code, or a wait that cannot end.
    Halt(Outcome, String),
    /// The run was still going at its time limit.
    Hang,
    /// A call that had failed does so again, with this status.
    Refusal(i32),
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Culprit {
    function: Function,
    kernel: Option<Rc<str>>,
}

/// A culprit, with its call in one trace.
type Suspect = (CallId, Culprit);

/// A call of a trace, and the commands that may be running while it is made, its own among them.
struct CallContext {
    call: Suspect,
    in_flight: Vec<Suspect>,
}

impl RunFailure {
    /// How a run has failed, if it has, and through which call.
    pub fn of(
        run: &Run,
        trace: &Trace,
        runner: &CandidateRunner,
    ) -> Result<Option<(Self, CallId)>> {
        let Some((kind, id)) = FailureKind::of(run) else { return Ok(None) };
        let Some(context) = CallContext::at(trace, id) else { return Ok(None) };
        let mut command = None;
        if !matches!(kind, FailureKind::Halt(Outcome::Failed, _)) {
            let is_waiting = context.call.1.waits();
            command = match &context.in_flight[..] {
                [] => None,
                [only] if is_waiting || *only == context.call => Some(only.clone()),
                _ => runner.in_any_run(|| kind.isolate(trace, runner))?,
            };
        }
        let is_of_command = command.is_some();
        let (id, culprit) = command.unwrap_or(context.call);
        Ok(Some((Self { kind, culprit, is_of_command }, id)))
    }

    /// The calls that have failed in a run as they had in the recording, the first of each kind.
    pub fn refusals(run: &Run, trace: &Trace) -> impl Iterator<Item = (Self, CallId)> {
        let again = run.retries.iter().filter(|retry| retry.replayed == retry.recorded);
        again.sorted_unstable_by_key(|retry| retry.call.1).filter_map(|retry| {
            let (_, culprit) = CallContext::at(trace, retry.call)?.call;
            let kind = FailureKind::Refusal(retry.replayed);
            Some((Self { kind, culprit, is_of_command: false }, retry.call))
        })
    }

    /// Runs a candidate, and returns the call through which it fails in this way, if it does.
    pub fn find_in(&self, trace: &Trace, runner: &CandidateRunner) -> Result<Option<CallId>> {
        let run = runner.run(trace, false)?;
        if let FailureKind::Refusal(_) = self.kind {
            let again = Self::refusals(&run, trace).find(|(failure, _)| failure == self);
            return Ok(again.map(|(_, id)| id));
        }
        let context = self.kind.context_in(&run, trace);
        let Some(CallContext { call, mut in_flight }) = context else { return Ok(None) };
        // Transfers hardly fail, so beside a kernel they need not be ruled out.
        in_flight.retain(|(_, other)| other.kernel.is_some() || self.culprit.kernel.is_none());
        let found = match &in_flight[..] {
            _ if !self.is_of_command => Some(call),
            [only] => Some(only.clone()),
            all if all.iter().any(|(_, other)| *other == self.culprit) => {
                self.kind.isolate(trace, runner)?
            }
            _ => None,
        };
        Ok(found.filter(|(_, culprit)| *culprit == self.culprit).map(|(id, _)| id))
    }

    pub fn is_hang(&self) -> bool {
        self.kind == FailureKind::Hang
    }
}

impl FailureKind {
    fn of(run: &Run) -> Option<(Self, CallId)> {
        let (halt, call) =
            run.halt.as_ref().filter(|(halt, _)| halt.outcome < Outcome::Mismatch)?;
        let is_hang = halt.outcome == Outcome::Timeout && run.is_overdue;
        let kind = if is_hang { Self::Hang } else { Self::Halt(halt.outcome, halt.reason.clone()) };
        Some((kind, *call))
    }

    /// Where a run has ended, if it has in this way.
    fn context_in(&self, run: &Run, trace: &Trace) -> Option<CallContext> {
        let (_, id) = Self::of(run).filter(|(kind, _)| kind == self)?;
        CallContext::at(trace, id)
    }

    /// The command that ends a run in this kind when each is waited for in turn.
    fn isolate(&self, trace: &Trace, runner: &CandidateRunner) -> Result<Option<Suspect>> {
        let call = self.context_in(&runner.run(trace, true)?, trace).map(|context| context.call);
        Ok(call.filter(|(_, at)| matches!(at.function.spec().action, Action::Enqueue(_))))
    }
}

impl Culprit {
    fn of(command: &Command) -> (CallId, Self) {
        let kernel = command.launches.first().map(|launch| Rc::clone(&launch.kernel.name));
        (command.call.id, Self { function: command.call.function, kernel })
    }

    fn waits(&self) -> bool {
        matches!(self.function.spec().action, Action::Wait | Action::Finish)
    }
}

impl CallContext {
    fn at(trace: &Trace, id: CallId) -> Option<Self> {
        examine(trace, id, |call, command, process| {
            let plain = (id, Culprit { function: call.function, kernel: None });
            let running = process.pending().filter(|(_, is_gated)| !is_gated);
            Self {
                call: command.map_or(plain, |command| Culprit::of(command)),
                in_flight: running.map(|(command, _)| Culprit::of(command)).collect(),
            }
        })
    }
}

impl fmt::Display for RunFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Culprit { function, kernel } = &self.culprit;
        let of_kernel = kernel.as_ref().map(|name| format!(" of kernel `{}`", Printable(name)));
        let place = format!("{function}{}", of_kernel.unwrap_or_default());
        match &self.kind {
            FailureKind::Halt(Outcome::Crashed, reason) => {
                write!(f, "a crash in {place}: {}", Printable(reason))
            }
            FailureKind::Halt(Outcome::Timeout, reason) => {
                write!(f, "a hang in {place}: {}", Printable(reason))
            }
            FailureKind::Halt(_, reason) => match reason.strip_prefix(function.name()) {
                Some(rest) => write!(f, "a failed {place}: it{}", Printable(rest)),
                None => write!(f, "a failed {place}: {}", Printable(reason)),
            },
            FailureKind::Hang => write!(f, "a hang in {place}"),
            FailureKind::Refusal(status) => {
                let status = names::status(*status);
                write!(f, "a failed {place}: it returns {status}, as when recorded")
            }
        }
    }
}
