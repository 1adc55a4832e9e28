//! What tells a program that commands are done.
//!
//! The shim, the model, the player and the exporter all ask here, so that they agree. A proof
//! covers some commands, and [`Pending`](crate::pending::Pending) adds all that came before them.
//! A blocking enqueue needs none: its return is the end of its own command.

use opencl_sys as cl;

use crate::api::{Action, Arg, Function};
use crate::{Args, CallId, ObjectId, Return};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// The commands of a queue are done.
    Queue(ObjectId),
    /// The command of an event is done.
    Event(ObjectId),
    /// The command of this enqueue runs, and has nothing left to do.
    Command(CallId),
    /// A memory object or a context is destroyed, which waits for the commands that use it.
    Destroyed(ObjectId),
    /// The commands that use the shared allocation at this address are done.
    Freed(u64),
}

impl Proof {
    /// What a call waits for. It covers the commands that were enqueued before its entry, and
    /// holds once it has returned success.
    pub fn awaited_by(args: Args<'_>) -> impl Iterator<Item = Self> {
        let (one, events) = match args.action() {
            Action::Finish => (args.queue().map(Self::Queue), None),
            Action::Wait => (None, Some(args.get(Arg::event_wait_list).objects())),
            _ if args.function == Function::clMemBlockingFreeINTEL => {
                (Some(Self::Freed(args.int(Arg::ptr))), None)
            }
            _ => (None, None),
        };
        one.into_iter().chain(events.into_iter().flatten().map(Self::Event))
    }

    /// What the answer to a query shows.
    ///
    /// By the specification only a complete command has times. Some drivers give them earlier,
    /// and the shim then records the event's status as an output.
    pub fn answered(args: Args<'_>, returned: &Return) -> Option<Self> {
        let output = |arg| returned.output(args.function, arg);
        let is_complete = match args.function {
            _ if returned.status != cl::CL_SUCCESS => false,
            Function::clGetEventInfo => {
                args.asks_for(cl::CL_EVENT_COMMAND_EXECUTION_STATUS)
                    && output(Arg::param_value).as_bytes() == Some(&cl::CL_COMPLETE.to_ne_bytes())
            }
            Function::clGetEventProfilingInfo => output(Arg::event).int() == 0,
            _ => false,
        };
        if is_complete { args.subject().map(Self::Event) } else { None }
    }

    /// What the callback that a call registers shows when it runs, if [`Self::holds_at`] agrees.
    pub fn promised_by(args: Args<'_>, call: CallId) -> Option<Self> {
        match args.function {
            _ if args.int(Arg::callback) == 0 => None,
            Function::clSetEventCallback => args.subject().map(Self::Event),
            Function::clEnqueueSVMFree | Function::clEnqueueSVMFreeARM => Some(Self::Command(call)),
            Function::clSetMemObjectDestructorCallback
            | Function::clSetContextDestructorCallback => args.subject().map(Self::Destroyed),
            _ => None,
        }
    }

    /// Whether a callback that gets this execution status, or none, proves what it promised.
    pub fn holds_at(status: Option<i32>) -> bool {
        status.is_none_or(|status| status == cl::CL_COMPLETE)
    }
}
