//! Why memory could not be made, moved or mapped.

use cltape_format::api::{Action, Arg, Flags, Place, Work, names};
use cltape_format::transfer::Transfer;
use cltape_format::{Args, Call, Value};
use cltape_model::Mem;
use cltape_model::text::{Count, Grouped};
use opencl_sys as cl;

use super::FailureCause;
use crate::run::TraceStep;

pub(super) fn cause(step: &TraceStep, call: &Call, code: i32) -> Option<FailureCause> {
    let args = call.args();
    let is_empty = call.function.position(Arg::size).is_some() && args.int(Arg::size) == 0;
    let places = match call.action().work() {
        Some(Work::Copy(from, to)) => vec![from, to],
        Some(Work::Fill(place) | Work::Map(place)) => vec![place],
        _ => Vec::new(),
    };
    match (call.action(), code) {
        (_, cl::CL_INVALID_BUFFER_SIZE | cl::CL_INVALID_VALUE | cl::CL_SUCCESS) if is_empty => {
            Some("the size is zero".to_owned().into())
        }
        (_, cl::CL_INVALID_HOST_PTR) => host_pointer(args).map(FailureCause::from),
        (Action::CreateSubBuffer, cl::CL_INVALID_VALUE) => {
            let [origin, size] = args.get(Arg::buffer_create_info).ints()?;
            past_the_end(step, step.process.objects.mem(args.subject()?)?, origin, size)
        }
        (_, cl::CL_INVALID_VALUE) => (places.iter())
            .find_map(|&place| out_of_range(step, args, place))
            .or_else(|| bad_pattern(args).map(FailureCause::from)),
        (Action::Enqueue(work), cl::CL_INVALID_OPERATION) => closed_to_host(step, args, work),
        _ => None,
    }
}

fn host_pointer(args: Args) -> Option<String> {
    let flags = args.int(Arg::flags) & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR);
    let (given, lacking) = match (flags, args.int(Arg::host_ptr)) {
        (0, 1..) => ("a host pointer".into(), "CL_MEM_COPY_HOST_PTR or CL_MEM_USE_HOST_PTR"),
        (1.., 0) => (names::flags(Flags::MemFlags, flags), "a host pointer"),
        _ => return None,
    };
    Some(format!("{given} is given without {lacking}"))
}

fn out_of_range(step: &TraceStep, args: Args, place: Place) -> Option<FailureCause> {
    if place.is_host() {
        let is_null = *args.get(place.base()) == Value::Null;
        return is_null.then(|| format!("`{}` is null", place.base().name()).into());
    }
    let mem = step.process.objects.mem(args.object(place.base())?)?;
    if let (Place::Image(_, corner), Some(image)) = (place, mem.image) {
        let (origin, region) = (args.get(corner).ints::<3>()?, args.get(Arg::region).ints::<3>()?);
        let fits = (0..3).all(|axis| {
            region[axis] > 0 && origin[axis].saturating_add(region[axis]) <= image.size[axis]
        });
        let ([x, y, z], [region, size]) =
            (origin, [region, image.size].map(|[x, y, z]| format!("{x} × {y} × {z}")));
        let text =
            format!("a region of {region} at ({x}, {y}, {z}) is not within an image of {size}");
        return (!fits).then(|| made_by(step, mem, text));
    }
    let span = Transfer::new(args, |id| step.process.objects.image(id)).span(place);
    match (span.map(|span| span.layout.extent()), place) {
        (Some(extent), _) => past_the_end(step, mem, extent.start, extent.end - extent.start),
        (None, Place::Buffer(_, start)) => {
            past_the_end(step, mem, args.int(start), args.int(Arg::size))
        }
        _ => None,
    }
}

fn past_the_end(step: &TraceStep, mem: &Mem, start: u64, size: u64) -> Option<FailureCause> {
    let excess = start.saturating_add(size).checked_sub(mem.size).filter(|&excess| excess > 0)?;
    let [size, excess] = [size, excess].map(|bytes| Count(bytes, "byte"));
    let [start, whole] = [start, mem.size].map(Grouped);
    let text =
        format!("a range of {size} at offset {start} ends {excess} past a buffer of {whole}");
    Some(made_by(step, mem, text))
}

fn bad_pattern(args: Args) -> Option<String> {
    const LARGEST_TYPE: u64 = 128;
    let [pattern, offset, size] =
        [Arg::pattern_size, Arg::offset, Arg::size].map(|arg| args.int(arg));
    args.function.position(Arg::pattern_size)?;
    if !pattern.is_power_of_two() || pattern > LARGEST_TYPE {
        return Some(format!(
            "the pattern's size, {pattern}, is no power of two up to {LARGEST_TYPE}"
        ));
    }
    let is_uneven = !offset.is_multiple_of(pattern) || !size.is_multiple_of(pattern);
    is_uneven.then(|| {
        format!("offset {offset} and size {size} are not both multiples of the pattern's {pattern}")
    })
}

fn closed_to_host(step: &TraceStep, args: Args, work: Work) -> Option<FailureCause> {
    let map_flags = args.int(Arg::map_flags);
    let (place, reads, writes) = match work {
        Work::Copy(place, to) if to.is_host() => (place, true, false),
        Work::Copy(from, place) if from.is_host() => (place, false, true),
        Work::Map(place) => {
            (place, map_flags & cl::CL_MAP_READ != 0, map_flags & !cl::CL_MAP_READ != 0)
        }
        _ => return None,
    };
    let mem = step.process.objects.mem(args.object(place.base())?)?;
    let accesses =
        [(reads, "read", cl::CL_MEM_HOST_WRITE_ONLY), (writes, "write", cl::CL_MEM_HOST_READ_ONLY)];
    accesses.into_iter().find_map(|(is_wanted, verb, forbidding)| {
        let flags = mem.flags & (forbidding | cl::CL_MEM_HOST_NO_ACCESS);
        let text =
            format!("the host may not {verb} memory with {}", names::flags(Flags::MemFlags, flags));
        (is_wanted && flags != 0).then(|| made_by(step, mem, text))
    })
}

fn made_by(step: &TraceStep, mem: &Mem, text: String) -> FailureCause {
    let role =
        if mem.is_view { "creates the parent of that memory" } else { "creates that memory" };
    FailureCause::from(text).citing(step.site(&mem.allocation.call), role)
}
