//! Sends each call its way, and writes it with the check of its status.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, Returns, names};
use cltape_format::{Call, Outcome, Value};

use super::Translator;
use super::handles::releaser;
use crate::Result;
use crate::code::{Code, code, comment};
use crate::loops::Topic;
use crate::variables::Variable;

/// A call on its way to become a statement.
pub struct Request<'c> {
    pub call: &'c Call,
    pub function: Function,
    pub topic: Topic,
    /// The arguments that their kind alone does not decide. An empty one is left out.
    pub given: Vec<(Arg, Code)>,
    /// What takes the result.
    pub target: Option<Variable>,
    /// The code with which it had failed.
    pub failure: Option<i32>,
}

impl<'c> Request<'c> {
    pub fn new(call: &'c Call, topic: Topic) -> Self {
        let function = match call.function {
            Function::clRetainDeviceEXT => Function::clRetainDevice,
            Function::clReleaseDeviceEXT => Function::clReleaseDevice,
            other => other,
        };
        Self { call, function, topic, given: Vec::new(), target: None, failure: call.failure() }
    }

    pub fn give(&mut self, arg: Arg, code: Code) {
        self.given.push((arg, code));
    }
}

impl Translator<'_, '_, '_> {
    /// Whether a call is more than a question, or a failure that the program took in its stride.
    pub(super) fn is_wanted(&mut self, call: &Call) -> bool {
        if let Some(code) = call.failure() {
            return self.common.survey.failures.contains_key(&(call.function, code))
                && self.can_fail_again(call);
        }
        let is_idle = match call.action() {
            Action::Query | Action::Enumerate | Action::Lookup => true,
            Action::SetCallback => call.function != Function::clSetEventCallback,
            _ => false,
        };
        !is_idle || call.outcome == Outcome::Unfinished
    }

    /// A stale handle becomes a null one, which drivers refuse, but PoCL 3.1 not for a kernel.
    fn can_fail_again(&mut self, call: &Call) -> bool {
        let kernel = call.args().get(Arg::kernel);
        let has_kernel = *kernel == Value::Null || self.handle(kernel).is_some();
        let can =
            call.args().unreplayable().is_none() && (has_kernel || call.action().work().is_none());
        if !can {
            self.note(format!("a failed {} is not made again", call.function));
        }
        can
    }

    pub(super) fn perform(&mut self, call: &Rc<Call>) -> Result {
        match call.action() {
            Action::Retain | Action::Release if call.failure().is_none() => self.count(call),
            Action::CreateSubDevices if call.succeeded() => self.create_sub_devices(call),
            Action::CreateContext => self.create_context(call),
            Action::CreateBuffer | Action::CreateImage => self.create_mem(call),
            Action::Allocate(heap) => self.allocate(call, heap),
            Action::Free => self.free(call),
            Action::CreateProgram => self.create_program(call),
            // Drivers list a program's kernels in different orders, so each is created by name.
            Action::CreateKernels if call.succeeded() && call.result().object().is_none() => Ok(()),
            Action::SetArg => self.set_arg(call),
            Action::SetCallback => self.set_callback(call),
            Action::CreateUserEvent | Action::SetUserEvent => self.user_event(call),
            Action::Wait | Action::Finish => self.wait(call),
            Action::Enqueue(work) => self.enqueue(call, work),
            Action::Append(work) => self.append(call, work),
            _ if call.function == Function::clFlush => self.flush(call),
            Action::CreateSubBuffer | Action::CreatePipe => self.plain(call, Topic::Memory),
            Action::CreateKernels | Action::CloneKernel => self.plain(call, Topic::Program),
            Action::CreateQueue => self.plain(call, Topic::Setup),
            _ => self.plain(call, Topic::Sequel),
        }
    }

    /// Writes a call that needs nothing beyond its arguments.
    pub(super) fn plain(&mut self, call: &Call, topic: Topic) -> Result {
        self.issue(Request::new(call, topic))
    }

    pub(super) fn issue(&mut self, request: Request<'_>) -> Result {
        let topic = request.topic;
        let statement = self.statement(request)?;
        self.emit(topic, statement);
        Ok(())
    }

    pub(super) fn statement(&mut self, mut request: Request<'_>) -> Result<Code> {
        let Request { call, function, .. } = request;
        let (name, spec) = (function.name(), function.spec());
        self.look_up(call, function)?;
        let arguments = self.arguments(&request)?;
        if let (Returns::New(kind), None) = (spec.returns, request.target) {
            request.target = Some(self.variable_for(call, kind));
        }
        let has_code = function.position(Arg::errcode_ret).is_some();
        let assignment = request.target.map_or_else(Code::default, |target| code!("$ = ", target));
        let statement = match (request.failure, spec.returns) {
            (_, Returns::Void | Returns::EntryPoint) => code!("$($);", name, arguments),
            (None, Returns::Status) if matches!(spec.action, Action::Build | Action::Compile) => {
                code!("BUILD($, $);", name, arguments)
            }
            (None, Returns::Status) => code!("CHECK($($));", name, arguments),
            (None, _) if has_code => code!("$CREATE($, $);", assignment, name, arguments),
            (None, _) => code!("$ALLOCATE($, $);", assignment, name, arguments),
            (Some(_), returns) => {
                let made = match (returns, request.target) {
                    (Returns::Status, _) => code!("status = $($);", name, arguments),
                    (_, Some(memory)) if !has_code => code!(
                        "$$($);\nstatus = $ ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;",
                        assignment,
                        name,
                        arguments,
                        memory
                    ),
                    _ => code!("$$($, &status);", assignment, name, arguments),
                };
                code!("$\n$", made, self.second_chance(&request))
            }
        };
        if let Some(target) = request.target.filter(|_| matches!(spec.returns, Returns::New(_))) {
            match call.result().object().filter(|_| request.failure.is_none()) {
                Some(id) => self.bind(id, target),
                None => self.own.occupancy.give_back(target),
            }
        }
        Ok(code!("$$", self.remarks(call, request.failure), statement))
    }

    /// What follows a call that had failed. Where it succeeds, its effect must not last.
    fn second_chance(&mut self, request: &Request<'_>) -> Code {
        let (args, spec) = (request.call.args(), request.function.spec());
        let fails = code!("FAILS_AGAIN($)", spec.name);
        let undo = match (spec.action, spec.returns, request.target) {
            (Action::Build | Action::Compile | Action::Link, ..) => {
                let program = request.target.map(|linked| code!("$", linked));
                let program = program.or_else(|| self.handle(args.get(Arg::program)));
                let program = program.unwrap_or(code!("NULL"));
                return code!("if ($)\n    print_build_log($);", fails, program);
            }
            (Action::Enqueue(_) | Action::Append(_) | Action::SetArg, ..) => {
                self.life.has_results.then(|| code!("stop_comparing();"))
            }
            (_, Returns::New(kind), Some(made)) => {
                releaser(kind).map(|release| code!("CHECK($($));", release.name(), made))
            }
            _ => None,
        };
        match undo {
            Some(undo) => code!("if (!$)\n    $", fails, undo),
            None => code!("$;", fails),
        }
    }

    /// The comment lines that stand before a call.
    pub(super) fn remarks(&self, call: &Call, failure: Option<i32>) -> String {
        let cited = self.common.survey.citations.get(&call.number);
        let cited = cited.map(|by| format!("Call {}: see {}.", call.number, by.join(" and ")));
        let fate = match failure {
            Some(0) => Some("In the recording it returned null.".to_owned()),
            Some(code) => Some(format!("In the recording it failed with {}.", names::status(code))),
            None if call.outcome == Outcome::Unfinished => {
                Some("In the recording it never returned.".to_owned())
            }
            None => None,
        };
        match cited.into_iter().chain(fate).collect::<Vec<_>>() {
            none if none.is_empty() => String::new(),
            sentences => format!("// {}\n", comment(&sentences.join(" "))),
        }
    }
}
