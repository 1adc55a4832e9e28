//! Whether two accesses meet.
//!
//! No trace says which bytes of an argument a kernel touches, and correct programs hand parts of
//! one buffer to several queues. So a launch counts only where its shape leaves little doubt.

use std::collections::BTreeSet;
use std::ops::Range;

use cltape_format::Value;
use cltape_format::api::Arg;
use cltape_format::layout::overlap;
use cltape_model::{Access, Launch};

use crate::accesses::CommandAccess;

/// How many rows of two rectangles are compared, over both.
const ROWS: usize = 128;

/// All that decides whether two accesses meet, but for the [`KernelTraits`] of the kernels.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PairShape {
    sides: [AccessShape; 2],
    /// Whether they begin at the same byte, unless an argument says otherwise.
    has_same_start: bool,
    has_same_numbers: bool,
}

/// What it may take a kernel's source to learn.
#[derive(Clone, Copy, Default)]
pub(super) struct KernelTraits {
    /// The size of what the argument points to.
    pub element: Option<u64>,
    /// Whether it is known that no other argument is an offset.
    pub ignores_numbers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct AccessShape {
    extent: Coverage,
    holds_other: bool,
    has_numbers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Coverage {
    /// A transfer touches all of its bytes.
    Whole,
    /// The bytes of a kernel's argument for each work-item.
    PerItem(u64),
    Unknown,
}

impl PairShape {
    /// `None` for launches over ranges of work-items that do not meet.
    pub fn of(one: &CommandAccess, other: &CommandAccess) -> Option<Self> {
        let launches = [one, other].map(|touch| touch.argument().map(|(launch, _)| launch));
        let (is_shifted, has_same_numbers) = match launches {
            [Some(one), Some(other)] => {
                if ranges(one).zip(ranges(other)).any(|(one, other)| !overlap(&one, &other)) {
                    return None;
                }
                (false, have_same_numbers(one, other))
            }
            _ => (launches.into_iter().flatten().any(has_offset), false),
        };
        Some(Self {
            sides: [AccessShape::of(one, other), AccessShape::of(other, one)],
            has_same_start: start(one) == start(other) && !is_shifted,
            has_same_numbers,
        })
    }

    pub fn meets(&self, traits: [KernelTraits; 2]) -> bool {
        let sides = [0, 1].map(|at| (self.sides[at], traits[at]));
        let is_whole =
            |(side, traits): (AccessShape, KernelTraits)| side.extent.is_whole(traits.element);
        let stays = |(side, traits): (AccessShape, KernelTraits)| {
            !side.has_numbers || traits.ignores_numbers
        };
        (self.has_same_start && (self.has_same_numbers || sides.into_iter().all(stays)))
            || sides.into_iter().all(is_whole)
            || sides.into_iter().any(|side| is_whole(side) && side.0.holds_other)
    }
}

impl AccessShape {
    fn of(touch: &CommandAccess, other: &CommandAccess) -> Self {
        let (layout, theirs) = (touch.access().layout, other.access().layout.extent());
        let (own, bytes) = (layout.extent(), layout.bytes());
        let extent = match touch.argument() {
            None => Coverage::Whole,
            Some((launch, _)) if has_offset(launch) || start(touch) != own.start => {
                Coverage::Unknown
            }
            Some((launch, _)) => {
                let sizes = ranges(launch).map(|range| range.end - range.start);
                match sizes.fold(1, u64::saturating_mul) {
                    items if items == 0 || items / 2 >= bytes => Coverage::Unknown,
                    items => Coverage::PerItem(bytes.div_ceil(items)),
                }
            }
        };
        let is_dense = bytes == own.end - own.start;
        let holds_other = is_dense && own.start <= theirs.start && theirs.end <= own.end;
        let has_numbers = touch.argument().is_some_and(|(it, _)| numbers(it).next().is_some());
        Self { extent, holds_other, has_numbers }
    }
}

impl Coverage {
    /// A launch with about one work-item for each element takes them all. One with many more
    /// sums up, and may be given a slot for its result.
    fn is_whole(self, element: Option<u64>) -> bool {
        match self {
            Self::Whole => true,
            Self::PerItem(bytes) => element.is_some_and(|size| bytes <= size && size / 2 < bytes),
            Self::Unknown => false,
        }
    }
}

pub(super) fn shared_bytes(one: &Access, other: &Access) -> impl Iterator<Item = Range<u64>> {
    one.layout.shared_with(&other.layout, ROWS)
}

fn start(touch: &CommandAccess) -> u64 {
    let access = touch.access();
    access.through.map_or(access.layout.extent().start, |through| through.start)
}

/// The global ids in each dimension. A task has none.
fn ranges(launch: &Launch) -> impl Iterator<Item = Range<u64>> {
    let args = launch.call.args();
    let offsets = args.get(Arg::global_work_offset).list();
    args.get(Arg::global_work_size).list().iter().enumerate().map(|(dimension, size)| {
        let offset = offsets.get(dimension).map_or(0, Value::int);
        offset..offset.saturating_add(size.int())
    })
}

fn has_offset(launch: &Launch) -> bool {
    ranges(launch).any(|range| range.start != 0)
}

/// The arguments that may be an offset or the number of a part, each with its index.
fn numbers(launch: &Launch) -> impl Iterator<Item = (u64, &[u8])> {
    let kernel = &launch.kernel;
    kernel.arguments.iter().filter_map(|(&index, argument)| {
        let bytes = argument.set_by.args().get(Arg::arg_value).as_bytes()?;
        let is_real = kernel.param(index).is_some_and(|param| {
            ["float", "double"].iter().any(|real| param.type_name.starts_with(real))
        });
        (!is_real && bytes.iter().any(|&byte| byte != 0)).then_some((index, bytes))
    })
}

fn have_same_numbers(one: &Launch, other: &Launch) -> bool {
    if one.kernel.name == other.kernel.name {
        return numbers(one).eq(numbers(other));
    }
    let values = |launch| numbers(launch).map(|(_, value)| value).collect::<BTreeSet<_>>();
    values(one) == values(other)
}
