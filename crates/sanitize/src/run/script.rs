//! Adds calls to a trace that is being edited.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use cltape_edit::{Sink, arguments, source_arguments};
use cltape_format::api::{Arg, Function};
use cltape_format::facts::{Done, End};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, CallId, ObjectId, Outcome, Return, Value};

/// No recorded object has an id this high.
const FIRST_OBJECT: u64 = 1 << 62;

/// What lasts from one event to the next.
#[derive(Default)]
pub struct Counters {
    /// The time of the last event that was written.
    pub time: u64,
    calls: u64,
    objects: u64,
    pub reads: Vec<CallId>,
}

/// A queue that the program knows nothing of, so that no user event holds it.
#[derive(Debug, Clone, Copy)]
pub struct OwnQueue {
    pub context: ObjectId,
    pub queue: ObjectId,
}

/// Writes in the process and the thread of one event.
pub struct Script<'a, 't> {
    pub out: &'a mut Sink<'t>,
    pub counters: &'a mut Counters,
    pub like: &'a Event,
}

impl Counters {
    /// Later events make room for the added ones, so all keep their order.
    pub fn advance(&mut self, time: u64) -> u64 {
        self.time = time.max(self.time.saturating_add(2));
        self.time
    }
}

impl Script<'_, '_> {
    pub fn emit(&mut self, kind: EventKind) -> io::Result<()> {
        self.out
            .write(Event { kind, time: self.counters.advance(self.like.time), ..*self.like })
            .map(drop)
    }

    /// Ends the process cleanly, in the place of its recorded end.
    pub fn exit(self, end: &Event) -> io::Result<()> {
        let clean = End { exit_code: Some(0), ..End::default() };
        Script { like: end, ..self }.emit(EventKind::Ended(clean))
    }

    /// Writes a call's entry and its exit, with nothing between.
    pub fn whole(&mut self, call: Rc<Call>) -> io::Result<()> {
        self.emit(EventKind::Enter(Rc::clone(&call)))?;
        self.emit(EventKind::Exit(call))
    }

    fn add(&mut self, function: Function, values: Vec<Value>, result: Value) -> io::Result<CallId> {
        self.counters.calls += 1;
        let id = cltape_edit::added_id(self.counters.calls);
        let outcome = Outcome::Returned { time: 0, value: Return { result, ..Return::default() } };
        self.whole(Rc::new(Call { number: 0, id, function, values, outcome, stack: None }))
            .map(|()| id)
    }

    fn call(&mut self, function: Function, given: &[(Arg, Value)]) -> io::Result<CallId> {
        self.add(function, arguments(function, given), Value::Null)
    }

    fn create(&mut self, function: Function, values: Vec<Value>) -> io::Result<ObjectId> {
        self.counters.objects += 1;
        let id = ObjectId(FIRST_OBJECT + self.counters.objects);
        self.add(function, values, Value::Object(id)).map(|_| id)
    }

    fn create_with(&mut self, function: Function, given: &[(Arg, Value)]) -> io::Result<ObjectId> {
        self.create(
            function,
            arguments(function, &[given, &[(Arg::errcode_ret, Value::Int(1))]].concat()),
        )
    }

    pub fn create_queue(&mut self, context: ObjectId, device: ObjectId) -> io::Result<OwnQueue> {
        let given = [(Arg::context, Value::Object(context)), (Arg::device, Value::Object(device))];
        Ok(OwnQueue { context, queue: self.create_with(Function::clCreateCommandQueue, &given)? })
    }

    pub fn create_buffer(&mut self, queue: OwnQueue, size: u64) -> io::Result<ObjectId> {
        let given = [(Arg::context, Value::Object(queue.context)), (Arg::size, Value::Int(size))];
        self.create_with(Function::clCreateBuffer, &given)
    }

    pub fn create_sub_buffer(
        &mut self,
        parent: ObjectId,
        origin: u64,
        size: u64,
    ) -> io::Result<ObjectId> {
        let given = [
            (Arg::buffer, Value::Object(parent)),
            (Arg::buffer_create_type, Value::Int(opencl_sys::CL_BUFFER_CREATE_TYPE_REGION.into())),
            (Arg::buffer_create_info, [origin, size].into_iter().collect()),
        ];
        self.create_with(Function::clCreateSubBuffer, &given)
    }

    /// Builds a source for the device, and creates its kernel of this name.
    pub fn create_kernel(
        &mut self,
        [context, device]: [ObjectId; 2],
        [source, options, name]: [&str; 3],
    ) -> io::Result<ObjectId> {
        let values = source_arguments(Value::Object(context), self.out.store([source.as_bytes()])?);
        let program = (
            Arg::program,
            Value::Object(self.create(Function::clCreateProgramWithSource, values)?),
        );
        let given = [
            program.clone(),
            (Arg::num_devices, Value::Int(1)),
            (Arg::devices, Value::List(vec![Value::Object(device)])),
            (Arg::options, Value::bytes(options.as_bytes())),
        ];
        self.call(Function::clBuildProgram, &given)?;
        self.create_with(
            Function::clCreateKernel,
            &[program, (Arg::kernel_name, Value::bytes(name.as_bytes()))],
        )
    }

    pub fn release_buffer(&mut self, buffer: ObjectId) -> io::Result<()> {
        self.call(Function::clReleaseMemObject, &[(Arg::memobj, Value::Object(buffer))]).map(drop)
    }

    pub fn release_queue(&mut self, queue: OwnQueue) -> io::Result<()> {
        self.call(Function::clReleaseCommandQueue, &[(Arg::queue, Value::Object(queue.queue))])
            .map(drop)
    }

    pub fn finish(&mut self, queue: ObjectId) -> io::Result<()> {
        self.call(Function::clFinish, &[(Arg::queue, Value::Object(queue))]).map(drop)
    }

    fn transfer(
        &mut self,
        function: Function,
        (queue, buffer): (OwnQueue, ObjectId),
        bytes: Range<u64>,
        own: &[(Arg, Value)],
    ) -> io::Result<CallId> {
        let common = [
            (Arg::queue, Value::Object(queue.queue)),
            (Arg::buffer, Value::Object(buffer)),
            (Arg::offset, Value::Int(bytes.start)),
            (Arg::size, Value::Int(bytes.end - bytes.start)),
        ];
        self.call(function, &[&common, own].concat())
    }

    pub fn fill(
        &mut self,
        queue: OwnQueue,
        buffer: ObjectId,
        bytes: Range<u64>,
        byte: u8,
    ) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // Some drivers take long over a pattern of one byte.
        let size = 1 << (bytes.start | bytes.end | 64).trailing_zeros();
        let own = [
            (Arg::pattern, Value::bytes(&vec![byte; size])),
            (Arg::pattern_size, Value::Int(size as u64)),
        ];
        self.transfer(Function::clEnqueueFillBuffer, (queue, buffer), bytes, &own).map(drop)
    }

    pub fn copy(
        &mut self,
        queue: OwnQueue,
        [from, to]: [ObjectId; 2],
        size: u64,
    ) -> io::Result<()> {
        let own = [(Arg::src_buffer, Value::Object(from)), (Arg::dst_buffer, Value::Object(to))];
        self.transfer(Function::clEnqueueCopyBuffer, (queue, from), 0..size, &own).map(drop)
    }

    /// A blocking read. Returns its id in the new trace.
    pub fn read(
        &mut self,
        queue: OwnQueue,
        buffer: ObjectId,
        bytes: Range<u64>,
    ) -> io::Result<CallId> {
        let own =
            [(Arg::blocking, Value::Int(1)), (Arg::ptr, Value::Int(cltape_edit::HOST_ADDRESS))];
        let call = self.transfer(Function::clEnqueueReadBuffer, (queue, buffer), bytes, &own)?;
        self.emit(EventKind::Fact(Fact::Done(Done { call, data: None, source: None }).into()))?;
        self.counters.reads.push(self.out.id_of(call));
        Ok(self.out.id_of(call))
    }

    fn set_argument(
        &mut self,
        kernel: ObjectId,
        index: u64,
        size: usize,
        value: Value,
    ) -> io::Result<()> {
        let values = vec![Value::Object(kernel), Value::Int(index), Value::Int(size as u64), value];
        self.add(Function::clSetKernelArg, values, Value::Null).map(drop)
    }

    pub fn set_buffer(
        &mut self,
        kernel: ObjectId,
        index: u64,
        buffer: Option<ObjectId>,
    ) -> io::Result<()> {
        let value =
            buffer.map_or(Value::bytes(&0_usize.to_ne_bytes()), |id| Value::Lookalike(id.0, id));
        self.set_argument(kernel, index, size_of::<usize>(), value)
    }

    pub fn set_ulong4(
        &mut self,
        kernel: ObjectId,
        index: u64,
        numbers: [u64; 4],
    ) -> io::Result<()> {
        self.set_argument(
            kernel,
            index,
            size_of_val(&numbers),
            Value::bytes(numbers.map(u64::to_ne_bytes).as_flattened()),
        )
    }

    pub fn launch_once(&mut self, queue: OwnQueue, kernel: ObjectId) -> io::Result<()> {
        let given = [
            (Arg::queue, Value::Object(queue.queue)),
            (Arg::kernel, Value::Object(kernel)),
            (Arg::work_dim, Value::Int(1)),
            (Arg::global_work_size, [1].into_iter().collect()),
        ];
        self.call(Function::clEnqueueNDRangeKernel, &given).map(drop)
    }

    /// The same launch on another queue, without its events.
    pub fn launch_like(&mut self, queue: OwnQueue, launch: &Call) -> io::Result<()> {
        let kept = [
            Arg::kernel,
            Arg::work_dim,
            Arg::global_work_offset,
            Arg::global_work_size,
            Arg::local_work_size,
        ];
        let kept = kept.map(|arg| (arg, launch.args().get(arg).clone()));
        self.call(
            launch.function,
            &[&kept[..], &[(Arg::queue, Value::Object(queue.queue))]].concat(),
        )
        .map(drop)
    }
}
