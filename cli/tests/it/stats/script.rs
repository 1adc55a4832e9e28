//! Writes a trace call by call, with times in microseconds.

use std::fs;
use std::sync::Arc;

use cltape_format::api::{Arg, Function};
use cltape_format::device::DeviceInfo;
use cltape_format::facts::{self, End, Timing};
use cltape_format::record::Fact;
use cltape_format::write::{Lane, TraceFile};
use cltape_format::{CallId, Data, ObjectId, Return, RunId, Value};

use crate::support::Bench;

const DEVICE: ObjectId = ObjectId(1);
/// The script begins here, later than the real clock can be when its first records are written.
pub const START: u64 = 1_000_000_000;

/// One process with one queue.
pub struct Script {
    file: Arc<TraceFile>,
    lane: Lane,
    /// In microseconds.
    pub now: u64,
    objects: u64,
    context: ObjectId,
    queue: ObjectId,
}

impl Script {
    pub fn empty(bench: &Bench, trace: &str) -> Arc<TraceFile> {
        fs::write(bench.path(trace), "").unwrap();
        TraceFile::open(&bench.path(trace), RunId::random()).unwrap()
    }

    pub fn start(bench: &Bench, trace: &str) -> Self {
        Self::join(Self::empty(bench, trace))
    }

    pub fn second_process(&self) -> Self {
        Self::join(self.file.clone())
    }

    fn join(file: Arc<TraceFile>) -> Self {
        let (lane, none) = (Lane::new(file.clone(), file.add_process()), ObjectId(0));
        let mut script = Self { file, lane, now: START, objects: 1, context: none, queue: none };
        script.lane.thread(1).unwrap();
        script.fact(Fact::Process(facts::Process {
            command: vec!["script".into()],
            ..Default::default()
        }));
        let info = DeviceInfo::default();
        script.fact(Fact::Device(facts::Device {
            device: DEVICE,
            platform: None,
            parent: None,
            info,
        }));
        script.context = script.create(Function::clCreateContext, &[]);
        script
            .fact(Fact::Context(facts::Context { context: script.context, devices: vec![DEVICE] }));
        script.queue =
            script.create(Function::clCreateCommandQueue, &[(Arg::device, Value::Object(DEVICE))]);
        script
    }

    pub fn build(&mut self, source: &str, time: u64) -> ObjectId {
        let source = (Arg::strings, Value::Data(Data::of(source.as_bytes())));
        let program = self.create(Function::clCreateProgramWithSource, &[source]);
        self.call(Function::clBuildProgram, &[(Arg::program, Value::Object(program))], time);
        program
    }

    pub fn kernel(&mut self, name: &str) -> ObjectId {
        let program = (Arg::program, Value::Object(self.build(name, 0)));
        let kernel = self.create(Function::clCreateKernel, &[program]);
        self.fact(Fact::Kernel(facts::Kernel { kernel, name: name.into(), details: None }));
        kernel
    }

    /// Adds a device with a queue. Returns that queue, for [`Self::switch`].
    pub fn add_device(&mut self) -> ObjectId {
        self.objects += 1;
        let (device, info) =
            (ObjectId(self.objects), DeviceInfo { index: 1, ..Default::default() });
        self.fact(Fact::Device(facts::Device { device, platform: None, parent: None, info }));
        self.create(Function::clCreateCommandQueue, &[(Arg::device, Value::Object(device))])
    }

    /// Goes on with `other`, which becomes the queue that was in use.
    pub fn switch(&mut self, other: &mut ObjectId) {
        std::mem::swap(&mut self.queue, other);
    }

    pub fn launch(&mut self, kernel: ObjectId) -> CallId {
        self.call(Function::clEnqueueTask, &[(Arg::kernel, Value::Object(kernel))], 0)
    }

    /// A blocking read from a new buffer.
    pub fn read(&mut self, bytes: u64, time: u64) -> CallId {
        let size = (Arg::size, Value::Int(bytes));
        let buffer =
            Value::Object(self.create(Function::clCreateBuffer, std::slice::from_ref(&size)));
        let args = [
            (Arg::buffer, buffer),
            size,
            (Arg::ptr, Value::Int(4096)),
            (Arg::blocking, Value::Int(1)),
        ];
        self.call(Function::clEnqueueReadBuffer, &args, time)
    }

    pub fn wait(&mut self, time: u64) {
        self.call(Function::clFinish, &[], time);
    }

    /// A wait that never returns.
    pub fn hang(&mut self) {
        self.enter(Function::clFinish, &[]);
    }

    /// The device's times for a command, counted from its call.
    pub fn time(&mut self, call: CallId, start: u64, end: u64) {
        let [started, ended] = [start, end].map(|time| 7 + time * 1000);
        self.fact(Fact::Timing(Timing { call, queued: 7, submitted: 7, started, ended }));
    }

    pub fn end(mut self) {
        self.fact(Fact::End(End { exit_code: Some(0), ..End::default() }));
    }

    pub fn call(&mut self, function: Function, args: &[(Arg, Value)], time: u64) -> CallId {
        let call = self.enter(function, args);
        self.now += time;
        self.lane.exit_at(&Return::default(), self.now * 1000).unwrap();
        call
    }

    fn create(&mut self, function: Function, args: &[(Arg, Value)]) -> ObjectId {
        self.objects += 1;
        self.enter(function, args);
        let returned =
            Return { result: Value::Object(ObjectId(self.objects)), ..Return::default() };
        self.lane.exit_at(&returned, self.now * 1000).unwrap();
        ObjectId(self.objects)
    }

    fn enter(&mut self, function: Function, args: &[(Arg, Value)]) -> CallId {
        let owners = [(Arg::context, self.context), (Arg::queue, self.queue)];
        let all = [args, &owners.map(|(arg, id)| (arg, Value::Object(id)))].concat();
        let value_of =
            |name| all.iter().find(|(arg, _)| *arg == name).map_or(&Value::Null, |it| &it.1);
        let params = function.spec().params;
        let entered = self.lane.enter_with(function, self.now * 1000, |body| {
            params.iter().for_each(|param| body.value(value_of(param.name)));
        });
        entered.unwrap()
    }

    fn fact(&mut self, fact: Fact) {
        self.lane.fact_at(&fact, self.now * 1000).unwrap();
    }
}
