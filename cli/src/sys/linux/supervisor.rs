//! Running the program, and standing in for it until it ends.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};

use cltape_format::facts::End;
use cltape_format::settings;
use rustix::process::{
    Pid, Signal, WaitOptions, getpgid, getpgrp, getpid, kill_process, set_child_subreaper, wait,
};

use super::process::{self, Stat};
use super::sentinel::Sentinel;
use super::signals::Signals;
use super::witness::Witness;
use crate::sys::{DYING, Ending, WINDING_UP};

/// A signal that ends the program often ends its children a moment later.
const GRACE: Duration = Duration::from_millis(200);
const NAP: Duration = Duration::from_millis(10);

/// From its creation on, signals wait for the program.
#[derive(Debug)]
pub struct Supervisor {
    signals: Signals,
    witness: Witness,
}

#[derive(Debug)]
pub struct Running {
    signals: Signals,
    witness: Witness,
    sentinel: Option<Sentinel>,
    program: Pid,
    end: Option<End>,
    /// Children that are not the program's: a shell that runs `exec cltape` passes its own on.
    bystanders: Vec<Pid>,
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        // Orphans then become children of this process, and cannot slip away from a timeout.
        set_child_subreaper(Some(getpid()))?;
        Ok(Self { signals: Signals::intercept()?, witness: Witness::listen()? })
    }

    /// The program stays in cltape's process group, and so keeps the terminal.
    pub fn spawn(self, mut command: Command) -> io::Result<Running> {
        let Self { signals, mut witness } = self;
        let mut bystanders = process::descendants(&[]);
        signals.restore_in(&mut command);
        let program = Pid::from_child(&command.env(settings::WITNESS, witness.name()).spawn()?);
        witness.make_room();
        // Without one, every signal is passed on: twice is better than never.
        let sentinel = Sentinel::post().ok();
        bystanders.extend(sentinel.as_ref().map(Sentinel::pid));
        witness.start_sampling();
        Ok(Running { signals, witness, sentinel, program, end: None, bystanders })
    }
}

impl Running {
    pub fn wait(mut self, timeout: Option<Duration>) -> io::Result<Ending> {
        let started = Instant::now();
        loop {
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            self.attend(left)?;
            if let Some(end) = self.end {
                let survivors = self.await_stragglers()?;
                return Ok(Ending { end, survivors, has_loss: self.witness.heard_of_loss });
            }
            if left.is_zero() {
                let end = End { timed_out: true, ..End::default() };
                let survivors = self.kill_all()?;
                return Ok(Ending { end, survivors, has_loss: self.witness.heard_of_loss });
            }
        }
    }

    /// Waits up to `limit` for something to happen, and deals with it.
    fn attend(&mut self, limit: Duration) -> io::Result<()> {
        self.witness.wait(self.signals.as_fd(), limit)?;
        for signal in self.signals.take() {
            self.relay(signal);
        }
        let dead = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
        let reaped: HashMap<_, _> = dead.map(|(pid, status)| (pid, status.as_raw())).collect();
        self.end = self.end.or(reaped.get(&self.program).copied().map(process::end_of));
        self.witness.settle(&reaped)
    }

    fn relay(&mut self, signal: nix::sys::signal::Signal) {
        let answer = self.sentinel.as_mut().map(|sentinel| sentinel.got(signal));
        // A late answer would be taken for that to the next question.
        self.sentinel.take_if(|_| matches!(answer, Some(Err(_))));
        let has_it =
            matches!(answer, Some(Ok(true))) && getpgid(Some(self.program)) == Ok(getpgrp());
        if let Some(signal) = Signal::from_named_raw(signal as i32)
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
            if self.witness.living().filter_map(Stat::of).any(|stat| stat.is_busy) {
                busy_until = started.elapsed();
            }
            let grace = (busy_until + GRACE).min(WINDING_UP);
            let is_exiting = |pid| Stat::of(pid).is_none_or(|stat| stat.is_exiting);
            let patience = if self.witness.living().any(is_exiting) { DYING } else { grace };
            let living = self.witness.living().count();
            if living == 0 || started.elapsed() >= patience {
                return Ok(living);
            }
            self.attend(NAP)?;
        }
    }

    /// Returns how many processes would not die.
    fn kill_all(&mut self) -> io::Result<usize> {
        self.witness.timed_out = true;
        let started = Instant::now();
        // Any of them may have forked since it was listed.
        loop {
            let family = process::descendants(&self.bystanders);
            if family.is_empty() || started.elapsed() >= DYING {
                self.attend(Duration::ZERO)?;
                self.witness.give_up();
                return Ok(family.len());
            }
            // All stop before any dies, so that none reacts to another's death.
            for signal in [Signal::STOP, Signal::KILL] {
                for &pid in &family {
                    kill_process(pid, signal).ok();
                }
            }
            self.attend(NAP)?;
        }
    }
}
