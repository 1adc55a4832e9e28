//! The failures of one process: which follow from which, and which it recovers from.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, ObjectType, Returns, Work};
use cltape_format::facts::{self, End};
use cltape_format::{Call, ObjectId, Value};
use cltape_model::{Origin, Stamp};
use opencl_sys as cl;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cause::{FailureCause, built_elsewhere, first_errors};
use super::failure::FailureGroup;
use super::nature::{Nature, is_inert, is_out_of_room, may_report_fault};
use crate::Severity;
use crate::handles::{is_launch, parameters, rejected_kind};
use crate::run::TraceStep;

/// Beyond this many kinds of failure, only the function and the code tell them apart; and beyond
/// twice as many they are only counted.
const MAX_KINDS: usize = 256;
/// The most entries of a map that is keyed by objects.
const REMEMBERED: usize = 1024;

/// A place in [`ProcessFailures::failures`].
type Index = usize;

#[derive(Default)]
pub(super) struct ProcessFailures {
    failures: Vec<FailureGroup>,
    by_key: FxHashMap<FailureKey, Index>,
    pub left_out: u64,
    /// The latest failure that left each thing missing.
    missing: FxHashMap<Missing, Index>,
    /// The failures that a success at each aim would make good.
    open: FxHashMap<Intent, Vec<Index>>,
    logs: FxHashMap<ObjectId, Vec<String>>,
    /// The call that last failed a user event.
    pub cancelled_by: Option<Stamp>,
    /// The number of the last command that was accepted.
    worked_at: u64,
}

/// What failures must share to be repeats of each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FailureKey {
    function: Function,
    code: i32,
    explained_by: Option<&'static str>,
    /// A hash of what the call is about: a kernel's name, an argument, a query, a source.
    subject: u64,
}

/// What a failed call did not deliver.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Missing {
    Handle(ObjectType),
    Pointer,
    Executable(ObjectId),
    Argument(ObjectId, u64),
    /// After a fault, drivers fail every call that needs the device.
    WorkingDevice,
}

/// What a call tries to do, whichever way it goes about it.
#[derive(PartialEq, Eq, Hash)]
enum Intent {
    Make(ObjectType),
    Build,
    Set(Option<ObjectId>, u64),
    Launch(Rc<str>),
    Call(Function),
}

impl ProcessFailures {
    pub fn fail(&mut self, step: &TraceStep, call: &Rc<Call>, code: i32) {
        let origin = self.origin(step, call, code).filter(|_| step.explained_by.get().is_none());
        if let Some(origin) = origin {
            let failure = &mut self.failures[origin];
            failure.add_consequence(step.site(call));
            failure.is_ignored |= !is_inert(call);
        }
        let Some(index) = origin.or_else(|| self.add(step, call, code)) else { return };
        let is_fault = matches!(self.failures[index].nature, Nature::Fault | Nature::Cancelled);
        let device = is_fault.then_some(Missing::WorkingDevice);
        for thing in left_missing(call).into_iter().chain(device) {
            bounded(&mut self.missing).insert(thing, index);
        }
    }

    /// Some drivers crash where the specification asks for an error code.
    pub fn die(&mut self, step: &TraceStep, call: &Rc<Call>) {
        let may_be_null = |kind| matches!(kind, ObjectType::Platform | ObjectType::Device);
        let mut nulls =
            parameters(call).filter(|it| *it.value == Value::Null && !may_be_null(it.kind));
        if let Some(&origin) = nulls.find_map(|it| self.missing.get(&Missing::Handle(it.kind))) {
            self.failures[origin].fatal.get_or_insert_with(|| step.site(call));
            self.failures[origin].is_ignored = true;
        } else if step.explained_by.get().is_none()
            && is_launch(call)
            && let Some(kernel) = step.kernel_of(call)
            && built_elsewhere(step, call, kernel).is_some()
        {
            self.add(step, call, cl::CL_INVALID_PROGRAM_EXECUTABLE);
        }
    }

    /// Follows a call that has not failed.
    pub fn proceed(&mut self, step: &TraceStep, call: &Call) {
        if !call.succeeded() {
            return;
        }
        if !self.open.is_empty() {
            for index in self.open.remove(&Intent::of(step, call)).into_iter().flatten() {
                let failure = &mut self.failures[index];
                // An invalid call is made good only before any work is done without it.
                let is_in_time = !failure.is_command && self.worked_at < failure.latest;
                if failure.nature != Nature::Fault
                    && (failure.nature != Nature::Invalid || is_in_time)
                {
                    failure.is_open = false;
                    failure.retry.get_or_insert_with(|| step.site(call));
                }
            }
        }
        match call.action() {
            Action::Enqueue(_) => self.worked_at = call.number,
            Action::Finish => drop(self.missing.remove(&Missing::WorkingDevice)),
            Action::Build | Action::Compile => {
                let Some(program) = call.args().subject() else { return };
                self.missing.remove(&Missing::Executable(program));
                self.logs.remove(&program);
            }
            _ => {}
        }
    }

    /// A build's log follows its call, and a build in the background fails without any.
    pub fn add_log(&mut self, build: &facts::Build) {
        let errors = first_errors(&build.log);
        if let Some(&index) = self.missing.get(&Missing::Executable(build.program))
            && self.failures[index].log.is_empty()
        {
            self.failures[index].log.clone_from(&errors);
        }
        bounded(&mut self.logs).insert(build.program, errors);
    }

    pub fn judge(self, end: End) -> impl Iterator<Item = (Severity, FailureGroup)> {
        let failures = self.failures.into_iter();
        failures.filter_map(move |failure| Some((failure.severity(end, self.worked_at)?, failure)))
    }

    /// The earlier failure that this one follows from.
    fn origin(&self, step: &TraceStep, call: &Call, code: i32) -> Option<Index> {
        let (args, of) = (call.args(), |thing| self.missing.get(&thing).copied());
        let by_handle = parameters(call).enumerate().find_map(|(position, handle)| {
            // Some later parameters may be null, so there the code must agree.
            let is_blamed = position == 0 || rejected_kind(code) == Some(handle.kind);
            match handle.value.object() {
                Some(id) if !is_build(call) => of(Missing::Executable(id)),
                None if is_blamed => of(Missing::Handle(handle.kind)),
                _ => None,
            }
        });
        by_handle.or_else(|| match code {
            cl::CL_INVALID_KERNEL_ARGS => {
                let (id, kernel) = args.object(Arg::kernel).zip(step.kernel_of(call))?;
                let count = kernel.arguments.len() as u64;
                let unset = (0..=count).find(|index| kernel.arguments.get(index).is_none())?;
                of(Missing::Argument(id, unset))
            }
            cl::CL_INVALID_VALUE if has_null_pointer(call) => of(Missing::Pointer),
            _ if may_report_fault(code) => of(Missing::WorkingDevice),
            _ => None,
        })
    }

    fn add(&mut self, step: &TraceStep, call: &Rc<Call>, code: i32) -> Option<Index> {
        let (explained_by, subject) = (step.explained_by.get(), subject(step, call));
        let mut key = FailureKey { function: call.function, code, explained_by, subject };
        if self.failures.len() >= MAX_KINDS && !self.by_key.contains_key(&key) {
            key.subject = 0;
        }
        if self.failures.len() >= 2 * MAX_KINDS && !self.by_key.contains_key(&key) {
            self.left_out += 1;
            return None;
        }
        let index = *self.by_key.entry(key).or_insert(self.failures.len());
        if index == self.failures.len() {
            self.failures.push(self.describe(step, call, code));
        }
        let failure = &mut self.failures[index];
        (failure.latest, failure.count, failure.is_open) = (call.number, failure.count + 1, true);
        let waiting = bounded(&mut self.open).entry(Intent::of(step, call)).or_default();
        if !waiting.contains(&index) {
            waiting.push(index);
        }
        Some(index)
    }

    fn describe(&self, step: &TraceStep, call: &Rc<Call>, code: i32) -> FailureGroup {
        let is_aborted = code == cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        let (nature, cause) = match (self.cancelled_by, Nature::of(call, code)) {
            (Some(by), _) if is_aborted => (Nature::Cancelled, FailureCause::cancelled(step, by)),
            (_, Nature::Refused)
                if is_out_of_room(call, code)
                    && step.process.devices().any(|it| it.is_profile()) =>
            {
                let text = "the recorded device refused it, and the profile's may not";
                (Nature::OutOfScope, FailureCause::from(text.to_owned()))
            }
            (_, nature) => (nature, FailureCause::of(step, call, code, nature)),
        };
        let program = call.args().subject().filter(|_| !is_build(call));
        FailureGroup {
            first: step.site(call),
            latest: call.number,
            count: 0,
            nature,
            is_command: call.action().work().is_some(),
            has_returned: call.returned().is_some(),
            explained_by: step.explained_by.get(),
            kernel: step.kernel_of(call).map(|kernel| kernel.name.to_string()),
            cause,
            log: program.and_then(|id| self.logs.get(&id)).cloned().unwrap_or_default(),
            retry: None,
            is_open: true,
            consequences: Vec::new(),
            fatal: None,
            is_ignored: false,
        }
    }
}

impl Intent {
    fn of(step: &TraceStep, call: &Call) -> Self {
        let args = call.args();
        match (call.action(), call.function.spec().returns) {
            (Action::Build | Action::Compile | Action::Link, _) => Self::Build,
            (Action::Allocate(_), _) => Self::Make(ObjectType::Mem),
            (_, Returns::New(kind)) => Self::Make(kind),
            (Action::SetArg, _) => Self::Set(args.subject(), args.int(Arg::arg_index)),
            _ => match is_launch(call).then(|| step.kernel_of(call)).flatten() {
                Some(kernel) => Self::Launch(Rc::clone(&kernel.name)),
                None => Self::Call(call.function),
            },
        }
    }
}

fn left_missing(call: &Call) -> Vec<Missing> {
    let (args, returns) = (call.args(), call.function.spec().returns);
    let (made, subject) = (call.result().object(), args.subject());
    let handle = |kind| Some(Missing::Handle(kind));
    let missing = match (call.action(), returns) {
        (Action::Link, _) if made.is_some() => made.map(Missing::Executable),
        (_, Returns::New(kind)) => handle(kind),
        (_, Returns::Pointer) => Some(Missing::Pointer),
        (Action::Build | Action::Compile, _) => subject.map(Missing::Executable),
        (Action::SetArg, _) => subject.map(|id| Missing::Argument(id, args.int(Arg::arg_index))),
        (Action::CreateKernels, _) => handle(ObjectType::Kernel),
        _ if call.function == Function::clGetPlatformIDs => handle(ObjectType::Platform),
        (Action::Enumerate | Action::CreateSubDevices, _) => handle(ObjectType::Device),
        _ => None,
    };
    let wants_event = call.action().work().is_some() && args.int(Arg::event) != 0;
    missing.into_iter().chain(wants_event.then_some(Missing::Handle(ObjectType::Event))).collect()
}

fn subject(step: &TraceStep, call: &Call) -> u64 {
    let (args, objects) = (call.args(), &step.process.objects);
    let program = args.subject().filter(|_| is_build(call)).and_then(|id| objects.program(id));
    let source = program.and_then(|program| match &program.origin {
        Origin::Source(source) => Some(source.digest()),
        _ => None,
    });
    let numbers = [Arg::arg_index, Arg::param_name, Arg::device_type].map(|arg| args.int(arg));
    let kernel = step.kernel_of(call).map(|kernel| &kernel.name);
    FxBuildHasher.hash_one((numbers, source, kernel, args.get(Arg::kernel_name).as_bytes()))
}

/// A second build of a program is a new attempt, and no consequence of the first.
fn is_build(call: &Call) -> bool {
    matches!(call.action(), Action::Build | Action::Compile)
}

fn has_null_pointer(call: &Call) -> bool {
    let is_null =
        |arg| call.function.position(arg).is_some() && *call.args().get(arg) == Value::Null;
    let work = call.action().work();
    matches!(work, Some(Work::Unmap | Work::Map(_) | Work::Fill(_) | Work::Copy(..)))
        && [Arg::ptr, Arg::src_ptr, Arg::dst_ptr].into_iter().any(is_null)
}

/// Makes room for one more entry. What is forgotten only makes a consequence a finding of its own.
fn bounded<K: Eq + Hash, V>(map: &mut FxHashMap<K, V>) -> &mut FxHashMap<K, V> {
    if map.len() >= REMEMBERED {
        map.clear();
    }
    map
}
