//! Which launch may last have written each byte, and so what kind of number it is part of.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::Work;
use cltape_model::{Access, Command, Effect, Launch, Mode};
use rangemap::RangeMap;

use super::Types;

/// One argument of one launch.
#[derive(Debug, Clone)]
pub struct Writer {
    pub command: Rc<Command>,
    /// The place of the access among the command's.
    access: usize,
    /// Where the argument's first element lies. A copy moves it, maybe to before the allocation.
    pub origin: u64,
}

impl Writer {
    /// For an access that a kernel makes through an argument.
    pub fn of(command: &Rc<Command>, access: usize) -> Option<Self> {
        let origin = command.accesses[access].through?.start;
        Some(Self { command: Rc::clone(command), access, origin })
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

/// For each allocation, by the number of the call that made it.
#[derive(Debug, Default)]
pub struct Writers(HashMap<u64, RangeMap<u64, Writer>>);

impl Writers {
    pub fn apply(&mut self, effect: &Effect, types: &Types<'_>) {
        match effect {
            Effect::Submitted(command) if command.call.error().is_none() => {
                self.follow(command, types)
            }
            Effect::Freed(allocation) => drop(self.0.remove(&allocation.call.number)),
            _ => {}
        }
    }

    /// The parts of `range` that a launch has written, in ascending order.
    pub fn within(&self, allocation: u64, range: Range<u64>) -> Vec<(Range<u64>, Writer)> {
        let found = self.0.get(&allocation).into_iter().flat_map(|map| map.overlapping(&range));
        found
            .map(|(part, by)| (part.start.max(range.start)..part.end.min(range.end), by.clone()))
            .collect()
    }

    fn follow(&mut self, command: &Rc<Command>, types: &Types<'_>) {
        for (index, access) in command.accesses.iter().enumerate() {
            let Some(allocation) = access.allocation().filter(|_| access.mode.writes()) else {
                continue;
            };
            let written = match (command.work, &command.accesses[..]) {
                (Work::Copy(..), [from, _]) => self.copied(from, access),
                _ => Writer::of(command, index)
                    .filter(|by| types.may_write(by))
                    .map(|by| (access.layout.extent(), by))
                    .into_iter()
                    .collect(),
            };
            let map = self.0.entry(allocation.call.number).or_default();
            // What is known still holds where a kernel only may write, and not by an argument.
            if access.mode == Mode::Write && !map.is_empty() {
                access.layout.coarsened().runs().for_each(|run| map.remove(run));
            }
            map.extend(written);
        }
    }

    /// A copy takes its source's writers along.
    fn copied(&self, from: &Access, to: &Access) -> Vec<(Range<u64>, Writer)> {
        let has_few_rows = [from, to].iter().all(|end| end.layout.coarsened() == end.layout);
        let source =
            from.allocation().filter(|a| has_few_rows && self.0.contains_key(&a.call.number));
        let Some(source) = source else {
            return Vec::new();
        };
        let pairs = from.layout.paired_with(to.layout);
        let moved = pairs.flat_map(|(run, target)| {
            let shift = move |at: u64| at.wrapping_sub(run.start).wrapping_add(target);
            let parts = self.within(source.call.number, run.clone()).into_iter();
            parts.map(move |(part, by)| {
                (shift(part.start)..shift(part.end), Writer { origin: shift(by.origin), ..by })
            })
        });
        moved.collect()
    }
}
