//! What a trace asks for that its new device lacks. Changing any of it could change the result,
//! so it is named before the replay and left as it is.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use cltape_format::Call;
use cltape_format::api::{Action, Arg, Function, Heap};
use cltape_format::device::DeviceInfo;
use cltape_format::device_limits::{Exceeded, Limit, Limits, group_of};
use cltape_format::facts::{KernelFigures, KernelParam};
use cltape_format::features::Feature;
use cltape_format::read::{EventKind, Trace};
use cltape_model::text::{Grouped, Size, contrast};
use cltape_model::{Build, Effect, Launch, Model, Objects};
use cltape_source::{Inspector, Portability};
use derive_more::Display;
use itertools::Itertools;
use opencl_sys as cl;
use serde::Serialize;

use crate::placement::Placement;
use crate::{Device, OpenCl, Stage};

#[derive(Debug, Clone, Display, Serialize)]
#[display("call {call}, {function}: {message}")]
pub struct Obstacle {
    /// The first call that meets it.
    pub call: u64,
    pub function: String,
    pub message: String,
}

/// A kind of obstacle, and what is said about it.
type Lack = (Cow<'static, str>, String);

const ESSENTIAL_EXTENSIONS: [&str; 2] = ["cl_ext_buffer_device_address", "cl_khr_mipmap_image"];

/// The first obstacle of each kind on each device, in the order of their calls.
pub fn find(stage: &Stage<'_>, placement: &Placement) -> Vec<Obstacle> {
    let (trace, opencl, local_sizes) = (stage.trace, &stage.machine.opencl, &stage.local_sizes);
    let inspector = Inspector::new(&stage.options.compiler);
    let (mut model, mut effects) = (Model::default(), Vec::new());
    let mut found = BTreeMap::new();
    let mut kernels_read = HashSet::new();
    let limits: Vec<_> = opencl.devices().iter().map(|device| Limits::of(&device.info)).collect();
    for event in trace.events() {
        model.apply(&event, &mut effects);
        let (EventKind::Enter(call), Some(process)) = (&event.kind, model.process(event.process))
        else {
            continue;
        };
        let Some(owner) = call.args().queue().or(call.args().subject()) else { continue };
        // The commonest call needs nothing of its device.
        if call.error().is_some() || call.function == Function::clSetKernelArg {
            continue;
        }
        for &id in process.objects.devices_of(owner).iter() {
            let recorded = &model.devices()[id];
            let target = placement.targets[&recorded.identity];
            let (device, limits) = (&opencl.devices()[target], &limits[target]);
            let mut lacks = Vec::from_iter(in_call(call, device, limits, opencl));
            for effect in &effects {
                match effect {
                    Effect::Requested(allocation) => {
                        lacks.extend(in_size(allocation.size, &recorded.info, limits));
                    }
                    Effect::Submitted(command) => {
                        for launch in &command.launches {
                            let kernel = &launch.kernel;
                            let figures = kernel.figures(id, &process.objects);
                            if let Some(lack) = in_group(launch, figures, limits)
                                && kernels_read.insert((
                                    kernel.build.as_ref().map(|it| it.call.id),
                                    kernel.name.clone(),
                                    target,
                                ))
                                && local_sizes
                                    .may_change_on(trace, (kernel, recorded), &device.info)
                                    .is_err()
                            {
                                lacks.push(lack);
                            }
                            lacks.extend(in_launch(launch, figures, &process.objects, limits));
                        }
                    }
                    Effect::Built(build) => {
                        let devices = [&device.info, &recorded.info];
                        lacks.extend(in_source((trace, &inspector), build, devices));
                    }
                    _ => {}
                }
            }
            for (kind, what) in lacks {
                found.entry((device.id(), kind)).or_insert_with_key(|(_, kind)| {
                    let mut message = format!("{what}, on {}", device.info.name());
                    // Only a kernel's memory goes by its limit's name, and programs size it to that.
                    if Limit::ALL.iter().any(|limit| limit.name() == kind) {
                        message += &format!("; {}", stage.advice(target, None));
                    }
                    Obstacle { call: call.number, function: call.function.to_string(), message }
                });
            }
        }
    }
    found.into_values().sorted_by_key(|obstacle| obstacle.call).collect()
}

/// Whether replay has no way around a device that lacks it.
fn is_essential(feature: Feature) -> bool {
    match feature {
        Feature::Svm(level) => level != cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER,
        Feature::Extension(name) => ESSENTIAL_EXTENSIONS.contains(&name),
        Feature::Images | Feature::ImageExtent { .. } | Feature::Pipes | Feature::Il => true,
        _ => false,
    }
}

fn in_call(call: &Call, device: &Device, limits: &Limits, opencl: &OpenCl) -> Option<Lack> {
    let args = call.args();
    let missing = |feature: Feature| {
        let kind = feature.to_string();
        (kind.clone().into(), format!("there is no support for {kind}"))
    };
    match call.action() {
        // Some drivers have these functions without listing their extensions.
        Action::Allocate(Heap::UsmHost | Heap::UsmDevice | Heap::UsmShared)
        | Action::CreateCommandBuffer => {
            let extension = call.function.spec().origin.extension?;
            opencl
                .find(call.function, device)
                .is_none()
                .then(|| missing(Feature::Extension(extension)))
        }
        Action::CreateSubBuffer => {
            let [origin, _] = args.get(Arg::buffer_create_info).ints()?;
            let (step, origin) = (limits.check_origin(origin).err()?.allowed, Grouped(origin));
            Some((
                "alignment".into(),
                format!("the origin {origin} is no multiple of {step} bytes"),
            ))
        }
        _ => {
            let mut needs = Feature::needed_by(args).into_iter();
            needs.find(|&it| is_essential(it) && device.info.has(it) == Some(false)).map(missing)
        }
    }
}

fn in_size(size: Option<u64>, recorded: &DeviceInfo, here: &Limits) -> Option<Lack> {
    let Exceeded { amount, allowed, .. } = here.check(Limit::Allocation, size?).err()?;
    let what = || format!("{} is more than the {} of one allocation", Size(amount), Size(allowed));
    (Some(allowed) < recorded.max_allocation()).then(|| ("allocation".into(), what()))
}

fn in_group(launch: &Launch, figures: Option<&KernelFigures>, here: &Limits) -> Option<Lack> {
    let required = figures.and_then(|figures| figures.required_group_size.as_deref());
    let sides = group_of(launch.call.args().get(Arg::local_work_size), required);
    here.check_group(sides.clone()).err().map(|exceeded| {
        let beyond = match exceeded.limit {
            Limit::ItemSizes => format!("{:?}", here.figures(Limit::ItemSizes)),
            _ => format!("{} work-items", exceeded.allowed),
        };
        let (local, name) = (Vec::from_iter(sides), &launch.kernel.name);
        (
            "group".into(),
            format!("the local size {local:?} of `{name}` is beyond the limit of {beyond}"),
        )
    })
}

fn in_launch(
    launch: &Launch,
    figures: Option<&KernelFigures>,
    objects: &Objects,
    here: &Limits,
) -> impl Iterator<Item = Lack> {
    let (kernel, name) = (&launch.kernel, &launch.kernel.name);
    let own = figures.and_then(|figures| figures.local_memory).unwrap_or(0);
    let local = here.check_local_memory(own, kernel.local_arguments().map(|(_, size)| size));
    let is_constant = |&(index, _): &_| kernel.param(index).is_some_and(KernelParam::is_constant);
    let constants = kernel.memory_arguments(objects).filter(is_constant).map(|(_, size)| size);
    let memory = [local, here.check_constants(constants)].into_iter().filter_map(Result::err);
    memory.map(move |Exceeded { limit, amount, allowed, .. }| {
        let [needed, there] = match limit {
            Limit::ConstantArguments => [amount, allowed].map(|count| count.to_string()),
            _ => contrast([amount, allowed]),
        };
        (limit.name().into(), format!("`{name}` needs {needed}, where {} is {there}", limit.name()))
    })
}

/// Compiling takes time, so only a source that names `double` is compiled, for a device without it.
fn in_source(
    (trace, inspector): (&Trace, &Inspector),
    build: &Build,
    [here, recorded]: [&DeviceInfo; 2],
) -> Option<Lack> {
    const FP64: &str = "cl_khr_fp64";
    if here.has_extension(FP64) || !recorded.has_extension(FP64) {
        return None;
    }
    let names_double = |text: &[u8]| text.windows(6).any(|word| word == b"double");
    let line = build.sources().0.into_iter().find_map(|(build, source)| {
        let is_named = names_double(build.options().as_bytes())
            || trace.read_code(source).is_ok_and(|text| names_double(&text));
        match is_named.then(|| inspector.portability(trace, (build, source), [here, recorded]))? {
            Ok(Portability::Fails(error, Some(Feature::Extension(FP64)))) => {
                Some(error.location?.line)
            }
            _ => None,
        }
    })?;
    let what = format!("line {line} of the source needs `double`, and fp64 is not available");
    Some((FP64.into(), what))
}
