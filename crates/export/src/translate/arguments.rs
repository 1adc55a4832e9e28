//! From the arguments of a call to C expressions, once for each kind.

use cltape_format::api::{
    Action, Arg, Flags, Function, Kind, Notification, ObjectType, Param, Returns, Version, names,
};
use cltape_format::{Args, Value};
use cltape_model::{DeviceId, Scalar};
use cltape_plan::{Invocation, Operand};
use itertools::Itertools;
use opencl_sys as cl;

use super::{Translator, refusal};
use crate::code::{Code, Hole, code, string};
use crate::files::Bytes;
use crate::loops::Topic;
use crate::runtime::Runtime;
use crate::{Result, literals};

/// Arguments that are spelt already. An empty one is left out.
pub type Given = Vec<(Arg, Code)>;

impl Translator<'_, '_, '_> {
    /// All but the error code, which the statement adds.
    pub fn arguments(&mut self, it: &Invocation, given: &Given) -> Result<Code> {
        let params = it.function.spec().params.iter().filter(|param| param.kind != Kind::OutStatus);
        let spelt = params.map(|&param| {
            match (given.iter().rfind(|(name, _)| *name == param.name), it.operand(param.name)) {
                (Some((_, code)), _) => Ok(code.clone()),
                (None, Some(operand)) => self.operand(it, operand),
                (None, None) => Ok(self.value(it, param).unwrap_or(code!("NULL"))),
            }
        });
        Ok(Code::list(spelt.collect::<Result<Vec<_>>>()?))
    }

    fn operand(&mut self, it: &Invocation, operand: &Operand) -> Result<Code> {
        // A call may have failed because of an absurd size, which must not make the program give up.
        let is_absurd = |size: u64| it.expected.is_failure() && size > 64 << 30;
        let bounded = |size| Hole::Size.with(if is_absurd(size) { 4096 } else { size });
        Ok(match operand {
            Operand::Pointer(pointer) => self.pointer(Some(*pointer)),
            Operand::Pointers(pointers) => {
                let are_read = it.function == Function::clEnqueueSVMMigrateMem;
                let element = if are_read { "const void *" } else { "void *" };
                Code::array(element, pointers.iter().map(|pointer| self.pointer(*pointer)))
            }
            Operand::Upload(data) => {
                let must_last = it.command.is_some() && !it.args().is_blocking();
                let subject = self.subject.clone().unwrap_or_default();
                self.contents(&subject, Bytes::Recorded(data), must_last)?
            }
            Operand::Zeros(size) => code!("zeros($)", bounded(*size)),
            Operand::Scratch(size) => code!("host_memory($)", bounded(*size)),
            Operand::Options(options) => self.options(options)?,
            Operand::Updates(updates) => {
                let each = updates.iter().map(|update| self.launch_update(it, update));
                Code::array("const void *", each.collect::<Result<Vec<_>>>()?)
            }
            // Sources and kernels' arguments are given.
            Operand::Null | Operand::Source(_) | Operand::Argument(_) => code!("NULL"),
        })
    }

    /// `None` for a null pointer.
    fn value(&mut self, it: &Invocation, Param { name, kind }: Param) -> Option<Code> {
        let (args, value) = (it.args(), it.args().get(name));
        let (list, bytes) = (value.list(), value.as_bytes().unwrap_or_default());
        Some(match kind {
            Kind::Uint | Kind::Int | Kind::Size | Kind::Bool | Kind::Enum | Kind::Bits(_) => {
                number(args, Param { name, kind })
            }
            _ if *value == Value::Null => return None,
            Kind::Handle(_) => self.handle(value),
            Kind::Handles(object, _) => self.handle_list(object.c_type(), list),
            Kind::WaitList => self.handle_list("cl_event", list),
            Kind::Callback(Notification::EventStatus) => code!("on_event"),
            Kind::Callback(Notification::SvmFree) => code!("on_svm_free"),
            Kind::Callback(Notification::ContextError) => code!("print_context_error"),
            Kind::ExecInfo => literals::array(bytes, None),
            Kind::SyncPoints => {
                let point = |point: &Value| {
                    let known = self.token(args, Arg::sync_point, point.int());
                    known.unwrap_or_else(|| code!("$", u64::from(point.int() as u32)))
                };
                Code::array("cl_uint", list.iter().map(point))
            }
            Kind::Enums(_) => Code::array("cl_uint", list.iter().map(|it| code!("$", it.int()))),
            Kind::Sizes(_) | Kind::Triple => {
                Code::array("size_t", list.iter().map(|size| Hole::Unsigned.with(size.int())))
            }
            Kind::Partition => partition(list),
            Kind::BufferRegion => {
                let [origin, size] = value.ints()?.map(|bytes| Hole::Size.with(bytes));
                code!("&(cl_buffer_region){$, $}", origin, size)
            }
            Kind::ImageFormat => {
                code!("&(cl_image_format){$}", Code::list(value.ints::<2>()?.map(constant)))
            }
            Kind::ImageDesc => self.image_desc(list)?,
            Kind::Properties if it.action() == Action::CreateSemaphore => {
                let items = list.iter().map(|item| match item.object() {
                    Some(_) => code!("(cl_ulong)(size_t)$", self.handle(item)),
                    None => Hole::Hex.with(item.int()),
                });
                Code::array("cl_ulong", items.chain([code!("0")]))
            }
            Kind::Properties => properties(it.action(), list),
            Kind::ContextProperties => self.context_properties(it.device, list),
            Kind::Text => code!("$", string(bytes)),
            Kind::Texts(_) => {
                let text = |text: &Value| text.as_bytes().map_or("NULL".to_owned(), string);
                Code::array("const char *", list.iter().map(|each| code!("$", text(each))))
            }
            Kind::Color => self.color(args, bytes),
            Kind::Bytes(_) => {
                let scalar = self.scalar_in(args.object(Arg::buffer));
                self.with_pointers(Bytes::Made(bytes), literals::array(bytes, scalar))
            }
            Kind::OutEvent => match it.event {
                Some(event) => code!("&$", self.variable_for(it, event, ObjectType::Event)),
                None => code!("&(cl_event){NULL}"),
            },
            Kind::OutSyncPoint => {
                code!("&$", self.new_token(it.recorded.as_ref()?, name, "cl_uint")?)
            }
            Kind::OutSize if name == Arg::mutable_handle => {
                code!("&$", self.new_token(it.recorded.as_ref()?, name, "void *")?)
            }
            Kind::OutUint => code!("&(cl_uint){0}"),
            Kind::OutUlong => code!("&(cl_ulong){0}"),
            Kind::OutSize => code!("&(size_t){0}"),
            _ => return None,
        })
    }

    fn image_desc(&mut self, fields: &[Value]) -> Option<Code> {
        const NAMES: &str = "image_width image_height image_depth image_array_size \
            image_row_pitch image_slice_pitch num_mip_levels num_samples";
        let [kind, numbers @ .., parent] = fields.first_chunk::<10>()?;
        let given = NAMES.split(' ').zip(numbers).filter(|(_, number)| number.int() != 0);
        let given = given.map(|(name, n)| code!(".$ = $", name, Hole::Unsigned.with(n.int())));
        let parent = parent.object().map(|_| code!(".buffer = $", self.handle(parent)));
        let kind = code!(".image_type = $", constant(kind.int()));
        let fields = Code::list([kind].into_iter().chain(given).chain(parent));
        Some(code!("&(cl_image_desc){$}", fields))
    }

    fn color(&self, args: Args<'_>, bytes: &[u8]) -> Code {
        let image = args.object(Arg::image).and_then(|image| self.objects().image(image));
        let scalar = match image.map(|image| image.channel_type) {
            Some(cl::CL_SIGNED_INT8..=cl::CL_SIGNED_INT32) => Scalar::Signed(4),
            Some(cl::CL_UNSIGNED_INT8..=cl::CL_UNSIGNED_INT32) => Scalar::Unsigned(4),
            _ => Scalar::Float(4),
        };
        // A depth has one channel, and some drivers read four all the same.
        let channels: [u8; 16] = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        literals::array(&channels, Some(scalar))
    }

    /// Declares and finds a function that a loader need not export, before its first use.
    pub fn look_up(&mut self, device: Option<DeviceId>, function: Function) -> Result {
        let spec = function.spec();
        let is_linked = spec.origin.core_version().is_some_and(|version| version <= Version(3, 0));
        if is_linked || !self.own.handles.looked_up.insert(function) {
            return Ok(());
        }
        let declared = self.shared.program.extensions.entry(spec.name);
        if *declared.or_insert_with(|| declaration(function)) != declaration(function) {
            return Err(refusal("the trace uses two revisions of it"));
        }
        self.need(Runtime::Extensions);
        let device = self.device_or_first(device);
        let mut rows = Function::ALL.iter().filter(|row| row.name() == spec.name);
        if rows.nth(1).is_some() {
            let is_current = function.position(Arg::properties).is_some().to_string();
            let check = code!("require_command_buffers($, $);", device, is_current);
            self.emit(Topic::Sequel, check);
        }
        self.emit(Topic::Sequel, code!("LOOK_UP($, $);", device, spec.name));
        Ok(())
    }
}

fn number(args: Args<'_>, Param { name, kind }: Param) -> Code {
    let value = args.int(name);
    let counts = |param: &Param| param.kind.counted_by() == Some(name);
    let is_fixed = name == Arg::arg_index || args.function.spec().params.iter().any(counts);
    match (kind, value as u32) {
        (Kind::Bits(family), _) => flags(family, value),
        (Kind::Enum, value) => constant(value.into()),
        (Kind::Bool, 0) => code!("CL_FALSE"),
        (Kind::Bool, _) => code!("CL_TRUE"),
        (Kind::Int, state @ 0..4) if name == Arg::execution_status => {
            code!(["CL_COMPLETE", "CL_RUNNING", "CL_SUBMITTED", "CL_QUEUED"][state as usize])
        }
        (Kind::Int, value) => Hole::Signed.with(i64::from(value as i32) as u64),
        (Kind::Size, _) if is_fixed => code!("$", value),
        (Kind::Size, _) => Hole::Size.with(value),
        (_, value) if is_fixed => code!("$", u64::from(value)),
        (_, value) => Hole::Unsigned.with(value.into()),
    }
}

pub fn flags(family: Flags, bits: u64) -> Code {
    code!("$", names::flags(family, bits).replace('|', " | "))
}

fn constant(value: u64) -> Code {
    // These are from OpenCL 3.1, which the headers at hand may not know.
    let is_new = |name: &&str| {
        ["UID", "NODE_MASK", "DOT_PRODUCT", "SPIRV"].iter().any(|part| name.contains(part))
    };
    let name = names::constant(value).filter(|name| !is_new(name));
    code!("$", name.map_or_else(|| format!("{value:#x}"), str::to_owned))
}

fn properties(action: Action, list: &[Value]) -> Code {
    let element = match action {
        Action::CreateQueue => "cl_queue_properties",
        Action::CreateSampler => "cl_sampler_properties",
        Action::CreateBuffer | Action::CreateImage => "cl_mem_properties",
        _ => "cl_ulong",
    };
    let pairs = list.as_chunks().0.iter().flat_map(|[key, value]| {
        let value = match (u32::try_from(key.int()), value.int()) {
            (Ok(cl::CL_QUEUE_PROPERTIES), bits) => flags(Flags::QueueFlags, bits),
            (Ok(cl::CL_SAMPLER_ADDRESSING_MODE | cl::CL_SAMPLER_FILTER_MODE), mode) => {
                constant(mode)
            }
            (_, number) => Hole::Hex.with(number),
        };
        [constant(key.int()), value]
    });
    Code::array(element, pairs.chain([code!("0")]))
}

/// In the terms of the core function, which those of `cl_ext_device_fission` become.
pub fn partition(list: &[Value]) -> Code {
    let scheme = list.first().map_or(0, Value::int);
    let (scheme, ending) = match scheme {
        0x1086 | 0x4050 => (code!("CL_DEVICE_PARTITION_EQUALLY"), "0"),
        0x1087 | 0x4051 => (code!("CL_DEVICE_PARTITION_BY_COUNTS"), "0, 0"),
        other => (constant(other), "0, 0"),
    };
    let figures = list.iter().skip(1).map(|figure| Hole::Signed.with(figure.int()));
    let all = [scheme].into_iter().chain(figures).chain([code!(ending)]);
    Code::array("cl_device_partition_property", all)
}

fn declaration(function: Function) -> String {
    let spec = function.spec();
    let mut types = spec.params.iter().map(|param| match param.kind {
        Kind::Uint | Kind::Enum => "cl_uint",
        Kind::Int => "cl_int",
        Kind::Size => "size_t",
        Kind::Bool => "cl_bool",
        Kind::Bits(_) => "cl_bitfield",
        Kind::Handle(object) => object.c_type(),
        Kind::WaitList => "const cl_event *",
        Kind::Sizes(_) | Kind::Triple => "const size_t *",
        Kind::OutStatus => "cl_int *",
        Kind::OutEvent => "cl_event *",
        output if output.is_output() || param.name == Arg::dst_ptr => "void *",
        _ => "const void *",
    });
    let result = match spec.returns {
        Returns::Status => "cl_int",
        Returns::New(object) => object.c_type(),
        Returns::Pointer | Returns::EntryPoint => "void *",
        Returns::Void => "void",
    };
    format!("static {result} (CL_API_CALL *{})({});", spec.name, types.join(", "))
}
