//! What a call must be like before a driver sees it.
//!
//! Drivers check arguments carelessly: their sums overflow, and they take any handle for the right
//! kind. A trace can claim that anything succeeded, so the player checks for itself. The host's
//! side of a transfer needs no check here, as the player makes that memory to measure.

use std::collections::HashSet;

use cltape_format::api::{Action, Arg, Kind, ObjectType, Param, Place, Returns, Work};
use cltape_format::image::Image;
use cltape_format::transfer::Transfer;
use cltape_format::{Args, Call, ObjectId, Value};
use opencl_sys as cl;

use super::{Player, Result};
use crate::job::Halt;

/// What is wrong with a call, as the end of a sentence.
type Verdict = std::result::Result<(), String>;

fn require(holds: bool, objection: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(objection()) }
}

impl Player<'_> {
    /// A call that had failed may be as wrong as it likes, for the driver to refuse again.
    pub(super) fn vet(&self, call: &Call) -> Result {
        let args = call.args();
        let verdict = check_widths(args).and_then(|()| self.check_novelty(call)).and_then(|()| {
            if call.error().is_some() {
                return Ok(());
            }
            self.check_kinds(call)?;
            match call.action() {
                Action::Enqueue(work) | Action::Append(work) => self.check_work(args, work),
                Action::CreateSubBuffer | Action::CreateImage => self.check_view(args),
                _ => Ok(()),
            }
        });
        verdict
            .map_err(|why| Halt::incomplete(format!("{} cannot be replayed: {why}", call.function)))
    }

    /// Whether a call that had failed would end, here, what the trace goes on to use.
    pub(super) fn would_end_too_soon(&self, call: &Call) -> bool {
        let args = call.args();
        match (call.action(), args.function.spec().params.first()) {
            (Action::Release, Some(Param { kind: Kind::Handle(kind), .. })) => {
                let handle = args.subject().and_then(|id| self.handle(id));
                handle.is_some_and(|handle| handle.kind == *kind && *kind != ObjectType::Device)
            }
            (Action::Free, _) => self.memory.shared.starts_at(args.int(Arg::ptr)),
            _ => false,
        }
    }

    /// With one id for two objects, the second would be measured by the size of the first.
    fn check_novelty(&self, call: &Call) -> Verdict {
        let is_creation = matches!(call.function.spec().returns, Returns::New(_));
        let created = call.result().object().filter(|_| is_creation);
        // The player keeps no `host_ptr` for a creation that had failed.
        let is_stillborn = created.is_some() && call.error().is_some();
        require(
            !is_stillborn || call.function.spec().returns != Returns::New(ObjectType::Mem),
            || "it had failed, and yet created an object".to_owned(),
        )?;
        let mut created = created.into_iter().chain(call.output(Arg::event).object());
        require(created.all(|id| self.objects().get(id).is_none()), || {
            "what it creates exists already".to_owned()
        })
    }

    /// A query is only left out where it makes no sense.
    fn check_kinds(&self, call: &Call) -> Verdict {
        if call.action() == Action::Query {
            return Ok(());
        }
        call.function.spec().params.iter().zip(&call.values).try_for_each(|(param, value)| {
            let Some(wanted) = object_type(param.kind) else { return Ok(()) };
            let named = value.object().into_iter().chain(value.objects());
            require(named.filter_map(|id| self.handle(id)).all(|h| h.kind == wanted), || {
                format!("its `{}` is no {}", param.name.name(), cltape_model::text::noun(wanted))
            })
        })
    }

    fn check_work(&self, args: Args<'_>, work: Work) -> Verdict {
        match work {
            Work::Copy(from, to) => self.check_end(args, from).and(self.check_end(args, to)),
            Work::Fill(place) => self.check_end(args, place).and(check_pattern(args)),
            Work::Map(place) => self.check_end(args, place),
            Work::FreeShared if args.int(Arg::callback) == 0 => {
                let (shared, mut seen) = (&self.memory.shared, HashSet::new());
                let pointers = args.get(Arg::pointers).list().iter().map(Value::int);
                let mut known = pointers.filter(|&pointer| shared.translate(pointer).is_some());
                require(known.all(|start| shared.starts_at(start) && seen.insert(start)), || {
                    "it frees memory twice, or from the middle".to_owned()
                })
            }
            _ => Ok(()),
        }
    }

    fn check_end(&self, args: Args<'_>, place: Place) -> Verdict {
        let object = args.object(place.base()).filter(|_| !args.moves_nothing());
        let Some(mem) = object.and_then(|id| self.objects().mem(id)) else { return Ok(()) };
        let fits = match (place, mem.image) {
            (Place::Image(_, corner), Some(image)) => {
                let both = args.get(corner).ints().zip(args.get(Arg::region).ints());
                both.is_some_and(|(origin, region)| holds(&image, origin, region))
            }
            // Nothing is known of the pixels of a vendor's own format.
            (Place::Image(..), None) => self.is_of_unknown_format(object),
            _ => match Transfer::new(args, |id| self.objects().image(id)).span(place) {
                Some(span) => span.layout.extent().end <= mem.size,
                None => [Arg::src_image, Arg::dst_image]
                    .into_iter()
                    .any(|end| self.is_of_unknown_format(args.object(end))),
            },
        };
        require(fits, || format!("it reaches outside its `{}`", place.base().name()))
    }

    fn is_of_unknown_format(&self, image: Option<ObjectId>) -> bool {
        image.and_then(|id| self.objects().mem(id)).is_some_and(|mem| mem.allocation.size.is_none())
    }

    /// A sub-buffer, or an image of a buffer, must lie within that buffer.
    fn check_view(&self, args: Args<'_>) -> Verdict {
        let (parent, end) = match Image::created_by(args) {
            Some(image) => (image.parent, image.initial_layout(0).map(|all| all.extent().end)),
            None => {
                let region = args.get(Arg::buffer_create_info).ints();
                (args.object(Arg::buffer), region.and_then(|[at, size]| at.checked_add(size)))
            }
        };
        let buffer = parent.and_then(|id| self.objects().mem(id)).filter(|mem| mem.image.is_none());
        require(buffer.is_none_or(|buffer| end.is_some_and(|end| end <= buffer.size)), || {
            "it reaches outside its buffer".to_owned()
        })
    }
}

pub fn object_type(kind: Kind) -> Option<ObjectType> {
    match kind {
        Kind::Handle(wanted) | Kind::Handles(wanted, _) => Some(wanted),
        Kind::WaitList => Some(ObjectType::Event),
        _ => None,
    }
}

/// The driver gets only the low half of a wider number, and would do other than the player thinks.
fn check_widths(args: Args<'_>) -> Verdict {
    args.function.spec().params.iter().zip(args.values).try_for_each(|(param, value)| {
        let fits = match param.kind {
            Kind::Uint | Kind::Bool | Kind::Enum => u32::try_from(value.int()).is_ok(),
            Kind::Int => i32::try_from(value.int().cast_signed()).is_ok(),
            _ => true,
        };
        require(fits, || format!("its `{}` does not fit in 32 bits", param.name.name()))
    })
}

fn check_pattern(args: Args<'_>) -> Verdict {
    let has_pattern = args.function.position(Arg::pattern_size).is_some();
    let size = args.int(Arg::pattern_size);
    require(
        !has_pattern || (size.is_power_of_two() && args.int(Arg::size).is_multiple_of(size)),
        || "its pattern does not fit its size".to_owned(),
    )
}

/// On an axis that the image lacks, the origin may be a level of detail.
fn holds(image: &Image, origin: [u64; 3], region: [u64; 3]) -> bool {
    let axes = match image.kind {
        cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => 1,
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY | cl::CL_MEM_OBJECT_IMAGE2D => 2,
        _ => 3,
    };
    (0..3).all(|axis| {
        let start = if axis < axes { origin[axis] } else { 0 };
        let is_sound = axis < axes || origin[axis] == 0 || (axis == axes && image.is_mipmapped);
        is_sound && start.checked_add(region[axis]).is_some_and(|end| end <= image.size[axis])
    })
}
