//! Where each byte of memory comes from: which launch may last have written it, or that none can.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Arg, Work};
use cltape_format::layout::Layout;
use cltape_model::{Access, Command, Effect, Launch, Mode, RELEASED_HOST_POINTERS};
use opencl_sys::CL_MEM_USE_HOST_PTR;
use rangemap::RangeMap;

use super::{OrderedBy, Shape, Types};

/// Over fewer launches than this, rounding errors are not taken to add up.
const MIN_ITERATIONS: u64 = 16;

/// The model remembers some for each process, and these are of all processes.
const MAX_RELEASED: usize = 16 * RELEASED_HOST_POINTERS;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Author {
    /// No command could have written it since it was allocated.
    Fresh,
    /// Only a kernel could have written it, and not through an argument.
    Indirect,
    Argument(Writer),
}

/// One argument of one launch.
#[derive(Debug, Clone)]
pub struct Writer {
    pub command: Rc<Command>,
    /// The place of the access among the command's.
    access: usize,
    /// Where the argument's first element lies. A copy moves it, maybe to before the allocation.
    pub origin: u64,
    /// Whether some of what the launch does not write may still be fresh.
    is_over_fresh: bool,
    pub ordered_by: Option<OrderedBy>,
}

/// What has gone into the contents of an allocation since the host last gave it all of them.
#[derive(Debug, Clone, Default)]
pub struct Lineage {
    /// The longest chain of launches that fed each other.
    pub launches: u64,
    /// One of those in which the order of atomics can show.
    pub ordered_by: Option<OrderedBy>,
    /// Whether any of it was memory that the host had not initialized.
    pub has_fresh: bool,
}

impl Author {
    pub fn writer(&self) -> Option<&Writer> {
        match self {
            Self::Argument(writer) => Some(writer),
            Self::Fresh | Self::Indirect => None,
        }
    }

    fn may_be_fresh(&self) -> bool {
        self.writer().is_none_or(|writer| writer.is_over_fresh)
    }
}

impl Writer {
    /// For an access that a kernel makes through an argument.
    pub fn of(command: &Rc<Command>, access: usize, types: &Types<'_>) -> Option<Self> {
        let origin = command.accesses[access].through?.start;
        let (launch, _) = command.argument_of(&command.accesses[access])?;
        let ordered_by = types.ordered_by(&launch.kernel);
        Some(Self { command: Rc::clone(command), access, origin, is_over_fresh: false, ordered_by })
    }

    /// The launch, and the argument's index.
    pub fn argument(&self) -> Option<(&Launch, u64)> {
        self.command.argument_of(self.access())
    }

    pub fn access(&self) -> &Access {
        &self.command.accesses[self.access]
    }
}

impl PartialEq for Writer {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.command, &other.command)
            && (self.access, self.origin) == (other.access, other.origin)
    }
}

impl Eq for Writer {}

impl Lineage {
    pub fn is_iterated(&self) -> bool {
        self.launches >= MIN_ITERATIONS
    }

    fn and(self, other: &Self) -> Self {
        let ordered_by = self.ordered_by.or_else(|| other.ordered_by.clone());
        let has_fresh = self.has_fresh || other.has_fresh;
        Self { launches: self.launches.max(other.launches), ordered_by, has_fresh }
    }
}

#[derive(Debug, Default)]
pub struct Writers {
    /// For each allocation, by the number of the call that made it.
    contents: HashMap<u64, WrittenBytes>,
    /// The freed ones whose `host_ptr` may still show results, oldest first.
    released: VecDeque<u64>,
}

#[derive(Debug, Default)]
struct WrittenBytes {
    sources: RangeMap<u64, Author>,
    lineage: Lineage,
}

impl Writers {
    pub fn apply(&mut self, effect: &Effect, types: &Types<'_>) {
        match effect {
            Effect::Requested(allocation) if allocation.call.args().int(Arg::host_ptr) == 0 => {
                let whole = allocation.size.filter(|&size| size > 0).map(|size| 0..size);
                let sources = whole.into_iter().map(|whole| (whole, Author::Fresh)).collect();
                let lineage = Lineage { has_fresh: true, ..Lineage::default() };
                self.contents.insert(allocation.call.number, WrittenBytes { sources, lineage });
            }
            Effect::Submitted(command) if command.call.error().is_none() => {
                self.follow(command, types)
            }
            Effect::Freed(allocation) if allocation.flags & CL_MEM_USE_HOST_PTR != 0 => {
                self.released.push_back(allocation.call.number);
                if self.released.len() > MAX_RELEASED {
                    self.released.pop_front().map(|oldest| self.contents.remove(&oldest));
                }
            }
            Effect::Freed(allocation) => drop(self.contents.remove(&allocation.call.number)),
            _ => {}
        }
    }

    /// What a part of an allocation holds by now.
    pub fn shape(&self, allocation: u64, layout: Layout, types: &Types<'_>) -> Shape {
        let shape = Shape::new(allocation, layout, |range| self.within(allocation, range), types);
        let lineage = self.contents.get(&allocation).map(|contents| contents.lineage.clone());
        Shape { lineage: lineage.unwrap_or_default(), ..shape }
    }

    /// The allocations that a launch may write and in which, if it did not, fresh memory would
    /// show. Ask before the launch is applied.
    pub fn fresh_outputs(&self, command: &Command, types: &Types<'_>) -> Vec<u64> {
        let outputs = command.allocations().filter(|(allocation, access)| {
            !command.launches.is_empty()
                && self.may_be_fresh(allocation.call.number, access)
                && types.may_write(command, access)
        });
        outputs.map(|(allocation, _)| allocation.call.number).collect()
    }

    fn may_be_fresh(&self, allocation: u64, access: &Access) -> bool {
        self.within(allocation, access.layout.extent()).iter().any(|(_, from)| from.may_be_fresh())
    }

    /// The parts of `range` that have a source, in ascending order.
    fn within(&self, allocation: u64, range: Range<u64>) -> Vec<(Range<u64>, Author)> {
        let contents = self.contents.get(&allocation).into_iter();
        let found = contents.flat_map(|contents| contents.sources.overlapping(&range));
        found
            .map(|(part, by)| (part.start.max(range.start)..part.end.min(range.end), by.clone()))
            .collect()
    }

    fn follow(&mut self, command: &Rc<Command>, types: &Types<'_>) {
        // The trace holds no bytes for a mapping that the host left as it was.
        if command.work == Work::Unmap && command.call.args().get(Arg::ptr).data().is_none() {
            return;
        }
        let lineage = self.lineage_after(command, types);
        for (index, access) in command.accesses.iter().enumerate() {
            let Some(allocation) = access.allocation() else { continue };
            if access.layout.bytes() == 0 || !types.may_write(command, access) {
                continue;
            }
            let (number, extent) = (allocation.call.number, access.layout.extent());
            let written = match (command.work, &command.accesses[..], access.mode) {
                (Work::Copy(..), [from, _], _) => self.copied(from, access),
                _ if access.through.is_some() => {
                    let is_over_fresh = self.may_be_fresh(number, access);
                    let by = Writer::of(command, index, types);
                    let by = by.map(|by| Author::Argument(Writer { is_over_fresh, ..by }));
                    by.map(|by| (extent, by)).into_iter().collect()
                }
                (_, _, Mode::Write) => Vec::new(),
                // What is known of the types still holds.
                _ => {
                    let parts = self.within(number, extent).into_iter();
                    let fresh = parts.filter(|(_, source)| *source == Author::Fresh);
                    fresh.map(|(part, _)| (part, Author::Indirect)).collect()
                }
            };
            let contents = self.contents.entry(number).or_default();
            if access.mode == Mode::Write && !contents.sources.is_empty() {
                access.layout.coarsened().runs().for_each(|run| contents.sources.remove(run));
            }
            contents.sources.extend(written);
            let is_replaced =
                command.launches.is_empty() && Some(access.layout.bytes()) == allocation.size;
            let before = if is_replaced { &Lineage::default() } else { &contents.lineage };
            contents.lineage = lineage.clone().and(before);
        }
    }

    /// The lineage of what a command writes.
    fn lineage_after(&self, command: &Command, types: &Types<'_>) -> Lineage {
        let read = command.allocations().filter(|(_, access)| access.mode != Mode::Write);
        let inputs = read.filter_map(|(allocation, _)| self.contents.get(&allocation.call.number));
        let before = inputs.map(|input| &input.lineage).fold(Lineage::default(), Lineage::and);
        let own = command.launches.iter().find_map(|launch| types.ordered_by(&launch.kernel));
        Lineage {
            launches: before.launches + command.launches.len() as u64,
            ordered_by: own.or(before.ordered_by),
            has_fresh: before.has_fresh,
        }
    }

    /// A copy takes its source's sources along.
    fn copied(&self, from: &Access, to: &Access) -> Vec<(Range<u64>, Author)> {
        let has_few_rows = [from, to].iter().all(|end| end.layout.coarsened() == end.layout);
        let source = from
            .allocation()
            .filter(|a| has_few_rows && self.contents.contains_key(&a.call.number));
        let Some(source) = source else {
            return Vec::new();
        };
        let pairs = from.layout.paired_with(to.layout);
        let moved = pairs.flat_map(|(run, target)| {
            let shift = move |at: u64| at.wrapping_sub(run.start).wrapping_add(target);
            let parts = self.within(source.call.number, run.clone()).into_iter();
            parts.map(move |(part, mut source)| {
                if let Author::Argument(writer) = &mut source {
                    writer.origin = shift(writer.origin);
                }
                (shift(part.start)..shift(part.end), source)
            })
        });
        moved.collect()
    }
}
