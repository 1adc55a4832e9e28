//! Confines the players, since a trace's kernels are a stranger's code.
//!
//! The supervisor decides on a [`Policy`] for each player. The player's process first runs
//! [`confine`], and only then becomes the program that loads the drivers.

mod environment;
mod installation;
mod policy;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io, process};

use cltape_process::child;
use cltape_settings as settings;
use cltape_system::{host_name, open_private};

use crate::job::{Halt, Job, Task};
use crate::{Outcome, sys};
pub use environment::Environment;
use installation::DriverFiles;
pub use policy::{Policy, Right};
pub use sys::check_confinement;

/// What a program prints where Landlock or the filter of system calls has stopped it.
const REFUSALS: [&str; 3] =
    ["Permission denied", "Operation not permitted", "Function not implemented"];

/// How to confine the players of one trace, and of those that are derived from it.
#[derive(Debug, Clone)]
pub struct Sandbox {
    /// The command that must call [`confine`] with the arguments that are added to it.
    pub command: Vec<OsString>,
    pub trace: PathBuf,
    /// Whether this user has recorded it on this machine.
    pub is_own: bool,
    /// Where drivers keep their kernels. Without one, they compile them in each pass.
    pub cache: Option<PathBuf>,
}

/// What all confined players on a machine have in common.
pub struct Confinement {
    sandbox: Sandbox,
    environment: Environment,
    policy: Policy,
}

impl Confinement {
    /// This process must have loaded the drivers.
    pub fn new(sandbox: &Sandbox, environment: &Environment) -> Self {
        let mut installation = DriverFiles::find(&sandbox.trace);
        environment.add_files_to(&mut installation);
        let confined = environment.confined(&installation);
        let mut policy = installation.policy;
        policy.grant(Right::Write, &sandbox.cache);
        policy.grant(Right::Write, environment.get(settings::EMULATE));
        // A right can be given only to a file that exists.
        let log = environment.log().filter(|log| open_private(log, true).is_ok());
        policy.grant(Right::Write, log);
        Self { sandbox: sandbox.clone(), environment: confined, policy }
    }

    /// The command that runs `player` for a job. It can replace none of the files that the
    /// supervisor reads, since it has no right to their folder.
    pub fn command(&self, player: &[OsString], job: &Job) -> io::Result<Command> {
        let folder = &job.folder;
        let (scratch, log) = (folder.scratch(), folder.log(job.process));
        fs::write(&log, "")?;
        let mut policy = self.policy.clone();
        policy.grant(Right::Read, player.first().into_iter().chain([&job.trace, &folder.0]));
        if let Task::Inspect { follow: Some(leader), .. } = &job.task {
            policy.grant(Right::Read, [&leader.0]);
        }
        policy.grant(Right::Change, [folder.shared_progress(), folder.store()]);
        policy.grant(Right::Write, [&scratch, &log]);
        fs::write(folder.policy(job.process), serde_json::to_vec(&policy)?)?;

        let cache = self.sandbox.cache.as_ref().unwrap_or(&scratch);
        let mut command = child::command(&self.sandbox.command)?;
        command.arg(folder.policy(job.process)).args(player);
        command.env_clear().envs(&self.environment.0).env("HOME", &scratch).env("TMPDIR", &scratch);
        command.env("XDG_CACHE_HOME", cache).env("CUDA_CACHE_PATH", cache.join("nvidia"));
        Ok(command)
    }
}

/// Confines this process by the policy in a file, and becomes `command`.
pub fn confine(policy: &Path, command: &[OsString]) -> io::Result<std::convert::Infallible> {
    let mut policy: Policy = serde_json::from_slice(&fs::read(policy)?)?;
    policy.grant(Right::Change, recording());
    Err(sys::run_confined(&policy, command))
}

/// The trace that this process is being recorded to, whose name may hold its id.
fn recording() -> Option<PathBuf> {
    let pattern = env::var_os(settings::OUTPUT).filter(|pattern| !pattern.is_empty())?;
    let path = settings::expand_output(pattern.as_ref(), &host_name(), process::id());
    open_private(&path, true).is_ok().then_some(path)
}

/// Says of a confined player's halt where the sandbox is its cause, or may be. `output` is what the
/// driver has printed.
pub fn explain(halt: &mut Halt, has_begun: bool, output: Option<&str>) {
    let refusal_in = |text: Option<&str>| {
        let is_refusal = |line: &&str| REFUSALS.iter().any(|words| line.contains(words));
        text?.lines().find(is_refusal).map(str::to_owned)
    };
    let refusal = refusal_in(halt.log.as_deref());
    let (outcome, cause) = match halt.outcome {
        // The supervisor has started the same drivers, unconfined.
        Outcome::Crashed if !has_begun => {
            (Outcome::Incomplete, "the drivers do not start in the sandbox".to_owned())
        }
        Outcome::Failed | Outcome::Incomplete if refusal.is_some() => {
            (Outcome::Incomplete, "the sandbox refused the compiler a file".to_owned())
        }
        // Drivers also complain of what they can do without.
        outcome => match refusal.or_else(|| refusal_in(output)) {
            Some(line) => (outcome, format!("the sandbox may be the cause of \"{}\"", line.trim())),
            None => return,
        },
    };
    halt.outcome = outcome;
    halt.reason += &format!("; {cause}, so give --no-sandbox if you trust the trace");
}
