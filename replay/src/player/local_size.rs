//! Launches whose local size the device refuses.
//!
//! libclang does not run in the sandbox, so the supervisor says whether the size can change. The
//! player tells it which macros the device's compiler has.

use std::rc::Rc;
use std::time::Duration;

use cltape_format::api::abi::word;
use cltape_format::api::{Arg, Function, ObjectType};
use cltape_format::device_limits::Limits;
use cltape_format::{CallId, Value};
use cltape_model::{Kernel, Process};
use cltape_plan::{BuildOptions, Expected, Invocation};
use cltape_source::{DeviceMacros, DeviceProgram, MacroProbe};
use opencl_sys as cl;
use rustc_hash::FxHashSet;

use super::Player;
use super::contents::home_of;
use super::dispatcher::{Dispatcher, Handle};
use crate::job::{Message, RefusedLaunch};

/// The kernels that can take any local size, each by its build, its name and its device's handle.
pub type Regrouped = FxHashSet<(Option<CallId>, Rc<str>, u64)>;

impl Player<'_> {
    /// Whether a call that has returned `status` is a launch that can do without its local size.
    pub(super) fn may_regroup(&mut self, it: &Invocation, status: i32, process: &Process) -> bool {
        let sizes = it.args().get(Arg::local_work_size).list();
        if status == cl::CL_SUCCESS || sizes.is_empty() || it.expected != Expected::Success {
            return false;
        }
        let id = it.args().object(Arg::kernel);
        let kernel = id.and_then(|id| process.objects.kernel(id));
        // A command buffer's launch names no queue.
        let home = it.args().queue().or(id).and_then(|id| home_of(id, &self.dispatcher));
        let Some((kernel, (context, device))) = kernel.zip(home) else { return false };
        let sizes: Vec<_> = sizes.iter().map(Value::int).collect();
        let about = self.dispatcher.ask(Function::clGetKernelWorkGroupInfo, id, &[device]);
        let items = sizes.iter().copied().fold(1, u64::saturating_mul);
        let limit = about.and_then(|it| it.number(cl::CL_KERNEL_WORK_GROUP_SIZE));
        let kernel_limit = limit.filter(|&limit| items > limit);
        let is_refused = match status {
            cl::CL_INVALID_WORK_GROUP_SIZE | cl::CL_INVALID_WORK_ITEM_SIZE => true,
            // The specification allows it where a group needs too many registers.
            cl::CL_OUT_OF_RESOURCES => kernel_limit.is_some(),
            _ => false,
        };
        if !is_refused {
            return false;
        }
        let key = (kernel.build.as_ref().map(|it| it.call.id), Rc::clone(&kernel.name), device);
        if !self.regrouped.contains(&key) {
            let index = self.dispatcher.device_for(it.args());
            let limits = Limits::of(&self.dispatcher.device(index).info);
            let fits_device = limits.check_group(sizes.iter().copied()).is_ok();
            let macros = self.macros_for(kernel, it, (context, device));
            let kernel_limit = kernel_limit.filter(|_| fits_device);
            if !self.ask(RefusedLaunch { macros, device: index, kernel_limit }) {
                return false;
            }
            self.regrouped.insert(key);
        }
        self.log.adapted(format!(
            "the local size {sizes:?} of `{}` was left to the driver: the device refuses it, and \
             the kernel cannot depend on it",
            kernel.name
        ));
        true
    }

    /// For each unit of a kernel's program.
    fn macros_for(
        &mut self,
        kernel: &Kernel,
        it: &Invocation,
        place: (Handle, u64),
    ) -> Option<Vec<DeviceMacros>> {
        let info = &self.dispatcher.device(self.dispatcher.device_for(it.args())).info;
        let program = DeviceProgram::of(self.memory.trace, kernel, info).ok()?;
        let answers = program.units.iter().map(|unit| {
            let probe = MacroProbe(unit.device_names());
            if probe.0.is_empty() {
                return Some(DeviceMacros::new());
            }
            let options = BuildOptions { text: unit.device_options(), ..BuildOptions::default() };
            let options = self.builder.options(it, &options, &self.dispatcher).ok()?;
            // SAFETY: both handles are the launch's.
            unsafe { run_probe(&probe, &options, place, &self.dispatcher) }
        });
        answers.collect()
    }

    fn ask(&self, question: RefusedLaunch) -> bool {
        self.log.write(&Message::Refused(question));
        self.slot.asked.add(1);
        while self.slot.answered.get() < self.slot.asked.get() {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.slot.may_regroup.get() != 0
    }
}

/// # Safety
/// The context must be alive, and the device must be one of its own.
unsafe fn run_probe(
    probe: &MacroProbe,
    options: &str,
    (context, device): (Handle, u64),
    dispatcher: &Dispatcher<'_>,
) -> Option<DeviceMacros> {
    let [source, options, name] =
        [&probe.source(), options, MacroProbe::KERNEL].map(|it| format!("{it}\0"));
    let (strings, mut answer, mut made) = (source.as_ptr(), vec![0_u8; probe.size()], Vec::new());
    let (size, host, one) = (answer.len() as u64, word(answer.as_mut_ptr()), 1_usize);
    let mut run = || {
        let mut create = |function, from: Handle, words: &[u64], kind| {
            let (function, entry) = dispatcher.find(function, from.device)?;
            // SAFETY: each use passes the function's arguments, and a null `errcode_ret` follows.
            let raw = unsafe { function.invoke(entry, &[&[from.raw], words, &[0]].concat()) };
            (raw != 0).then_some(Handle { raw, kind, ..from }).inspect(|&it| made.push(it))
        };
        // SAFETY: the same, and the read blocks until it is done with the answer.
        let call =
            |function, on, words: &[u64]| unsafe { dispatcher.call(function, on, words) }.ok();
        let words = [1, word(&raw const strings), 0];
        let program =
            create(Function::clCreateProgramWithSource, context, &words, ObjectType::Program)?;
        call(
            Function::clBuildProgram,
            program,
            &[1, word(&raw const device), word(options.as_ptr()), 0, 0],
        )?;
        let kernel =
            create(Function::clCreateKernel, program, &[word(name.as_ptr())], ObjectType::Kernel)?;
        let words = [cl::CL_MEM_COPY_HOST_PTR, size, host];
        let buffer = create(Function::clCreateBuffer, context, &words, ObjectType::Mem)?;
        let queue =
            create(Function::clCreateCommandQueue, context, &[device, 0], ObjectType::Queue)?;
        call(
            Function::clSetKernelArg,
            kernel,
            &[0, size_of::<usize>() as u64, word(&raw const buffer.raw)],
        )?;
        call(
            Function::clEnqueueNDRangeKernel,
            queue,
            &[kernel.raw, 1, 0, word(&raw const one), 0, 0, 0, 0],
        )?;
        call(Function::clEnqueueReadBuffer, queue, &[buffer.raw, 1, 0, size, host, 0, 0, 0])
    };
    let has_run = run();
    // SAFETY: they were made above.
    made.into_iter().rev().for_each(|object| unsafe { dispatcher.release(object) });
    has_run.map(|()| probe.read(&answer))
}
