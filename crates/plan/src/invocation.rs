//! One call that a plan makes.

use std::borrow::Cow;
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Function, Kind, ObjectType, is_compiler_error};
use cltape_format::layout::Layout;
use cltape_format::{Args, Call, Data, ObjectId, Outcome, Value};
use cltape_model::{Command, DeviceId};
use opencl_sys as cl;

use crate::{ArgumentValue, BuildOptions, LaunchUpdate, Pointer, Region, Step};

#[derive(Debug, Default)]
pub struct Invocation {
    pub function: Function,
    /// One for each parameter. Each object is alive and of the right type, and each list is as long
    /// as its count says. In the properties of a context, an object stands for the call's platform.
    pub values: Vec<Value>,
    /// The arguments that no value can express. They take the place of theirs.
    pub operands: Vec<(Arg, Operand)>,
    /// The call that this repeats, in whole or in part. `None` for one that the plan has added.
    pub recorded: Option<Rc<Call>>,
    /// Why it was added or changed.
    pub reason: Option<Cow<'static, str>>,
    /// The recorded device that it is for.
    pub device: Option<DeviceId>,
    /// What it enqueues.
    pub command: Option<Rc<Command>>,
    pub condition: Condition,
    pub expected: Expected,
    pub product: Option<Product>,
    /// The name for its event. Where the values ask for one that has none, it is thrown away.
    pub event: Option<ObjectId>,
    /// What to do instead, where the driver lacks the function or cannot take the binary. For a
    /// launch, what to do before a second try where the driver refuses its arguments.
    pub fallback: Vec<Step>,
    /// What takes its effect back, if it succeeds although it had failed.
    pub undo: Option<Box<Invocation>>,
}

#[derive(Debug)]
pub enum Operand {
    Null,
    Pointer(Pointer),
    Pointers(Vec<Option<Pointer>>),
    /// Bytes to read. For an enqueue they last until its [`Region::Source`] is discarded.
    Upload(Data),
    /// The same with so many zeros.
    Zeros(u64),
    /// The same with room for the driver to write to. A call that had failed may ask for more than
    /// there is.
    Scratch(u64),
    /// The one string of a program, with its length.
    Source(Vec<u8>),
    Options(BuildOptions),
    Argument(ArgumentValue),
    Updates(Vec<LaunchUpdate>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Always,
    OnRecordedDriver,
    OnOtherDriver,
    /// Whether coarse-grained SVM stands in for fine-grained.
    WithFineGrain,
    WithoutFineGrain,
    /// Unless the fallback has built this program from its source.
    FromBinary(ObjectId),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Expected {
    #[default]
    Success,
    /// With the recorded code, which is 0 for an allocation that returned null.
    Failure(i32),
    /// It had never returned.
    Unfinished,
    /// The same, and it cannot: it waits for a user event that is never set.
    Deadlock,
    /// Its status does not count.
    Anything,
}

/// What takes the result of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Product {
    Object(ObjectId, ObjectType),
    SubDevices(Vec<ObjectId>),
    /// With the recorded addresses.
    Memory(Region, Layout),
}

/// Whether an error says that a call was invalid, rather than that the device had no room for it.
pub fn blames_the_call(error: i32) -> bool {
    error <= cl::CL_INVALID_VALUE || is_compiler_error(error)
}

impl Expected {
    pub(crate) fn of(call: &Call) -> Self {
        match call.failure() {
            Some(code) => Self::Failure(code),
            None if call.outcome == Outcome::Unfinished => Self::Unfinished,
            None => Self::Success,
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failure(_))
    }

    /// Whether the recorded driver had rejected the call as invalid.
    pub fn is_invalid(self) -> bool {
        matches!(self, Self::Failure(code) if blames_the_call(code))
    }
}

impl Invocation {
    /// A call that must succeed. The count of a list is filled in, and what is not given is null.
    pub(crate) fn new<const N: usize>(function: Function, given: [(Arg, Value); N]) -> Self {
        let values = vec![Value::Null; function.spec().params.len()];
        let mut new = Self { function, values, ..Self::default() };
        for (arg, value) in given {
            let kind = function.position(arg).map(|at| function.spec().params[at].kind);
            if let Some(counter) = kind.and_then(Kind::counted_by) {
                new.set(counter, Value::Int(value.list().len() as u64));
            }
            new.set(arg, value);
        }
        new
    }

    /// A call whose first argument is the object.
    pub(crate) fn on(function: Function, object: ObjectId) -> Self {
        Self::new(function, [(function.spec().params[0].name, Value::Object(object))])
    }

    pub(crate) fn release(object: ObjectId, kind: ObjectType) -> Option<Self> {
        Some(Self { expected: Expected::Anything, ..Self::on(kind.releaser()?, object) })
    }

    pub(crate) fn with(mut self, arg: Arg, operand: Operand) -> Self {
        self.operands.push((arg, operand));
        self
    }

    pub(crate) fn making(self, object: ObjectId, kind: ObjectType) -> Self {
        Self { product: Some(Product::Object(object, kind)), ..self }
    }

    pub(crate) fn because(self, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// It does nothing where the function has no such parameter.
    pub fn set(&mut self, arg: Arg, value: Value) {
        if let Some(at) = self.function.position(arg) {
            self.values[at] = value;
        }
    }

    /// Makes it a call of another function, which takes its arguments by their names.
    pub fn convert(&mut self, function: Function) {
        let values = function.spec().params.iter().map(|param| self.args().get(param.name).clone());
        (self.values, self.function) = (values.collect(), function);
    }

    pub fn action(&self) -> Action {
        self.function.spec().action
    }

    pub fn args(&self) -> Args<'_> {
        Args { function: self.function, values: &self.values }
    }

    pub fn operand(&self, arg: Arg) -> Option<&Operand> {
        self.operands.iter().find(|(name, _)| *name == arg).map(|(_, operand)| operand)
    }

    /// The recorded call's number, and 0 for one that was added.
    pub fn number(&self) -> u64 {
        self.recorded.as_ref().map_or(0, |call| call.number)
    }

    /// Whether it is a build that failed in the background, and the status is the compiler's.
    pub fn has_failed_later(&self) -> bool {
        self.expected.is_failure()
            && self.recorded.as_ref().is_some_and(|call| call.failure().is_none())
    }
}

pub(crate) fn objects(ids: impl IntoIterator<Item = ObjectId>) -> Value {
    match ids.into_iter().map(Value::Object).collect::<Vec<_>>() {
        none if none.is_empty() => Value::Null,
        some => Value::List(some),
    }
}
