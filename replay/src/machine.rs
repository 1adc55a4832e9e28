//! The devices here, and the children that play on them.

use std::cell::Cell;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::rc::Rc;

use tempfile::{NamedTempFile, TempPath};

use crate::job::{Folder, Job};
use crate::{Error, OpenCl, Options, sys};

/// The bytes that are shown of what a driver prints.
const KEPT: u64 = 2000;

pub struct Machine {
    pub opencl: OpenCl,
    launcher: Launcher,
    /// Starting the drivers can take longer than a whole trace, so the first player does it while
    /// this process does.
    standby: Cell<Option<Player>>,
}

struct Launcher {
    command: Vec<OsString>,
    /// As it was before the loader, some of which cut their variables up in place.
    environment: Vec<(OsString, OsString)>,
}

/// A running child. Dropping it ends the child.
pub struct Player {
    child: Child,
    /// What the driver prints.
    output: TempPath,
}

impl Machine {
    pub fn load(options: &Options) -> Result<Rc<Self>, Error> {
        let environment = env::vars_os().chain(options.environment.iter().cloned()).collect();
        let launcher = Launcher { command: options.player.clone(), environment };
        let standby = launcher.launch().ok().into();
        Ok(Rc::new(Self { opencl: OpenCl::load()?, launcher, standby }))
    }

    pub fn start(&self, job: &Job) -> io::Result<Player> {
        let mut player = self.standby.take().map_or_else(|| self.launcher.launch(), Ok)?;
        // A pipe takes a path without waiting for its reader, which a long job could have to.
        let orders = Folder(Path::new(&job.folder)).orders(job.process);
        fs::write(&orders, serde_json::to_vec(job)?)?;
        let path = serde_json::to_vec(orders.as_os_str())?;
        // If it has died already, the supervisor will say of what.
        player.child.stdin.take().map(|mut pipe| pipe.write_all(&path));
        Ok(player)
    }
}

impl Launcher {
    fn launch(&self) -> io::Result<Player> {
        let (program, arguments) = self.command.split_first().ok_or(io::ErrorKind::NotFound)?;
        // A kernel's `printf` is a stranger's text, and must not mix with cltape's results.
        let (stderr, output) = NamedTempFile::with_prefix("cltape-player-")?.into_parts();
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment.iter().cloned());
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(stderr);
        Ok(Player { child: sys::isolate(&mut command).spawn()?, output })
    }
}

impl Player {
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// The start of what it has printed, if anything, but for clang's counts of its warnings.
    pub fn first_words(&self) -> Option<String> {
        let (file, mut head) = (File::open(&self.output).ok()?, Vec::new());
        (&file).take(KEPT).read_to_end(&mut head).ok()?;
        let head = String::from_utf8_lossy(&head);
        let lines: Vec<_> = head.lines().filter(|line| !line.ends_with(" generated.")).collect();
        let rest = if file.metadata().ok()?.len() > KEPT { "…" } else { "" };
        Some(lines.join("\n").trim().to_owned())
            .filter(|text| !text.is_empty())
            .map(|text| text + rest)
    }

    /// The end of what it has printed, if anything.
    pub fn last_words(&self) -> Option<String> {
        let (mut file, mut tail) = (File::open(&self.output).ok()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(KEPT))).ok()?;
        file.take(KEPT).read_to_end(&mut tail).ok()?;
        Some(String::from_utf8_lossy(&tail).trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        sys::kill(&mut self.child);
    }
}
