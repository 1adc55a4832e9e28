//! The calls that change a process's objects, and the ends of those objects.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::dispatch::{DispatchConfig, WORK_SIZES};
use cltape_format::facts::End;
use cltape_format::{Call, ObjectId, Value};
use opencl_sys as cl;

use super::{Process, unmapped};
use crate::{Command, CommonState, Effect, Stamp, State};

impl Process {
    /// Follows a successful call that changes an object.
    pub(super) fn change(
        &mut self,
        call: &Rc<Call>,
        machine: &mut CommonState,
        effects: &mut Vec<Effect>,
    ) -> Option<()> {
        let (args, objects) = (call.args(), &mut self.objects);
        let subject = args.subject()?;
        match call.action() {
            Action::Retain => objects.retain(subject),
            Action::Release => {
                let ended = objects.release(subject, Stamp::of(call));
                self.bury(ended, effects);
                if call.function == Function::clReleaseContext {
                    self.end_callbacks(0, effects);
                }
            }
            Action::SetCallback if call.function == Function::clSetEventCallback => {
                objects.hold(subject)
            }
            Action::Free => effects.push(Effect::Freed(self.shared.remove(&args.int(Arg::ptr))?)),
            Action::SetQueueFlags if args.names_out_of_order() => {
                objects.queue_mut(subject)?.in_order = args.int(Arg::enable) == 0;
            }
            Action::SetExecInfo => objects.kernel_mut(subject)?.set(call, 0, None),
            Action::Update => {
                DispatchConfig::all_of(call).try_for_each(|it| self.update(call, it))?
            }
            Action::Append(work) => {
                let command = Rc::new(Command::new(call, work, self));
                self.objects.command_buffer_mut(subject)?.commands.push(command);
            }
            Action::Query if args.asks_for(cl::CL_MEM_DEVICE_ADDRESS_EXT) => {
                objects.mem(subject)?;
                self.addressed.entry((call.device_address()?, subject)).or_insert(Rc::clone(call));
            }
            Action::Query if args.asks_for(cl::CL_PROGRAM_BINARIES) => {
                let build = objects.program(subject)?.build.as_ref()?;
                machine.binaries.add(call.output(Arg::param_value), build);
            }
            _ if call.function == Function::clSetProgramSpecializationConstant => {
                objects.program_mut(subject)?.specializations.push(Rc::clone(call));
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn set_argument(&mut self, call: &Rc<Call>, thread: u64) -> Option<()> {
        let (args, objects) = (call.args(), &mut self.objects);
        let kernel = args.subject()?;
        let object = match args.get(Arg::arg_value) {
            Value::Lookalike(..) => objects.kernel(kernel)?.object_named_by(call, objects),
            _ => None,
        };
        objects.kernel_mut(kernel)?.set(call, thread, object);
        Some(())
    }

    /// Replaces a launch in a command buffer by what an update makes of it.
    fn update(&mut self, update: &Call, config: DispatchConfig<'_>) -> Option<()> {
        let id = update.args().subject()?;
        let buffer = self.objects.command_buffer(id)?;
        let at = buffer.position_of(config.command)?;
        let launch = buffer.commands[at].launches.first()?;
        let (mut call, mut kernel) = (Call::clone(&launch.call), launch.kernel.clone());
        for (arg, sizes) in WORK_SIZES.into_iter().zip(config.sizes) {
            if !sizes.list().is_empty() {
                call.set(arg, sizes.clone());
            }
        }
        for setting in config.settings(update, call.args().object(Arg::kernel)) {
            let object = kernel.object_named_by(&setting, &self.objects);
            kernel.set(&Rc::new(setting), 0, object);
        }
        let command = Command::of_kernel(&Rc::new(call), &kernel, self);
        self.objects.command_buffer_mut(id)?.commands[at] = Rc::new(command);
        Some(())
    }

    pub(crate) fn finish(&mut self, end: End, effects: &mut Vec<Effect>) {
        self.end = Some(end);
        self.objects.forget_ended();
        let owned = self.objects.iter().filter_map(|object| match &object.state {
            State::Mem(mem) if !mem.is_view => Some(&mem.allocation),
            _ => None,
        });
        let mut freed: Vec<_> = owned.chain(self.shared.values()).cloned().collect();
        freed.sort_unstable_by_key(|allocation| allocation.call.number);
        effects.extend(freed.into_iter().map(Effect::Freed));
    }

    pub(super) fn end_callbacks(&mut self, still_running: usize, effects: &mut Vec<Effect>) {
        while self.called_back.len() > still_running
            && let Some(event) = self.called_back.pop_front()
        {
            let ended = self.objects.let_go(event);
            self.bury(ended, effects);
        }
    }

    fn bury(&mut self, ended: Vec<(ObjectId, State)>, effects: &mut Vec<Effect>) {
        for (id, state) in ended {
            effects.push(Effect::Ended(id, state.kind()));
            if let State::Mem(mem) = state {
                let mappings = self.mappings.end_all(|mapping| mapping.mem == Some(id));
                effects.extend(mappings.into_iter().map(unmapped));
                self.remember_released(id, &mem);
                self.addressed.retain(|(_, own), _| *own != id);
                effects.extend((!mem.is_view).then_some(Effect::Freed(mem.allocation)));
            }
        }
    }
}
