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

use cltape_system::SignalSet;
use rustix::process::Pid;

/// Its `argv[0]`, by which it knows to [`serve`]. A signal to everything called cltape passes it by.
pub const NAME: &str = "signal-probe";

const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct SignalProbe {
    child: Child,
    socket: UnixStream,
}

impl SignalProbe {
    /// The signals must be blocked by now, since it inherits the mask.
    pub fn start() -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let child = Command::new("/proc/self/exe")
            .arg0(NAME)
            .stdin(OwnedFd::from(far_end.try_clone()?))
            .stdout(OwnedFd::from(far_end))
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, socket })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Whether it got this signal since it was last asked about it.
    pub fn got(&mut self, signal: i32) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8])?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer != [0])
    }
}

impl Drop for SignalProbe {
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
        let pending = SignalSet::of([number?.into()]).take();
        answers.write_all(&[pending.is_some().into()])?;
        answers.flush()?;
    }
    Ok(())
}
