//! Running cltape as its own child, for work that may crash or hang.
//!
//! Drivers print to stdout as they please. So the job and the replies go through stdin, which is a
//! file without a name: the parent writes the job, and the child adds replies, all as MessagePack.
//! A file, unlike a pipe, blocks neither side when the other does not read.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, iter};

use cltape_format::facts::End;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How long a killed process may take to die. One that is stuck in a driver never does.
pub const DYING: Duration = Duration::from_secs(10);

const POLL: Duration = Duration::from_millis(1);

/// The command line that runs one of this program's hidden commands.
pub fn own_command(name: &str) -> io::Result<Vec<OsString>> {
    let missing = |error| io::Error::other(format!("cannot find cltape's own file: {error}"));
    Ok(vec![env::current_exe().map_err(missing)?.into(), name.into()])
}

/// Prepares a command line. What it prints is dropped, unless the caller redirects it.
pub fn command(line: &[OsString]) -> io::Result<Command> {
    let (program, arguments) = line.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = Command::new(program);
    command.args(arguments).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

/// A child with a job. It is killed, with all that it started, when this is dropped. It also dies
/// with the thread that started it.
#[derive(Debug)]
pub struct Child {
    process: Supervised,
    file: File,
    /// Where the replies start in the file.
    replies: u64,
}

impl Child {
    /// The command must call [`accept`].
    pub fn start(command: &mut Command, job: &impl Serialize) -> io::Result<Self> {
        let (mut file, job) = (tempfile::tempfile()?, encode(&(process::id(), job))?);
        file.write_all(&job)?;
        file.rewind()?;
        let process = Supervised::start(command.stdin(file.try_clone()?))?;
        Ok(Self { process, file, replies: job.len() as u64 })
    }

    /// Runs a job to its end, or until the time is up. Returns the end and the last whole reply.
    pub fn run<R: DeserializeOwned>(
        command: &mut Command,
        job: &impl Serialize,
        limit: Duration,
    ) -> io::Result<(End, Option<R>)> {
        let mut child = Self::start(command, job)?;
        let end = child.process.end_within(limit)?;
        let mut replies = BufReader::new(&child.file);
        replies.seek(SeekFrom::Start(child.replies))?;
        Ok((end, iter::from_fn(|| rmp_serde::from_read(&mut replies).ok()).last()))
    }

    /// How it ended, or `None` if it still runs after `limit`.
    pub fn wait(&mut self, limit: Duration) -> io::Result<Option<End>> {
        self.process.wait(limit)
    }
}

/// A process that is killed, with all that it started, when this is dropped.
#[derive(Debug)]
pub(crate) struct Supervised(pub process::Child);

impl Supervised {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        cltape_system::isolate(command).spawn().map(Self)
    }

    /// Waits for its end, and kills it once the time is up.
    pub fn end_within(&mut self, limit: Duration) -> io::Result<End> {
        match self.wait(limit)? {
            Some(end) => Ok(end),
            None => self.kill().map(|()| End::timed_out()),
        }
    }

    fn wait(&mut self, limit: Duration) -> io::Result<Option<End>> {
        let is_running = |status: &_| matches!(status, Ok(None));
        let status = cltape_system::retry(limit, POLL, || self.0.try_wait(), is_running)?;
        Ok(status.map(End::from))
    }

    fn kill(&mut self) -> io::Result<()> {
        cltape_system::kill(&mut self.0);
        let stuck = || io::Error::other("a child process is stuck, and cannot be killed");
        self.wait(DYING)?.map(drop).ok_or_else(stuck)
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.kill().ok();
    }
}

/// The child's end of the file.
#[derive(Debug)]
pub struct Parent(File);

impl Parent {
    /// A reply outlives a crash of the child, and replaces the one before.
    pub fn reply(&mut self, reply: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&encode(reply)?)
    }
}

/// The child's side: ties this process to its parent, and reads the job.
pub fn accept<J: DeserializeOwned>() -> io::Result<(J, Parent)> {
    // Where the system refuses this, the parent's time limit still holds.
    cltape_system::become_expendable().ok();
    let file = cltape_system::duplicate(io::stdin())?;
    let (parent, job): (u32, J) =
        rmp_serde::from_read(BufReader::new(&file)).map_err(io::Error::other)?;
    check_parent(parent).map(|()| (job, Parent(file)))
}

/// A parent that ended before the child was tied to it could not take the child along.
pub(crate) fn check_parent(parent: u32) -> io::Result<()> {
    if parent != cltape_system::parent_id() {
        return Err(io::Error::other("the parent process has ended"));
    }
    Ok(())
}

pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    rmp_serde::to_vec_named(message).map_err(io::Error::other)
}
