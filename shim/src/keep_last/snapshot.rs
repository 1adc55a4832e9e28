//! Writes the state before a segment, as the calls of a program that makes it.

use std::collections::BTreeSet;
use std::mem::offset_of;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::facts::{self, MissingContents, Resumed, Snapshot};
use cltape_format::record::Fact;
use cltape_format::write::Lane;
use cltape_format::{Args, Call, Data, ObjectId, Outcome, Return, Value};
use opencl_sys as cl;

use super::device_memory::DeviceMemory;
use super::open_call::OpenCall;
use super::outline::{LiveShared, Outline};
use super::past::{Kept, Record};
use crate::session::Session;

/// Where contents are said to come from: below any system's heap and mappings, and above an
/// executable's own data.
const HOST_ADDRESS: u64 = 0x1000_0000_0000;

/// The places of the pitches among the fields of a `cl_image_desc`.
const PITCHES: [usize; 2] = [
    offset_of!(cl::cl_image_desc, image_row_pitch) / size_of::<usize>(),
    offset_of!(cl::cl_image_desc, image_slice_pitch) / size_of::<usize>(),
];

type Result<T = ()> = std::result::Result<T, MissingContents>;

struct StateWriter<'a, 'm> {
    session: &'a Session,
    outline: &'a Outline,
    /// `None` where the contents are left out.
    memory: Option<&'a mut DeviceMemory<'m>>,
    lane: Lane,
    /// The queues that have got commands.
    busy: BTreeSet<ObjectId>,
}

pub fn write(
    session: &Session,
    process: &facts::Process,
    outline: &Outline,
    memory: Option<&mut DeviceMemory<'_>>,
    missing: Option<MissingContents>,
) -> Result {
    for bytes in &outline.code {
        session.store_again(bytes).ok_or(MissingContents::NoRoom)?;
    }
    session.imports.forget_contents(&outline.imports);
    let (lane, busy) = (session.state_lane(None), BTreeSet::new());
    let mut writer = StateWriter { session, outline, memory, lane, busy };
    writer.write(|lane| lane.thread(Resumed::THREAD))?;
    for fact in [Fact::Process(process.clone()), Fact::Resumed(Resumed { missing })] {
        writer.fact(&fact)?;
    }
    outline.records.iter().try_for_each(|kept| writer.record(kept))?;
    outline.shared.iter().try_for_each(|shared| writer.fill(shared))?;
    writer.finish_queues()?;
    outline.maps.iter().chain(&outline.queue_releases).try_for_each(|kept| writer.record(kept))?;
    outline.unknown.iter().try_for_each(|fact| writer.fact(fact))?;
    outline.open_calls.chunk_by(|a, b| a.lane == b.lane).try_for_each(|own| writer.reopen(own))
}

impl StateWriter<'_, '_> {
    /// Repeats the entries of one thread, in a lane with the number of its own.
    fn reopen(&mut self, calls: &[OpenCall]) -> Result {
        let Some(&OpenCall { thread, lane, .. }) = calls.first() else { return Ok(()) };
        self.lane = self.session.state_lane(Some(lane));
        self.write(|lane| lane.thread(thread))?;
        let mut entries = calls.iter().flat_map(|call| &call.entry);
        entries.try_for_each(|call| self.enter(call.args(), call.stack))
    }

    fn record(&mut self, kept: &Kept) -> Result {
        match &kept.record {
            Record::Fact(fact) => self.fact(fact),
            Record::Call(call) if has_own_contents(call) => {
                let filled = self.with_contents(call.clone())?;
                self.call(&filled)
            }
            Record::Call(call) => self.call(call),
        }
    }

    /// The creation of a buffer or an image as it would give the contents of now. For one that has
    /// none or is released, it is a creation without any.
    fn with_contents(&mut self, mut call: Call) -> Result<Call> {
        let (flags, address) = (call.args().int(Arg::flags), call.args().int(Arg::host_ptr));
        let live = call.result().object().and_then(|id| self.outline.memory.get(&id));
        let data =
            live.zip(self.memory.as_mut()).map(|(live, memory)| memory.store(live)).transpose()?;
        let (flags, address) = match (live, address) {
            (Some(_), 0) => (flags | cl::CL_MEM_COPY_HOST_PTR, HOST_ADDRESS),
            (Some(_), _) => (flags, address),
            (None, _) => {
                clear_pitches(&mut call);
                (flags & !(cl::CL_MEM_COPY_HOST_PTR | cl::CL_MEM_USE_HOST_PTR), 0)
            }
        };
        call.set(Arg::flags, Value::Int(flags));
        call.set(Arg::host_ptr, if address == 0 { Value::Null } else { Value::Int(address) });
        let position = call.function.position(Arg::host_ptr).map(|at| at as u8);
        if let Outcome::Returned { value, .. } = &mut call.outcome {
            value.outputs = Vec::from_iter(position.zip(data.map(|it| Value::Memory(address, it))));
        }
        Ok(call)
    }

    /// It follows all allocations, since each may hold pointers into the others.
    fn fill(&mut self, shared: &LiveShared) -> Result {
        let &LiveShared { address, context, size, copier, is_open_to_host } = shared;
        let data = self.memory.as_mut().map(|memory| memory.store_shared(shared)).transpose()?;
        if is_open_to_host {
            let stored =
                |data| Fact::Stored(Snapshot { mem: None, address, data, tentative: false });
            return data.map_or(Ok(()), |data| self.fact(&stored(data)));
        }
        let Some(queue) = self.outline.queue_for(context, 0) else { return Ok(()) };
        let from = |data: Data| Value::Memory(HOST_ADDRESS, data);
        let values = [
            Value::Object(queue.id),
            Value::Int(1),
            Value::Int(address),
            data.map_or(Value::Int(HOST_ADDRESS), from),
            Value::Int(size),
            Value::Int(0),
            Value::Null,
            Value::Null,
        ];
        self.add(copier, &values)
    }

    fn finish_queues(&mut self) -> Result {
        let mut busy = std::mem::take(&mut self.busy).into_iter();
        busy.try_for_each(|queue| self.add(Function::clFinish, &[Value::Object(queue)]))
    }

    /// A call that the program has not made.
    fn add(&mut self, function: Function, values: &[Value]) -> Result {
        self.enter_and_exit(Args { function, values }, &Return::default(), None)
    }

    fn call(&mut self, call: &Call) -> Result {
        call.returned()
            .map_or(Ok(()), |returned| self.enter_and_exit(call.args(), returned, call.stack))
    }

    fn enter_and_exit(&mut self, args: Args<'_>, returned: &Return, stack: Option<u32>) -> Result {
        if matches!(args.action(), Action::Enqueue(_)) {
            self.busy.extend(args.queue());
        }
        self.enter(args, stack)?;
        self.write(|lane| lane.exit(returned))
    }

    fn enter(&mut self, args: Args<'_>, stack: Option<u32>) -> Result {
        self.write(|lane| {
            lane.enter(args)?;
            stack.map_or(Ok(()), |stack| lane.caller(stack))
        })
    }

    fn fact(&mut self, fact: &Fact) -> Result {
        self.write(|lane| lane.fact(fact))
    }

    /// A failure stops the recording.
    fn write(&mut self, write: impl FnOnce(&mut Lane) -> std::io::Result<()>) -> Result {
        self.session.check(write(&mut self.lane)).ok_or(MissingContents::NoRoom)
    }
}

/// False for a view of another object or of shared memory, and for an import.
fn has_own_contents(call: &Call) -> bool {
    let args = call.args();
    let is_over_shared = args.int(Arg::flags) & cl::CL_MEM_USE_HOST_PTR != 0
        && call.output(Arg::host_ptr).data().is_none();
    let is_view = args.get(Arg::image_desc).objects().next().is_some();
    matches!(call.action(), Action::CreateBuffer | Action::CreateImage)
        && !(args.is_external() || is_view || is_over_shared)
}

/// An image without a `host_ptr` must have none.
fn clear_pitches(call: &mut Call) {
    call.set(Arg::row_pitch, Value::Int(0));
    call.set(Arg::slice_pitch, Value::Int(0));
    let mut fields = call.args().get(Arg::image_desc).list().to_vec();
    if fields.len() > PITCHES[1] {
        PITCHES.into_iter().for_each(|at| fields[at] = Value::Int(0));
        call.set(Arg::image_desc, Value::List(fields));
    }
}
