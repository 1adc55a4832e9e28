//! A call as a driver gets it: words, and the memory that they point to.

use std::mem::offset_of;

use cltape_format::api::abi::{EntryPoint, word};
use cltape_format::api::{Arg, Function, Kind, ObjectType, Returns};
use cltape_format::dispatch::SETTERS;
use cltape_format::{Args, Value, query};
use cltape_plan::LaunchUpdate;
use opencl_sys::{self as cl, cl_image_desc};
use smallvec::{SmallVec, smallvec};

use super::Result;
use super::block::HostBlock;
use super::dispatcher::{Dispatcher, Handle};
use super::memory::Memory;

pub const WORD: usize = size_of::<usize>();

pub struct RawCall {
    function: Function,
    entry: EntryPoint,
    pub device: usize,
    words: SmallVec<[u64; 16]>,
    /// What the driver needs only during the call.
    copies: SmallVec<[HostBlock; 2]>,
    /// What a command needs until it is done.
    pub blocks: Vec<HostBlock>,
}

extern "system" fn ignore_callback() {}

impl RawCall {
    pub fn new(function: Function, entry: EntryPoint, device: usize) -> Self {
        let words = smallvec![0; function.spec().params.len()];
        Self { function, entry, device, words, copies: SmallVec::new(), blocks: Vec::new() }
    }

    /// A call whose arguments become part of this one's. It is never issued.
    pub fn beside(&self, function: Function) -> Self {
        Self::new(function, self.entry, self.device)
    }

    /// Sets the arguments that values express, once for each kind of parameter.
    pub fn set_values(
        &mut self,
        args: Args<'_>,
        handles: &Dispatcher<'_>,
        memory: &Memory<'_>,
    ) -> Result {
        for (param, value) in self.function.spec().params.iter().zip(args.values) {
            let (arg, list) = (param.name, value.list().iter());
            let numbers = list.clone().map(Value::int);
            let raw = |kind| move |value: &Value| handles.raw(value.object(), kind);
            match (param.kind, value) {
                (Kind::OutStatus, _) => self.point(arg, &[]),
                (_, Value::Null) => {}
                (Kind::Handle(kind), _) => self.set(arg, raw(kind)(value)),
                (Kind::Handles(kind, _), _) => self.point_to_words(arg, list.map(raw(kind))),
                (Kind::WaitList, _) => self.point_to_words(arg, list.map(raw(ObjectType::Event))),
                (Kind::Callback(_), _) => self.set(arg, word(ignore_callback as *const ())),
                (Kind::SyncPoints, _) => {
                    let here = |point| handles.token(args, Arg::sync_point, point).unwrap_or(point);
                    self.point(arg, &narrow(numbers.map(here)));
                }
                (Kind::ImageFormat | Kind::Enums(_), _) => self.point(arg, &narrow(numbers)),
                (Kind::ImageDesc, _) => {
                    self.point(arg, &image_desc(value.list(), raw(ObjectType::Mem)))
                }
                (Kind::Properties, Value::List(_)) => {
                    let device = raw(ObjectType::Device);
                    self.point_to_words(
                        arg,
                        list.map(|it| it.object().map_or(it.int(), |_| device(it))),
                    );
                }
                (Kind::ContextProperties, _) => {
                    let platform = handles.platform(self.device).raw;
                    let words = list.map(|it| it.object().map_or(it.int(), |_| platform));
                    self.point_to_words(arg, words);
                }
                (Kind::Texts(_) | Kind::Binaries, _) => {
                    let addresses = list.map(|item| match item {
                        Value::Bytes(text) => Ok(self.keep(text)),
                        Value::Data(binary) => Ok(self.keep(&memory.trace.read_code(binary)?)),
                        _ => Ok(0),
                    });
                    let addresses = addresses.collect::<Result<Vec<_>>>()?;
                    self.point_to_words(arg, addresses);
                }
                (kind, _) if kind.is_output() => self.point(arg, &[]),
                (_, Value::List(_)) => self.point_to_words(arg, numbers),
                (_, Value::Data(data)) => self.point(arg, &memory.trace.read(data)?),
                (_, Value::Bytes(bytes)) => {
                    let mut bytes = bytes.clone();
                    if arg == Arg::pattern {
                        memory.relocate(&mut bytes);
                    }
                    self.point(arg, &bytes);
                }
                _ => self.set(arg, value.int()),
            }
        }
        Ok(())
    }

    pub fn word(&self, arg: Arg) -> u64 {
        self.function.position(arg).map_or(0, |index| self.words[index])
    }

    pub fn set(&mut self, arg: Arg, word: u64) {
        if let Some(index) = self.function.position(arg) {
            self.words[index] = word;
        }
    }

    /// The address of a copy of `bytes`. Zeros follow, which end a text or a list of properties, and
    /// are room for an output.
    pub fn keep(&mut self, bytes: &[u8]) -> u64 {
        let mut copy = HostBlock::on_heap(bytes.len() + 2 * WORD);
        copy.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
        let address = copy.address();
        self.copies.push(copy);
        address
    }

    /// The address of a `cl_mutable_dispatch_config_khr`, with the arguments of `settings` in it.
    pub fn keep_config(&mut self, command: u64, update: &LaunchUpdate, settings: Vec<Self>) -> u64 {
        let mut lists = SETTERS.map(|_| Vec::new());
        for (part, list) in settings.iter().filter_map(|part| {
            Some((part, SETTERS.iter().position(|&setter| setter == part.function)?))
        }) {
            let fields = [Arg::arg_size, Arg::arg_value, Arg::param_value_size, Arg::param_value];
            let [size, value, info_size, info] = fields.map(|arg| part.word(arg));
            lists[list].extend(narrow([part.words[1], 0]));
            lists[list].extend(wide([size | info_size, value | info]));
        }
        self.copies.extend(settings.into_iter().flat_map(|part| part.copies));
        let counts = lists
            .each_ref()
            .map(|list| (list.len() / size_of::<cl::cl_mutable_dispatch_arg_khr>()) as u64);
        let sizes = update.sizes.iter().map(|sizes| wide(sizes.iter().flatten().copied()));
        let arrays = lists.into_iter().chain(sizes);
        let pointers =
            wide(arrays.map(|array| if array.is_empty() { 0 } else { self.keep(&array) }));
        let counts = narrow(counts.into_iter().chain([update.work_dim.into()]));
        self.keep(&[wide([command]), counts, pointers].concat())
    }

    pub fn point(&mut self, arg: Arg, bytes: &[u8]) {
        let address = self.keep(bytes);
        self.set(arg, address);
    }

    pub fn point_to_words(&mut self, arg: Arg, words: impl IntoIterator<Item = u64>) {
        self.point(arg, &wide(words));
    }

    pub fn point_to_source(&mut self, source: &[u8]) {
        let text = self.keep(source);
        self.point_to_words(Arg::strings, [text]);
        self.point_to_words(Arg::lengths, [source.len() as u64]);
    }

    pub fn point_to_block(&mut self, arg: Arg, block: HostBlock) {
        self.set(arg, block.address());
        self.blocks.push(block);
    }

    pub fn point_to_zeros(&mut self, arg: Arg, size: u64) -> Result {
        match size {
            0 => self.point(arg, &[]),
            _ => self.point_to_block(arg, HostBlock::new(size)?),
        }
        Ok(())
    }

    /// Makes the call, and returns its status and its result.
    ///
    /// # Safety
    /// Handles must be alive or null, and each pointer must have the room that the other arguments
    /// claim for it.
    pub unsafe fn issue(&mut self) -> (i32, u64) {
        // SAFETY: passed on to the caller.
        let result = unsafe { self.function.invoke(self.entry, &self.words) };
        let status = match self.function.spec().returns {
            Returns::Status => result as i32,
            _ if self.word(Arg::errcode_ret) != 0 => self.output(Arg::errcode_ret, 4) as i32,
            Returns::Pointer if result == 0 => cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
            _ => cl::CL_SUCCESS,
        };
        (status, result)
    }

    /// The numbers of `width` bytes that a parameter points to.
    pub fn outputs(&self, arg: Arg, width: usize) -> impl Iterator<Item = u64> {
        let address = self.word(arg);
        let room = self.copies.iter().chain(&self.blocks).find(|room| room.address() == address);
        room.into_iter()
            .flat_map(move |room| room.bytes().chunks_exact(width))
            .filter_map(query::number)
    }

    pub fn output(&self, arg: Arg, width: usize) -> u64 {
        if self.word(arg) == 0 { 0 } else { self.outputs(arg, width).next().unwrap_or(0) }
    }

    /// What the call has made, if anything.
    pub fn handle(&self, raw: u64, kind: ObjectType) -> Option<Handle> {
        (raw != 0).then_some(Handle { raw, kind, device: self.device })
    }
}

fn wide(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_ne_bytes).collect()
}

fn narrow(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    numbers.into_iter().flat_map(|number| (number as u32).to_ne_bytes()).collect()
}

fn image_desc(fields: &[Value], raw: impl Fn(&Value) -> u64) -> Vec<u8> {
    let [kind, sizes @ .., levels, samples, parent] = fields else { return Vec::new() };
    let mut desc = narrow([kind.int()]);
    desc.resize(offset_of!(cl_image_desc, image_width), 0);
    desc.extend(sizes.iter().flat_map(|size| size.int().to_ne_bytes()));
    desc.extend(narrow([levels.int(), samples.int()]));
    desc.extend(raw(parent).to_ne_bytes());
    desc
}
