//! Taking signals in the program's stead, without changing what the program inherits.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// The signals that are meant for the program, even where they are sent to cltape.
const RELAYED: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// With these ignored, a closed pipe and a limit on file size are errors that cltape can report.
const IGNORED: [Signal; 2] = [Signal::SIGPIPE, Signal::SIGXFSZ];

/// How cltape was started. Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` in
/// the place of each closed stream, and forgets how they were.
#[derive(Debug, Default)]
struct Inherited {
    dispositions: Vec<(Signal, SigHandler)>,
    closed_streams: Vec<RawFd>,
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[ctor::ctor(unsafe)]
fn remember_start() {
    // SAFETY: no handler is installed.
    let ignore = |number| Some((number, unsafe { signal(number, SigHandler::SigIgn) }.ok()?));
    // SAFETY: any number may be asked about.
    let is_closed = |&stream: &RawFd| unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1;
    INHERITED.get_or_init(|| Inherited {
        dispositions: IGNORED.into_iter().filter_map(ignore).collect(),
        closed_streams: (0..=libc::STDERR_FILENO).filter(is_closed).collect(),
    });
}

/// While it lives, the relayed signals and SIGCHLD are blocked and arrive through a descriptor.
/// Their dispositions stay as they are, so that `nohup` still reaches the program.
#[derive(Debug)]
pub struct Signals {
    queue: SignalFd,
    inherited_mask: SigSet,
    inherited_sigchld: SigHandler,
}

impl Signals {
    /// The process must have only one thread.
    pub fn intercept() -> io::Result<Self> {
        let set: SigSet = RELAYED.into_iter().chain([Signal::SIGCHLD]).collect();
        Ok(Self {
            queue: SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            inherited_mask: set.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            // SAFETY: no handler is installed. Were it ignored, exit statuses would be discarded.
            inherited_sigchld: unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?,
        })
    }

    /// Has the command start with the mask, the dispositions and the closed streams that cltape
    /// started with.
    pub fn restore_in(&self, command: &mut Command) {
        let Inherited { dispositions, closed_streams } = INHERITED.get_or_init(Inherited::default);
        let (mask, sigchld) = (self.inherited_mask, (Signal::SIGCHLD, self.inherited_sigchld));
        // SAFETY: these functions may be called after `fork`, and dispositions that came through
        // `exec` are no handlers.
        unsafe {
            command.pre_exec(move || {
                for &(number, disposition) in dispositions.iter().chain([&sigchld]) {
                    signal(number, disposition)?;
                }
                closed_streams.iter().for_each(|&stream| _ = libc::close(stream));
                Ok(mask.thread_set_mask()?)
            });
        }
    }

    /// Empties the queue, and returns the signals in it that are meant for the program.
    pub fn take(&self) -> Vec<Signal> {
        let queued = std::iter::from_fn(|| self.queue.read_signal().ok()?);
        let signals = queued.filter_map(|info| Signal::try_from(info.ssi_signo as i32).ok());
        signals.filter(|signal| RELAYED.contains(signal)).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // The Ctrl-C that ended the program must not end cltape too.
        self.take();
        self.inherited_mask.thread_set_mask().ok();
    }
}
