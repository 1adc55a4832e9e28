//! One thread launches a kernel with arguments that another set in between.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::{Call, ObjectId, Outcome};
use cltape_model::Kernel;
use cltape_model::residency::ProcessId;
use rustc_hash::FxHashMap;

use super::{Check, Rule, start};
use crate::handles::is_launch;
use crate::run::{Run, Step};
use crate::{Finding, Report, Severity};

pub(super) const RULE: Rule = Rule {
    name: "kernel-argument-race",
    explanation: include_str!("kernel_argument_race.md"),
    start: start::<KernelArgumentRace>,
};

/// How many threads are followed for one kernel, and how many arguments for each.
const MAX_THREADS: usize = 64;
const MAX_ARGUMENTS: usize = 256;

#[derive(Default)]
struct KernelArgumentRace {
    kernels: FxHashMap<ProcessId, FxHashMap<ObjectId, Turns>>,
    /// By the kernel's name.
    findings: BTreeMap<Rc<str>, Finding>,
}

/// The threads at work on one kernel object.
#[derive(Default)]
struct Turns(Vec<Turn>);

/// What a thread has set for one launch.
struct Turn {
    thread: u64,
    /// Each with its argument's index.
    sets: Vec<(u64, Rc<Call>)>,
    /// The launch that has ended the turn.
    launch: Option<Rc<Call>>,
}

/// One thread's argument, replaced by another's.
struct Clash {
    launch: Rc<Call>,
    index: u64,
    meant: Rc<Call>,
    intruder: Rc<Call>,
}

impl Check for KernelArgumentRace {
    fn follows_arguments(&self) -> bool {
        true
    }

    fn observe(&mut self, step: &Step) {
        if let Some(call) = step.entered() {
            self.follow(step, call);
        } else if step.ended().is_some() {
            self.kernels.remove(&step.id);
        }
    }

    fn conclude(self: Box<Self>, _: &Run, report: &mut Report) {
        report.findings.extend(self.findings.into_values());
    }
}

impl KernelArgumentRace {
    fn follow(&mut self, step: &Step, call: &Rc<Call>) -> Option<()> {
        let (action, thread, objects) = (call.action(), step.event.thread, &step.process.objects);
        if !matches!(action, Action::SetArg | Action::Release) && !is_launch(call) {
            return None;
        }
        let id = call.args().object(Arg::kernel)?;
        let kernels = self.kernels.entry(step.id).or_default();
        let clash = match action {
            Action::Release if objects.kernel(id).is_none() => kernels.remove(&id).and(None),
            Action::SetArg if call.succeeded() => kernels.entry(id).or_default().set(thread, call),
            Action::Release | Action::SetArg => None,
            _ => kernels.get_mut(&id)?.launch(thread, call, objects.kernel(id)?),
        }?;
        let kernel = objects.kernel(id)?;
        self.findings
            .entry(Rc::clone(&kernel.name))
            .and_modify(|finding| finding.count += 1)
            .or_insert_with(|| clash.finding(step, kernel));
        Some(())
    }
}

impl Turns {
    fn set(&mut self, thread: u64, call: &Rc<Call>) -> Option<Clash> {
        let index = call.args().int(Arg::arg_index);
        let turn = self.of(thread);
        // A thread that sets an argument again has begun anew.
        if turn.launch.take().is_some() || turn.set_of(index).is_some() {
            turn.sets.clear();
        }
        if turn.sets.len() < MAX_ARGUMENTS {
            turn.sets.push((index, Rc::clone(call)));
        }
        // The driver takes the arguments at some moment of a launch that has not yet returned.
        self.0.iter_mut().find_map(|turn| {
            let launch = turn.launch.as_ref().filter(|launch| is_under_way(launch, call))?;
            let meant = turn.set_of(index).filter(|meant| meant.values != call.values)?;
            let clash = Clash::new(launch, index, meant, call);
            turn.sets.clear();
            Some(clash)
        })
    }

    fn launch(&mut self, thread: u64, call: &Rc<Call>, kernel: &Kernel) -> Option<Clash> {
        let turn = self.of(thread);
        if turn.launch.replace(Rc::clone(call)).is_some() {
            turn.sets.clear();
        }
        let clash = turn.sets.iter().find_map(|(index, meant)| {
            let actual = kernel.arguments.get(index).filter(|actual| actual.thread != thread)?;
            (actual.set_by.values != meant.values)
                .then(|| Clash::new(call, *index, meant, &actual.set_by))
        });
        clash.inspect(|_| turn.sets.clear())
    }

    fn of(&mut self, thread: u64) -> &mut Turn {
        let known = self.0.iter().position(|turn| turn.thread == thread);
        let index = known.unwrap_or_else(|| {
            if self.0.len() == MAX_THREADS {
                self.0.remove(0);
            }
            self.0.push(Turn { thread, sets: Vec::new(), launch: None });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}

impl Turn {
    fn set_of(&self, index: u64) -> Option<&Rc<Call>> {
        self.sets.iter().find(|(set, _)| *set == index).map(|(_, call)| call)
    }
}

fn is_under_way(launch: &Call, at: &Call) -> bool {
    matches!(launch.outcome, Outcome::Returned { time, .. } if time > at.entered())
}

impl Clash {
    fn new(launch: &Rc<Call>, index: u64, meant: &Rc<Call>, intruder: &Rc<Call>) -> Self {
        let [launch, meant, intruder] = [launch, meant, intruder].map(Rc::clone);
        Self { launch, index, meant, intruder }
    }

    fn finding(&self, step: &Step, kernel: &Kernel) -> Finding {
        let (name, argument) = (&kernel.name, kernel.describe_argument(self.index));
        let when = if self.intruder.number < self.launch.number { "after" } else { "while" };
        let message =
            format!("one thread launches kernel `{name}` {when} another replaces its {argument}");
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.kernel = Some(name.to_string());
        finding.cite(step.site(&self.launch), format!("launches `{name}`"));
        finding.cite(step.site(&self.meant), "sets the argument, in the thread that launches");
        finding.cite(step.site(&self.intruder), "sets it to another value, in another thread");
        finding.note("a kernel object has one set of arguments, which all threads share");
        finding.help = Some(String::from(
            "give each thread its own kernel object, from clCreateKernel or clCloneKernel, or hold \
             one lock from the first clSetKernelArg until the enqueue has returned",
        ));
        finding
    }
}
