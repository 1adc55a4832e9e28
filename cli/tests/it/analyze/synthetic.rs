//! Traces written by hand, for what no driver on a test machine does.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cltape_format::api::{Arg, Function};
use cltape_format::device::{DeviceInfo, Property};
use cltape_format::facts::{self, End, KernelDetails, KernelFigures};
use cltape_format::notes::{self, Source, Usage};
use cltape_format::record::{Fact, Note};
use cltape_format::write::{Lane, Notes, TraceFile};
use cltape_format::{Args, CallId, Data, ObjectId, Return, RunId, Stop, Value};

use crate::support::Bench;

/// A GPU with 4 GiB, of which one allocation may take 1 GiB.
#[derive(Clone, Copy)]
pub struct Card {
    pub platform: &'static str,
    pub name: &'static str,
    pub numbers: &'static [(&'static str, u64)],
}

impl Card {
    pub const NVIDIA: Self = Self {
        platform: "NVIDIA CUDA",
        name: "a card of 33 units",
        numbers: &[
            ("CL_DEVICE_MAX_COMPUTE_UNITS", 33),
            ("CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV", 9),
            ("CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV", 0),
        ],
    };
    pub const AMD: Self = Self {
        platform: "AMD Accelerated Parallel Processing",
        name: "gfx906:xnack-",
        numbers: &[("CL_DEVICE_WAVEFRONT_WIDTH_AMD", 64)],
    };

    fn info(self, index: u32) -> DeviceInfo {
        let numbers = [
            ("CL_DEVICE_TYPE", 4),
            ("CL_DEVICE_GLOBAL_MEM_SIZE", 4 << 30),
            ("CL_DEVICE_MAX_MEM_ALLOC_SIZE", 1 << 30),
        ];
        let numbers =
            numbers.iter().chain(self.numbers).map(|&(key, n)| (key, Property::Number(n)));
        let uuid = uuid(index.into());
        let texts = [
            ("CL_PLATFORM_NAME", self.platform),
            ("CL_DEVICE_NAME", self.name),
            ("CL_DEVICE_UUID_KHR", &uuid),
        ];
        let properties = numbers.chain(texts.map(|(key, text)| (key, Property::Text(text.into()))));
        let properties: BTreeMap<_, _> =
            properties.map(|(key, value)| (key.into(), value)).collect();
        DeviceInfo { index, properties, ..DeviceInfo::default() }
    }
}

fn uuid(card: u64) -> String {
    format!("{:032x}", card + 1)
}

/// One process, with a context on all of its cards and a queue on the first. Where a method takes
/// a status, that is what its call returns.
pub struct Program {
    file: Arc<TraceFile>,
    lane: Lane,
    notes: Notes,
    last_call: CallId,
    objects: u64,
    context: ObjectId,
    queue: ObjectId,
}

const FIRST_DEVICE: ObjectId = ObjectId(1);

impl Program {
    pub const PID: u32 = 100;

    /// Without a card it makes no call.
    pub fn start(bench: &Bench, trace: &str, cards: &[Card]) -> Self {
        fs::write(bench.path(trace), "").unwrap();
        let file = TraceFile::open(&bench.path(trace), RunId::random()).unwrap();
        Self::join(file, facts::Process { pid: Self::PID, ..Default::default() }, cards)
    }

    pub fn child(&self, cards: &[Card]) -> Self {
        let facts =
            facts::Process { pid: 2 * Self::PID, parent_pid: Self::PID, ..Default::default() };
        Self::join(self.file.clone(), facts, cards)
    }

    fn join(file: Arc<TraceFile>, facts: facts::Process, cards: &[Card]) -> Self {
        let lane = Lane::new(file.clone(), file.add_process());
        let mut program = Self {
            file: file.clone(),
            lane,
            notes: Notes::new(file),
            last_call: CallId(0, 0),
            objects: 0,
            context: ObjectId(0),
            queue: ObjectId(0),
        };
        program.lane.thread(facts.pid.into()).unwrap();
        program.fact(Fact::Process(facts));
        let devices: Vec<_> = cards.iter().map(|_| program.new_id()).collect();
        for ((&device, card), index) in devices.iter().zip(cards).zip(0..) {
            let info = card.info(index);
            program.fact(Fact::Device(facts::Device {
                device,
                platform: None,
                parent: None,
                info,
            }));
        }
        if !cards.is_empty() {
            let context = program.create(Function::clCreateContext, &[], 0);
            program.fact(Fact::Context(facts::Context { context, devices }));
            let owners = [(Arg::context, context), (Arg::device, FIRST_DEVICE)];
            let owners = owners.map(|(arg, id)| (arg, Value::Object(id)));
            program.queue = program.create(Function::clCreateCommandQueue, &owners, 0);
            program.context = context;
        }
        program
    }

    pub fn buffer(&mut self, size: u64, flags: u64, status: i32) -> ObjectId {
        let context = (Arg::context, Value::Object(self.context));
        let args = [context, (Arg::size, Value::Int(size)), (Arg::flags, Value::Int(flags))];
        self.create(Function::clCreateBuffer, &args, status)
    }

    /// A kernel from a source that is built with these options.
    pub fn kernel_built_with(&mut self, options: &str) -> ObjectId {
        let source = Data::of(b"kernel void k(global int *data) {}");
        let args =
            [(Arg::context, Value::Object(self.context)), (Arg::strings, Value::Data(source))];
        let program = (
            Arg::program,
            Value::Object(self.create(Function::clCreateProgramWithSource, &args, 0)),
        );
        let args = [program.clone(), (Arg::options, Value::Bytes(options.as_bytes().into()))];
        self.call(Function::clBuildProgram, &args, 0, Value::Null);
        self.create(
            Function::clCreateKernel,
            &[program, (Arg::kernel_name, Value::Bytes(b"k"[..].into()))],
            0,
        )
    }

    pub fn fill(&mut self, buffer: ObjectId, size: u64) {
        let args =
            [self.on_queue(), (Arg::buffer, Value::Object(buffer)), (Arg::size, Value::Int(size))];
        self.call(Function::clEnqueueFillBuffer, &args, 0, Value::Null);
    }

    /// A kernel without source, whose private memory the driver reports.
    pub fn kernel(&mut self, name: &str, private_memory: u64) -> ObjectId {
        let context = [(Arg::context, Value::Object(self.context))];
        let program = self.create(Function::clCreateProgramWithBinary, &context, 0);
        let kernel =
            self.create(Function::clCreateKernel, &[(Arg::program, Value::Object(program))], 0);
        let figures = vec![KernelFigures {
            device: FIRST_DEVICE,
            private_memory: Some(private_memory),
            local_memory: None,
            max_group_size: None,
            group_size_multiple: None,
            required_group_size: None,
        }];
        let details = Some(KernelDetails { figures, ..KernelDetails::default() });
        self.fact(Fact::Kernel(facts::Kernel { kernel, name: name.into(), details }));
        kernel
    }

    pub fn launch(&mut self, kernel: ObjectId, buffers: &[ObjectId], status: i32) {
        let kernel = (Arg::kernel, Value::Object(kernel));
        for (&buffer, index) in buffers.iter().zip(0..) {
            let value = (Arg::arg_value, Value::Lookalike(0, buffer));
            let args = [kernel.clone(), (Arg::arg_index, Value::Int(index)), value];
            self.call(Function::clSetKernelArg, &args, 0, Value::Null);
        }
        self.call(Function::clEnqueueTask, &[self.on_queue(), kernel], status, Value::Null);
    }

    /// A call on the context, or on the queue if the function takes one.
    pub fn call_with(&mut self, function: Function, args: &[(Arg, Value)], result: Value) {
        let owners = [(Arg::context, Value::Object(self.context)), self.on_queue()];
        let owners = owners.into_iter().filter(|(arg, _)| function.position(*arg).is_some());
        self.call(function, &owners.chain(args.iter().cloned()).collect::<Vec<_>>(), 0, result);
    }

    pub fn migrate_to_host(&mut self, buffer: ObjectId) {
        let buffers = (Arg::mem_objects, Value::List(vec![Value::Object(buffer)]));
        let args = [self.on_queue(), buffers, (Arg::flags, Value::Int(1))];
        self.call(Function::clEnqueueMigrateMemObjects, &args, 0, Value::Null);
    }

    /// A thread enters `clFinish`, and stays there.
    pub fn hang(&mut self, thread: u32) {
        self.lane.thread(thread.into()).unwrap();
        self.enter(Function::clFinish, &[self.on_queue()]);
    }

    /// What NVML says of a card: what this process holds on it, or else what all programs do.
    pub fn sample(&mut self, card: u64, of_process: bool, bytes: u64) {
        let card = Some(notes::Card { uuid: Some(uuid(card)), name: "card".into(), pci: None });
        let process = of_process.then_some(1);
        let usage =
            Usage { source: Source::Nvml, card, process, bytes, capacity: None, peak: None };
        self.notes.write(&Note::Usage(usage)).unwrap();
    }

    /// The driver's time for the latest launch.
    pub fn time_launch(&mut self, milliseconds: u64) {
        self.time_queued_launch(0, 0..milliseconds);
    }

    /// The same with when it was enqueued, all in milliseconds.
    pub fn time_queued_launch(&mut self, queued: u64, ran: Range<u64>) {
        let [queued, started, ended] = [queued, ran.start, ran.end].map(|time| time * 1_000_000);
        let timing =
            facts::Timing { call: self.last_call, queued, submitted: queued, started, ended };
        self.fact(Fact::Timing(timing));
    }

    pub fn end(mut self, end: End) {
        self.fact(Fact::End(end));
    }

    /// The end as `record` writes it down, from no thread of the process.
    pub fn end_as_monitored(mut self, end: End) {
        self.lane.thread(0).unwrap();
        self.end(end);
    }

    pub fn wait(&mut self, status: i32) {
        self.call(Function::clFinish, &[self.on_queue()], status, Value::Null);
    }

    /// A wait that succeeds after so long, by the trace's clock alone.
    pub fn wait_for(&mut self, time: Duration) {
        self.enter(Function::clFinish, &[self.on_queue()]);
        let returned = Return { status: 0, result: Value::Null, outputs: Vec::new() };
        self.lane.exit_at(&returned, self.last_call.1 + time.as_nanos() as u64).unwrap();
    }

    /// Marks the trace as partial.
    pub fn stop_recording(&self) {
        self.file.mark_stopped(Stop::Copied);
    }

    /// Waits for all commands, and exits.
    pub fn finish(mut self) {
        self.wait(0);
        self.end(End { exit_code: Some(0), ..End::default() });
    }

    fn on_queue(&self) -> (Arg, Value) {
        (Arg::queue, Value::Object(self.queue))
    }

    fn new_id(&mut self) -> ObjectId {
        self.objects += 1;
        ObjectId(self.objects)
    }

    fn create(&mut self, function: Function, args: &[(Arg, Value)], status: i32) -> ObjectId {
        let id = self.new_id();
        self.call(
            function,
            args,
            status,
            if status == 0 { Value::Object(id) } else { Value::Null },
        );
        id
    }

    fn call(&mut self, function: Function, args: &[(Arg, Value)], status: i32, result: Value) {
        self.enter(function, args);
        self.lane.exit(&Return { status, result, outputs: Vec::new() }).unwrap();
    }

    fn enter(&mut self, function: Function, args: &[(Arg, Value)]) {
        let mut values = vec![Value::Null; function.spec().params.len()];
        for (arg, value) in args {
            values[function.position(*arg).unwrap()] = value.clone();
        }
        self.last_call = self.lane.enter(Args { function, values: &values }).unwrap();
    }

    fn fact(&mut self, fact: Fact) {
        self.lane.fact(&fact).unwrap();
    }
}
