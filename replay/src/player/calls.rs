//! Makes one call of the plan, and holds its status against the expected one.

use cltape_format::api::{Action, Arg, Function, ObjectType, Work, names};
use cltape_format::layout::Layout;
use cltape_format::transfer::Transfer;
use cltape_format::{ObjectId, Value};
use cltape_model::Process;
use cltape_plan::{
    ArgumentValue, Condition, Expected, Invocation, LaunchUpdate, Meaning, Operand, Product, Region,
};
use opencl_sys::{
    CL_DEVICE_PARTITION_MAX_SUB_DEVICES, CL_INVALID_KERNEL_ARGS, CL_KERNEL_REFERENCE_COUNT,
    CL_SUCCESS,
};
use smallvec::SmallVec;

use super::adaptations::{Adapter, check_pixel_size};
use super::builder::ForeignBinary;
use super::contents::Contents;
use super::dispatcher::{Handle, failure};
use super::raw_call::{RawCall, WORD};
use super::{Player, Result};
use crate::job::{Halt, Task};
use crate::{Outcome, timing};

impl Player<'_> {
    pub(super) fn call(&mut self, it: &mut Invocation, process: &Process) -> Result {
        if !self.applies(it) {
            return Ok(());
        }
        it.recorded.iter().for_each(|call| self.slot.set_call(call.id));
        match it.expected {
            Expected::Unfinished => self.slot.in_last_wait.set(1),
            Expected::Deadlock => {
                let reason = "it waits for a user event that the program never sets";
                return Err(Halt::new(Outcome::Timeout, reason));
            }
            _ => {}
        }
        let device = self.dispatcher.device_for(it.args());
        self.fine_grain.adapt(it, &self.dispatcher.device(device).info, self.log);
        let Self { dispatcher, job, log, .. } = &*self;
        let entry = Adapter { dispatcher, job, log, device }.adapt(it);
        let foreign = ForeignBinary::of(it, &dispatcher.device(device).info, process);
        let Some(entry) = entry.filter(|_| foreign.is_none() || it.fallback.is_empty()) else {
            return self.do_without(it, device, process);
        };
        let mut make = || self.make(it, &mut RawCall::new(it.function, entry, device), process);
        match foreign {
            None => make(),
            Some(binary) if binary.is_worth_trying => make().map_err(|_| binary.refusal),
            Some(binary) => Err(binary.refusal),
        }
    }

    fn applies(&self, it: &Invocation) -> bool {
        let is_counting = matches!(it.action(), Action::Retain | Action::Release);
        let lacks = |id| self.dispatcher.handle(id).is_none();
        match it.condition {
            // A call whose status does not count may have left nothing to release.
            _ if is_counting && it.args().subject().is_some_and(lacks) => false,
            Condition::Always => true,
            Condition::OnRecordedDriver => self.dispatcher.is_recorded_driver(it.device),
            Condition::OnOtherDriver => !self.dispatcher.is_recorded_driver(it.device),
            Condition::WithFineGrain => !self.fine_grain.is_lacking,
            Condition::WithoutFineGrain => self.fine_grain.is_lacking,
            Condition::FromBinary(program) => !self.substitutes.contains(&program),
        }
    }

    /// The driver lacks the function, or cannot take the binary.
    fn do_without(&mut self, it: &mut Invocation, device: usize, process: &Process) -> Result {
        let (function, action) = (it.function, it.action());
        match &it.product {
            Some(Product::Object(id, _)) if !it.fallback.is_empty() => {
                self.substitutes.insert(*id);
                return it.fallback.drain(..).try_for_each(|step| self.take(step, process));
            }
            Some(Product::SubDevices(parts)) => self.divide(parts, &[], device),
            _ if it.expected.is_failure() => {
                self.log.note(format!("a failed {function} was not issued again"));
            }
            _ if action == Action::CreateSemaphore => {
                self.log.adapted("the driver has no semaphores, so events stand in for them");
            }
            _ if matches!(action, Action::Enqueue(Work::Signal | Work::Await)) => {
                self.semaphores.stand_in(it, &self.dispatcher)?;
                return self.call(it, process);
            }
            // The callback does nothing, so a driver that cannot register it loses nothing.
            _ if action.only_asks() || action == Action::SetCallback => {}
            _ => {
                let name = self.dispatcher.device(device).info.name();
                let reason =
                    format!("{name} has no {function}, which needs {}", function.spec().origin);
                return Err(Halt::incomplete(reason));
            }
        }
        Ok(())
    }

    fn make(&mut self, it: &mut Invocation, raw: &mut RawCall, process: &Process) -> Result {
        if it.action() == Action::CreateSubDevices {
            // A driver that divides no device may have nothing behind the function, as Rusticl.
            let about = self.dispatcher.ask(Function::clGetDeviceInfo, it.args().subject(), &[]);
            if about.and_then(|it| it.number(CL_DEVICE_PARTITION_MAX_SUB_DEVICES)) == Some(0) {
                return self.do_without(it, raw.device, process);
            }
            it.set(Arg::num_entries_ret, Value::Int(1));
        }
        if self.timer_of(it).is_some() {
            it.set(Arg::event, Value::Int(1));
        }
        self.marshal(it, raw, process)?;
        // Where a user event holds commands, waiting for one might never end.
        let can_wait = !process.has_gated_commands();
        let before = match &it.command {
            Some(command) if can_wait && matches!(self.job.task, Task::Watch) => {
                let contents = Contents { dispatcher: &self.dispatcher, memory: &self.memory };
                self.activity.before(command, contents)?
            }
            _ => None,
        };
        if self.issue(it, raw, process)? != CL_SUCCESS {
            return Ok(());
        }
        self.take_outputs(it, raw);
        let contents = Contents { dispatcher: &self.dispatcher, memory: &self.memory };
        if let Some(command) = &it.command {
            self.slot.launches.add(command.launches.len() as u64);
            self.read_backs.follow(command);
            if let Some(before) = before {
                self.activity.after(command, &before, contents, self.log)?;
            }
            self.inspection.add(command);
            if can_wait && matches!(self.job.task, Task::Stepwise) {
                contents.finish(command).ok();
            }
        }
        if can_wait {
            self.inspection.catch_up(contents)?;
        }
        it.undo.as_mut().map_or(Ok(()), |undo| self.call(undo, process))
    }

    /// Hands the call to the driver, and takes what it returns.
    fn issue(&mut self, it: &mut Invocation, raw: &mut RawCall, process: &Process) -> Result<i32> {
        let (is_invalid, unrefused) =
            (it.expected.is_invalid() && !it.has_failed_later(), &self.slot.unrefused);
        unrefused.add(is_invalid.into());
        // SAFETY: the plan has vetted the arguments, and names only objects and regions that live.
        let (status, result) = self.builder.around(it.function, || unsafe { raw.issue() });
        unrefused.set(unrefused.get() - u64::from(is_invalid && status != CL_SUCCESS));
        if raw.word(Arg::local_work_size) != 0 && self.may_regroup(it, status, process) {
            raw.set(Arg::local_work_size, 0);
            return self.issue(it, raw, process);
        }
        if status == CL_INVALID_KERNEL_ARGS && !it.fallback.is_empty() {
            self.renew_kernel(it, raw, process)?;
            return self.issue(it, raw, process);
        }
        let settled = self.settle(it, status);
        settled.map_err(|halt| self.builder.explain(halt, (it, result), &self.dispatcher))?;
        self.take_product(it, raw, (status, result), process)?;
        Ok(status)
    }

    /// Takes a launch's fallback, and moves the old kernel's references to the new one.
    fn renew_kernel(
        &mut self,
        it: &mut Invocation,
        raw: &mut RawCall,
        process: &Process,
    ) -> Result {
        let id = it.args().object(Arg::kernel);
        let old = id.and_then(|id| self.dispatcher.handle(id).zip(process.objects.get(id)));
        // While a user event holds commands, nothing may be released, and the model does not count
        // the releases that were put off. The driver does, but may add references of its own.
        let old = old.filter(|_| !process.has_gated_commands());
        let about = self.dispatcher.ask(Function::clGetKernelInfo, id, &[]);
        let counted = || about?.number(CL_KERNEL_REFERENCE_COUNT);
        let references = old.map(|(_, it)| it.references).or_else(counted).unwrap_or(1);
        it.fallback.drain(..).try_for_each(|step| self.take(step, process))?;
        let Some(kernel) = id.and_then(|id| self.dispatcher.handle(id)) else { return Ok(()) };
        raw.set(Arg::kernel, kernel.raw);
        if let Some((old, _)) = old {
            // SAFETY: the player has made each of the program's retains and releases.
            (0..references).for_each(|_| unsafe { self.dispatcher.release(old) });
        }
        // SAFETY: the fallback has just made it.
        (1..references).try_for_each(|_| unsafe {
            self.dispatcher.call(Function::clRetainKernel, kernel, &[])
        })
    }

    /// Takes the event, the sync point and the command's handle of a call that has succeeded.
    fn take_outputs(&mut self, it: &Invocation, raw: &mut RawCall) {
        if let Some(event) = raw.handle(raw.output(Arg::event, WORD), ObjectType::Event) {
            if let Some(kernel) = self.timer_of(it) {
                // SAFETY: the call has just made it.
                unsafe { self.timers.add(event, kernel, &self.dispatcher) };
            }
            match it.event {
                Some(id) => self.dispatcher.bind(id, event),
                // SAFETY: the call has just made it.
                None => unsafe { self.dispatcher.release(event) },
            }
        }
        for (arg, width) in [(Arg::sync_point, 4), (Arg::mutable_handle, WORD)] {
            self.dispatcher.add_token(it, arg, raw.output(arg, width));
        }
        if matches!(it.action(), Action::Enqueue(_)) {
            self.memory.lend(it.number(), std::mem::take(&mut raw.blocks));
        }
    }

    /// The name under which the call's command is timed, if it is.
    fn timer_of<'i>(&self, it: &'i Invocation) -> Option<&'i str> {
        if self.job.task.times() { timing::label(it.command.as_deref()?) } else { None }
    }

    fn marshal(&mut self, it: &Invocation, raw: &mut RawCall, process: &Process) -> Result {
        raw.set_values(it.args(), &self.dispatcher, &self.memory)?;
        for (arg, operand) in &it.operands {
            let Self { dispatcher, memory, builder, parameters, log, .. } = self;
            match operand {
                Operand::Updates(updates) => {
                    let each =
                        updates.iter().map(|update| self.marshal_update(it, update, raw, process));
                    let configs = each.collect::<Result<Vec<_>>>()?;
                    raw.point_to_words(*arg, configs);
                }
                Operand::Null => raw.set(*arg, 0),
                Operand::Pointer(pointer) => raw.set(*arg, memory.address(*pointer)),
                Operand::Pointers(pointers) => {
                    let here = pointers.iter().map(|it| it.map_or(0, |it| memory.address(it)));
                    raw.point_to_words(*arg, here);
                }
                Operand::Upload(data) => raw.point_to_block(*arg, memory.load(data)?),
                Operand::Zeros(size) | Operand::Scratch(size) => {
                    match raw.point_to_zeros(*arg, *size) {
                        Err(_) if it.expected.is_failure() => {}
                        had => had?,
                    }
                }
                Operand::Source(source) => {
                    // A length may run past the text. Drivers differ in what they make of the rest.
                    let is_recorded = dispatcher.is_recorded_driver(it.device);
                    let end = source.iter().position(|&byte| byte == 0 && !is_recorded);
                    raw.point_to_source(&source[..end.unwrap_or(source.len())]);
                }
                Operand::Options(options) => match builder.options(it, options, dispatcher)? {
                    // A link takes no option for argument info, but PoCL gives it where there are none.
                    text if text.is_empty() => raw.set(*arg, 0),
                    text => raw.point(*arg, text.as_bytes()),
                },
                Operand::Argument(value) => {
                    let params = match value.word() {
                        Some(_) => parameters.describe(it.args(), process, dispatcher, log),
                        None => [None, None],
                    };
                    let mut bytes = SmallVec::<[u8; 16]>::from_slice(&value.bytes);
                    memory.relocate(&mut bytes);
                    match value.meaning(params) {
                        Meaning::Bytes | Meaning::Pointer(_) => {}
                        Meaning::Object(id, kind) => {
                            if params == [None, None] && it.expected == Expected::Success {
                                log.note(ArgumentValue::GUESSED);
                            }
                            let handle = dispatcher.raw(Some(id), kind) as usize;
                            bytes = handle.to_ne_bytes()[..].into();
                        }
                        Meaning::Dangling if it.expected.is_failure() => raw.set(Arg::arg_size, 0),
                        Meaning::Dangling => {
                            let reason = ArgumentValue::dangling().tell("replayed");
                            return Err(Halt::incomplete(reason));
                        }
                    }
                    raw.point(*arg, &bytes);
                }
            }
        }
        let Self { dispatcher, parameters, log, .. } = self;
        if self.job.task.inspects() && it.action() == Action::SetArg {
            // A launch that differs is shown with the names and types of its arguments.
            parameters.describe(it.args(), process, dispatcher, log);
        }
        super::builder::give_room_for_binaries(it.args(), raw, dispatcher);
        Ok(())
    }

    /// Returns the address of a `cl_mutable_dispatch_config_khr`.
    fn marshal_update(
        &mut self,
        it: &Invocation,
        update: &LaunchUpdate,
        raw: &mut RawCall,
        process: &Process,
    ) -> Result<u64> {
        let mut settings = Vec::new();
        for setting in &update.settings {
            let mut part = raw.beside(setting.function);
            self.marshal(setting, &mut part, process)?;
            settings.push(part);
        }
        let command = self.dispatcher.token(it.args(), Arg::mutable_handle, update.command);
        Ok(raw.keep_config(command.unwrap_or(0), update, settings))
    }

    fn take_product(
        &mut self,
        it: &Invocation,
        raw: &RawCall,
        (status, result): (i32, u64),
        process: &Process,
    ) -> Result {
        match it.product {
            Some(Product::Object(id, kind)) => {
                if let Some(made) = raw.handle(result, kind) {
                    self.dispatcher.bind(id, made);
                    check_pixel_size(it, id, &self.dispatcher)?;
                }
            }
            Some(Product::SubDevices(ref parts)) => {
                let count =
                    if status == CL_SUCCESS { raw.output(Arg::num_entries_ret, 4) } else { 0 };
                let made = raw.outputs(Arg::devices, WORD).take(count as usize);
                let made: Vec<_> =
                    made.filter_map(|it| raw.handle(it, ObjectType::Device)).collect();
                self.divide(parts, &made, raw.device);
            }
            Some(Product::Memory(region, recorded)) if status == CL_SUCCESS => {
                let is_answer = it.action() == Action::Query;
                let address = if is_answer { raw.output(Arg::param_value, WORD) } else { result };
                self.adopt(it, raw, (region, recorded), address, process)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn divide(&mut self, parts: &[ObjectId], made: &[Handle], device: usize) {
        if made.len() < parts.len() {
            self.log
                .adapted("the device cannot be divided as recorded, so it stands in for its parts");
        }
        let whole = self.dispatcher.root(device);
        for (&part, &handle) in parts.iter().zip(made.iter().chain(std::iter::repeat(&whole))) {
            self.dispatcher.bind(part, handle);
        }
    }

    /// Makes the memory that a map, an allocation or a query has returned a region.
    fn adopt(
        &mut self,
        it: &Invocation,
        raw: &RawCall,
        (region, recorded): (Region, Layout),
        address: u64,
        process: &Process,
    ) -> Result {
        let has_pitches = raw.word(Arg::row_pitch) != 0 && it.expected == Expected::Success;
        let pitches = [Arg::row_pitch, Arg::slice_pitch].map(|pitch| raw.output(pitch, WORD));
        let here = match has_pitches {
            true => {
                Transfer::new(it.args(), |id| process.objects.image(id)).mapped_at(address, pitches)
            }
            false => recorded.moved_to(address),
        };
        let here =
            here.ok_or_else(|| Halt::incomplete("the driver's mapping has no valid layout"))?;
        if here.moved_to(recorded.extent().start) != Some(recorded) {
            self.log.adapted("mapped images have other pitches here, so their rows were moved");
        }
        if matches!(it.action(), Action::Allocate(_) | Action::Query) && !it.expected.is_failure() {
            self.memory.relocation.add(recorded.extent(), here.extent());
        }
        // SAFETY: the driver has just returned it, and the plan discards it with its unmap or free.
        // No step reads or writes at a buffer's address.
        unsafe { self.memory.adopt(region, recorded, here) };
        Ok(())
    }

    fn settle(&self, it: &Invocation, status: i32) -> Result {
        let function = it.recorded.as_ref().map_or(it.function, |call| call.function);
        match (it.expected, status, &it.recorded) {
            _ if it.has_failed_later() || matches!(it.product, Some(Product::SubDevices(_))) => {}
            (Expected::Failure(_), _, Some(call)) => {
                if let Some(recorded) = call.error().filter(|_| !call.action().only_asks()) {
                    self.log.retried(call, recorded, status);
                }
                if status == CL_SUCCESS { &self.slot.gone } else { &self.slot.reproduced }.add(1);
            }
            (_, CL_SUCCESS, _) => {}
            (Expected::Success, _, None)
                if matches!(it.action(), Action::Wait | Action::Finish) =>
            {
                let status = names::status(status);
                let reason = format!("a pending command failed: {function} returned {status}");
                return Err(Halt::new(Outcome::Failed, reason));
            }
            (Expected::Success, ..) => return Err(failure(function, status)),
            (Expected::Unfinished, ..) => self.log.note(format!(
                "{function}, which never returned in the recording, returned {} here",
                names::status(status)
            )),
            _ => {}
        }
        Ok(())
    }
}
