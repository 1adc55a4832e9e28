//! The calls and facts by which a process gets new objects.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, ObjectType, Returns};
use cltape_format::{Call, facts};
use opencl_sys::CL_QUEUE_ON_DEVICE_DEFAULT;

use super::Process;
use crate::{
    Build, CommandBuffer, CommonState, Effect, Kernel, Mem, Origin, Program, Queue, State,
};

impl Process {
    pub(super) fn create_mem(&mut self, call: &Rc<Call>, effects: &mut Vec<Effect>) {
        let plain = call.plain_creation().map(Rc::new);
        let call = plain.as_ref().unwrap_or(call);
        let Some((mem, viewed)) = Mem::created_by(call, self) else { return };
        effects.extend((!mem.is_view).then(|| Effect::Requested(Rc::clone(&mem.allocation))));
        if let Some(id) = call.result().object() {
            let parent = viewed.or(call.args().subject());
            self.objects.create(id, call, parent, State::Mem(Box::new(mem)));
        }
    }

    /// Adds the objects that a successful call creates, other than memory.
    pub(super) fn create(&mut self, call: &Call, machine: &CommonState) {
        let (args, objects, returns) =
            (call.args(), &mut self.objects, call.function.spec().returns);
        let listed = call.output(Arg::kernels).objects().chain(call.output(Arg::devices).objects());
        for id in call.result().object().into_iter().chain(listed) {
            let mut parent = args.subject();
            let device = || objects.device_of(args.object(Arg::device)?);
            let state = match call.action() {
                Action::CreateSubDevices => device().map(State::Device),
                Action::CreateContext => Some(State::Context(Rc::default())),
                Action::CreateQueue => {
                    let in_order = !args.names_out_of_order();
                    Some(State::Queue(Queue { device: device(), in_order }))
                }
                Action::CreateProgram => {
                    let origin = Origin::of(call, objects, &machine.binaries);
                    Some(State::Program(Box::new(Program::new(origin))))
                }
                Action::CreateKernels => {
                    let build = parent.and_then(|id| objects.program(id)?.build.clone());
                    let name = args.get(Arg::kernel_name).text().into();
                    Some(State::Kernel(Box::new(Kernel { name, build, ..Kernel::default() })))
                }
                Action::CloneKernel => {
                    let original = parent.and_then(|id| objects.kernel(id)).cloned();
                    parent = parent.and_then(|id| objects.get(id)?.parent);
                    original.map(|kernel| State::Kernel(Box::new(kernel)))
                }
                Action::CreateCommandBuffer => {
                    parent = args.queue();
                    let empty = CommandBuffer { queue: parent, commands: vec![] };
                    Some(State::CommandBuffer(Box::new(empty)))
                }
                Action::CreateUserEvent => {
                    self.pending.add_user_event(id);
                    Some(State::Event)
                }
                Action::CreateSampler => Some(State::Sampler),
                Action::CreateSemaphore => Some(State::Semaphore),
                Action::Import if returns == Returns::New(ObjectType::Event) => Some(State::Event),
                Action::Import => Some(State::Imported),
                _ => None,
            };
            let Some(state) = state else { continue };
            objects.create(id, call, parent, state);
            if matches!(call.action(), Action::CreateContext | Action::CreateQueue) {
                objects.bind(id, args.get(Arg::devices).objects().chain(args.object(Arg::device)));
            }
            if let Some((context, device)) = parent.zip(args.object(Arg::device))
                && args.queue_flags() & CL_QUEUE_ON_DEVICE_DEFAULT != 0
            {
                objects.make_default_queue(id, [context, device]);
            }
        }
    }

    /// Follows a build, a compilation or a link, which may have failed.
    pub(super) fn build(&mut self, call: &Rc<Call>, machine: &CommonState) -> Option<Rc<Build>> {
        let (subject, objects) = (call.args().subject()?, &mut self.objects);
        let (id, build) = if call.function.spec().returns == Returns::New(ObjectType::Program) {
            // A link that fails may still return a program, for its log.
            let program = Program::new(Origin::of(call, objects, &machine.binaries));
            let (id, build) = (call.result().object(), Build::new(call, &program, objects));
            if let Some(id) = id {
                objects.create(id, call, Some(subject), State::Program(Box::new(program)));
            }
            (id, build)
        } else {
            (Some(subject), Build::new(call, objects.program(subject)?, objects))
        };
        let Some(program) = id.and_then(|id| objects.program_mut(id)) else { return Some(build) };
        program.includes = Default::default();
        if call.error().is_none() {
            program.built_for.extend(&build.devices);
            program.build = Some(Rc::clone(&build));
            program.kernels.clear();
        }
        Some(build)
    }

    pub(super) fn describe_kernel(&mut self, facts: &facts::Kernel) -> Option<()> {
        let program = self.objects.get(facts.kernel)?.parent?;
        let known = &mut self.objects.program_mut(program)?.kernels;
        known.extend(facts.details.clone().map(|details| (facts.name.clone(), Rc::new(details))));
        let details = known.get(&facts.name).cloned();
        let kernel = self.objects.kernel_mut(facts.kernel)?;
        (kernel.name, kernel.details) = (facts.name.as_str().into(), details);
        Some(())
    }
}
