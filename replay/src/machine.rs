//! The devices here, and the children that play on them.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cltape_format::facts::End;
use cltape_format::limits;
use cltape_process::child::{self, Child};
use tempfile::{NamedTempFile, TempPath};

use crate::job::Job;
use crate::placement::Placement;
use crate::sandbox::{Confinement, Environment, check_confinement};
use crate::{Error, OpenCl, Options};

/// The bytes that are shown of what a driver prints before it dies.
const KEPT: u64 = 2000;

pub struct Machine {
    pub opencl: OpenCl,
    player: Vec<OsString>,
    /// As it was before the loader, some of which cut their variables up in place.
    environment: Environment,
    guard: Guard,
}

/// What stands between a trace's code and the user.
enum Guard {
    Confined(Confinement),
    /// The system cannot confine, for this reason, so a stranger's kernels stay off the CPU.
    NoCpu(String),
    /// The user trusts the trace, or has recorded it.
    Nothing,
}

/// A running child. Dropping it ends the child.
pub struct PlayerProcess {
    child: Child,
    /// What the driver prints.
    pub output: TempPath,
    /// What its kernels print.
    printed: File,
    /// When it was first seen in the wait from which the recording never returned.
    pub last_wait_since: Option<Instant>,
}

impl Machine {
    pub fn load(options: &Options) -> Result<Rc<Self>, Error> {
        let environment =
            Environment(env::vars_os().chain(options.environment.iter().cloned()).collect());
        let opencl = OpenCl::load()?;
        let guard = match options.sandbox.as_ref().map(|sandbox| (sandbox, check_confinement())) {
            Some((sandbox, Ok(()))) => Guard::Confined(Confinement::new(sandbox, &environment)),
            Some((sandbox, Err(reason))) if !sandbox.is_own => Guard::NoCpu(reason),
            _ => Guard::Nothing,
        };
        Ok(Rc::new(Self { opencl, player: options.player.clone(), environment, guard }))
    }

    pub fn is_confined(&self) -> bool {
        matches!(self.guard, Guard::Confined(_))
    }

    /// Refuses to run a stranger's code on the CPU unconfined.
    pub fn admit(&self, mut placement: Placement) -> Result<Placement, Error> {
        if let Guard::NoCpu(reason) = &self.guard {
            placement.avoid_cpus(self.opencl.devices()).map_err(|device| Error::Unconfined {
                reason: reason.clone(),
                device: device.describe(),
            })?;
        }
        Ok(placement)
    }

    pub fn start(&self, job: &Job) -> io::Result<PlayerProcess> {
        fs::create_dir_all(job.folder.scratch())?;
        // What drivers print is a stranger's text, and must not mix with cltape's results.
        let path = job.folder.printed(job.process);
        let stdout = File::options().create(true).append(true).open(&path)?;
        let printed = File::options().write(true).open(path)?;
        let (stderr, output) = NamedTempFile::with_prefix("cltape-player-")?.into_parts();
        let mut command = self.command(job)?;
        let child = Child::start(command.stdout(stdout).stderr(stderr), job)?;
        Ok(PlayerProcess { child, output, printed, last_wait_since: None })
    }

    fn command(&self, job: &Job) -> io::Result<Command> {
        if let Guard::Confined(confinement) = &self.guard {
            return confinement.command(&self.player, job);
        }
        let mut command = child::command(&self.player)?;
        command.env_clear().envs(&self.environment.0);
        Ok(command)
    }
}

impl PlayerProcess {
    pub fn try_wait(&mut self) -> io::Result<Option<End>> {
        // A kernel that prints without end must not fill the disk.
        let enough = limits::PRINTED as u64 + 1;
        if self.printed.metadata()?.len() > enough {
            self.printed.set_len(enough)?;
        }
        self.child.wait(Duration::ZERO)
    }

    /// The end of what it has printed, if anything.
    pub fn last_words(&self) -> Option<String> {
        let (mut file, mut tail) = (File::open(&self.output).ok()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(KEPT))).ok()?;
        file.take(KEPT).read_to_end(&mut tail).ok()?;
        Some(String::from_utf8_lossy(&tail).trim().to_owned()).filter(|text| !text.is_empty())
    }
}
