//! Runs candidates on a device, each in supervised children.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Duration;

use cltape_format::notes::Reference;
use cltape_format::read::Trace;

use super::{ReduceObserver, ReduceOptions, Result};
use crate::job::Task;
use crate::machine::Machine;
use crate::placement::Placement;
use crate::reference::disagreement;
use crate::replay::compare_on;
use crate::run::Run;
use crate::{Options, Outcome, Placed, Report, Stage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The device that the trace is reduced for.
    Suspect,
    /// The good device if one was named, else the recorded one or what comes nearest here.
    Reference,
}

pub struct CandidateRunner<'a> {
    options: &'a Options,
    pub request: &'a ReduceOptions<'a>,
    pub observer: &'a dyn ReduceObserver,
    /// Loaded at the first run, since a rule's finding needs no OpenCL.
    machine: OnceCell<Rc<Machine>>,
    pub patience: Patience,
}

#[derive(Default)]
pub struct Patience {
    /// How long a run may be stuck in one call.
    pub usual: Cell<Option<Duration>>,
    /// A shorter time, for quick tests.
    pub short: Cell<Option<Duration>>,
    /// Quick tests may take a slow kernel for a hang, or bytes that were never
    /// written for a wrong result.
    pub is_quick: Cell<bool>,
    /// The most that any run has taken to get to its last call.
    pub longest_busy: Cell<Duration>,
}

impl<'a> CandidateRunner<'a> {
    pub fn new(
        options: &'a Options,
        request: &'a ReduceOptions,
        observer: &'a dyn ReduceObserver,
    ) -> Self {
        Self { options, request, observer, machine: OnceCell::new(), patience: Patience::default() }
    }

    /// Repeats an attempt until it finds something, or has had all of its runs.
    pub fn in_any_run<T>(&self, attempt: impl Fn() -> Result<Option<T>>) -> Result<Option<T>> {
        (0..self.request.runs).find_map(|_| attempt().transpose()).transpose()
    }

    /// Reports what the suspect lacks, and returns its name.
    pub fn announce(&self, trace: &Trace) -> Result<String> {
        let (stage, placement) = self.stage(trace, Side::Suspect)?;
        stage.announce_obstacles(&placement);
        let name = |placed: &Placed| format!("{} {}", placed.device, placed.name);
        let fallback = || stage.machine.opencl.devices()[placement.fallback].describe();
        Ok(placement.shown.first().map_or_else(fallback, name))
    }

    /// Whether the reference is another device than the suspect.
    pub fn has_two_sides(&self, trace: &Trace) -> Result<bool> {
        let devices = |side| -> Result<Vec<_>> {
            Ok(self.stage(trace, side)?.1.shown.into_iter().map(|placed| placed.device).collect())
        };
        Ok(devices(Side::Suspect)? != devices(Side::Reference)?)
    }

    /// One pass on the suspect. Stepwise, each command is waited for before the next call.
    pub fn run(&self, trace: &Trace, stepwise: bool) -> Result<Run> {
        let (stage, placement) = self.stage(trace, Side::Suspect)?;
        let run =
            stage.run(&placement, if stepwise { Task::Stepwise } else { Task::RERUN }, None)?;
        self.patience.longest_busy.update(|longest| longest.max(run.busy));
        Ok(run)
    }

    /// One pass that keeps every read-back.
    pub fn read_back(&self, trace: &Trace, side: Side) -> Result<Run> {
        let (stage, placement) = self.stage(trace, side)?;
        stage.run(&placement, Task::KEEP_ALL, None)
    }

    /// A whole replay, with its verdict on the read-backs.
    pub fn compare(&self, trace: &Trace, side: Side) -> Result<Report> {
        let (mut stage, placement) = self.stage(trace, side)?;
        compare_on(&mut stage, placement, Vec::new(), !self.patience.is_quick.get())
    }

    /// Whether the reference plays all of a trace, and delivers what it says.
    pub fn reference_agrees(&self, trace: &Trace) -> Result<bool> {
        Ok(self.compare(trace, Side::Reference)?.outcome == Outcome::Match)
    }

    /// Where the suspect differs from the results in a trace, and whose those are.
    pub fn disagreement(&self, trace: &Trace, has_reference: bool) -> Result<Reference> {
        let (stage, placement) = self.stage(trace, Side::Suspect)?;
        let device = match has_reference {
            true => stage.name_of(&self.stage(trace, Side::Reference)?.1),
            false => stage.source_of_results(&placement),
        };
        let compare = || self.compare(trace, Side::Suspect);
        let found = self.in_any_run(|| Ok(compare()?.mismatch.and_then(|it| it.difference)))?;
        Ok(Reference {
            device,
            is_good: trace.reference().is_some_and(|reference| reference.is_good),
            disagreement: found.map(|found| disagreement(stage.name_of(&placement), &found)),
        })
    }

    fn stage<'t>(&'t self, trace: &'t Trace, side: Side) -> Result<(Stage<'t>, Placement)> {
        let mut stage = Stage::on(self.machine.get().cloned(), trace, self.options, self.observer)?;
        self.machine.get_or_init(|| Rc::clone(&stage.machine));
        let Patience { usual, short, is_quick, .. } = &self.patience;
        stage.patience = short.get().filter(|_| is_quick.get()).or(usual.get());
        let (suspect, good) = (self.options.device.as_deref(), self.request.good);
        let placement = stage.cast(if side == Side::Suspect { suspect } else { good }, &[])?;
        Ok((stage, placement))
    }
}
