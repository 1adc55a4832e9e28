//! Sends each call its way, and holds its status against the recorded one.

use cltape_format::api::{Action, Arg, Function, ObjectType, Returns};
use cltape_format::{Call, Value};
use opencl_sys as cl;

use super::handles::{Handle, succeeded};
use super::marshal::Request;
use super::programs::is_compiler_error;
use super::{Player, Result};

/// Whether an error says that a call was invalid, rather than that the device had no room for it.
pub fn blames_the_call(error: i32) -> bool {
    error <= cl::CL_INVALID_VALUE || is_compiler_error(error)
}

impl Player<'_> {
    pub(super) fn perform(&mut self, call: &std::rc::Rc<Call>) -> Result {
        if call.error().is_some() && !self.can_fail_again(call) {
            self.log.note(format!("a failed {} was not issued again", call.function));
            return Ok(());
        }
        match call.action() {
            Action::Query | Action::Enumerate | Action::Lookup => self.ask(call),
            Action::Release => self.release_recorded(call),
            Action::SetCallback => self.set_callback(call),
            Action::CreateSubDevices => self.create_sub_devices(call),
            Action::CreateContext => self.create_context(call),
            Action::CreateBuffer | Action::CreateImage => self.create_mem(call),
            Action::Allocate(_) => self.allocate(call),
            Action::Free => self.free(call),
            Action::CreateProgram => self.create_program(call),
            Action::CreateKernels => self.create_kernels(call),
            Action::CloneKernel => self.clone_kernel(call),
            Action::SetArg => self.set_arg(call),
            Action::CreateUserEvent | Action::SetUserEvent => self.user_event(call),
            Action::Wait | Action::Finish => self.wait(call),
            Action::Enqueue(work) => self.enqueue(call, work),
            Action::Append(work) => self.append(call, work),
            _ if call.function == Function::clFlush && self.flush_later(call) => Ok(()),
            _ => self.reissue(call),
        }
    }

    /// Whether a call that had failed can be given to the driver without harm. A stale handle
    /// becomes a null one, which drivers refuse as they must, but PoCL 3.1 not for a kernel.
    fn can_fail_again(&self, call: &Call) -> bool {
        let kernel = call.args().get(Arg::kernel);
        let has_kernel = *kernel == Value::Null
            || kernel.object().and_then(|id| self.handle_of(ObjectType::Kernel, id)).is_some();
        // With a pattern, buffers let the host in, and a transfer that they had refused would run.
        let is_let_in =
            self.job.pattern.is_some() && call.error() == Some(cl::CL_INVALID_OPERATION);
        call.args().unreplayable().is_none()
            && !is_let_in
            && !self.would_end_too_soon(call)
            && (has_kernel || call.action().work().is_none())
            && self.find(self.equivalent(call), self.device_for(call.args())).is_some()
    }

    /// Plays a call that needs nothing beyond its arguments.
    pub(super) fn reissue(&mut self, call: &Call) -> Result {
        let request = self.request(call)?;
        self.conclude(call, request).map(drop)
    }

    /// Issues a request, and binds the object that it creates. Returns its result where the call
    /// succeeds as it had.
    pub(super) fn conclude(&mut self, call: &Call, mut request: Request) -> Result<Option<u64>> {
        let (status, result) = request.issue();
        self.adopt(call, &request, result);
        self.settle(call, status)?;
        Ok((status == cl::CL_SUCCESS && call.error().is_none()).then_some(result))
    }

    /// Binds the objects that a request has created, and releases those that the program never got.
    pub(super) fn adopt(&mut self, call: &Call, request: &Request, result: u64) {
        let returned = match request.function.spec().returns {
            Returns::New(kind) => Some((kind, result, call.result())),
            _ => None,
        };
        let event = (
            ObjectType::Event,
            request.output(Arg::event, size_of::<usize>()),
            call.output(Arg::event),
        );
        for (kind, raw, recorded) in
            returned.into_iter().chain([event]).filter(|(_, raw, _)| *raw != 0)
        {
            match recorded.object() {
                Some(id) => self.bind(id, kind, raw, request.device),
                None => self.release(Handle { raw, kind, device: request.device }),
            }
        }
    }

    /// Holds a status against the recorded one.
    pub(super) fn settle(&self, call: &Call, status: i32) -> Result {
        if let Some(recorded) = call.error().filter(|_| !call.action().only_asks()) {
            self.log.retried(call, recorded, status);
        }
        match (call.error(), status) {
            (Some(_), cl::CL_SUCCESS) => self.seat.gone.add(1),
            (Some(_), _) => self.seat.reproduced.add(1),
            (None, _) if call.succeeded() => return succeeded(call.function, status),
            (None, cl::CL_SUCCESS) => {}
            (None, _) => self.log.note(format!(
                "{}, which never returned in the recording, returned {} here",
                call.function,
                cltape_format::api::names::status(status)
            )),
        }
        Ok(())
    }

    /// No answer is ever compared or used, so a query cannot fail a replay. One that had succeeded
    /// is left out where it was meant for another driver, or for an object that is gone.
    fn ask(&mut self, call: &Call) -> Result {
        let args = call.args();
        self.place_platforms(call);
        if call.succeeded() && !self.is_recorded_driver(args) {
            return Ok(());
        }
        let Ok(mut request) = self.marshal(call, call.function) else { return Ok(()) };
        request.set(Arg::ptr, self.memory.shared.translate(args.int(Arg::ptr)).unwrap_or(0));
        self.give_room_for_binaries(call, &mut request);
        let (status, _) = request.issue();
        if call.error().is_some() { self.settle(call, status) } else { Ok(()) }
    }

    fn release_recorded(&mut self, call: &Call) -> Result {
        let Some(id) = call.args().subject().filter(|_| call.error().is_none()) else {
            return self.reissue(call);
        };
        let references = self.objects().get(id).map_or(0, |object| object.references);
        let Some(handle) = self.handle(id).filter(|_| references > 0) else {
            self.log.note(format!("a {} too many was left out", call.function));
            return Ok(());
        };
        if handle.kind == ObjectType::Mem && references == 1 {
            self.forget_mappings(|mapping| mapping.mem == Some(id));
        }
        if handle.kind != ObjectType::Event && self.release_later(handle) {
            return Ok(());
        }
        self.reissue(call)
    }
}
