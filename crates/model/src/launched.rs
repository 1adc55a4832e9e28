//! A launch, described for someone who wants to run it again.

use std::fmt;

use cltape_format::Value;
use cltape_format::api::{Arg, Function};
use cltape_format::facts::KernelParam;
use serde::Serialize;

use crate::text::{Count, Grouped, Size, list};
use crate::{Launch, Objects, State};

#[derive(Debug, Clone, Serialize)]
pub struct Launched {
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

impl Launched {
    pub fn new(launch: &Launch, objects: &Objects) -> Self {
        Self::with_params(launch, launch.kernel.params().unwrap_or_default(), objects)
    }

    /// For parameters that are known from elsewhere than the driver.
    pub fn with_params(launch: &Launch, params: &[KernelParam], objects: &Objects) -> Self {
        let kernel = &launch.kernel;
        let arguments = kernel.arguments.iter().map(|(&index, argument)| {
            let param = params.get(index as usize);
            let name = param.map(|param| param.name.clone()).filter(|name| !name.is_empty());
            LaunchArgument { index, name, value: describe(argument, param, objects) }
        });
        Self {
            call: launch.call.number,
            kernel: kernel.name.to_string(),
            global_size: launch.global_size(),
            local_size: launch.local_size(),
            arguments: arguments.collect(),
        }
    }
}

/// `scale(data = buffer of 4 MiB, factor = 2.5), global size 1,024, local size 64`
impl fmt::Display for Launched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let name =
            |arg: &LaunchArgument| arg.name.clone().unwrap_or_else(|| format!("arg{}", arg.index));
        let runs = self.arguments.chunk_by(|a, b| a.value == b.value).map(|run| match run {
            [first, _, .., last] => {
                format!("{} … {} = {} × {}", name(first), name(last), run.len(), first.value)
            }
            _ => list(run.iter().map(|arg| format!("{} = {}", name(arg), arg.value)), run.len()),
        });
        let local = self.local_size.as_deref().map_or("left to the driver".into(), dimensions);
        let global = dimensions(&self.global_size);
        let (kernel, arguments) = (&self.kernel, list(runs, SHOWN));
        write!(f, "{kernel}({arguments}), global size {global}, local size {local}")
    }
}

fn dimensions(sizes: &[u64]) -> String {
    sizes.iter().map(|&size| Grouped(size).to_string()).collect::<Vec<_>>().join(" × ")
}

fn describe(argument: &crate::Argument, param: Option<&KernelParam>, objects: &Objects) -> String {
    if let Some(id) = argument.object {
        return match objects.get(id).map(|object| &object.state) {
            Some(State::Mem(mem)) if mem.image.is_some() => format!("image of {}", Size(mem.size)),
            Some(State::Mem(mem)) if mem.is_view => format!("sub-buffer of {}", Size(mem.size)),
            Some(State::Mem(mem)) => {
                format!("{} of {}", mem.allocation.backing.noun(), Size(mem.size))
            }
            Some(State::Sampler) => format!("sampler {id}"),
            Some(_) => format!("object {id}"),
            None => format!("object {id} (since released)"),
        };
    }
    let args = argument.set_by.args();
    let (size, takes_memory) =
        (args.int(Arg::arg_size), param.is_some_and(KernelParam::takes_memory));
    match args.get(Arg::arg_value) {
        value if args.function != Function::clSetKernelArg => format!("pointer {:#x}", value.int()),
        Value::Null if takes_memory => "NULL".into(),
        Value::Null => format!("{} of local memory", Size(size)),
        Value::Bytes(bytes) if takes_memory && bytes.iter().all(|&byte| byte == 0) => "NULL".into(),
        Value::Bytes(bytes) => scalar(bytes, param),
        Value::Lookalike(bits, _) => scalar(&bits.to_le_bytes(), param),
        _ => Count(size, "byte").to_string(),
    }
}

/// A number by its type where that is known, and otherwise its bits.
fn scalar(bytes: &[u8], param: Option<&KernelParam>) -> String {
    let mut word = [0; 8];
    match word.get_mut(..bytes.len()) {
        Some(low @ [_, ..]) => low.copy_from_slice(bytes),
        _ => return Count(bytes.len() as u64, "byte").to_string(),
    }
    let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * bytes.len());
    match (param.map_or("", |param| &param.type_name), bytes.len()) {
        ("float", 4) => format!("{:?}", f32::from_bits(bits as u32)),
        ("double", 8) => format!("{:?}", f64::from_bits(bits)),
        ("char" | "short" | "int" | "long", _) => ((bits << unused) as i64 >> unused).to_string(),
        ("uchar" | "ushort" | "uint" | "ulong", _) => bits.to_string(),
        _ => format!("{bits:#x}"),
    }
}
