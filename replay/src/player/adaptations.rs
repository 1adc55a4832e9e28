//! What is incidental in a call, and gives way on another driver: the form of a function, and
//! hints that only one vendor knows.

use cltape_format::api::abi::EntryPoint;
use cltape_format::api::{Action, Arg, Flags, Function, ObjectType, names};
use cltape_format::image::Image;
use cltape_format::{ObjectId, Value};
use cltape_plan::Invocation;
use itertools::Itertools;
use opencl_sys as cl;

use super::Result;
use super::dispatcher::Dispatcher;
use super::log::PlayerLog;
use crate::job::{Halt, Job};

/// Functions that a driver may lack, each with one that says the same.
const EQUIVALENTS: &[(Function, Function)] = &[
    (Function::clCreateCommandQueueWithPropertiesKHR, Function::clCreateCommandQueueWithProperties),
    (Function::clCreateCommandQueueWithProperties, Function::clCreateCommandQueue),
    (Function::clCreateBufferWithPropertiesINTEL, Function::clCreateBufferWithProperties),
    (Function::clCreateBufferWithProperties, Function::clCreateBuffer),
    (Function::clCreateSamplerWithProperties, Function::clCreateSampler),
    (Function::clCreateImageWithProperties, Function::clCreateImage),
    (Function::clCreateProgramWithILKHR, Function::clCreateProgramWithIL),
    (Function::clCreateProgramWithIL, Function::clCreateProgramWithILKHR),
    (Function::clCreateSubDevicesEXT, Function::clCreateSubDevices),
    (Function::clRetainDeviceEXT, Function::clRetainDevice),
    (Function::clReleaseDeviceEXT, Function::clReleaseDevice),
    (Function::clEnqueueWaitForEvents, Function::clEnqueueBarrierWithWaitList),
    (Function::clEnqueueMarkerWithWaitList, Function::clEnqueueMarker),
    (Function::clCreateBufferNV, Function::clCreateBuffer),
    (Function::clSVMAllocARM, Function::clSVMAlloc),
    (Function::clSVMFreeARM, Function::clSVMFree),
    (Function::clEnqueueSVMFreeARM, Function::clEnqueueSVMFree),
    (Function::clEnqueueSVMMemcpyARM, Function::clEnqueueSVMMemcpy),
    (Function::clEnqueueSVMMemFillARM, Function::clEnqueueSVMMemFill),
    (Function::clEnqueueSVMMapARM, Function::clEnqueueSVMMap),
    (Function::clEnqueueSVMUnmapARM, Function::clEnqueueSVMUnmap),
    (Function::clSetKernelArgSVMPointerARM, Function::clSetKernelArgSVMPointer),
    (Function::clSetKernelExecInfoARM, Function::clSetKernelExecInfo),
];

/// The properties of a sampler, each with its parameter in `clCreateSampler` and its default.
const SAMPLER_PROPERTIES: [(u32, Arg, u32); 3] = [
    (cl::CL_SAMPLER_NORMALIZED_COORDS, Arg::normalized_coords, cl::CL_TRUE),
    (cl::CL_SAMPLER_ADDRESSING_MODE, Arg::addressing_mode, cl::CL_ADDRESS_CLAMP),
    (cl::CL_SAMPLER_FILTER_MODE, Arg::filter_mode, cl::CL_FILTER_NEAREST),
];

const CORE_MEM_FLAGS: u64 = 0x1fbf;
const HOST_ACCESS: u64 =
    cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_WRITE_ONLY;
const CORE_QUEUE_FLAGS: u64 = 0xf;
const CORE_QUEUE_PROPERTIES: [u32; 2] = [cl::CL_QUEUE_PROPERTIES, cl::CL_QUEUE_SIZE];

pub struct Adapter<'a> {
    pub dispatcher: &'a Dispatcher<'a>,
    pub job: &'a Job,
    pub log: &'a PlayerLog,
    /// The device whose driver gets the call.
    pub device: usize,
}

impl Adapter<'_> {
    /// Gives a call the form that its driver takes. `None` where that has no such function.
    pub fn adapt(&self, it: &mut Invocation) -> Option<EntryPoint> {
        let (action, recorded) = (it.action(), it.function);
        // A call that had failed keeps everything, as any of it may be why.
        let is_sound = !it.expected.is_failure();
        let drops_hints = is_sound && !self.dispatcher.is_recorded_driver(it.device);
        match action {
            Action::CreateQueue => self.adapt_queue(it, drops_hints),
            Action::CreateBuffer | Action::CreateSubBuffer | Action::CreateImage => {
                let mut flags = it.args().int(Arg::flags);
                if drops_hints {
                    flags = self.keep_flags(flags, CORE_MEM_FLAGS, Flags::MemFlags);
                    self.keep_properties(it, &[cl::CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT as u32]);
                }
                // The player fills and inspects memory by its own reads and writes.
                if is_sound && self.job.pattern.is_some() && action != Action::CreateSubBuffer {
                    flags &= !HOST_ACCESS;
                }
                it.set(Arg::flags, Value::Int(flags));
            }
            _ if is_sound => self.merge_devices(it),
            _ => {}
        }
        let (function, entry) = self.equivalent(it)?;
        if function != recorded {
            let (properties, queue_flags) =
                (it.args().get(Arg::properties).clone(), it.args().queue_flags());
            it.convert(function);
            if function == Function::clCreateCommandQueue {
                it.set(Arg::properties, Value::Int(queue_flags));
            }
            if it.args().asks_for(cl::CL_KERNEL_EXEC_INFO_SVM_PTRS_ARM) {
                it.set(Arg::param_name, Value::Int(cl::CL_KERNEL_EXEC_INFO_SVM_PTRS.into()));
            }
            for (key, arg, default) in SAMPLER_PROPERTIES {
                let value = properties.property(key).cloned();
                it.set(arg, value.unwrap_or(Value::Int(default.into())));
            }
        }
        if function.name() != recorded.name() && it.recorded.is_some() {
            self.log.adapted(format!("{recorded} became {function}"));
        }
        Some(entry)
    }

    /// The call's own function, or one that the driver has and that loses none of its arguments.
    fn equivalent(&self, it: &Invocation) -> Option<(Function, EntryPoint)> {
        let args = it.args();
        let has_only =
            |keys: &[u32]| pairs(args.get(Arg::properties)).all(|[key, _]| is_among(key, keys));
        let can_express = |&function: &Function| match function {
            // PoCL has it, but only to end the process.
            Function::clEnqueueWaitForEvents => self.dispatcher.is_recorded_driver(it.device),
            _ if function == it.function => true,
            Function::clCreateCommandQueue => has_only(&[cl::CL_QUEUE_PROPERTIES]),
            Function::clCreateSampler => has_only(&SAMPLER_PROPERTIES.map(|(key, ..)| key)),
            Function::clEnqueueMarker => {
                args.int(Arg::num_events) == 0 && args.int(Arg::event) != 0
            }
            _ => function.position(Arg::properties).is_some() || has_only(&[]),
        };
        let next =
            |function: &Function| EQUIVALENTS.iter().find(|it| it.0 == *function).map(|it| it.1);
        let candidates = std::iter::successors(Some(it.function), next).take(3);
        candidates
            .filter(can_express)
            .find_map(|function| self.dispatcher.find(function, self.device))
    }

    fn adapt_queue(&self, it: &mut Invocation, drops_hints: bool) {
        let recorded = it.args().queue_flags();
        let mut flags = recorded;
        if drops_hints {
            // Running in order is one of the ways in which an out-of-order queue may run.
            let info = &self.dispatcher.device(self.device).info;
            let offered = info.number("CL_DEVICE_QUEUE_ON_HOST_PROPERTIES").unwrap_or(u64::MAX);
            let refused = cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE & !offered;
            flags = self.keep_flags(flags, CORE_QUEUE_FLAGS & !refused, Flags::QueueFlags);
            self.keep_properties(it, &CORE_QUEUE_PROPERTIES);
        }
        if self.job.task.times() && !it.expected.is_failure() {
            flags |= cl::CL_QUEUE_PROFILING_ENABLE;
        }
        if it.function == Function::clCreateCommandQueue {
            it.set(Arg::properties, Value::Int(flags));
        } else if flags != recorded {
            let key = u64::from(cl::CL_QUEUE_PROPERTIES);
            let others = pairs(it.args().get(Arg::properties)).filter(|pair| pair[0] != key);
            it.set(Arg::properties, others.flatten().chain([key, flags]).collect());
        }
    }

    fn keep_flags(&self, flags: u64, known: u64, family: Flags) -> u64 {
        if flags & !known != 0 {
            let dropped = names::flags(family, flags & !known);
            self.log.adapted(format!("the flag {dropped} was left out: not every driver takes it"));
        }
        flags & known
    }

    fn keep_properties(&self, it: &mut Invocation, known: &[u32]) {
        let listed @ Value::List(_) = it.args().get(Arg::properties) else { return };
        let (kept, dropped): (Vec<_>, _) =
            pairs(listed).partition(|&[key, _]| is_among(key, known));
        for [key, _] in dropped {
            self.log
                .adapted(format!("the property {key:#x} was left out: not every driver takes it"));
        }
        it.set(Arg::properties, kept.into_iter().flatten().collect());
    }

    /// Two recorded devices may be one here, and a list must name each once. It gets the first one's
    /// binary.
    fn merge_devices(&self, it: &mut Invocation) {
        let listed @ [_, _, ..] = it.args().get(Arg::devices).list() else { return };
        let here = |&at: &usize| self.dispatcher.raw(listed[at].object(), ObjectType::Device);
        let firsts: Vec<_> = (0..listed.len()).unique_by(here).collect();
        if firsts.len() == listed.len() {
            return;
        }
        it.set(Arg::num_devices, Value::Int(firsts.len() as u64));
        for arg in [Arg::devices, Arg::lengths, Arg::binaries] {
            let all = it.args().get(arg).list();
            let kept = firsts.iter().map(|&at| all.get(at).cloned()).collect::<Option<_>>();
            it.set(arg, kept.map_or(Value::Null, Value::List));
        }
    }
}

/// A driver that stores the `x` of `CL_Rx` or `CL_RGx` would run past the memory of each transfer.
pub fn check_pixel_size(it: &Invocation, made: ObjectId, dispatcher: &Dispatcher<'_>) -> Result {
    let image =
        (it.action() == Action::CreateImage).then(|| Image::created_by(it.args())).flatten();
    let Some(Image { channel_order: cl::CL_Rx | cl::CL_RGx, pixel, .. }) = image else {
        return Ok(());
    };
    let about = dispatcher.ask(Function::clGetImageInfo, Some(made), &[]);
    match about.and_then(|it| it.number(cl::CL_IMAGE_ELEMENT_SIZE)) {
        Some(here) if here != pixel => Err(Halt::incomplete(format!(
            "this driver's pixels of that format have {here} bytes, and the trace's have {pixel}"
        ))),
        _ => Ok(()),
    }
}

fn pairs(properties: &Value) -> impl Iterator<Item = [u64; 2]> {
    properties.list().as_chunks().0.iter().map(|pair| pair.each_ref().map(Value::int))
}

fn is_among(key: u64, keys: &[u32]) -> bool {
    keys.iter().any(|&known| key == u64::from(known))
}
