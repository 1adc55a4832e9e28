//! The variables that hold handles.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, ObjectType};
use cltape_format::{Call, ObjectId, Value};
use cltape_model::State;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Translator;
use crate::Result;
use crate::code::{Code, code, identifier};
use crate::loops::Topic;
use crate::variables::Variable;

#[derive(Default)]
pub struct Handles {
    pub variables: FxHashMap<ObjectId, Variable>,
    pub looked_up: FxHashSet<Function>,
    /// The recorded devices that it has looked for, by their places in the program's list.
    pub found: FxHashSet<u64>,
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
