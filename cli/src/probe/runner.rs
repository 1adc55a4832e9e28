//! Running a trial in a child process, which may crash or hang.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use cltape_model::profile::Refusal;

use super::order::{Failure, Order, Report, Trial};
use crate::sys::Supervisor;

/// The hidden command that calls [`super::perform`].
pub const COMMAND: &str = "try-device";

/// SIGHUP, SIGINT, SIGQUIT and SIGTERM: a person's doing, and no finding about the driver.
const INTERRUPTIONS: [i32; 4] = [1, 2, 3, 15];

#[derive(Debug)]
pub struct Runner {
    pub device: Option<String>,
    pub time_limit: Duration,
    pub environment: Vec<(OsString, OsString)>,
}

impl Runner {
    /// The report always has an outcome. An error means that no further trial should run.
    pub(super) fn run(&self, trial: Trial) -> anyhow::Result<Report> {
        let file = tempfile::NamedTempFile::new().context("cannot make a file for a trial")?;
        let order = serde_json::to_string(&Order { device: self.device.clone(), trial })?;
        let mut command = Command::new(env::current_exe()?);
        command.args([COMMAND, &order]).arg(file.path()).envs(self.environment.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let ending = Supervisor::new()?.spawn(command)?.wait(Some(self.time_limit))?;

        let end = ending.end;
        ensure!(!end.signal.is_some_and(|signal| INTERRUPTIONS.contains(&signal)), "interrupted");
        ensure!(!end.timed_out || ending.survivors == 0, "a trial is stuck in the driver");
        let mut report: Report =
            serde_json::from_slice(&fs::read(file.path())?).unwrap_or_default();
        let cut_short =
            if end.timed_out { Failure::TimedOut } else { Failure::End(end.to_string()) };
        if let Err(Failure::Setup(cause)) = report.outcome.get_or_insert(Err(cut_short)) {
            bail!("{cause}");
        }
        Ok(report)
    }
}

impl Report {
    pub fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.as_ref().err()
    }

    /// What stopped a trial with this many bytes, if anything did.
    pub fn refusal(&self, bytes: u64) -> Option<Refusal> {
        let (error, end) = match self.failure()? {
            Failure::Status(status) => (Some(*status), None),
            Failure::End(end) | Failure::Setup(end) => (None, Some(end.clone())),
            Failure::TimedOut => (None, Some("ran out of time".to_owned())),
        };
        Some(Refusal { bytes, function: self.function.clone(), error, end })
    }
}
