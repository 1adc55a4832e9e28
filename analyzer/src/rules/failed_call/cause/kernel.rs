//! Why a kernel could not be made, given an argument, or launched.

use std::iter::repeat;
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Version};
use cltape_format::device::DeviceInfo;
use cltape_format::facts::KernelParam;
use cltape_format::features::{Feature, standard_in};
use cltape_format::{Call, Value};
use cltape_model::text::{Count, Grouped, argument_label, list};
use cltape_model::{Build, Element, Kernel, dimensions};
use opencl_sys as cl;

use super::{FailureCause, quote};
use crate::handles::is_launch;
use crate::misuse::KernelSource;
use crate::run::{MergedRun, TraceStep};

const NAMES_SHOWN: usize = 8;

/// A call that failed to set an argument.
struct BadArgument {
    call: Rc<Call>,
    code: i32,
    kernel: Rc<str>,
    pointer_size: u64,
}

pub(super) fn cause(step: &TraceStep, call: &Rc<Call>, code: i32) -> Option<FailureCause> {
    match call.action() {
        Action::CreateKernels => creation(step, call, code),
        Action::SetArg => argument(step, call, step.kernel_of(call)?, code),
        _ if is_launch(call) => launch(step, call, step.kernel_of(call)?, code),
        _ => None,
    }
}

fn creation(step: &TraceStep, call: &Call, code: i32) -> Option<FailureCause> {
    let build = step.process.objects.program(call.args().subject()?)?.build.clone();
    match code {
        cl::CL_INVALID_KERNEL_NAME => {
            let name = call.args().get(Arg::kernel_name).text().into_owned();
            let (id, device) = (step.id, build.as_ref().and_then(|it| step.target_of(it)).cloned());
            let text = format!("the program has no kernel `{}`", quote(&name));
            Some(FailureCause::from(text.clone()).refined_by(move |run| {
                let (trace, build, device) = (run.trace(id), build.as_deref(), device?);
                let kernels = run.sources.kernels(trace, build, &device).ok()?;
                // Where libclang finds it after all, the driver read the source in another way.
                let is_absent = !kernels.is_empty() && kernels.iter().all(|it| it.name != name);
                let names = list(kernels.iter().map(|it| format!("`{}`", it.name)), NAMES_SHOWN);
                is_absent.then(|| format!("{text}, only {names}"))
            }))
        }
        cl::CL_INVALID_PROGRAM_EXECUTABLE if build.is_none() => {
            let cause = FailureCause::from("the program has not been built".to_owned());
            Some(cause.with_help("call clBuildProgram first, even for a program from a binary"))
        }
        _ => None,
    }
}

fn argument(step: &TraceStep, call: &Rc<Call>, kernel: &Kernel, code: i32) -> Option<FailureCause> {
    let pointer_size = u64::from(step.process.facts.pointer_bits / 8);
    let argument =
        BadArgument { call: Rc::clone(call), code, kernel: Rc::clone(&kernel.name), pointer_size };
    let cause = FailureCause::from(argument.describe(kernel.params())?);
    let source = KernelSource::of(step, kernel);
    Some(match kernel.params() {
        Some(_) => cause,
        None => cause.refined_by(move |run| argument.describe(Some(&source.params(run)?))),
    })
}

impl BadArgument {
    fn describe(&self, params: Option<&[KernelParam]>) -> Option<String> {
        let args = self.call.args();
        let (index, size, value) =
            (args.int(Arg::arg_index), args.int(Arg::arg_size), args.get(Arg::arg_value));
        let param = params.and_then(|params| params.get(index as usize));
        let is_local = param.is_some_and(|it| it.address_space == cl::CL_KERNEL_ARG_ADDRESS_LOCAL);
        let problem = match self.code {
            cl::CL_INVALID_ARG_INDEX => match params.map(<[_]>::len) {
                Some(count) => format!("does not exist: there are {count}, counted from 0"),
                None => "does not exist".to_owned(),
            },
            cl::CL_INVALID_ARG_SIZE | cl::CL_INVALID_ARG_VALUE if is_local => {
                "is in local memory, which takes a size above zero and a null value".to_owned()
            }
            cl::CL_INVALID_ARG_SIZE => {
                let given = format!("is given {}", Count(size, "byte"));
                match param.map(|param| (&param.type_name, self.size_of(param))) {
                    Some((name, Some(wanted))) => format!("{given}, where `{name}` takes {wanted}"),
                    Some((name, None)) => format!("{given}, which is not the size of `{name}`"),
                    None => format!("{given}, which is not the size of its type"),
                }
            }
            cl::CL_INVALID_ARG_VALUE if *value == Value::Null => "is given no value".to_owned(),
            cl::CL_INVALID_MEM_OBJECT | cl::CL_INVALID_SAMPLER if value.as_bytes().is_some() => {
                "takes the address of a handle, and is given that of something else".to_owned()
            }
            _ => return None,
        };
        let label = argument_label(index, param);
        Some(format!("argument {label} of kernel `{}` {problem}", self.kernel))
    }

    fn size_of(&self, param: &KernelParam) -> Option<u64> {
        if param.takes_memory() || param.type_name == "sampler_t" {
            Some(self.pointer_size).filter(|&size| size > 0)
        } else {
            Element::named(&param.type_name).map(|element| element.size)
        }
    }
}

fn launch(step: &TraceStep, call: &Call, kernel: &Kernel, code: i32) -> Option<FailureCause> {
    let args = call.args();
    let sizes = |arg| args.get(arg).list().iter().map(Value::int);
    let text = match code {
        cl::CL_INVALID_KERNEL_ARGS => {
            if let Some(text) = kernel.params().and_then(|params| unset_arguments(kernel, params)) {
                return Some(text.into());
            }
            let set = Count(kernel.arguments.len() as u64, "argument");
            let text = format!("kernel `{}` has more than the {set} set so far", kernel.name);
            let source = KernelSource::of(step, kernel);
            let refine =
                move |run: &MergedRun| unset_arguments(&source.kernel, &source.params(run)?);
            return Some(FailureCause::from(text).refined_by(refine));
        }
        cl::CL_INVALID_WORK_DIMENSION => format!("`work_dim` is {}", args.int(Arg::work_dim)),
        cl::CL_INVALID_GLOBAL_WORK_SIZE if sizes(Arg::global_work_size).any(|size| size == 0) => {
            "the global size is zero".to_owned()
        }
        cl::CL_INVALID_WORK_GROUP_SIZE => return group_size(step, call, kernel),
        // Drivers differ in the code that they give for this.
        _ => return built_elsewhere(step, call, kernel),
    };
    Some(text.into())
}

fn group_size(step: &TraceStep, call: &Call, kernel: &Kernel) -> Option<FailureCause> {
    let (args, objects) = (call.args(), &step.process.objects);
    let sizes = |arg| args.get(arg).list().iter().map(Value::int);
    let device = step.process.device(objects.device_of(args.queue()?)?)?.recorded();
    let figures = kernel.figures(device.id, objects);
    let required = figures.and_then(|figures| figures.required_group_size.as_deref());
    let local: Vec<_> = sizes(Arg::local_work_size).collect();
    if let Some(required) = required.filter(|sizes| !sizes.contains(&0))
        && !local.iter().chain(repeat(&1)).take(required.len()).eq(required)
    {
        let given = match call.function.position(Arg::local_work_size) {
            None => "as a task".to_owned(),
            Some(_) if local.is_empty() => "without a local size".to_owned(),
            Some(_) => format!("with local size {}", dimensions(&local)),
        };
        let (name, required) = (&kernel.name, dimensions(required));
        let text = format!(
            "kernel `{name}` has a `reqd_work_group_size` of {required}, and is launched {given}"
        );
        let help = "pass that local size; CL_KERNEL_COMPILE_WORK_GROUP_SIZE gives it";
        return Some(FailureCause::from(text).with_help(help));
    }
    if kernel.build.as_ref().is_some_and(|build| allows_smaller_groups(build, &device.info)) {
        return None;
    }
    let mut pairs = sizes(Arg::global_work_size).zip(local);
    let (global, local) = pairs.find(|&(global, local)| !global.is_multiple_of(local))?;
    let [global, local] = [global, local].map(Grouped);
    let text = format!("local size {local} does not divide global size {global}");
    let help =
        "round the global size up and let the kernel skip the surplus, or pass no local size";
    Some(FailureCause::from(text).with_help(help))
}

/// Whether the last group of a launch may be smaller than the others.
fn allows_smaller_groups(build: &Build, device: &DeviceInfo) -> bool {
    let options = build.options();
    device.has(Feature::NonUniformGroups) == Some(true)
        && standard_in(&options) >= Some(Version(2, 0))
        && !options.split_whitespace().any(|word| word == "-cl-uniform-work-group-size")
}

pub fn built_elsewhere(step: &TraceStep, call: &Call, kernel: &Kernel) -> Option<FailureCause> {
    let (objects, build) = (&step.process.objects, kernel.build.as_ref()?);
    let device = objects.queue(call.args().queue()?)?.device?;
    let program = objects.program(objects.get(call.args().object(Arg::kernel)?)?.parent?)?;
    if program.built_for.is_empty() || program.built_for.contains(&device) {
        return None;
    }
    let built_for = list(program.built_for.iter().map(|id| format!("device {id}")), NAMES_SHOWN);
    let cause = FailureCause::from(format!(
        "kernel `{}` was built only for {built_for}, and is launched on {}",
        kernel.name,
        step.process.device(device)?
    ));
    let help = "build for every device that runs it; an empty list means all of the context";
    Some(cause.citing(step.site(&build.call), "leaves that device out").with_help(help))
}

fn unset_arguments(kernel: &Kernel, params: &[KernelParam]) -> Option<String> {
    let unset = (0..).zip(params).filter(|(index, _)| kernel.arguments.get(index).is_none());
    let unset: Vec<_> = unset.map(|(index, param)| argument_label(index, Some(param))).collect();
    let (noun, verb) = match unset.len() {
        0 => return None,
        1 => ("argument", "is"),
        _ => ("arguments", "are"),
    };
    Some(format!("{noun} {} of kernel `{}` {verb} not set", list(unset, NAMES_SHOWN), kernel.name))
}
