//! From the trace's values to the words that a driver gets, once for each kind of parameter.
//!
//! A trace is a stranger's file: no pointer leaves here without the room that its count claims.

use std::mem::offset_of;

use cltape_format::api::abi::{EntryPoint, word};
use cltape_format::api::{Arg, Function, Kind, ObjectType, Param, Returns};
use cltape_format::{Call, Value, query};
use opencl_sys::{self as cl, cl_image_desc};

use super::vetting::object_type;
use super::{Player, Result};
use crate::job::Halt;

const WORD: usize = size_of::<usize>();

/// No answer, and no array of outputs, needs more room.
const MAX_ROOM: u64 = 64 << 20;

/// A call that is ready for the driver, with the memory that its arguments point to.
pub struct Request {
    pub function: Function,
    pub device: usize,
    entry: EntryPoint,
    words: Vec<u64>,
    /// With the position of the parameter that points to each.
    rooms: Vec<(Option<usize>, Vec<u64>)>,
}

impl Request {
    pub fn word(&self, arg: Arg) -> u64 {
        self.function.position(arg).map_or(0, |index| self.words[index])
    }

    pub fn set(&mut self, arg: Arg, word: u64) {
        if let Some(index) = self.function.position(arg) {
            self.words[index] = word;
        }
    }

    /// Points a parameter to a copy of `bytes`.
    pub fn point(&mut self, arg: Arg, bytes: &[u8]) {
        let address = self.keep(self.function.position(arg), bytes);
        self.set(arg, address);
    }

    pub fn point_to_words(&mut self, arg: Arg, words: &[u64]) {
        self.point(arg, &native(words.iter().copied(), WORD));
    }

    /// The address of a copy of `bytes`, followed by zeros, that lives as long as the request.
    pub fn keep(&mut self, position: Option<usize>, bytes: &[u8]) -> u64 {
        let padded =
            |chunk: &[u8]| u64::from_ne_bytes(std::array::from_fn(|i| *chunk.get(i).unwrap_or(&0)));
        let mut room: Vec<_> = bytes.chunks(8).map(padded).chain([0, 0]).collect();
        let address = word(room.as_mut_ptr());
        self.rooms.push((position, room));
        address
    }

    /// The numbers of `width` bytes that a parameter points to.
    pub fn outputs(&self, arg: Arg, width: usize) -> Vec<u64> {
        let position = self.function.position(arg);
        let room = self.rooms.iter().rfind(|(at, _)| at.is_some() && *at == position);
        let bytes: Vec<_> =
            room.iter().flat_map(|(_, room)| room).flat_map(|w| w.to_ne_bytes()).collect();
        bytes.chunks_exact(width).filter_map(query::number).collect()
    }

    pub fn output(&self, arg: Arg, width: usize) -> u64 {
        self.outputs(arg, width).first().copied().unwrap_or(0)
    }

    /// Makes the call, and returns its status and its result.
    pub fn issue(&mut self) -> (i32, u64) {
        // SAFETY: handles are the driver's own or null, and each pointer has the room that the
        // other arguments claim for it.
        let result = unsafe { self.function.invoke(self.entry, &self.words) };
        let status = match self.function.spec().returns {
            Returns::Status => result as i32,
            _ if self.word(Arg::errcode_ret) != 0 => self.output(Arg::errcode_ret, 4) as i32,
            Returns::Pointer if result == 0 => cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
            _ => cl::CL_SUCCESS,
        };
        (status, result)
    }
}

fn native(numbers: impl Iterator<Item = u64>, width: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    for number in numbers {
        match width {
            4 => bytes.extend((number as u32).to_ne_bytes()),
            _ => bytes.extend(number.to_ne_bytes()),
        }
    }
    bytes
}

extern "system" fn ignore_callback() {}

impl Player<'_> {
    /// Prepares `call` as `function`, which takes its arguments by their names. Addresses are left
    /// null, for the caller to fill in.
    pub(super) fn marshal(&self, call: &Call, function: Function) -> Result<Request> {
        let device = self.device_for(call.args());
        let Some((function, entry)) = self.find(function, device) else {
            let (name, origin) = (self.device(device).info.name(), function.spec().origin);
            return Err(Halt::incomplete(format!(
                "{name} has no {function}, which needs {origin}"
            )));
        };
        let params = function.spec().params;
        let words = vec![0; params.len()];
        let mut request = Request { function, device, entry, words, rooms: Vec::new() };
        for param in params {
            match self.marshal_one(call, *param, &mut request) {
                Some(()) => {}
                // A call that had failed is issued again with a null pointer in that place.
                None if call.error().is_some() => {}
                None => return Err(self.unusable(call, *param)),
            }
        }
        Ok(request)
    }

    /// `None` where the trace does not hold what the parameter needs.
    fn marshal_one(&self, call: &Call, param: Param, request: &mut Request) -> Option<()> {
        let (args, Param { name, kind }) = (call.args(), param);
        let value = args.get(name);
        let count = kind.counted_by().map(|counter| args.int(counter));
        let list = || match value {
            Value::List(list) if list.len() as u64 >= count.unwrap_or(0) => Some(&list[..]),
            _ => None,
        };
        let numbers = |least: usize, width| {
            list()
                .filter(|list| list.len() >= least)
                .map(|l| native(l.iter().map(Value::int), width))
        };
        let counted =
            |bytes: &[u8]| (bytes.len() as u64 >= count.unwrap_or(0)).then(|| bytes.to_vec());
        let room = |width: u64| {
            let size = count.unwrap_or(1).checked_mul(width).filter(|&size| size <= MAX_ROOM)?;
            Some(vec![0; size as usize])
        };
        let bytes = match kind {
            Kind::Uint | Kind::Int | Kind::Size | Kind::Bool | Kind::Enum | Kind::Bits(_) => {
                request.set(name, value.int());
                return Some(());
            }
            Kind::OutStatus => room(4)?,
            _ if *value == Value::Null => return Some(()),
            Kind::Handle(_) => {
                request.set(name, self.raw(value, object_type(kind))?);
                return Some(());
            }
            Kind::Callback(_) => {
                request.set(name, word(ignore_callback as *const ()));
                return Some(());
            }
            Kind::Opaque if name == Arg::user_data => Vec::new(),
            Kind::Address | Kind::Opaque | Kind::Sources | Kind::Binaries | Kind::KernelArg => {
                return Some(());
            }
            Kind::Handles(..) | Kind::WaitList => {
                let raw = |handle| self.raw(handle, object_type(kind)).or(call.error().map(|_| 0));
                native(list()?.iter().map(raw).collect::<Option<Vec<_>>>()?.into_iter(), WORD)
            }
            Kind::Addresses(_) => self.shared_pointers(list()?, call)?,
            Kind::ExecInfo => match value {
                Value::List(list) => counted(&self.shared_pointers(list, call)?)?,
                _ => counted(value.as_bytes()?)?,
            },
            Kind::SyncPoints => {
                native(list()?.iter().map(|point| self.sync_point(args, point.int())), 4)
            }
            Kind::Sizes(_) | Kind::Partition => numbers(0, WORD)?,
            Kind::Triple => numbers(3, WORD)?,
            Kind::BufferRegion => numbers(2, WORD)?,
            Kind::ImageFormat => numbers(2, 4)?,
            Kind::Properties => numbers(0, 8)?,
            Kind::ContextProperties => {
                native(self.context_properties(call, list()?).into_iter(), WORD)
            }
            Kind::ImageDesc => self.image_desc(list()?)?,
            Kind::Text | Kind::Bytes(_) | Kind::Color => counted(value.as_bytes()?)?,
            Kind::Blob(_) => counted(&self.trace.read(value.data()?).ok()?)?,
            Kind::Texts(_) => {
                let mut keep =
                    |text: &Value| text.as_bytes().map_or(0, |text| request.keep(None, text));
                native(list()?.iter().map(&mut keep).collect::<Vec<_>>().into_iter(), WORD)
            }
            Kind::Answer => room(1)?,
            Kind::OutArray(width, _) => room(width.into())?,
            Kind::OutUint | Kind::OutUlong | Kind::OutSize | Kind::OutEvent => room(8)?,
            Kind::OutSyncPoint | Kind::OutHandles(_) => room(8)?,
        };
        request.point(name, &bytes);
        Some(())
    }

    fn raw(&self, handle: &Value, wanted: Option<ObjectType>) -> Option<u64> {
        match handle {
            Value::Null => Some(0),
            _ => self.handle_of(wanted?, handle.object()?).map(|handle| handle.raw),
        }
    }

    fn shared_pointers(&self, pointers: &[Value], call: &Call) -> Option<Vec<u8>> {
        let here = |pointer: &Value| match pointer.int() {
            0 => Some(0),
            address => self.memory.shared.translate(address).or(call.error().map(|_| 0)),
        };
        Some(native(pointers.iter().map(here).collect::<Option<Vec<_>>>()?.into_iter(), WORD))
    }

    fn image_desc(&self, fields: &[Value]) -> Option<Vec<u8>> {
        let [kind, sizes @ .., levels, samples, parent] = fields.first_chunk::<10>()?;
        let mut desc = native([kind.int()].into_iter(), 4);
        desc.resize(offset_of!(cl_image_desc, image_width), 0);
        desc.extend(native(sizes.iter().map(Value::int), WORD));
        desc.extend(native([levels.int(), samples.int()].into_iter(), 4));
        // Where the image has no parent the field may hold anything.
        desc.extend(native(
            [self.raw(parent, Some(ObjectType::Mem)).unwrap_or(0)].into_iter(),
            WORD,
        ));
        Some(desc)
    }

    fn unusable(&self, call: &Call, Param { name, kind }: Param) -> Halt {
        let value = call.args().get(name);
        let count = kind.counted_by().map_or(0, |counter| call.args().int(counter));
        let what = match kind {
            _ if matches!(value, Value::List(list) if (list.len() as u64) < count) => {
                "is shorter than its count says"
            }
            Kind::Addresses(_) | Kind::ExecInfo => SYSTEM_SVM,
            Kind::Handle(_) | Kind::Handles(..) | Kind::WaitList => {
                if value
                    .object()
                    .into_iter()
                    .chain(value.objects())
                    .any(|id| self.handle(id).is_none())
                {
                    "is an object that the program had already released"
                } else {
                    "is an object that the trace never saw created: one from an unknown \
                     extension, or from before a fork"
                }
            }
            _ => "was not captured",
        };
        Halt::incomplete(format!(
            "{} cannot be replayed: its `{}` {what}",
            call.function,
            name.name()
        ))
    }
}

pub const SYSTEM_SVM: &str =
    "points into the program's own memory (system SVM), whose contents no trace holds";
