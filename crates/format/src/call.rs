//! One call to OpenCL: its arguments, and how it ended.

use opencl_sys::{self as cl, CL_SUCCESS};
use serde::{Deserialize, Serialize};

use crate::api::{Action, Arg, Function, Heap, Work};
use crate::image::Image;
use crate::{ObjectId, Value};

/// Names a call within a trace, by its lane and its time of entry, so that threads need no
/// common counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub u32, pub u64);

/// A function with its arguments, which are found by name.
#[derive(Debug, Clone, Copy)]
pub struct Args<'a> {
    pub function: Function,
    pub values: &'a [Value],
}

static NULL: Value = Value::Null;

impl<'a> Args<'a> {
    #[inline(always)]
    pub fn action(self) -> Action {
        self.function.spec().action
    }

    /// The argument; [`Value::Null`] where the function has no such parameter.
    #[inline]
    pub fn get(self, arg: Arg) -> &'a Value {
        self.function.position(arg).and_then(|index| self.values.get(index)).unwrap_or(&NULL)
    }

    #[inline]
    pub fn int(self, arg: Arg) -> u64 {
        self.get(arg).int()
    }

    #[inline]
    pub fn object(self, arg: Arg) -> Option<ObjectId> {
        self.get(arg).object()
    }

    /// The object that the function is about, which is its first argument.
    #[inline]
    pub fn subject(self) -> Option<ObjectId> {
        self.values.first()?.object()
    }

    /// The flags of a queue that is being created, in whichever form they come.
    pub fn queue_flags(self) -> u64 {
        let properties = self.get(Arg::properties);
        properties.property(cl::CL_QUEUE_PROPERTIES).unwrap_or(properties).int()
    }

    /// Whether those flags, or the ones that a call switches, have out-of-order execution.
    pub fn names_out_of_order(self) -> bool {
        self.queue_flags() & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0
    }

    /// The flags of new memory. Intel's extensions give some as a property, and USM has no others.
    pub fn memory_flags(self) -> u64 {
        const CL_MEM_FLAGS_INTEL: u64 = 0x10001;
        let listed = self.get(Arg::properties).property(CL_MEM_FLAGS_INTEL);
        self.int(Arg::flags) | listed.map_or(0, Value::int)
    }

    /// The buffer or image of a call that names just one.
    pub fn memory(self) -> Option<ObjectId> {
        [Arg::buffer, Arg::image, Arg::memobj].into_iter().find_map(|arg| self.object(arg))
    }

    /// The bytes that a creation or an allocation asks for; `None` where they cannot be told.
    pub fn requested_size(self) -> Option<u64> {
        match self.action() {
            Action::CreateImage => Image::created_by(self).map(|image| image.bytes()),
            Action::CreatePipe => {
                self.int(Arg::packet_size).checked_mul(self.int(Arg::max_packets))
            }
            _ => Some(self.int(Arg::size)),
        }
    }

    /// Whether a command takes memory off the devices, instead of bringing it to its own.
    pub fn migrates_to_host(self) -> bool {
        self.action().work() == Some(Work::Migrate)
            && self.int(Arg::flags) & cl::CL_MIGRATE_MEM_OBJECT_HOST != 0
    }

    /// The queue that a command goes to, if the call names one.
    pub fn queue(self) -> Option<ObjectId> {
        self.object(Arg::queue).or_else(|| self.get(Arg::queues).objects().next())
    }

    /// Whether the call's `param_name` is this one.
    pub fn asks_for(self, param: u32) -> bool {
        self.int(Arg::param_name) == u64::from(param)
    }

    #[inline]
    pub fn is_blocking(self) -> bool {
        self.int(Arg::blocking) != 0
    }

    /// Whether a transfer's size or region is empty.
    pub fn moves_nothing(self) -> bool {
        match self.get(Arg::region).ints::<3>() {
            Some(region) => region.contains(&0),
            None => self.function.position(Arg::size).is_some() && self.int(Arg::size) == 0,
        }
    }
}

/// What a call gave back.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Return {
    /// The error code, however the function reports it.
    pub status: i32,
    /// The object or pointer returned.
    pub result: Value,
    /// What the driver wrote, or had read, through the parameter at each position.
    pub outputs: Vec<(u8, Value)>,
}

impl Return {
    pub fn output(&self, function: Function, arg: Arg) -> &Value {
        let position = function.position(arg);
        let output = self.outputs.iter().find(|(at, _)| Some(usize::from(*at)) == position);
        output.map_or(&NULL, |(_, value)| value)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Returned {
        time: u64,
        value: Return,
    },
    /// The process died or hung in this call.
    Unfinished,
    /// The part of the trace that would say is missing.
    Lost,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Call {
    /// The call's place in the order of entry, from 1.
    pub number: u64,
    pub id: CallId,
    pub function: Function,
    pub values: Vec<Value>,
    pub outcome: Outcome,
    /// The [`Stack`](crate::notes::Stack) of its process that it came from, where one was taken.
    pub stack: Option<u32>,
}

impl Call {
    #[inline]
    pub fn args(&self) -> Args<'_> {
        Args { function: self.function, values: &self.values }
    }

    #[inline]
    pub fn action(&self) -> Action {
        self.function.spec().action
    }

    /// The time of entry.
    pub fn entered(&self) -> u64 {
        self.id.1
    }

    #[inline]
    pub fn returned(&self) -> Option<&Return> {
        match &self.outcome {
            Outcome::Returned { value, .. } => Some(value),
            Outcome::Unfinished | Outcome::Lost => None,
        }
    }

    /// The error code of a call that returned one.
    #[inline]
    pub fn error(&self) -> Option<i32> {
        self.returned().map(|value| value.status).filter(|&status| status != CL_SUCCESS)
    }

    /// Like [`Self::error`], but 0 for an allocation that gave null and no code. `clSVMAlloc` has
    /// none, and its status in a trace is only the nearest in meaning.
    #[inline]
    pub fn failure(&self) -> Option<i32> {
        let returned = self.returned()?;
        let is_null = || matches!(self.action(), Action::Allocate(_)) && returned.result.int() == 0;
        match returned.status {
            CL_SUCCESS => is_null().then_some(0),
            _ if self.action() == Action::Allocate(Heap::Svm) => Some(0),
            status => Some(status),
        }
    }

    #[inline]
    pub fn succeeded(&self) -> bool {
        self.returned().is_some_and(|value| value.status == CL_SUCCESS)
    }

    #[inline]
    pub fn result(&self) -> &Value {
        self.returned().map_or(&NULL, |value| &value.result)
    }

    pub fn output(&self, arg: Arg) -> &Value {
        self.returned().map_or(&NULL, |value| value.output(self.function, arg))
    }

    /// The address of a buffer on its devices, if the call has asked for that and all have the same.
    pub fn device_address(&self) -> Option<u64> {
        let is_asked = self.function == Function::clGetMemObjectInfo
            && self.args().asks_for(cl::CL_MEM_DEVICE_ADDRESS_EXT);
        let answer = is_asked.then(|| self.output(Arg::param_value).as_bytes())??;
        let (first, others) = answer.as_chunks().0.split_first()?;
        others.iter().all(|other| other == first).then_some(u64::from_ne_bytes(*first))
    }

    /// It does nothing where the function has no such parameter.
    pub fn set(&mut self, arg: Arg, value: Value) {
        if let Some(own) = self.function.position(arg).and_then(|at| self.values.get_mut(at)) {
            *own = value;
        }
    }

    /// A call of another function, which takes its arguments and its event by their names.
    pub fn converted(&self, function: Function) -> Self {
        let values = function.spec().params.iter().map(|param| self.args().get(param.name).clone());
        let mut outcome = self.outcome.clone();
        if let Outcome::Returned { value, .. } = &mut outcome {
            let event = function.position(Arg::event);
            value.outputs =
                Vec::from_iter(event.map(|at| (at as u8, self.output(Arg::event).clone())));
        }
        Self { function, values: values.collect(), outcome, ..*self }
    }
}
