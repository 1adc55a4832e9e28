//! From the trace's values to C expressions, once for each kind of parameter.

use cltape_format::api::{Action, Arg, Flags, Function, Kind, Notification, Param, Returns, names};
use cltape_format::{Args, Call, Value};
use cltape_source::Scalar;
use opencl_sys as cl;

use super::calls::Request;
use super::handles::c_type;
use super::host::SYSTEM_SVM;
use super::{Translator, refusal};
use crate::code::{Code, Hole, code, string};
use crate::files::Bytes;
use crate::loops::Topic;
use crate::runtime::Module;
use crate::{Error, Result, literals};

/// No answer, and no array of outputs, needs more room.
const MAX_ROOM: u64 = 64 << 20;

impl Translator<'_, '_, '_> {
    /// All but the error code, which the statement adds.
    pub(super) fn arguments(&mut self, request: &Request<'_>) -> Result<Code> {
        let (call, mut arguments) = (request.call, Vec::new());
        for &param in request.function.spec().params.iter().filter(|p| p.kind != Kind::OutStatus) {
            let given = request.given.iter().rfind(|(name, _)| *name == param.name);
            arguments.push(match given.map(|(_, code)| code.clone()) {
                Some(code) => code,
                None => match self.argument(call, param) {
                    Some(code) => code,
                    // A call that had failed is made again with a null pointer in that place.
                    None if request.failure.is_some() => code!("NULL"),
                    None => return Err(unusable(call, param)),
                },
            });
        }
        Ok(Code::list(arguments))
    }

    /// `None` where the trace does not hold what the parameter needs.
    fn argument(&mut self, call: &Call, Param { name, kind }: Param) -> Option<Code> {
        let args = call.args();
        let (value, count) = (args.get(name), kind.counted_by().map(|counter| args.int(counter)));
        let list = || match value {
            Value::List(list) if list.len() as u64 >= count.unwrap_or(0) => Some(&list[..]),
            _ => None,
        };
        let sizes = |list: &[Value]| {
            Code::array("size_t", list.iter().map(|size| Hole::Unsigned.with(size.int())))
        };
        let bytes = || value.as_bytes().filter(|bytes| bytes.len() as u64 >= count.unwrap_or(0));
        let room = |width: u64| {
            let size = count.unwrap_or(1).checked_mul(width).filter(|&size| size <= MAX_ROOM)?;
            Some(code!("host_memory($)", size))
        };
        Some(match kind {
            Kind::Uint | Kind::Int | Kind::Size | Kind::Bool | Kind::Enum | Kind::Bits(_) => {
                number(args, Param { name, kind })
            }
            _ if *value == Value::Null => code!("NULL"),
            Kind::Handle(_) => self.handle(value)?,
            Kind::Handles(object, _) => self.handle_list(call, c_type(object), list()?)?,
            Kind::WaitList => self.handle_list(call, "cl_event", list()?)?,
            Kind::Callback(Notification::EventStatus) => code!("on_event"),
            Kind::Callback(Notification::SvmFree) => code!("on_svm_free"),
            Kind::Callback(Notification::ContextError) => code!("print_context_error"),
            // Data for a callback that is not there may be why a call failed.
            Kind::Opaque if call.error().is_some() && *args.get(Arg::callback) == Value::Null => {
                code!("zeros(0)")
            }
            // Without its callback a build ends in the call.
            Kind::Callback(_) | Kind::Opaque => code!("NULL"),
            Kind::Address => self.shared_pointer(value.int())?,
            Kind::Addresses(_) if call.function == Function::clEnqueueSVMFree => {
                self.shared_pointers("void *", list()?)?
            }
            Kind::Addresses(_) => self.shared_pointers("const void *", list()?)?,
            Kind::ExecInfo => match value {
                Value::List(list) => self.shared_pointers("void *", list)?,
                _ => literals::array(bytes()?, None),
            },
            Kind::SyncPoints => Code::array(
                "cl_uint",
                list()?.iter().map(|point| self.sync_point(args, point.int())),
            ),
            Kind::Sizes(_) => sizes(list()?),
            Kind::Triple => sizes(list()?.get(..3)?),
            Kind::Partition => partition(list()?),
            Kind::BufferRegion => {
                let [origin, size] = value.ints()?.map(|bytes| Hole::Size.with(bytes));
                code!("&(cl_buffer_region){$, $}", origin, size)
            }
            Kind::ImageFormat => {
                code!("&(cl_image_format){$}", Code::list(value.ints::<2>()?.map(constant)))
            }
            Kind::ImageDesc => self.image_desc(list()?)?,
            Kind::Properties => properties(call.action(), list()?),
            Kind::ContextProperties => self.context_properties(call, list()?),
            Kind::Text => code!("$", string(bytes()?)),
            Kind::Texts(_) => {
                let text = |text: &Value| text.as_bytes().map_or("NULL".to_owned(), string);
                Code::array("const char *", list()?.iter().map(|each| code!("$", text(each))))
            }
            Kind::Color => self.color(args, bytes()?),
            Kind::Bytes(_) => {
                let scalar = self.scalar_in(args.object(Arg::buffer));
                self.with_pointers(Bytes::Made(bytes()?), literals::array(bytes()?, scalar))
            }
            Kind::Blob(_) | Kind::Sources | Kind::Binaries | Kind::KernelArg => return None,
            Kind::OutEvent => match call.output(name).object() {
                Some(event) => code!("&$", self.new_event(event)),
                None => code!("&(cl_event){NULL}"),
            },
            Kind::OutSyncPoint => code!("&$", self.new_sync_point(call)?),
            Kind::OutStatus | Kind::OutUint => code!("&(cl_uint){0}"),
            Kind::OutUlong => code!("&(cl_ulong){0}"),
            Kind::OutSize => code!("&(size_t){0}"),
            Kind::OutHandles(_) => room(8)?,
            Kind::OutArray(width, _) => room(width.into())?,
            Kind::Answer => room(1)?,
        })
    }

    fn shared_pointers(&self, element: &str, pointers: &[Value]) -> Option<Code> {
        let pointers = pointers.iter().map(|pointer| self.shared_pointer(pointer.int()));
        Some(Code::array(element, pointers.collect::<Option<Vec<_>>>()?))
    }

    fn image_desc(&mut self, fields: &[Value]) -> Option<Code> {
        const NAMES: &str = "image_width image_height image_depth image_array_size \
            image_row_pitch image_slice_pitch num_mip_levels num_samples";
        let [kind, numbers @ .., parent] = fields.first_chunk::<10>()?;
        let given = NAMES.split(' ').zip(numbers).filter(|(_, number)| number.int() != 0);
        let given = given.map(|(name, n)| code!(".$ = $", name, Hole::Unsigned.with(n.int())));
        // Where the image has no parent the field may hold anything.
        let parent = parent.object().and_then(|_| Some(code!(".buffer = $", self.handle(parent)?)));
        let kind = code!(".image_type = $", constant(kind.int()));
        Some(code!(
            "&(cl_image_desc){$}",
            Code::list([kind].into_iter().chain(given).chain(parent))
        ))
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
    pub(super) fn look_up(&mut self, call: &Call, function: Function) -> Result {
        let spec = function.spec();
        let is_linked =
            spec.origin.core_version().is_some_and(|version| (version.0, version.1) <= (3, 0));
        if is_linked || !self.own.handles.looked_up.insert(function) {
            return Ok(());
        }
        let declared = self.common.program.extensions.entry(spec.name);
        if *declared.or_insert_with(|| declaration(function)) != declaration(function) {
            return Err(refusal("the trace uses two revisions of it"));
        }
        self.need(Module::Extensions);
        let device = self.device_for(call.args());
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

fn flags(family: Flags, bits: u64) -> Code {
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
    let types = spec.params.iter().map(|param| match param.kind {
        Kind::Uint | Kind::Enum => "cl_uint",
        Kind::Int => "cl_int",
        Kind::Size => "size_t",
        Kind::Bool => "cl_bool",
        Kind::Bits(_) => "cl_bitfield",
        Kind::Handle(object) => c_type(object),
        Kind::WaitList => "const cl_event *",
        Kind::Sizes(_) | Kind::Triple => "const size_t *",
        Kind::OutStatus => "cl_int *",
        Kind::OutEvent => "cl_event *",
        output if output.is_output() => "void *",
        _ => "const void *",
    });
    let result = match spec.returns {
        Returns::Status => "cl_int",
        Returns::New(object) => c_type(object),
        Returns::Pointer | Returns::EntryPoint => "void *",
        Returns::Void => "void",
    };
    let types = types.collect::<Vec<_>>().join(", ");
    format!("static {result} (CL_API_CALL *{})({types});", spec.name)
}

fn unusable(call: &Call, Param { name, kind }: Param) -> Error {
    let value = call.args().get(name);
    let what = match kind {
        Kind::Address | Kind::Addresses(_) | Kind::ExecInfo => SYSTEM_SVM,
        Kind::Handle(_) | Kind::Handles(..) | Kind::WaitList => match value.object() {
            Some(_) => "is an object that the program had already released",
            None => "is or lists an object that was released, or that the trace never saw created",
        },
        _ => "was not captured",
    };
    refusal(format!("its `{}` {what}", name.name()))
}
