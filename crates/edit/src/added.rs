//! The calls that an edit can add to a trace.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Arg, Function, Heap};
use cltape_format::image::Image;
use cltape_format::{Data, ObjectId, Value};
use cltape_model::{Allocation, Backing};

use crate::Sink;

/// Where added transfers have their host memory: below any system's heap and mappings, and above
/// an executable's own data.
const HOST_ADDRESS: u64 = 0x1000_0000_0000;

/// Bytes of an allocation, with a queue that reaches them. For an image they are all of it.
#[derive(Debug, Clone)]
pub struct MemoryRange {
    pub process: u32,
    pub allocation: Rc<Allocation>,
    pub queue: ObjectId,
    pub bytes: Range<u64>,
}

#[derive(Debug, Clone)]
pub enum Upload {
    /// Only for a buffer.
    Zeros,
    /// They are in the trace.
    Recorded(Data),
    Bytes(Vec<u8>),
}

/// Reads and writes block.
#[derive(Debug, Clone)]
pub enum AddedCall {
    Finish(ObjectId),
    Read(MemoryRange),
    Write(MemoryRange, Upload),
}

impl AddedCall {
    pub(crate) fn range(&self) -> Option<&MemoryRange> {
        match self {
            Self::Finish(_) => None,
            Self::Read(range) | Self::Write(range, _) => Some(range),
        }
    }

    /// The function with its arguments. New bytes are stored in the trace.
    pub(crate) fn call(&self, trace: &Sink<'_>) -> io::Result<(Function, Vec<Value>)> {
        Ok(match self {
            Self::Finish(queue) => (Function::clFinish, vec![Value::Object(*queue)]),
            Self::Read(range) => range.transfer(None),
            Self::Write(range, Upload::Zeros) => range.fill(),
            Self::Write(range, Upload::Recorded(data)) => range.transfer(Some(data.clone())),
            Self::Write(range, Upload::Bytes(bytes)) => {
                range.transfer(Some(trace.store([&bytes[..]])?))
            }
        })
    }
}

impl MemoryRange {
    /// No call reads or writes a pipe.
    pub fn can_transfer(&self) -> bool {
        self.allocation.backing != Backing::Pipe
    }

    /// A blocking write of the data, or without any a blocking read.
    fn transfer(&self, data: Option<Data>) -> (Function, Vec<Value>) {
        let (creation, is_read) = (&self.allocation.call, data.is_none());
        let host = data.map_or(Value::Int(HOST_ADDRESS), |data| Value::Memory(HOST_ADDRESS, data));
        let pick = |read, write| if is_read { read } else { write };
        let (function, own) = match self.allocation.backing {
            Backing::Shared(heap) => {
                let shared = Value::Int(creation.result().int().saturating_add(self.bytes.start));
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
            (_, Arg::offset) => Value::Int(self.bytes.start),
            (_, Arg::size) => Value::Int(self.bytes.end - self.bytes.start),
            (_, Arg::event_wait_list | Arg::event) => Value::Null,
            _ => Value::Int(0),
        };
        (function, function.spec().params.iter().map(|param| value(param.name)).collect())
    }
}

/// The arguments of a function, null but for those given.
pub fn arguments(function: Function, given: &[(Arg, Value)]) -> Vec<Value> {
    let value = |arg| given.iter().find(|(name, _)| *name == arg).map(|(_, value)| value.clone());
    function.spec().params.iter().map(|param| value(param.name).unwrap_or_default()).collect()
}
