//! The variables that hold handles, and the devices and contexts that all else starts from.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, ObjectType};
use cltape_format::device::DeviceInfo;
use cltape_format::{Args, Call, ObjectId, Value, facts};
use cltape_model::{DeviceId, State};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use super::arguments::partition;
use super::calls::Request;
use super::{Translator, refusal};
use crate::Result;
use crate::code::{Code, Hole, code, identifier};
use crate::loops::Topic;
use crate::runtime::Module;
use crate::variables::Variable;

#[derive(Default)]
pub struct Handles {
    pub variables: FxHashMap<ObjectId, Variable>,
    pub looked_up: FxHashSet<Function>,
    /// The recorded devices that it has looked for, by their places in the program's list.
    found: FxHashSet<u64>,
    /// The objects that the call at hand may end.
    ending: Vec<ObjectId>,
}

pub fn c_type(kind: ObjectType) -> &'static str {
    match kind {
        ObjectType::Platform => "cl_platform_id",
        ObjectType::Device => "cl_device_id",
        ObjectType::Context => "cl_context",
        ObjectType::Queue => "cl_command_queue",
        ObjectType::Mem => "cl_mem",
        ObjectType::Sampler => "cl_sampler",
        ObjectType::Program => "cl_program",
        ObjectType::Kernel => "cl_kernel",
        ObjectType::Event => "cl_event",
        ObjectType::CommandBuffer => "cl_command_buffer_khr",
    }
}

/// The core function that releases what a call has made.
pub fn releaser(kind: ObjectType) -> Option<Function> {
    kind.releaser().filter(|_| !matches!(kind, ObjectType::Device | ObjectType::CommandBuffer))
}

impl Translator<'_, '_, '_> {
    pub(super) fn take(
        &mut self,
        stem: Option<Rc<str>>,
        role: &str,
        c_type: &'static str,
    ) -> Variable {
        let families = &mut self.common.program.families;
        let family = families.named(stem, role, c_type);
        self.own.occupancy.take(families, family)
    }

    /// A variable for the object that a call creates.
    pub(super) fn variable_for(&mut self, call: &Call, kind: ObjectType) -> Variable {
        let args = call.args();
        let (stem, role) = match (kind, call.action()) {
            (_, Action::CreateImage) => (self.argument_name(call.number), "image"),
            (_, Action::CreatePipe) => (self.argument_name(call.number), "pipe"),
            (ObjectType::Mem, _) => (self.argument_name(call.number), "buffer"),
            (ObjectType::Program, _) => {
                (self.common.survey.program_names.get(&call.number).cloned(), "program")
            }
            (_, Action::CloneKernel) => (self.stem_of(args.subject()), "kernel"),
            (ObjectType::Kernel, _) => {
                (identifier(&args.get(Arg::kernel_name).text()).map(Rc::from), "kernel")
            }
            (ObjectType::CommandBuffer, _) => (None, "commands"),
            _ => (None, kind.noun()),
        };
        self.take(stem, role, c_type(kind))
    }

    pub(super) fn new_event(&mut self, event: ObjectId) -> Variable {
        let variable = self.take(None, "event", "cl_event");
        self.bind(event, variable);
        variable
    }

    pub(super) fn bind(&mut self, id: ObjectId, variable: Variable) {
        self.own.handles.variables.insert(id, variable);
    }

    pub(super) fn unbind(&mut self, id: ObjectId) {
        if let Some(variable) = self.own.handles.variables.remove(&id) {
            self.own.occupancy.give_back(variable);
        }
    }

    pub(super) fn variable(&self, id: ObjectId) -> Option<Variable> {
        self.own.handles.variables.get(&id).copied()
    }

    /// What an object's variable is named after.
    pub(super) fn stem_of(&self, id: Option<ObjectId>) -> Option<Rc<str>> {
        self.common.program.families.get(self.variable(id?)?.family).stem.clone()
    }

    /// `None` for an object that has ended, or that the trace never saw created.
    pub(super) fn handle(&mut self, value: &Value) -> Option<Code> {
        let Value::Object(id) = *value else {
            return (*value == Value::Null).then(|| code!("NULL"));
        };
        if let Some(variable) = self.variable(id) {
            return Some(code!("$", variable));
        }
        match self.objects().get(id).map(|object| &object.state) {
            Some(&State::Device(device)) => Some(code!("$", self.device(Some(device)))),
            Some(State::Platform) => Some(code!("platform_of($)", self.first_device())),
            _ => None,
        }
    }

    pub(super) fn handle_list(
        &mut self,
        call: &Call,
        element: &str,
        list: &[Value],
    ) -> Option<Code> {
        let variables: Option<Vec<_>> = list.iter().map(|v| self.variable(v.object()?)).collect();
        if let Some(variables @ [_, ..]) = variables.as_deref() {
            return Some(list_of(element, variables));
        }
        let mut handle = |value| self.handle(value).or(call.error().map(|_| code!("NULL")));
        Some(match &list.iter().map(&mut handle).collect::<Option<Vec<_>>>()?[..] {
            [only] if !only.shape.holes.is_empty() && element == "cl_device_id" => {
                code!("&$", *only)
            }
            all => Code::array(element, all.iter().cloned()),
        })
    }

    /// Writes a retain or a release that had not failed.
    pub(super) fn count(&mut self, call: &Call) -> Result {
        let Some(id) = call.args().subject() else { return self.plain(call, Topic::Release) };
        let object = self.objects().get(id);
        let references = object.map_or(0, |object| object.references);
        let is_release = call.action() == Action::Release;
        if self.variable(id).is_none() || (is_release && references == 0) {
            // Root devices are not counted, and the rest that is alive was made by a failed call.
            if object.is_none() || (is_release && references == 0) {
                self.note(format!("a {} of what was already released is left out", call.function));
            }
            return Ok(());
        }
        if !is_release {
            return self.plain(call, Topic::Sequel);
        }
        // Bindings retain and release each handle that passes through them.
        if let Some(variable) = self.variable(id).filter(|_| references > 1 && call.succeeded()) {
            let retain = call.function.name().replace("Release", "Retain");
            if self.own.script.retract(&code!("CHECK($($));", retain, variable)) {
                return Ok(());
            }
        }
        if call.function == Function::clReleaseEvent {
            return self.release_event(call, id, references == 1);
        }
        if call.function == Function::clReleaseMemObject {
            self.wait_for_other_processes(Topic::Release);
            if references == 1 {
                self.forget_mappings(|mapping| mapping.mem == Some(id));
            }
        }
        let objects = self.objects();
        self.own
            .handles
            .ending
            .extend(std::iter::successors(Some(id), |&id| objects.get(id)?.parent));
        self.plain(call, Topic::Release)
    }

    /// Frees the variables of the objects that a release has ended.
    pub(super) fn unbind_ended(&mut self) {
        for id in std::mem::take(&mut self.own.handles.ending) {
            if self.objects().get(id).is_none() {
                self.unbind(id);
                self.forget_host_pointer(id);
                self.forget_program(id);
            }
        }
    }

    pub(super) fn find_devices(&mut self) {
        self.first_device();
        for &device in &self.life.devices {
            self.device(Some(device));
        }
    }

    fn first_device(&mut self) -> Variable {
        self.device(self.life.devices.first().copied())
    }

    /// The variable of a recorded device, which is looked for at its first use. A process that saw
    /// none takes the program's first.
    fn device(&mut self, id: Option<DeviceId>) -> Variable {
        let (known, common) = (self.common.survey.model.devices(), &mut *self.common);
        let id = id.or_else(|| known.iter().next().map(|(id, _)| id));
        let place = common.devices.iter().position(|&listed| Some(listed) == id);
        let place = place.unwrap_or(common.devices.len());
        if place == common.program.devices.len() {
            common.devices.extend(id);
            let info = known.iter().find(|(other, _)| Some(*other) == id);
            common
                .program
                .devices
                .push(info.map_or_else(DeviceInfo::default, |(_, d)| d.info.clone()));
        }
        let family = common.program.families.named(None, "device", "cl_device_id");
        let variable = common.program.families.member(family, place as u64);
        if self.own.handles.found.insert(variable.index) {
            let index = Hole::Unsigned.with(variable.index);
            self.emit(Topic::Setup, code!("$ = find_device(&recorded[$]);", variable, index));
        }
        variable
    }

    /// The device whose driver gets a call.
    pub(super) fn device_for(&mut self, args: Args<'_>) -> Variable {
        let mut named = args.values.iter().flat_map(|v| v.object().into_iter().chain(v.objects()));
        match named.find_map(|id| self.objects().devices_of(id).first().copied()) {
            Some(device) => self.device(Some(device)),
            None => self.first_device(),
        }
    }

    /// Two recorded devices may be one where the program runs, and a list must name each once.
    pub(super) fn merge_devices(&mut self, request: &mut Request<'_>) {
        let listed = request.call.args().get(Arg::devices).list();
        if listed.len() > 1
            && request.failure.is_none()
            && let Some(both) = self.distinct(listed)
        {
            request.give(Arg::num_devices, Code::default());
            request.give(Arg::devices, both);
        }
    }

    /// A count and a list.
    fn distinct(&mut self, devices: &[Value]) -> Option<Code> {
        let devices =
            devices.iter().map(|device| self.handle(device)).collect::<Option<Vec<_>>>()?;
        if let [only] = &devices[..] {
            return Some(code!("1, &$", *only));
        }
        self.need(Module::DeviceLists);
        Some(code!("DISTINCT($)", Code::list(devices)))
    }

    pub(super) fn create_sub_devices(&mut self, call: &Call) -> Result {
        let (args, parts) = (call.args(), call.output(Arg::devices).objects());
        let parent = args.values.first().and_then(|parent| self.handle(parent));
        let parent = parent.ok_or_else(|| refusal("its device had been released"))?;
        let mut variables = Vec::new();
        for part in parts {
            let families = &mut self.common.program.families;
            let family = families.named(None, "sub_device", "cl_device_id");
            variables.push(self.own.occupancy.take_unused(families, family));
            self.bind(part, variables[variables.len() - 1]);
        }
        if let Some(&first) = variables.first() {
            self.need(Module::DeviceLists);
            let (how, count) =
                (partition(args.get(Arg::properties).list()), variables.len() as u64);
            self.emit(
                Topic::Setup,
                code!("divide_device($, $, $, &$);", parent, how, count, first),
            );
        }
        Ok(())
    }

    pub(super) fn create_context(&mut self, call: &Call) -> Result {
        // Which devices a type stood for is in the fact that follows.
        if call.function == Function::clCreateContextFromType && call.succeeded() {
            return Ok(());
        }
        let mut request = Request::new(call, Topic::Setup);
        self.merge_devices(&mut request);
        self.issue(request)
    }

    pub(super) fn create_described_context(&mut self, facts: &facts::Context) -> Result {
        if self.variable(facts.context).is_some() {
            return Ok(());
        }
        let devices: Vec<_> = facts.devices.iter().map(|&device| Value::Object(device)).collect();
        let devices = self.distinct(&devices).filter(|_| !devices.is_empty());
        let devices = devices.ok_or_else(|| refusal("a context's devices are not known"))?;
        let context = self.take(None, "context", "cl_context");
        self.bind(facts.context, context);
        let statement =
            code!("$ = CREATE(clCreateContext, NULL, $, NULL, NULL);", context, devices);
        self.emit(Topic::Setup, statement);
        Ok(())
    }

    /// Only the platform and plain flags carry over: other properties hold pointers of the
    /// recorded process. Those of a call that had failed are kept, as they may be why.
    pub(super) fn context_properties(&mut self, call: &Call, recorded: &[Value]) -> Code {
        let mut kept = Vec::new();
        for [key, value] in recorded.as_chunks().0 {
            match (key.int() as isize, value) {
                (cl::CL_CONTEXT_PLATFORM, Value::Object(_)) => kept.push(code!(
                    "CL_CONTEXT_PLATFORM, (intptr_t)platform_of($)",
                    self.device_for(call.args())
                )),
                (cl::CL_CONTEXT_INTEROP_USER_SYNC, flag) => {
                    kept.push(code!("CL_CONTEXT_INTEROP_USER_SYNC, $", flag.int()));
                }
                _ if call.error().is_some() => kept.push(code!("$, 0", key.int())),
                (key, _) => self.note(format!("the context property {key:#x} is left out")),
            }
        }
        Code::array("cl_context_properties", kept.into_iter().chain([code!("0")]))
    }
}

/// A pointer to the handles in these variables.
pub fn list_of(element: &str, variables: &[Variable]) -> Code {
    let are_neighbours =
        |pair: &[Variable]| pair[1] == Variable { index: pair[0].index + 1, ..pair[0] };
    match variables {
        [first, ..] if variables.windows(2).all(are_neighbours) => code!("&$", *first),
        _ => Code::array(element, variables.iter().map(|variable| code!("$", *variable))),
    }
}
