//! A launch and its arguments, in the kernel's own names and types.

use std::fmt;

use cltape_format::Value;
use cltape_format::api::{Arg, Function};
use cltape_format::facts::KernelParam;
use opencl_sys::CL_KERNEL_ARG_ADDRESS_LOCAL;
use serde::Serialize;

use crate::text::{Count, Grouped, Size, list};
use crate::{Argument, Element, Kernel, Launch, Mem, Number, Objects, Scalar, State};

#[derive(Debug, Clone, Serialize)]
pub struct Launched {
    pub launch: u64,
    pub call: u64,
    pub kernel: String,
    pub global_size: Vec<u64>,
    /// `None` where the driver chose it.
    pub local_size: Option<Vec<u64>>,
    pub arguments: Vec<LaunchArgument>,
}

#[derive(Debug, Clone, Serialize)]
pub struct LaunchArgument {
    pub index: u64,
    /// `None` where neither the driver nor the source tells.
    pub name: Option<String>,
    pub value: String,
}

/// A kernel's parameter, with the numbers that it holds or points to.
#[derive(Debug, Clone)]
pub struct TypedParam {
    pub info: KernelParam,
    pub element: Option<Element>,
}

/// What a kernel was given for one parameter.
#[derive(Debug, Clone)]
pub enum ArgumentKind {
    Mem(Mem),
    /// An address in shared memory.
    Pointer(u64),
    Null,
    /// So many bytes of local memory.
    Local(u64),
    Bytes(Vec<u8>),
    /// Anything else, in words.
    Other(String),
}

impl TypedParam {
    /// By the driver's name for its type.
    pub fn new(info: &KernelParam) -> Self {
        Self { info: info.clone(), element: Element::named(&info.type_name) }
    }

    /// Those that the driver has described.
    pub fn of(kernel: &Kernel) -> Vec<Self> {
        kernel.params().unwrap_or_default().iter().map(Self::new).collect()
    }

    /// Whether its type is a typedef or a struct, which only the source explains.
    pub fn is_unresolved(&self) -> bool {
        let name = self.type_name();
        let is_opaque = name == "sampler_t" || (name.starts_with("image") && name.ends_with("_t"));
        self.element.is_none()
            && !is_opaque
            && self.info.address_space != CL_KERNEL_ARG_ADDRESS_LOCAL
    }

    pub fn name(&self) -> Option<&str> {
        Some(&*self.info.name).filter(|name| !name.is_empty())
    }

    /// What it holds or points to, without qualifiers.
    pub fn type_name(&self) -> String {
        const QUALIFIERS: &str =
            "const volatile restrict global local constant private read_only write_only read_write";
        let is_qualifier =
            |word: &str| QUALIFIERS.split(' ').any(|it| it == word.trim_matches('_'));
        let words = self.info.type_name.split([' ', '*']);
        words.filter(|word| !word.is_empty() && !is_qualifier(word)).collect::<Vec<_>>().join(" ")
    }
}

impl ArgumentKind {
    pub fn of(argument: &Argument, param: Option<&TypedParam>, objects: &Objects) -> Self {
        if let Some(id) = argument.object {
            return match objects.get(id).map(|object| &object.state) {
                Some(State::Mem(mem)) => Self::Mem(Mem::clone(mem)),
                Some(State::Sampler) => Self::Other(format!("sampler {id}")),
                Some(_) => Self::Other(format!("object {id}")),
                None => Self::Other(format!("object {id} (since released)")),
            };
        }
        let args = argument.set_by.args();
        let (size, takes_memory) =
            (args.int(Arg::arg_size), param.is_some_and(|param| param.info.takes_memory()));
        match args.get(Arg::arg_value) {
            value if args.function != Function::clSetKernelArg => Self::Pointer(value.int()),
            Value::Null if takes_memory => Self::Null,
            Value::Null => Self::Local(size),
            Value::Bytes(bytes) if takes_memory && bytes.iter().all(|&byte| byte == 0) => {
                Self::Null
            }
            Value::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Value::Lookalike(bits, _) => Self::Bytes(bits.to_le_bytes().into()),
            _ => Self::Other(Count(size, "byte").to_string()),
        }
    }

    /// Numbers go by their type where that is known, and otherwise by their bits.
    pub fn describe(&self, param: Option<&TypedParam>) -> String {
        match self {
            Self::Mem(mem) => format!("{} of {}", mem.noun(), Size(mem.size)),
            Self::Pointer(address) => format!("pointer {address:#x}"),
            Self::Null => "NULL".into(),
            Self::Local(size) => format!("{} of local memory", Size(*size)),
            Self::Bytes(bytes) => match param.and_then(|param| param.element.as_ref()) {
                Some(element) if element.size == bytes.len() as u64 => element.show(bytes),
                _ if (1..=8).contains(&bytes.len()) => {
                    format!("{:#x}", Number::at(bytes, 0, Scalar::Unsigned(bytes.len() as u8)).bits)
                }
                _ => Count(bytes.len() as u64, "byte").to_string(),
            },
            Self::Other(text) => text.clone(),
        }
    }
}

impl Launched {
    pub fn with_params(launch: &Launch, params: &[TypedParam], objects: &Objects) -> Self {
        let kernel = &launch.kernel;
        let arguments = kernel.arguments.iter().map(|(&index, argument)| {
            let param = params.get(index as usize);
            let name = param.and_then(TypedParam::name).map(String::from);
            let value = ArgumentKind::of(argument, param, objects).describe(param);
            LaunchArgument { index, name, value }
        });
        Self {
            launch: launch.number,
            call: launch.call.number,
            kernel: kernel.name.to_string(),
            global_size: launch.global_size(),
            local_size: launch.local_size(),
            arguments: arguments.collect(),
        }
    }
}

impl LaunchArgument {
    /// Its name, or `arg2` for the third.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("arg{}", self.index))
    }
}

/// `scale(data = buffer of 4 MiB, factor = 2.5), global size 1,024, local size 64`
impl fmt::Display for Launched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let runs = self.arguments.chunk_by(|a, b| a.value == b.value).map(|run| match run {
            [first, _, .., last] => {
                format!("{} … {} = {} × {}", first.label(), last.label(), run.len(), first.value)
            }
            _ => list(run.iter().map(|arg| format!("{} = {}", arg.label(), arg.value)), run.len()),
        });
        let local = self.local_size.as_deref().map_or("left to the driver".into(), dimensions);
        let global = dimensions(&self.global_size);
        let (kernel, arguments) = (&self.kernel, list(runs, SHOWN));
        write!(f, "{kernel}({arguments}), global size {global}, local size {local}")
    }
}

/// `1,024 × 768`
pub fn dimensions(sizes: &[u64]) -> String {
    sizes.iter().map(|&size| Grouped(size).to_string()).collect::<Vec<_>>().join(" × ")
}
