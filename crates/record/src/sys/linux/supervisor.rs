//! Running the program, and standing in for it until it ends.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::time::{Duration, Instant};

use cltape_format::facts::End;
use cltape_process::child::DYING;
use cltape_settings as settings;
use rustix::process::{
    Pid, Signal, WaitOptions, getpgid, getpgrp, getpid, kill_process, set_child_subreaper, wait,
};

use super::exit_monitor::{self, ExitMonitor};
use super::process;
use super::signal_probe::SignalProbe;
use super::signals::Signals;
use crate::sys::{RunEnd, WINDING_UP};

/// A signal that ends the program often ends its children a moment later.
const GRACE: Duration = Duration::from_millis(200);
const NAP: Duration = Duration::from_millis(10);

/// From its creation on, signals wait for the program.
pub struct Supervisor {
    signals: Signals,
    socket: (String, UnixListener),
    remark: fn(&str),
}

pub struct RunningProgram {
    signals: Signals,
    monitor: ExitMonitor,
    probe: Option<SignalProbe>,
    program: Pid,
    end: Option<End>,
    /// Children that are not the program's: a shell that runs `exec cltape` passes its own on.
    bystanders: Vec<Pid>,
}

impl Supervisor {
    /// `remark` shows what the shim has to say.
    pub fn new(remark: fn(&str)) -> io::Result<Self> {
        // Orphans then become children of this process, and cannot slip away from a timeout.
        set_child_subreaper(Some(getpid()))?;
        Ok(Self { signals: Signals::intercept()?, socket: exit_monitor::listen()?, remark })
    }

    /// The program stays in cltape's process group, and so keeps the terminal.
    pub fn spawn(self, mut command: Command) -> io::Result<RunningProgram> {
        let Self { signals, socket: (name, listener), remark } = self;
        let mut bystanders = process::descendants(&[]);
        signals.restore_in(&mut command);
        let program = Pid::from_child(&command.env(settings::EXIT_MONITOR, name).spawn()?);
        let descriptors = exit_monitor::raise_descriptor_limit();
        // Without one, every signal is passed on: twice is better than never.
        let probe = SignalProbe::start().ok();
        bystanders.extend(probe.as_ref().map(SignalProbe::pid));
        let monitor = ExitMonitor::start(listener, descriptors, remark);
        Ok(RunningProgram { signals, monitor, probe, program, end: None, bystanders })
    }
}

impl RunningProgram {
    pub fn wait(mut self, timeout: Option<Duration>) -> io::Result<RunEnd> {
        let started = Instant::now();
        let (end, survivors) = loop {
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            self.handle_events(left)?;
            match self.end {
                Some(end) => break (end, self.await_stragglers()?),
                None if left.is_zero() => break (End::timed_out(), self.kill_all()?),
                None => {}
            }
        };
        Ok(RunEnd { end, survivors, has_loss: self.monitor.remarks.has_loss })
    }

    /// Waits up to `limit` for something to happen, and deals with it.
    fn handle_events(&mut self, limit: Duration) -> io::Result<()> {
        self.monitor.wait(self.signals.descriptor.as_fd(), limit)?;
        for signal in self.signals.take() {
            self.relay(signal);
        }
        let dead = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
        let reaped: HashMap<_, _> = dead.map(|(pid, status)| (pid, status.as_raw())).collect();
        self.end = self.end.or(reaped.get(&self.program).copied().map(process::end_of));
        self.monitor.settle(&reaped)
    }

    fn relay(&mut self, signal: i32) {
        let answer = self.probe.as_mut().map(|probe| probe.got(signal));
        // A late answer would be taken for that to the next question.
        self.probe.take_if(|_| matches!(answer, Some(Err(_))));
        let has_it =
            matches!(answer, Some(Ok(true))) && getpgid(Some(self.program)) == Ok(getpgrp());
        if let Some(signal) = Signal::from_named_raw(signal)
            && !has_it
            && self.end.is_none()
        {
            kill_process(self.program, signal).ok();
        }
    }

    /// Returns how many recorded processes outlive the program.
    fn await_stragglers(&mut self) -> io::Result<usize> {
        let (started, mut busy_until) = (Instant::now(), Duration::ZERO);
        loop {
            if self.monitor.living().any(process::is_busy) {
                busy_until = started.elapsed();
            }
            let grace = (busy_until + GRACE).min(WINDING_UP);
            let patience =
                if self.monitor.living().any(process::is_exiting) { DYING } else { grace };
            let living = self.monitor.living().count();
            if living == 0 || started.elapsed() >= patience {
                return Ok(living);
            }
            self.handle_events(NAP)?;
        }
    }

    /// Returns how many processes would not die.
    fn kill_all(&mut self) -> io::Result<usize> {
        self.monitor.timed_out = true;
        let started = Instant::now();
        // Any of them may have forked since it was listed.
        loop {
            let family = process::descendants(&self.bystanders);
            if family.is_empty() || started.elapsed() >= DYING {
                self.handle_events(Duration::ZERO)?;
                self.monitor.give_up();
                return Ok(family.len());
            }
            // All stop before any dies, so that none reacts to another's death.
            for signal in [Signal::STOP, Signal::KILL] {
                for &pid in &family {
                    kill_process(pid, signal).ok();
                }
            }
            self.handle_events(NAP)?;
        }
    }
}
