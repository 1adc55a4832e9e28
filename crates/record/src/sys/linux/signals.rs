//! Taking signals in the program's stead, without changing what the program inherits.

use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::{io, iter};

use cltape_system::SignalSet;
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};

/// The signals that are meant for the program, even where they are sent to cltape.
const RELAYED: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// How cltape was started. Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` in
/// the place of each closed stream, and forgets how they were.
#[derive(Default)]
struct Inherited {
    dispositions: Vec<(i32, libc::sighandler_t)>,
    closed_streams: Vec<RawFd>,
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[ctor::ctor(unsafe)]
fn remember_start() {
    // A closed pipe and a limit on file size become errors that cltape can report. With SIGCHLD
    // ignored, children's exit statuses would be discarded.
    let wanted = [(SIGPIPE, libc::SIG_IGN), (SIGXFSZ, libc::SIG_IGN), (SIGCHLD, libc::SIG_DFL)];
    // SAFETY: no handler is installed.
    let swap = |(signal, disposition)| (signal, unsafe { libc::signal(signal, disposition) });
    // SAFETY: any number may be asked about.
    let is_closed = |&stream: &RawFd| unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1;
    INHERITED.get_or_init(|| Inherited {
        dispositions: wanted.map(swap).into(),
        closed_streams: (0..=libc::STDERR_FILENO).filter(is_closed).collect(),
    });
}

/// While it lives, the relayed signals and SIGCHLD are blocked, and make a descriptor readable.
/// Their dispositions stay as they are, so that `nohup` still reaches the program.
pub struct Signals {
    blocked: SignalSet,
    pub descriptor: OwnedFd,
    inherited_mask: SignalSet,
}

impl Signals {
    /// The process must have only one thread.
    pub fn intercept() -> io::Result<Self> {
        let blocked = SignalSet::of(RELAYED.into_iter().chain([SIGCHLD]));
        Ok(Self { blocked, descriptor: blocked.descriptor()?, inherited_mask: blocked.block() })
    }

    /// Has the command start with the mask, the dispositions and the closed streams that cltape
    /// started with.
    pub fn restore_in(&self, command: &mut Command) {
        let Inherited { dispositions, closed_streams } = INHERITED.get_or_init(Inherited::default);
        let mask = self.inherited_mask;
        // SAFETY: these functions may be called after `fork`, and dispositions that came through
        // `exec` are no handlers.
        unsafe {
            command.pre_exec(move || {
                for &(signal, disposition) in dispositions {
                    libc::signal(signal, disposition);
                }
                closed_streams.iter().for_each(|&stream| _ = libc::close(stream));
                mask.set_as_mask();
                Ok(())
            });
        }
    }

    /// Takes all that are pending, and returns those that are meant for the program.
    pub fn take(&self) -> Vec<i32> {
        iter::from_fn(|| self.blocked.take()).filter(|signal| RELAYED.contains(signal)).collect()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // The Ctrl-C that ended the program must not end cltape too.
        self.take();
        self.inherited_mask.set_as_mask();
    }
}
