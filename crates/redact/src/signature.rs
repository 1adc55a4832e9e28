//! All that a stand-in shares with its kernel: what it takes, what it touches, and its footprint.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::Value;
use cltape_format::api::{Arg, Function};
use cltape_format::facts::{KernelDetails, KernelParam};
use cltape_format::image::Image;
use cltape_model::{Argument, Backing, Build, Device, Objects, State};
use cltape_source::{KernelFootprint, Usage};
use opencl_sys as cl;

/// The specification lets a kernel's arguments take 1,024 bytes, and drivers a few times that.
const MAX_PARAMS: u64 = 4096;

pub struct KernelSignature {
    pub name: String,
    pub shapes: Vec<ParamShape>,
    /// `None` where neither the driver nor the source says.
    pub private_bytes: Option<u64>,
    pub local_bytes: u64,
    pub has_barrier: bool,
    pub required_group_size: Option<[u64; 3]>,
}

#[derive(Clone, Copy)]
pub enum ParamShape {
    /// With the size of what it points to.
    Pointer {
        is_constant: bool,
        element: u64,
        usage: Usage,
    },
    Local,
    Image(Image, ParamAccess),
    Pipe(ParamAccess),
    Sampler,
    Queue,
    /// A value of so many bytes.
    Value(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum ParamAccess {
    Read = cl::CL_KERNEL_ARG_ACCESS_READ_ONLY,
    Write = cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
    Both = cl::CL_KERNEL_ARG_ACCESS_READ_WRITE,
}

/// What a trace shows of one kernel.
pub struct KernelEvidence {
    pub build: Rc<Build>,
    pub device: Rc<Device>,
    details: Option<Rc<KernelDetails>>,
    given: BTreeMap<u64, GivenArgument>,
}

/// What an argument was set to.
#[derive(Clone, Copy)]
enum GivenArgument {
    Bytes(u64),
    Null(u64),
    Memory,
    /// With the object's flags.
    Image(Image, u64),
    Pipe,
    Sampler,
    Queue,
}

impl KernelEvidence {
    pub fn new(build: &Rc<Build>, device: &Rc<Device>, details: Option<Rc<KernelDetails>>) -> Self {
        Self { build: Rc::clone(build), device: Rc::clone(device), details, given: BTreeMap::new() }
    }

    pub fn observe(&mut self, index: u64, argument: &Argument, objects: &Objects) {
        let args = argument.set_by.args();
        let given = match argument.object.and_then(|id| objects.get(id)).map(|o| &o.state) {
            Some(State::Mem(mem)) if mem.allocation.backing == Backing::Pipe => GivenArgument::Pipe,
            Some(State::Mem(mem)) => {
                mem.image.map_or(GivenArgument::Memory, |it| GivenArgument::Image(it, mem.flags))
            }
            Some(State::Sampler) => GivenArgument::Sampler,
            Some(State::Queue(_)) => GivenArgument::Queue,
            Some(_) => GivenArgument::Memory,
            None if args.function != Function::clSetKernelArg => GivenArgument::Memory,
            None if *args.get(Arg::arg_value) == Value::Null => {
                GivenArgument::Null(args.int(Arg::arg_size))
            }
            None => GivenArgument::Bytes(args.int(Arg::arg_size)),
        };
        // Bytes and null can stand for a missing buffer, so an object says more.
        let is_vague = |given: &GivenArgument| {
            matches!(given, GivenArgument::Bytes(_) | GivenArgument::Null(_))
        };
        if index < MAX_PARAMS && self.given.get(&index).is_none_or(is_vague) {
            self.given.insert(index, given);
        }
    }

    pub fn signature(&self, name: String, footprint: Option<&KernelFootprint>) -> KernelSignature {
        let details = self.details.as_deref();
        let declared = details.and_then(|details| details.params.as_deref());
        let declared = declared.or(footprint.map(|found| &found.params[..])).unwrap_or_default();
        let count = self.given.keys().last().map_or(0, |last| last + 1).max(declared.len() as u64);
        let shapes = (0..count as usize).map(|index| {
            let unknown = Usage { is_open: true, ..Usage::default() };
            let usage = footprint.and_then(|found| found.usages.get(index).copied());
            let element =
                footprint.and_then(|found| Some(found.pointees.get(index)?.as_ref()?.size));
            let given = self.given.get(&(index as u64)).copied();
            shape(declared.get(index), given, usage.unwrap_or(unknown), element.unwrap_or(1))
        });
        let figures = details.and_then(|details| details.figures.first());
        let reported = figures.and_then(|figures| figures.private_memory);
        let reported = reported.filter(|_| *self.device.driver.reports_private_memory);
        let required = figures.and_then(|figures| figures.required_group_size.as_ref());
        KernelSignature {
            name,
            shapes: shapes.collect(),
            private_bytes: reported.or(footprint.map(KernelFootprint::array_bytes)),
            local_bytes: figures.and_then(|figures| figures.local_memory).unwrap_or(0),
            has_barrier: footprint.is_some_and(|found| found.has_barrier),
            required_group_size: required.and_then(|sizes| sizes[..].try_into().ok()),
        }
    }
}

fn shape(
    declared: Option<&KernelParam>,
    given: Option<GivenArgument>,
    usage: Usage,
    element: u64,
) -> ParamShape {
    let space = declared.map(|param| param.address_space);
    let is_const = usage.is_const || declared.is_some_and(KernelParam::only_reads);
    let usage = Usage { is_const, writes: usage.writes && !is_const, ..usage };
    let is_constant = space == Some(cl::CL_KERNEL_ARG_ADDRESS_CONSTANT);
    let pointer = ParamShape::Pointer { is_constant, element, usage };
    match given {
        Some(GivenArgument::Image(image, flags)) => {
            ParamShape::Image(image, access(declared, flags))
        }
        Some(GivenArgument::Pipe) => ParamShape::Pipe(access(declared, 0)),
        Some(GivenArgument::Sampler) => ParamShape::Sampler,
        Some(GivenArgument::Queue) => ParamShape::Queue,
        Some(GivenArgument::Memory) => pointer,
        _ if space == Some(cl::CL_KERNEL_ARG_ADDRESS_LOCAL) => ParamShape::Local,
        _ if declared.is_some_and(KernelParam::takes_memory) => pointer,
        Some(GivenArgument::Null(size)) if size == size_of::<u64>() as u64 => pointer,
        Some(GivenArgument::Null(_)) => ParamShape::Local,
        Some(GivenArgument::Bytes(size)) => ParamShape::Value(size),
        None => ParamShape::Value(4),
    }
}

/// Drivers give the qualifier by itself, and libclang as part of the type.
fn access(declared: Option<&KernelParam>, flags: u64) -> ParamAccess {
    let is = |code, word| declared.is_some_and(|p| p.access == code || p.type_name.contains(word));
    if is(cl::CL_KERNEL_ARG_ACCESS_READ_WRITE, "read_write") {
        ParamAccess::Both
    } else if is(cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY, "write_only")
        || flags & cl::CL_MEM_WRITE_ONLY != 0
    {
        ParamAccess::Write
    } else {
        ParamAccess::Read
    }
}

impl KernelSignature {
    /// What a driver would say of the stand-in's parameters.
    pub fn params(&self) -> Vec<KernelParam> {
        let describe = |(index, shape): (usize, &ParamShape)| KernelParam {
            name: param_name(index),
            type_name: type_name(shape),
            address_space: match shape {
                ParamShape::Pointer { is_constant: true, .. } => cl::CL_KERNEL_ARG_ADDRESS_CONSTANT,
                ParamShape::Pointer { .. } | ParamShape::Image(..) | ParamShape::Pipe(_) => {
                    cl::CL_KERNEL_ARG_ADDRESS_GLOBAL
                }
                ParamShape::Local => cl::CL_KERNEL_ARG_ADDRESS_LOCAL,
                ParamShape::Sampler | ParamShape::Queue | ParamShape::Value(_) => {
                    cl::CL_KERNEL_ARG_ADDRESS_PRIVATE
                }
            },
            access: match shape {
                ParamShape::Image(_, access) | ParamShape::Pipe(access) => *access as u32,
                _ => cl::CL_KERNEL_ARG_ACCESS_NONE,
            },
            qualifiers: match shape {
                ParamShape::Pointer { usage, .. } if usage.is_const => {
                    cl::CL_KERNEL_ARG_TYPE_CONST.into()
                }
                ParamShape::Pipe(_) => cl::CL_KERNEL_ARG_TYPE_PIPE.into(),
                _ => 0,
            },
        };
        self.shapes.iter().enumerate().map(describe).collect()
    }
}

pub fn param_name(index: usize) -> String {
    format!("arg{index}")
}

pub fn type_name(shape: &ParamShape) -> String {
    match *shape {
        ParamShape::Pointer { element, .. } => {
            format!("{}*", number_of(element).unwrap_or("uchar"))
        }
        ParamShape::Local => "uchar*".into(),
        ParamShape::Image(image, _) => {
            let kind = match image.kind {
                cl::CL_MEM_OBJECT_IMAGE1D => "1d",
                cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => "1d_buffer",
                cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => "1d_array",
                cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => "2d_array",
                cl::CL_MEM_OBJECT_IMAGE3D => "3d",
                _ => "2d",
            };
            let depth = if image.channel_order == cl::CL_DEPTH { "_depth" } else { "" };
            format!("image{kind}{depth}_t")
        }
        ParamShape::Pipe(_) => "uchar".into(),
        ParamShape::Sampler => "sampler_t".into(),
        ParamShape::Queue => "queue_t".into(),
        ParamShape::Value(size) => number_of(size).map_or(format!("bytes_{size}"), String::from),
    }
}

/// A built-in type of that size.
pub fn number_of(size: u64) -> Option<&'static str> {
    const NAMES: [&str; 8] =
        ["uchar", "ushort", "uint", "ulong", "uint4", "uint8", "uint16", "ulong16"];
    NAMES.get(size.trailing_zeros() as usize).copied().filter(|_| size.is_power_of_two())
}
