//! What a trace asks for that its new device lacks. Changing any of it could change the result,
//! so it is named before the replay and left as it is.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use cltape_format::Call;
use cltape_format::api::{Action, Arg, Heap};
use cltape_format::device::{DeviceInfo, Property};
use cltape_format::read::{EventKind, Trace};
use cltape_model::text::{Grouped, Size};
use cltape_model::{Build, Effect, Launch, Model};
use opencl_sys as cl;
use serde::Serialize;

use crate::placement::Placement;
use crate::{Device, OpenCl};

#[derive(Debug, Clone, Serialize)]
pub struct Obstacle {
    /// The first call that meets it.
    pub call: u64,
    pub function: String,
    pub message: String,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "call {}, {}: {}", self.call, self.function, self.message)
    }
}

/// A kind of obstacle, and what is said about it.
type Lack = (&'static str, String);

/// The first obstacle of each kind on each device, in the order of their calls.
pub fn find(trace: &Trace, placement: &Placement, opencl: &OpenCl) -> Vec<Obstacle> {
    let (mut model, mut effects) = (Model::default(), Vec::new());
    let (mut found, mut builds_read) = (BTreeMap::new(), HashSet::new());
    for event in trace.events() {
        model.apply(&event, &mut effects);
        let EventKind::Enter(call) = &event.kind else { continue };
        let owner =
            call.args().queue().or(call.args().subject()).filter(|_| call.error().is_none());
        let recorded =
            model.process(event.process).zip(owner).map(|(p, owner)| p.objects.devices_of(owner));
        for &recorded in recorded.iter().flat_map(|devices| devices.iter()) {
            let recorded = &model.devices()[recorded];
            let device = &opencl.devices()[placement.targets[&recorded.identity]];
            let mut lacks = Vec::from_iter(in_call(call, device, opencl));
            for effect in &effects {
                match effect {
                    Effect::Requested(allocation) => {
                        lacks.extend(in_size(allocation.size, &recorded.info, &device.info));
                    }
                    Effect::Submitted(command) => {
                        for launch in &command.launches {
                            lacks.extend(in_local_size(launch, &device.info));
                            let build = launch
                                .kernel
                                .build
                                .as_ref()
                                .filter(|b| builds_read.insert(b.call.id));
                            lacks.extend(
                                build.and_then(|b| {
                                    in_source(trace, b, &recorded.info, &device.info)
                                }),
                            );
                        }
                    }
                    _ => {}
                }
            }
            for (kind, what) in lacks {
                found.entry((device.id(), kind)).or_insert_with(|| Obstacle {
                    call: call.number,
                    function: call.function.to_string(),
                    message: format!("{what}, on {}", device.info.name()),
                });
            }
        }
    }
    let mut obstacles: Vec<_> = found.into_values().collect();
    obstacles.sort_by_key(|obstacle| obstacle.call);
    obstacles
}

fn in_call(call: &Call, device: &Device, opencl: &OpenCl) -> Option<Lack> {
    let (args, info) = (call.args(), &device.info);
    let svm = info.number("CL_DEVICE_SVM_CAPABILITIES").unwrap_or(0);
    let missing = |feature: &'static str| Some((feature, format!("{feature} is not available")));
    match call.action() {
        Action::Allocate(Heap::Svm) if svm == 0 => missing("SVM"),
        Action::Allocate(heap @ Heap::Svm) => {
            let is_fine = heap.is_open_to_host(args.int(Arg::flags));
            missing("fine-grained SVM")
                .filter(|_| is_fine && svm & cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER == 0)
        }
        Action::Allocate(_) | Action::CreatePipe | Action::CreateCommandBuffer => {
            let origin = call.function.spec().origin;
            missing(origin.extension().unwrap_or("a pipe"))
                .filter(|_| opencl.find(call.function, device).is_none())
        }
        Action::CreateImage if info.number("CL_DEVICE_IMAGE_SUPPORT") == Some(0) => {
            missing("an image")
        }
        Action::CreateProgram if args.get(Arg::il).data().is_some() => missing("SPIR-V")
            .filter(|_| info.text("CL_DEVICE_IL_VERSION").is_none_or(str::is_empty)),
        Action::CreateSubBuffer => {
            let ([origin, _], bits) = (
                args.get(Arg::buffer_create_info).ints()?,
                info.number("CL_DEVICE_MEM_BASE_ADDR_ALIGN")?,
            );
            let what =
                || format!("the origin {} is no multiple of {} bytes", Grouped(origin), bits / 8);
            (origin.checked_rem(bits / 8)? != 0).then(|| ("alignment", what()))
        }
        _ => None,
    }
}

fn in_size(size: Option<u64>, recorded: &DeviceInfo, here: &DeviceInfo) -> Option<Lack> {
    let (size, limit) = (size?, here.max_allocation()?);
    let what = || format!("{} is more than the {} of one allocation", Size(size), Size(limit));
    (size > limit && Some(limit) < recorded.max_allocation()).then(|| ("allocation", what()))
}

fn in_local_size(launch: &Launch, here: &DeviceInfo) -> Option<Lack> {
    let (local, limit) = (launch.local_size()?, here.number("CL_DEVICE_MAX_WORK_GROUP_SIZE")?);
    let items = local.iter().fold(1_u64, |items, &side| items.saturating_mul(side));
    let beyond = match here.properties.get("CL_DEVICE_MAX_WORK_ITEM_SIZES") {
        _ if items > limit => format!("{limit} work-items"),
        Some(Property::Numbers(sides))
            if local.iter().zip(sides).any(|(side, most)| side > most) =>
        {
            format!("{sides:?}")
        }
        _ => return None,
    };
    let name = &launch.kernel.name;
    Some(("group", format!("the local size {local:?} of `{name}` is beyond the limit of {beyond}")))
}

/// The word may stand in a branch that is never compiled, so this is only a warning.
fn in_source(
    trace: &Trace,
    build: &Build,
    recorded: &DeviceInfo,
    here: &DeviceInfo,
) -> Option<Lack> {
    let has_fp64 = |info: &DeviceInfo| info.has_extension("cl_khr_fp64");
    if has_fp64(here) || !has_fp64(recorded) {
        return None;
    }
    let names_double = |text: &[u8]| {
        let mut words = text.split(|byte| !byte.is_ascii_alphabetic() && *byte != b'_');
        words.any(|word| word == b"double")
    };
    let is_named = build.sources().0.into_iter().any(|(build, source)| {
        names_double(build.options().as_bytes())
            || trace.read_code(source).is_ok_and(|text| names_double(&text))
    });
    let what = format!(
        "the source built in call {} names `double`, and fp64 is not available",
        build.call.number
    );
    is_named.then_some(("fp64", what))
}
