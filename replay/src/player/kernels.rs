//! Kernel objects and their arguments.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;

use cltape_compare::Parameter;
use cltape_format::api::abi::word;
use cltape_format::api::{Arg, Function, ObjectType};
use cltape_format::facts::{self, KernelParam};
use cltape_format::{Call, ObjectId, Value};
use opencl_sys as cl;

use super::handles::{Handle, succeeded};
use super::marshal::Request;
use super::pointers::system_svm;
use super::{Player, Result};
use crate::job::{Halt, Message};

#[derive(Default)]
pub struct Kernels {
    /// What this driver has said of kernels' parameters.
    params: HashMap<(ObjectId, u64), Option<KernelParam>>,
    /// The parameters of which the supervisor has been told.
    told: HashSet<Parameter>,
}

impl Player<'_> {
    pub(super) fn create_kernels(&mut self, call: &Call) -> Result {
        if call.function == Function::clCreateKernel {
            return self.reissue(call);
        }
        // Drivers list a program's kernels in different orders, so each is created by its name,
        // from the fact that follows.
        if call.succeeded() {
            return Ok(());
        }
        let mut request = self.request(call)?;
        let (status, _) = request.issue();
        let created = request.outputs(Arg::kernels, size_of::<usize>()).into_iter();
        for raw in created.filter(|&raw| raw != 0 && status == cl::CL_SUCCESS) {
            self.release(Handle { raw, kind: ObjectType::Kernel, device: request.device });
        }
        self.settle(call, status)
    }

    pub(super) fn create_listed_kernel(&mut self, facts: &facts::Kernel) -> Result {
        if self.handle(facts.kernel).is_none() {
            let kernel = self.create_by_name(facts.kernel)?;
            self.bind(facts.kernel, kernel.kind, kernel.raw, kernel.device);
        }
        Ok(())
    }

    /// A new kernel object of the same program and name as `like`.
    fn create_by_name(&self, like: ObjectId) -> Result<Handle> {
        let unknown = || Halt::incomplete("the trace does not say which kernel was created");
        let program = self.objects().get(like).and_then(|kernel| self.handle(kernel.parent?));
        let name = self.objects().kernel(like).and_then(|kernel| CString::new(&*kernel.name).ok());
        let (program, name) = program.zip(name).ok_or_else(unknown)?;
        // SAFETY: the program is alive, and the name is terminated.
        let raw =
            unsafe { self.create(Function::clCreateKernel, &[program.raw, word(name.as_ptr())]) }?;
        Ok(Handle { raw, kind: ObjectType::Kernel, device: program.device })
    }

    pub(super) fn clone_kernel(&mut self, call: &Call) -> Result {
        let args = call.args();
        let lacks_clone = self.find(call.function, self.device_for(args)).is_none();
        let Some((original, id)) =
            args.subject().zip(call.result().object()).filter(|_| lacks_clone)
        else {
            return self.reissue(call);
        };
        self.log.adapted("clCloneKernel became clCreateKernel, with the arguments set again");
        let clone = self.create_by_name(original)?;
        self.bind(id, clone.kind, clone.raw, clone.device);
        let arguments = self.objects().kernel(original).map(|kernel| kernel.arguments.clone());
        for argument in arguments.iter().flat_map(|arguments| arguments.values()) {
            let mut request = self.argument(&argument.set_by)?;
            request.set(Arg::kernel, clone.raw);
            succeeded(request.function, request.issue().0)?;
        }
        Ok(())
    }

    pub(super) fn set_arg(&mut self, call: &Call) -> Result {
        let args = call.args();
        if self.job.task.inspects() {
            // A launch that differs is shown with the names and types of its arguments.
            self.param(call);
        }
        let (status, _) = self.argument(call)?.issue();
        if status == cl::CL_SUCCESS && call.error().is_some() {
            // The recorded kernel had kept the value before.
            let kernel = args.subject().and_then(|id| self.objects().kernel(id));
            if let Some(before) =
                kernel.and_then(|k| k.arguments.get(&args.int(Arg::arg_index))).cloned()
            {
                self.argument(&before.set_by)?.issue();
            }
        }
        self.settle(call, status)
    }

    fn argument(&mut self, call: &Call) -> Result<Request> {
        let (args, mut request) = (call.args(), self.request(call)?);
        let mut bytes = match *args.get(Arg::arg_value) {
            Value::Null => return Ok(request),
            Value::Bytes(ref bytes) => bytes.to_vec(),
            Value::Lookalike(bits, id) => {
                let handle = self.as_object(call, id).map(|handle| handle.raw);
                (handle.unwrap_or(bits) as usize).to_ne_bytes().to_vec()
            }
            ref pointer => {
                match self.memory.shared.translate(pointer.int()) {
                    Some(here) if call.function != Function::clSetKernelArg => {
                        request.set(Arg::arg_value, here)
                    }
                    _ if call.error().is_some() => {}
                    _ => return Err(system_svm(call, Arg::arg_value)),
                }
                return Ok(request);
            }
        };
        if bytes.len() as u64 != args.int(Arg::arg_size) {
            return Err(Halt::incomplete(super::host::WRONG_SIZE));
        }
        let is_stray_handle = bytes.len() == size_of::<usize>()
            && bytes.iter().any(|&byte| byte != 0)
            && !self.names_object(call)
            && self
                .memory
                .shared
                .translate(cltape_format::query::number(&bytes).unwrap_or(0))
                .is_none()
            // The trace may lie about the parameter, so this driver is asked too.
            && [self.param(call), self.param_here(call)].iter().flatten().any(takes_handle);
        if is_stray_handle {
            // The driver would follow it, into whatever is at that address here.
            if call.error().is_none() {
                return Err(Halt::incomplete(
                    "clSetKernelArg cannot be replayed: it passes an object that had been \
                     released, or that the trace never saw created",
                ));
            }
            request.set(Arg::arg_size, 0);
        }
        self.relocate(&mut bytes);
        request.point(Arg::arg_value, &bytes);
        Ok(request)
    }

    fn names_object(&mut self, call: &Call) -> bool {
        matches!(*call.args().get(Arg::arg_value), Value::Lookalike(_, id) if self.as_object(call, id).is_some())
    }

    /// The object that an argument names, unless the parameter takes a number.
    fn as_object(&mut self, call: &Call, id: ObjectId) -> Option<Handle> {
        let param = self.param(call);
        let handle = self
            .handle(id)
            .filter(|_| self.objects().get(id).is_some_and(|o| o.state.fits(param.as_ref())))?;
        if param.is_none() && call.succeeded() {
            self.log.note(
                "a driver gives no argument info for some kernels, so arguments that equal a live \
                 handle were taken for that handle",
            );
        }
        Some(handle)
    }

    /// What the recorded driver said of the parameter, or else what this one says.
    fn param(&mut self, call: &Call) -> Option<KernelParam> {
        let (id, index) = (call.args().subject()?, call.args().int(Arg::arg_index));
        self.objects().kernel(id)?.param(index).cloned().or_else(|| self.param_here(call))
    }

    fn param_here(&mut self, call: &Call) -> Option<KernelParam> {
        let (id, index) = (call.args().subject()?, call.args().int(Arg::arg_index));
        let kernel = self.handle_of(ObjectType::Kernel, id)?;
        self.find(Function::clGetKernelArgInfo, kernel.device)?;
        if let Some(known) = self.kernels.params.get(&(id, index)) {
            return known.clone();
        }
        let param = KernelParam::ask(&self.query(Function::clGetKernelArgInfo, kernel, &[index]));
        let recorded = self.objects().kernel(id)?;
        let news = param.as_ref().filter(|_| recorded.param(index).is_none());
        if let Some((param, build)) = news.zip(recorded.build.as_ref()) {
            let parameter = (build.call.id, recorded.name.to_string(), index);
            if self.kernels.told.insert(parameter.clone()) {
                self.log.write(&Message::Parameter(parameter, param.clone()));
            }
        }
        self.kernels.params.insert((id, index), param.clone());
        param
    }
}

fn takes_handle(param: &KernelParam) -> bool {
    param.takes_memory() || matches!(&*param.type_name, "sampler_t" | "queue_t")
}
