//! What a call must be like before a driver sees it.
//!
//! Drivers check arguments carelessly: their sums overflow, and they take any handle for the right
//! kind. A trace can claim that anything succeeded, so the plan checks for itself. The host's side
//! of a transfer needs no check here, as that memory is made to measure.

use std::collections::HashSet;
use std::fmt::Display;

use cltape_format::api::{Action, Arg, Kind, ObjectType, Place, Returns, Work};
use cltape_format::image::Image;
use cltape_format::transfer::Transfer;
use cltape_format::{Args, Call, ObjectId, Value};
use cltape_model::text::noun;
use cltape_model::{Objects, Process};

use crate::Result;
use crate::host_memory::shared_pointer;
use crate::references::FIRST_OWN_ID;

fn require(holds: bool, objection: impl Display) -> Result {
    if holds { Ok(()) } else { Err(objection.to_string()) }
}

/// A call that had failed may be as wrong as it likes, for the driver to refuse again.
pub fn vet(call: &Call, process: &Process) -> Result {
    let (args, objects) = (call.args(), &process.objects);
    process.unreplayable(call).map_or(Ok(()), Err)?;
    check_widths(args)?;
    check_novelty(call, objects)?;
    if call.error().is_some() || call.action() == Action::Query {
        return Ok(());
    }
    check_kinds(args, objects)?;
    match (call.action(), call.action().work()) {
        (Action::CreateSubBuffer | Action::CreateImage, _) => check_view(args, objects),
        (_, Some(Work::Copy(from, to))) => {
            check_end(args, from, objects).and(check_end(args, to, objects))
        }
        (_, Some(Work::Fill(place))) => check_end(args, place, objects).and(check_pattern(args)),
        (_, Some(Work::Map(place))) => check_end(args, place, objects),
        (_, Some(Work::FreeShared)) => {
            let mut seen = HashSet::new();
            let is_sound =
                freed(args, process).all(|at| starts_shared(process, at) && seen.insert(at));
            require(is_sound, "it frees memory twice, or from the middle")
        }
        _ => Ok(()),
    }
}

/// Whether a call that had failed can be given to a driver without harm. If it succeeds there, it
/// must not end what the trace goes on to use.
pub fn can_fail_again(call: &Call, process: &Process) -> bool {
    let (args, params) = (call.args(), call.function.spec().params);
    let kind_of = |value: &Value| process.objects.kind(value.object()?);
    let (kernel, subject) = (args.get(Arg::kernel), call.values.first().and_then(kind_of));
    let is_harmful = match call.action() {
        Action::Release => subject
            .is_some_and(|kind| kind != ObjectType::Device && params[0].kind == Kind::Handle(kind)),
        Action::Free => starts_shared(process, args.int(Arg::ptr)),
        Action::Enqueue(Work::FreeShared) => freed(args, process).next().is_some(),
        Action::Enqueue(Work::Unmap) => process.mappings().ended_by(args).is_some(),
        // A stale handle becomes a null one, which drivers refuse, but PoCL 3.1 not for a kernel.
        Action::Enqueue(_) | Action::Append(_) => {
            *kernel != Value::Null && kind_of(kernel) != Some(ObjectType::Kernel)
        }
        _ => false,
    };
    !is_harmful && !args.is_external() && call.unreplayable().is_none()
}

pub fn starts_shared(process: &Process, address: u64) -> bool {
    matches!(process.shared_at(address), Some((_, 0)))
}

/// The pointers into shared memory that a command frees. A callback takes that over.
fn freed(args: Args<'_>, process: &Process) -> impl Iterator<Item = u64> {
    let pointers = if args.int(Arg::callback) == 0 { args.get(Arg::pointers).list() } else { &[] };
    pointers.iter().map(Value::int).filter(|&at| shared_pointer(process, at).is_some())
}

/// With one id for two objects, the second would be measured by the size of the first.
fn check_novelty(call: &Call, objects: &Objects) -> Result {
    let returns = call.function.spec().returns;
    let created = call.result().object().filter(|_| matches!(returns, Returns::New(_)));
    let is_stillborn = created.is_some() && call.error().is_some();
    let is_sound = !is_stillborn || returns != Returns::New(ObjectType::Mem);
    require(is_sound, "it had failed, and yet created an object")?;
    let parts =
        call.output(Arg::devices).objects().filter(|_| call.action() == Action::CreateSubDevices);
    let listed = call.output(Arg::kernels).objects().chain(parts);
    let mut created = created.into_iter().chain(call.output(Arg::event).object()).chain(listed);
    let are_new = created.all(|id| id.0 < FIRST_OWN_ID && objects.get(id).is_none());
    require(are_new, "what it creates exists already")
}

fn check_kinds(args: Args<'_>, objects: &Objects) -> Result {
    args.function.spec().params.iter().zip(args.values).try_for_each(|(param, value)| {
        let wanted = match param.kind {
            Kind::Handle(wanted) | Kind::Handles(wanted, _) => wanted,
            Kind::WaitList => ObjectType::Event,
            _ => return Ok(()),
        };
        let fits = value.named_objects().filter_map(|id| objects.kind(id)).all(|it| it == wanted);
        require(fits, format_args!("its `{}` is no {}", param.name.name(), noun(wanted)))
    })
}

fn check_end(args: Args<'_>, place: Place, objects: &Objects) -> Result {
    let object = args.object(place.base()).filter(|_| !args.moves_nothing());
    let Some(mem) = object.and_then(|id| objects.mem(id)) else { return Ok(()) };
    // Nothing is known of the pixels of a vendor's own format.
    let is_of_unknown_format = |image: Option<ObjectId>| {
        image.and_then(|id| objects.mem(id)).is_some_and(|mem| mem.allocation.size.is_none())
    };
    let fits = match (place, mem.image) {
        (Place::Image(_, corner), Some(image)) => {
            holds(&image, args.get(corner), args.get(Arg::region)) == Some(true)
        }
        (Place::Image(..), None) => is_of_unknown_format(object),
        _ => match Transfer::new(args, |id| objects.image(id)).span(place) {
            Some(span) => span.layout.extent().end <= mem.size,
            None => [Arg::src_image, Arg::dst_image]
                .iter()
                .any(|&end| is_of_unknown_format(args.object(end))),
        },
    };
    require(fits, format_args!("it reaches outside its `{}`", place.base().name()))
}

/// A sub-buffer, or an image of a buffer, must lie within that buffer.
fn check_view(args: Args<'_>, objects: &Objects) -> Result {
    let (parent, end) = match Image::created_by(args) {
        Some(image) => (image.parent, image.initial_layout(0).map(|all| all.extent().end)),
        None => {
            let region = args.get(Arg::buffer_create_info).ints();
            (args.object(Arg::buffer), region.and_then(|[at, size]| at.checked_add(size)))
        }
    };
    let buffer = parent.and_then(|id| objects.mem(id)).filter(|mem| mem.image.is_none());
    let fits = buffer.is_none_or(|buffer| end.is_some_and(|end| end <= buffer.size));
    require(fits, "it reaches outside its buffer")
}

/// The driver gets only the low half of a wider number, and would do other than was checked.
fn check_widths(args: Args<'_>) -> Result {
    args.function.spec().params.iter().zip(args.values).try_for_each(|(param, value)| {
        let fits = match param.kind {
            Kind::Uint | Kind::Bool | Kind::Enum => u32::try_from(value.int()).is_ok(),
            Kind::Int => i32::try_from(value.int().cast_signed()).is_ok(),
            _ => true,
        };
        require(fits, format_args!("its `{}` does not fit in 32 bits", param.name.name()))
    })
}

fn check_pattern(args: Args<'_>) -> Result {
    let has_pattern = args.function.position(Arg::pattern_size).is_some();
    let size = args.int(Arg::pattern_size);
    let fits = size.is_power_of_two() && args.int(Arg::size).is_multiple_of(size);
    require(!has_pattern || fits, "its pattern does not fit its size")
}

fn holds(image: &Image, origin: &Value, region: &Value) -> Option<bool> {
    let ((level, origin), region) = (image.level_at(origin)?, region.ints::<3>()?);
    let size = image.levels().nth(level)?.size;
    Some(
        (0..3).all(|axis| {
            origin[axis].checked_add(region[axis]).is_some_and(|end| end <= size[axis])
        }),
    )
}
