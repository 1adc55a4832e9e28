//! The calls that reduction adds to a trace, and the bytes that calls upload.

use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use cltape_format::api::{Action, Arg, Function, Heap, Work};
use cltape_format::image::Image;
use cltape_format::layout::Layout;
use cltape_format::write::Rewriter;
use cltape_format::{BLOCK_SIZE, Call, Data, ObjectId, Value};
use cltape_model::{Allocation, Backing};

/// Where added transfers have their host memory: below any system's heap and mappings, and above
/// an executable's own data.
const HOST_ADDRESS: u64 = 0x1000_0000_0000;

static ZEROS: [u8; BLOCK_SIZE] = [0; BLOCK_SIZE];

/// Bytes of an allocation, with a queue that reaches them. For an image they are all of it.
#[derive(Debug, Clone)]
pub struct Region {
    pub allocation: Rc<Allocation>,
    pub queue: ObjectId,
    pub range: Range<u64>,
}

#[derive(Debug, Clone)]
pub enum Contents {
    /// Only for a buffer.
    Zeros,
    /// They are in the trace.
    Recorded(Data),
    Bytes(Vec<u8>),
}

#[derive(Debug, Clone)]
pub enum Step {
    Finish(ObjectId),
    Read(Region),
    Write(Region, Contents),
}

impl Step {
    /// The function with its arguments. New bytes are stored in the trace.
    pub fn call(&self, trace: &Rewriter<'_>) -> io::Result<(Function, Vec<Value>)> {
        Ok(match self {
            Self::Finish(queue) => (Function::clFinish, vec![Value::Object(*queue)]),
            Self::Read(region) => region.transfer(None),
            Self::Write(region, Contents::Zeros) => region.fill(),
            Self::Write(region, Contents::Recorded(data)) => region.transfer(Some(data.clone())),
            Self::Write(region, Contents::Bytes(bytes)) => {
                region.transfer(Some(trace.store([&bytes[..]])?))
            }
        })
    }
}

impl Region {
    /// A blocking write of the data, or without any a blocking read.
    fn transfer(&self, data: Option<Data>) -> (Function, Vec<Value>) {
        let (creation, is_read) = (&self.allocation.call, data.is_none());
        let host = data.map_or(Value::Int(HOST_ADDRESS), |data| Value::Memory(HOST_ADDRESS, data));
        let pick = |read, write| if is_read { read } else { write };
        let (function, own) = match self.allocation.backing {
            Backing::Shared(heap) => {
                let shared = Value::Int(creation.result().int().saturating_add(self.range.start));
                let [to, from] = if is_read { [host, shared] } else { [shared, host] };
                let function = match heap {
                    Heap::Svm => Function::clEnqueueSVMMemcpy,
                    _ => Function::clEnqueueMemcpyINTEL,
                };
                (function, vec![(Arg::dst_ptr, to), (Arg::src_ptr, from)])
            }
            Backing::Image => {
                let size = Image::created_by(creation.args()).map_or([0; 3], |image| image.size);
                let own = vec![
                    (Arg::origin, [0; 3].into_iter().collect()),
                    (Arg::region, size.into_iter().collect()),
                    (Arg::ptr, host),
                ];
                (pick(Function::clEnqueueReadImage, Function::clEnqueueWriteImage), own)
            }
            Backing::Buffer | Backing::Pipe => (
                pick(Function::clEnqueueReadBuffer, Function::clEnqueueWriteBuffer),
                vec![(Arg::ptr, host)],
            ),
        };
        self.command(function, &own)
    }

    fn fill(&self) -> (Function, Vec<Value>) {
        let own = [(Arg::pattern, Value::bytes(&[0])), (Arg::pattern_size, Value::Int(1))];
        self.command(Function::clEnqueueFillBuffer, &own)
    }

    fn command(&self, function: Function, own: &[(Arg, Value)]) -> (Function, Vec<Value>) {
        let value = |arg| match (own.iter().find(|(name, _)| *name == arg), arg) {
            (Some((_, value)), _) => value.clone(),
            (_, Arg::queue) => Value::Object(self.queue),
            (_, Arg::buffer | Arg::image) => self.allocation.call.result().clone(),
            (_, Arg::blocking) => Value::Int(1),
            (_, Arg::offset) => Value::Int(self.range.start),
            (_, Arg::size) => Value::Int(self.range.end - self.range.start),
            (_, Arg::event_wait_list | Arg::event) => Value::Null,
            _ => Value::Int(0),
        };
        (function, function.spec().params.iter().map(|param| value(param.name)).collect())
    }
}

/// The bytes of a layout that has no gaps.
pub fn linear(layout: Layout) -> Option<Range<u64>> {
    Some(layout.extent()).filter(|range| range.end - range.start == layout.bytes())
}

/// What a call puts into a device's memory, where the trace holds it.
pub fn upload_of(call: &Call) -> Option<&Data> {
    match call.action() {
        Action::CreateBuffer | Action::CreateImage => call.output(Arg::host_ptr).data(),
        Action::Enqueue(Work::Copy(..) | Work::Unmap) => call.values.iter().find_map(Value::data),
        _ => None,
    }
}

pub fn zeros(len: u64) -> impl Iterator<Item = &'static [u8]> {
    (0..len).step_by(BLOCK_SIZE).map(move |at| &ZEROS[..(len - at).min(BLOCK_SIZE as u64) as usize])
}

/// Told from the hashes alone.
pub fn is_zero(data: &Data) -> bool {
    static ZERO_BLOCK: LazyLock<Option<u128>> = LazyLock::new(|| Data::of(&ZEROS).block(0));
    if let Some(bytes) = data.inline() {
        return bytes.iter().all(|&byte| byte == 0);
    }
    let last = data.block_count() - 1;
    let tail = || {
        // After a whole block, so that a short one is hashed too.
        let len = data.len() - (last.saturating_sub(1) * BLOCK_SIZE) as u64;
        Data::gather(zeros(len), |_, _| {}).block(last.min(1))
    };
    (0..last).all(|at| data.block(at) == *ZERO_BLOCK) && data.block(last) == tail()
}
