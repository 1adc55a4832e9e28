//! Writes a call with the check of its status.

use cltape_format::api::{Action, Arg, Function, Returns, Work, names};
use cltape_format::{Call, Outcome};
use cltape_plan::{Condition, Expected, Invocation, Operand, Product, Step};
use itertools::Itertools;

use super::Translator;
use super::arguments::Given;
use crate::Result;
use crate::code::{Code, code, comment};
use crate::loops::Topic;
use crate::runtime::Runtime;
use crate::variables::Variable;

pub fn topic_of(function: Function) -> Topic {
    match function.spec().action {
        Action::CreateSubDevices | Action::CreateContext | Action::CreateQueue => Topic::Setup,
        action if action.creates_memory() || action == Action::CreateSubBuffer => Topic::Memory,
        Action::CreateProgram | Action::CreateKernels | Action::CloneKernel => Topic::Program,
        action if action.runs_compiler() => Topic::Program,
        Action::Release | Action::Free if function != Function::clReleaseEvent => Topic::Release,
        Action::SetArg => Topic::Argument,
        action => match action.work() {
            Some(Work::Launch | Work::Run) => Topic::Launch,
            Some(Work::Marker | Work::Barrier) | None => Topic::Sequel,
            Some(_) => Topic::Transfer,
        },
    }
}

impl Translator<'_, '_, '_> {
    pub fn call(&mut self, mut it: Invocation) -> Result {
        match it.function {
            Function::clRetainDeviceEXT => it.convert(Function::clRetainDevice),
            Function::clReleaseDeviceEXT => it.convert(Function::clReleaseDevice),
            _ => {}
        }
        if let Some(Product::SubDevices(parts)) = &it.product {
            self.divide_device(it.args(), parts);
            return Ok(());
        }
        if self.is_for_unused_kernel(&it) || self.undoes_retain(&it) {
            return Ok(());
        }
        if let Some(command) = it.command.as_ref().filter(|_| !it.expected.is_failure()) {
            self.watch(command, it.device)?;
            self.expect_read(command);
            let borrows =
                |(_, operand): &(_, _)| matches!(operand, Operand::Upload(_) | Operand::Zeros(1..));
            if it.operands.iter().any(borrows) {
                self.own.loaded.borrowers.insert(it.number());
            }
        }
        let mut statement = self.statement(&it)?;
        if it.function == Function::clCreateProgramWithBinary && it.expected == Expected::Success {
            statement = self.unless_foreign(statement, std::mem::take(&mut it.fallback))?;
        }
        let guard = match it.condition {
            Condition::Always => None,
            Condition::OnRecordedDriver => Some("if (on_recorded_platform)$"),
            Condition::OnOtherDriver => Some("if (!on_recorded_platform)$"),
            Condition::WithFineGrain => Some("if (!lacks_fine_grain)$"),
            Condition::WithoutFineGrain => Some("if (lacks_fine_grain)$"),
            Condition::FromBinary(_) => Some("if (binaries_apply()) {$\n}"),
        };
        if let Some(guard) = guard {
            statement = code!(guard, Code::block([statement]));
        }
        self.emit(topic_of(it.function), statement);
        self.note_recorded_address(&it);
        Ok(())
    }

    /// Bindings retain and release each handle that passes through them.
    fn undoes_retain(&mut self, it: &Invocation) -> bool {
        let is_release = it.action() == Action::Release && it.expected == Expected::Success;
        is_release && {
            let retain = it.function.name().replace("Release", "Retain");
            let statement = code!("CHECK($($));", retain, self.handle(&it.values[0]));
            self.own.script.retract(&statement)
        }
    }

    /// A program from binaries is built from its source on another device, and after an edit.
    fn unless_foreign(&mut self, from_binary: Code, fallback: Vec<Step>) -> Result<Code> {
        if fallback.is_empty() {
            self.note(
                "a program comes from a binary whose source the trace never saw, so it runs only \
                 on the recorded platform; record again with --force-source",
            );
            let refusal = "give_up(\"this program is a binary for the recorded platform\");";
            return Ok(code!("if (!on_recorded_platform)\n    $\n$", refusal, from_binary));
        }
        let mut statements = Vec::new();
        for step in fallback {
            match step {
                Step::Call(it) => statements.push(self.statement(&it)?),
                other => self.take(other)?,
            }
        }
        self.need(Runtime::Edits);
        let (binary, source) = (Code::block([from_binary]), Code::block(statements));
        Ok(code!("if (binaries_apply()) {$\n} else {$\n}", binary, source))
    }

    fn statement(&mut self, it: &Invocation) -> Result<Code> {
        let mut given =
            if it.expected.is_failure() { Given::new() } else { self.distinct_devices(it.args()) };
        let target = match it.product {
            Some(Product::Object(id, kind)) => Some(self.variable_for(it, id, kind)),
            Some(Product::Memory(region, layout)) => {
                Some(self.add_result(it, (region, layout), &mut given))
            }
            _ => None,
        };
        let statement = match (it.action(), target) {
            (Action::SetArg, _) => self.set_arg(it)?,
            (action, _) if action.work() == Some(Work::Launch) => self.launch(it, given)?,
            _ if it.allocates_fine_grain() => {
                given.push((Arg::flags, self.offered_svm(it)));
                self.checked(it, &given, target)?
            }
            (Action::CreateProgram, Some(program)) => {
                given.extend(self.program_files(it, program)?);
                self.checked(it, &given, target)?
            }
            _ => self.checked(it, &given, target)?,
        };
        let remarks = it.recorded.as_ref().map(|call| self.remarks(call, it.expected));
        let reason = it.reason.as_ref().map(|reason| format!(" // {}", comment(reason)));
        Ok(code!("$$$", remarks.unwrap_or_default(), statement, reason.unwrap_or_default()))
    }

    /// `target` takes the result.
    pub fn checked(
        &mut self,
        it: &Invocation,
        given: &Given,
        target: Option<Variable>,
    ) -> Result<Code> {
        let (name, spec) = (it.function.name(), it.function.spec());
        self.look_up(it.device, it.function)?;
        let arguments = self.arguments(it, given)?;
        let has_code = it.function.position(Arg::errcode_ret).is_some();
        let assignment = target.map_or_else(Code::default, |target| code!("$ = ", target));
        let made = match (spec.returns, it.expected) {
            (Returns::Void | Returns::EntryPoint, _) | (Returns::Status, Expected::Anything) => {
                return Ok(code!("$($);", name, arguments));
            }
            (Returns::Status, Expected::Failure(_)) => code!("status = $($);", name, arguments),
            (_, Expected::Failure(_)) if has_code => {
                code!("$$($, &status);", assignment, name, arguments)
            }
            (_, Expected::Failure(_)) => {
                let template = "status = ($$($)) ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;";
                code!(template, assignment, name, arguments)
            }
            (Returns::Status, _) if spec.action.runs_compiler() => {
                return Ok(code!("BUILD($, $);", name, arguments));
            }
            (Returns::Status, _) => return Ok(code!("CHECK($($));", name, arguments)),
            _ => {
                let check = if has_code { "CREATE" } else { "ALLOCATE" };
                return Ok(code!("$$($, $);", assignment, check, name, arguments));
            }
        };
        Ok(code!("$\n$", made, self.second_chance(it, target)?))
    }

    /// What follows a call that had failed. Where it succeeds, its effect must not last.
    fn second_chance(&mut self, it: &Invocation, target: Option<Variable>) -> Result<Code> {
        let action = it.action();
        let recorded = it.recorded.as_ref().map_or(it.function, |call| call.function);
        let fails = code!("FAILS_AGAIN($)", recorded.name());
        let undo = match &it.undo {
            _ if action.runs_compiler() => {
                let program =
                    target.map_or_else(|| self.handle(&it.values[0]), |it| code!("$", it));
                return Ok(code!("if ($)\n    print_build_log($);", fails, program));
            }
            Some(undo) => self.statement(undo)?,
            None if self.life.has_results && action.work().is_some() => code!("stop_comparing();"),
            None => return Ok(code!("$;", fails)),
        };
        Ok(code!("if (!$)$", fails, Code::block([undo])))
    }

    /// The comment lines that stand before a call.
    fn remarks(&self, call: &Call, expected: Expected) -> String {
        let cited = self.shared.survey.citations.get(&call.number);
        let cited =
            cited.map(|by| format!("Call {}: see {}.", call.number, by.iter().join(" and ")));
        let fate = match expected {
            Expected::Failure(0) => Some("it returned null".to_owned()),
            Expected::Failure(code) => Some(format!("it failed with {}", names::status(code))),
            _ => (call.outcome == Outcome::Unfinished).then(|| "it never returned".to_owned()),
        };
        let fate = fate.map(|fate| format!("In the recording {fate}."));
        let text = cited.into_iter().chain(fate).join(" ");
        if text.is_empty() { text } else { format!("// {}\n", comment(&text)) }
    }
}
