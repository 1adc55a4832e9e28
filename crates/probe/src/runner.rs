//! Running a trial in a child process, which may crash or hang.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use cltape_model::profile::FailedTrial;
use cltape_process::child::{self, Child};

use crate::messages::{Trial, TrialFailure, TrialJob, TrialReport};

/// The hidden command that calls [`crate::perform`].
pub const COMMAND: &str = "try-device";

/// SIGHUP, SIGINT, SIGQUIT and SIGTERM: a person's doing, and no finding about the driver.
const INTERRUPTIONS: [i32; 4] = [1, 2, 3, 15];

#[derive(Debug)]
pub struct TrialRunner {
    pub device: Option<String>,
    pub time_limit: Duration,
    pub environment: Vec<(OsString, OsString)>,
}

impl TrialRunner {
    /// The report always has an outcome. An error means that no further trial should run.
    pub(crate) fn run(&self, trial: Trial) -> anyhow::Result<TrialReport> {
        let mut command = child::command(&child::own_command(COMMAND)?)?;
        command.envs(self.environment.iter().cloned());
        let job = TrialJob { device: self.device.clone(), trial };
        let (end, report) =
            Child::run(&mut command, &job, self.time_limit).context("cannot finish a trial")?;
        ensure!(!end.signal.is_some_and(|signal| INTERRUPTIONS.contains(&signal)), "interrupted");
        let mut report: TrialReport = report.unwrap_or_default();
        let cut_short =
            if end.timed_out { TrialFailure::TimedOut } else { TrialFailure::End(end.to_string()) };
        if let Err(TrialFailure::Setup(cause)) = report.outcome.get_or_insert(Err(cut_short)) {
            bail!("{cause}");
        }
        Ok(report)
    }
}

impl TrialReport {
    pub fn failure(&self) -> Option<&TrialFailure> {
        self.outcome.as_ref()?.as_ref().err()
    }

    /// What stopped a trial with this many bytes, if anything did.
    pub fn refusal(&self, bytes: u64) -> Option<FailedTrial> {
        let (error, end) = match self.failure()? {
            TrialFailure::Status(status) => (Some(*status), None),
            TrialFailure::End(end) | TrialFailure::Setup(end) => (None, Some(end.clone())),
            TrialFailure::TimedOut => (None, Some("ran out of time".to_owned())),
        };
        Some(FailedTrial { bytes, function: self.function.clone(), error, end })
    }
}
