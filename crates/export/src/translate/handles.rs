//! The variables that hold handles.

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, ObjectType};
use cltape_format::{Args, Call, ObjectId, Value};
use cltape_model::State;
use cltape_plan::Invocation;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Translator;
use crate::code::{Code, code, identifier};
use crate::variables::{Stem, Variable};

#[derive(Default)]
pub struct Bindings {
    pub variables: FxHashMap<ObjectId, Variable>,
    pub looked_up: FxHashSet<Function>,
    /// The recorded devices that it has looked for, by their places in the program's list.
    pub found: FxHashSet<u64>,
    /// Sync points and the handles of commands: by command buffer, parameter and recorded value.
    tokens: FxHashMap<(ObjectId, Arg, u64), Variable>,
}

impl Translator<'_, '_, '_> {
    pub fn new_variable(&mut self, stem: Stem, role: &str, c_type: &'static str) -> Variable {
        let families = &mut self.shared.program.families;
        let family = families.named(stem, role, c_type);
        self.own.occupancy.take(families, family)
    }

    /// The variable of an object that a call creates, which gets one if it has none.
    pub fn variable_for(&mut self, it: &Invocation, id: ObjectId, kind: ObjectType) -> Variable {
        let (args, number) = (it.args(), it.number());
        let (stem, role) = match (kind, it.action()) {
            (_, Action::CreateImage) => (self.argument_name(number), "image"),
            (_, Action::CreatePipe) => (self.argument_name(number), "pipe"),
            (ObjectType::Mem, _) => (self.argument_name(number), "buffer"),
            (ObjectType::Program, _) if it.recorded.is_none() => (Some("part".into()), "program"),
            (ObjectType::Program, _) => {
                (self.shared.survey.program_names.get(&number).cloned(), "program")
            }
            (_, Action::CloneKernel) => (self.stem_of(args.subject()), "kernel"),
            (ObjectType::Kernel, _) => {
                (identifier(&args.get(Arg::kernel_name).text()).map(Rc::from), "kernel")
            }
            (ObjectType::CommandBuffer, _) => (None, "commands"),
            _ => (None, kind.noun()),
        };
        let variable =
            self.variable(id).unwrap_or_else(|| self.new_variable(stem, role, kind.c_type()));
        *self.own.handles.variables.entry(id).or_insert(variable)
    }

    pub fn unbind(&mut self, id: ObjectId) {
        if let Some(variable) = self.own.handles.variables.remove(&id) {
            self.own.occupancy.give_back(variable);
        }
    }

    pub fn variable(&self, id: ObjectId) -> Option<Variable> {
        self.own.handles.variables.get(&id).copied()
    }

    /// What an object's variable is named after.
    pub fn stem_of(&self, id: Option<ObjectId>) -> Stem {
        self.shared.program.families.get(self.variable(id?)?.family).stem.clone()
    }

    pub fn handle(&mut self, value: &Value) -> Code {
        let Some(id) = value.object() else { return code!("NULL") };
        match (self.variable(id), self.objects().get(id).map(|object| &object.state)) {
            (Some(variable), _) => code!("$", variable),
            (_, Some(&State::Device(device))) => code!("$", self.device_or_first(Some(device))),
            (_, Some(State::Platform)) => code!("platform_of($)", self.device_or_first(None)),
            _ => code!("NULL"),
        }
    }

    /// A pointer to handles, which for neighbours is one to the first.
    pub fn handle_list(&mut self, element: &str, list: &[Value]) -> Code {
        let variables: Option<Vec<_>> = list.iter().map(|it| self.variable(it.object()?)).collect();
        let are_neighbours =
            |pair: &[Variable]| pair[1] == Variable { index: pair[0].index + 1, ..pair[0] };
        let handles: Vec<_> = list.iter().map(|value| self.handle(value)).collect();
        match (variables.as_deref(), &handles[..]) {
            (Some(all @ [first, ..]), _) if all.windows(2).all(are_neighbours) => {
                code!("&$", *first)
            }
            (_, [only]) if element == "cl_device_id" && !only.shape.holes.is_empty() => {
                code!("&$", *only)
            }
            _ => Code::array(element, handles),
        }
    }

    /// The variable for what a command of a command buffer returns through a parameter.
    pub fn new_token(&mut self, call: &Call, arg: Arg, c_type: &'static str) -> Option<Variable> {
        let key = (call.args().subject()?, arg, call.output(arg).int());
        let variable = self.new_variable(None, arg.name(), c_type);
        self.own.handles.tokens.extend(call.succeeded().then_some((key, variable)));
        Some(variable)
    }

    pub fn token(&self, args: Args<'_>, arg: Arg, recorded: u64) -> Option<Code> {
        Some(code!("$", *self.own.handles.tokens.get(&(args.subject()?, arg, recorded))?))
    }
}
