//! The calls that an edit can add to a trace.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Arg, Function};
use cltape_format::image::Image;
use cltape_format::read::{MissingData, Trace};
use cltape_format::{CallId, Data, ObjectId, Value};
use cltape_model::{Allocation, Backing};

use crate::Sink;

/// Where added transfers have their host memory: below any system's heap and mappings, and above
/// an executable's own data.
pub const HOST_ADDRESS: u64 = 0x1000_0000_0000;

/// An id for the added call with this number, in a lane that no trace has.
pub fn added_id(number: u64) -> CallId {
    CallId(u32::MAX, number)
}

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
    /// They are in another trace, such as the store of a run.
    Kept(Rc<Trace>, Data),
    Bytes(Vec<u8>),
}

impl Upload {
    /// `trace` is the one that is edited. Zeros have no length of their own.
    pub fn read(&self, trace: &Trace) -> Result<Vec<u8>, MissingData> {
        match self {
            Self::Zeros => Ok(Vec::new()),
            Self::Recorded(data) => trace.read(data),
            Self::Kept(store, data) => store.read(data),
            Self::Bytes(bytes) => Ok(bytes.clone()),
        }
    }

    /// It is equal for equal bytes.
    pub fn hash(&self) -> Option<Data> {
        match self {
            Self::Zeros => None,
            Self::Recorded(data) | Self::Kept(_, data) => Some(data.clone()),
            Self::Bytes(bytes) => Some(Data::of(bytes)),
        }
    }

    /// Puts the bytes into the new trace.
    pub(crate) fn store(&self, out: &Sink<'_>) -> io::Result<Option<Data>> {
        match self {
            Self::Zeros | Self::Recorded(_) => Ok(self.hash()),
            Self::Kept(store, data) => out.copy_from(store, data).map(|()| self.hash()),
            Self::Bytes(bytes) => out.store([&bytes[..]]).map(Some),
        }
    }
}

/// Reads and writes block.
#[derive(Debug, Clone)]
pub enum AddedCall {
    Finish(ObjectId),
    /// With what it delivers, where that is known.
    Read(MemoryRange, Option<Upload>),
    Write(MemoryRange, Upload),
}

impl AddedCall {
    pub(crate) fn range(&self) -> Option<&MemoryRange> {
        match self {
            Self::Finish(_) => None,
            Self::Read(range, _) | Self::Write(range, _) => Some(range),
        }
    }

    /// The function with its arguments. New bytes are stored in the trace.
    pub(crate) fn call(&self, trace: &Sink<'_>) -> io::Result<(Function, Vec<Value>)> {
        Ok(match self {
            Self::Finish(queue) => (Function::clFinish, vec![Value::Object(*queue)]),
            Self::Read(range, _) => range.transfer(None),
            Self::Write(range, Upload::Zeros) => range.fill(),
            Self::Write(range, upload) => range.transfer(upload.store(trace)?),
        })
    }
}

impl MemoryRange {
    /// No one call reads or writes a pipe, or all levels of an image.
    pub fn can_transfer(&self) -> bool {
        let image = Image::created_by(self.allocation.call.args());
        self.allocation.backing != Backing::Pipe && image.is_none_or(|it| !it.is_mipmapped())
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
                (heap.copier(), vec![(Arg::dst_ptr, to), (Arg::src_ptr, from)])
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
