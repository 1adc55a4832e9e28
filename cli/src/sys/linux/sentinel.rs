//! Telling a signal that was sent to cltape alone from one that its whole process group got.
//!
//! Only the first kind may be passed on, or the program gets it twice, and nothing in a signal
//! says which it is. So an idle process stands in the group with the signals blocked, and is
//! asked whether it got the same. Linux signals a group's youngest members first.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::Pid;

/// The hidden command that calls [`serve`].
pub const COMMAND: &str = "signal-sentinel";

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Sentinel {
    child: Child,
    line: UnixStream,
}

impl Sentinel {
    /// The signals must be blocked by now, since it inherits the mask.
    pub fn post() -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(PATIENCE))?;
        // Under another name, so that a signal to everything called cltape passes it by.
        let child = Command::new("/proc/self/exe")
            .arg0("sentinel")
            .arg(COMMAND)
            .stdin(OwnedFd::from(far_end.try_clone()?))
            .stdout(OwnedFd::from(far_end))
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, line })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Whether it got this signal since it was last asked about it.
    pub fn got(&mut self, signal: Signal) -> io::Result<bool> {
        let mut answer = [0];
        self.line.write_all(&[signal as u8])?;
        self.line.read_exact(&mut answer)?;
        Ok(answer != [0])
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // Had it been reaped with the program's orphans, its id could be another's by now.
        if matches!(self.child.try_wait(), Ok(None)) && self.child.kill().is_ok() {
            self.child.wait().ok();
        }
    }
}

/// Answers questions until cltape is gone.
pub fn serve() -> io::Result<()> {
    let mut answers = io::stdout();
    for number in io::stdin().lock().bytes() {
        let set = SigSet::from(Signal::try_from(i32::from(number?))?);
        let pending = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK)?.read_signal()?;
        answers.write_all(&[pending.is_some().into()])?;
        answers.flush()?;
    }
    Ok(())
}
