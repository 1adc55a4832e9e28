//! One thread launches a kernel with arguments that another set in between.

use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::{Call, ObjectId, Outcome};
use cltape_model::Kernel;
use cltape_model::residency::ProcessId;
use rustc_hash::FxHashMap;

use super::{Check, Rule};
use crate::finding::Repeats;
use crate::handles::is_launch;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity};

pub(super) const RULE: Rule =
    Rule { name: "kernel-argument-race", explanation: include_str!("kernel_argument_race.md") };

/// How many threads are followed for one kernel, and how many arguments for each.
const MAX_THREADS: usize = 64;
const MAX_ARGUMENTS: usize = 256;

#[derive(Default)]
pub(super) struct KernelArgumentRace {
    kernels: FxHashMap<ProcessId, FxHashMap<ObjectId, ThreadSetups>>,
    /// By the kernel's name.
    findings: Repeats<Rc<str>>,
}

/// The threads at work on one kernel object.
#[derive(Default)]
struct ThreadSetups(Vec<ThreadSetup>);

/// What a thread has set for one launch.
struct ThreadSetup {
    thread: u64,
    /// Each with its argument's index.
    sets: Vec<(u64, Rc<Call>)>,
    /// The launch that has ended the setup.
    launch: Option<Rc<Call>>,
}

/// One thread's argument, replaced by another's.
struct Overwrite {
    launch: Rc<Call>,
    index: u64,
    meant: Rc<Call>,
    replacement: Rc<Call>,
}

impl Check for KernelArgumentRace {
    fn follows_arguments(&self) -> bool {
        true
    }

    fn observe(&mut self, step: &TraceStep) {
        if !step.has_threads {
            return;
        }
        if let Some(call) = step.entered() {
            self.follow(step, call);
        } else if step.ended().is_some() {
            self.kernels.remove(&step.id);
        }
    }

    fn conclude(self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        report.findings.extend(self.findings.findings());
    }
}

impl KernelArgumentRace {
    fn follow(&mut self, step: &TraceStep, call: &Rc<Call>) -> Option<()> {
        let (action, thread, objects) = (call.action(), step.event.thread, &step.process.objects);
        if !matches!(action, Action::SetArg | Action::Release) && !is_launch(call) {
            return None;
        }
        let id = call.args().object(Arg::kernel)?;
        let kernels = self.kernels.entry(step.id).or_default();
        let overwrite = match action {
            Action::Release if objects.kernel(id).is_none() => kernels.remove(&id).and(None),
            Action::SetArg if call.succeeded() => kernels.entry(id).or_default().set(thread, call),
            Action::Release | Action::SetArg => None,
            _ => kernels.get_mut(&id)?.launch(thread, call, objects.kernel(id)?),
        }?;
        let kernel = objects.kernel(id)?;
        self.findings.add(Rc::clone(&kernel.name), || overwrite.finding(step, kernel));
        Some(())
    }
}

impl ThreadSetups {
    fn set(&mut self, thread: u64, call: &Rc<Call>) -> Option<Overwrite> {
        let index = call.args().int(Arg::arg_index);
        let setup = self.of(thread);
        // A thread that sets an argument again has begun anew.
        if setup.launch.take().is_some() || setup.set_of(index).is_some() {
            setup.sets.clear();
        }
        if setup.sets.len() < MAX_ARGUMENTS {
            setup.sets.push((index, Rc::clone(call)));
        }
        // The driver takes the arguments at some moment of a launch that has not yet returned.
        self.0.iter_mut().find_map(|setup| {
            let launch = setup.launch.as_ref().filter(|launch| is_under_way(launch, call))?;
            let meant = setup.set_of(index).filter(|meant| meant.values != call.values)?;
            let overwrite = Overwrite::new(launch, index, meant, call);
            setup.sets.clear();
            Some(overwrite)
        })
    }

    fn launch(&mut self, thread: u64, call: &Rc<Call>, kernel: &Kernel) -> Option<Overwrite> {
        let setup = self.of(thread);
        if setup.launch.replace(Rc::clone(call)).is_some() {
            setup.sets.clear();
        }
        let overwrite = setup.sets.iter().find_map(|(index, meant)| {
            let actual = kernel.arguments.get(index).filter(|actual| actual.thread != thread)?;
            (actual.set_by.values != meant.values)
                .then(|| Overwrite::new(call, *index, meant, &actual.set_by))
        });
        overwrite.inspect(|_| setup.sets.clear())
    }

    fn of(&mut self, thread: u64) -> &mut ThreadSetup {
        let known = self.0.iter().position(|setup| setup.thread == thread);
        let index = known.unwrap_or_else(|| {
            if self.0.len() == MAX_THREADS {
                self.0.remove(0);
            }
            self.0.push(ThreadSetup { thread, sets: Vec::new(), launch: None });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}

impl ThreadSetup {
    fn set_of(&self, index: u64) -> Option<&Rc<Call>> {
        self.sets.iter().find(|(set, _)| *set == index).map(|(_, call)| call)
    }
}

fn is_under_way(launch: &Call, at: &Call) -> bool {
    matches!(launch.outcome, Outcome::Returned { time, .. } if time > at.entered())
}

impl Overwrite {
    fn new(launch: &Rc<Call>, index: u64, meant: &Rc<Call>, replacement: &Rc<Call>) -> Self {
        let [launch, meant, replacement] = [launch, meant, replacement].map(Rc::clone);
        Self { launch, index, meant, replacement }
    }

    fn finding(&self, step: &TraceStep, kernel: &Kernel) -> Finding {
        let (name, argument) = (&kernel.name, kernel.describe_argument(self.index));
        let when = if self.replacement.number < self.launch.number { "after" } else { "while" };
        let message =
            format!("one thread launches kernel `{name}` {when} another replaces its {argument}");
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.kernel = Some(name.to_string());
        finding.cite(step.site(&self.launch), format!("launches `{name}`"));
        finding.cite(step.site(&self.meant), "sets the argument, in the thread that launches");
        finding.cite(step.site(&self.replacement), "sets it to another value, in another thread");
        finding.note("a kernel object has one set of arguments, which all threads share");
        finding.with_help(
            "give each thread its own kernel object, from clCreateKernel or clCloneKernel, or hold \
             one lock from the first clSetKernelArg until the enqueue has returned",
        )
    }
}
