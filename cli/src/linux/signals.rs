//! Taking signals in the program's stead, without changing what the program inherits.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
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

static INHERITED_SIGPIPE: OnceLock<SigHandler> = OnceLock::new();

/// Rust's runtime ignores SIGPIPE before `main`, and forgets how it was.
#[ctor::ctor(unsafe)]
fn remember_sigpipe() {
    // SAFETY: no handler is installed.
    if let Ok(inherited) = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) } {
        INHERITED_SIGPIPE.get_or_init(|| inherited);
    }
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

    /// Has the command start with the mask and the dispositions that cltape started with.
    pub fn restore_in(&self, command: &mut Command) {
        let sigpipe = INHERITED_SIGPIPE.get().copied().unwrap_or(SigHandler::SigDfl);
        let dispositions = [(Signal::SIGPIPE, sigpipe), (Signal::SIGCHLD, self.inherited_sigchld)];
        let mask = self.inherited_mask;
        // SAFETY: both functions may be called after `fork`, and dispositions that came through
        // `exec` are no handlers.
        unsafe {
            command.pre_exec(move || {
                for (number, disposition) in dispositions {
                    signal(number, disposition)?;
                }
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
