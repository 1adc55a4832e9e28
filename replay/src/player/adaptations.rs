//! What is incidental in a call, and gives way on another driver: the form of a function, and
//! hints that only one vendor knows.

use cltape_format::api::{Action, Arg, Flags, Function, names};
use cltape_format::{Call, Value};
use opencl_sys as cl;

use super::marshal::Request;
use super::{Player, Result};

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
];

/// The properties of a sampler, each with its parameter in `clCreateSampler` and its default.
const SAMPLER_PROPERTIES: [(u32, Arg, u32); 3] = [
    (cl::CL_SAMPLER_NORMALIZED_COORDS, Arg::normalized_coords, cl::CL_TRUE),
    (cl::CL_SAMPLER_ADDRESSING_MODE, Arg::addressing_mode, cl::CL_ADDRESS_CLAMP),
    (cl::CL_SAMPLER_FILTER_MODE, Arg::filter_mode, cl::CL_FILTER_NEAREST),
];

const CORE_MEM_FLAGS: u64 = 0x1fbf;
const CORE_QUEUE_FLAGS: u64 = 0xf;
const CORE_QUEUE_PROPERTIES: [u32; 2] = [cl::CL_QUEUE_PROPERTIES, cl::CL_QUEUE_SIZE];

impl Player<'_> {
    /// Prepares a call in the form that its driver takes.
    pub(super) fn request(&self, call: &Call) -> Result<Request> {
        let (args, function) = (call.args(), self.equivalent(call));
        let mut request = self.marshal(call, function)?;
        if function != call.function {
            self.log.adapted(format!("{} became {function}", call.function));
        }
        match call.action() {
            Action::CreateQueue => self.adapt_queue(call, &mut request),
            Action::CreateSampler if function != call.function => {
                for (key, arg, default) in SAMPLER_PROPERTIES {
                    let given = args.get(Arg::properties).property(key);
                    request.set(arg, given.map_or(default.into(), Value::int));
                }
            }
            Action::CreateBuffer | Action::CreateSubBuffer | Action::CreateImage
                if self.drops_hints(call) =>
            {
                let flags = self.keep_flags(args.int(Arg::flags), CORE_MEM_FLAGS, Flags::MemFlags);
                request.set(Arg::flags, flags);
                request.point_to_words(Arg::properties, &self.properties(call));
            }
            _ => {}
        }
        Ok(request)
    }

    /// The call's own function, or one that the driver has and that loses none of its arguments.
    pub(super) fn equivalent(&self, call: &Call) -> Function {
        let device = self.device_for(call.args());
        let has_only = |keys: &[u32]| {
            self.properties(call)
                .iter()
                .step_by(2)
                .all(|&key| keys.iter().any(|&k| key == u64::from(k)))
        };
        let can_express = |function: Function| match function {
            // PoCL has it, but only to end the process.
            Function::clEnqueueWaitForEvents => self.is_recorded_driver(call.args()),
            _ if function == call.function => true,
            Function::clCreateCommandQueue => has_only(&[cl::CL_QUEUE_PROPERTIES]),
            Function::clCreateSampler => has_only(&SAMPLER_PROPERTIES.map(|(key, ..)| key)),
            _ => function.position(Arg::properties).is_some() || has_only(&[]),
        };
        let next = |function: &Function| {
            EQUIVALENTS.iter().find(|(from, _)| from == function).map(|(_, to)| *to)
        };
        let mut candidates = std::iter::successors(Some(call.function), next).take(3);
        let usable =
            |&function: &Function| self.find(function, device).is_some() && can_express(function);
        candidates.find(usable).unwrap_or(call.function)
    }

    fn adapt_queue(&self, call: &Call, request: &mut Request) {
        let recorded = call.args().queue_flags();
        let mut flags = recorded;
        if self.drops_hints(call) {
            // Running in order is one of the ways in which an out-of-order queue may run.
            let offered =
                self.device(request.device).info.number("CL_DEVICE_QUEUE_ON_HOST_PROPERTIES");
            let refused = cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE & !offered.unwrap_or(u64::MAX);
            flags = self.keep_flags(flags, CORE_QUEUE_FLAGS & !refused, Flags::QueueFlags);
        }
        if self.job.task.times() && call.error().is_none() {
            flags |= cl::CL_QUEUE_PROFILING_ENABLE;
        }
        if request.function == Function::clCreateCommandQueue {
            request.set(Arg::properties, flags);
        } else if flags != recorded || self.drops_hints(call) {
            let (key, properties) = (u64::from(cl::CL_QUEUE_PROPERTIES), self.properties(call));
            let others =
                properties.chunks_exact(2).filter(|pair| pair[0] != key).flatten().copied();
            request
                .point_to_words(Arg::properties, &others.chain([key, flags]).collect::<Vec<_>>());
        }
    }

    /// A call that had failed keeps everything, as any of it may be why.
    fn drops_hints(&self, call: &Call) -> bool {
        call.error().is_none() && !self.is_recorded_driver(call.args())
    }

    fn keep_flags(&self, flags: u64, known: u64, family: Flags) -> u64 {
        if flags & !known != 0 {
            let dropped = names::flags(family, flags & !known);
            self.log.adapted(format!("the flag {dropped} was left out: not every driver takes it"));
        }
        flags & known
    }

    /// The call's keys and values, without those of the recorded driver's extensions.
    fn properties(&self, call: &Call) -> Vec<u64> {
        let core: &[u32] = match call.action() {
            Action::CreateQueue => &CORE_QUEUE_PROPERTIES,
            _ => &[],
        };
        let keeps_all = !self.drops_hints(call) || call.action() == Action::CreateSampler;
        let pairs = call.args().get(Arg::properties).list().chunks_exact(2).filter(|pair| {
            let key = pair[0].int();
            let is_kept = keeps_all || core.iter().any(|&known| key == u64::from(known));
            if !is_kept {
                self.log.adapted(format!(
                    "the property {key:#x} was left out: not every driver takes it"
                ));
            }
            is_kept
        });
        pairs.flatten().map(Value::int).collect()
    }
}
