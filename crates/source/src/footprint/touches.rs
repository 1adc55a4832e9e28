//! The loads and stores that go through a function's parameters, and what each depends on.

use clang_sys as clang;
use serde::{Deserialize, Serialize};

use super::Location;
use super::parameters::{ParameterSet, bit, indices};
use super::parsed::Parsed;
use super::switches::{Guard, Switch};
use crate::clang::{Cursor, CursorKind};
use crate::syntax::WITH_OUTPUT;

/// Of each parameter and direction.
const MAX_TOUCHES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Load,
    Store,
}

/// A load or a store in the memory behind a parameter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touch {
    pub parameter: usize,
    pub direction: Direction,
    pub location: Option<Location>,
    /// Whether every work-item gets there.
    pub is_certain: bool,
    /// For a load, whether it may find what the work-item has stored itself.
    pub follows_store: bool,
    /// It happens only where all of them hold.
    pub switches: Vec<Switch>,
}

/// The touches of one function, while it is read.
pub(super) struct TouchLog<'a, 't> {
    unit: &'a Parsed<'t>,
    parameters: Vec<Cursor<'t>>,
    /// The nodes around the one that is being read, each with the index of the child that leads on.
    path: Vec<(Cursor<'t>, usize)>,
    touches: Vec<Touch>,
    /// The first store through each parameter.
    stores: Vec<(usize, Cursor<'t>)>,
    may_have_left: bool,
    /// The pointers that a condition has chosen among others.
    pub chosen: ParameterSet,
    /// The parameters that no longer hold their arguments.
    changed: ParameterSet,
}

impl<'a, 't> TouchLog<'a, 't> {
    pub fn new(unit: &'a Parsed<'t>, function: Cursor<'t>) -> Self {
        let (path, touches, stores, may_have_left, chosen, changed) = Default::default();
        let parameters = function.parameters().collect();
        Self { unit, parameters, path, touches, stores, may_have_left, chosen, changed }
    }

    /// Steps into the child of `node` that has this index.
    pub fn enter(&mut self, node: Cursor<'t>, index: usize) {
        self.path.push((node, index));
    }

    pub fn leave(&mut self) {
        self.path.pop();
    }

    /// Notes what a node that has been read means for the code after it.
    pub fn passed(&mut self, node: Cursor<'t>, children: &[Cursor<'t>]) {
        self.may_have_left |=
            matches!(node.raw_kind(), clang::CXCursor_ReturnStmt | clang::CXCursor_GotoStmt);
        if let Some(variable) = node.changed_variable(children) {
            self.changed |= self.parameters.iter().position(|&it| it == variable).map_or(0, bit);
        }
    }

    /// Adds a touch at the current place.
    pub fn add(&mut self, set: ParameterSet, direction: Direction, place: Cursor<'t>) {
        for parameter in indices(set) {
            if self.has_room(parameter, direction)
                && let Some(guard) = self.guard()
            {
                let location = self.unit.locate(pointer_in(place));
                self.push(parameter, direction, location, guard, false);
            }
        }
    }

    /// Adds what a built-in function does with one of its arguments.
    pub fn add_built_in(&mut self, set: ParameterSet, name: &str, argument: Cursor<'t>) {
        let index = self.path.last().map_or(0, |(_, child)| child.saturating_sub(1));
        // Whether it stores depends on what it finds.
        if name.contains("cmpxchg") || name.contains("compare_exchange") {
            self.chosen |= set;
        }
        for &direction in built_in(name, index) {
            self.add(set, direction, argument);
        }
    }

    /// Adds a touch of the function that is being called, which gets these arguments.
    pub fn add_called(&mut self, set: ParameterSet, theirs: &Touch, arguments: &[Cursor<'t>]) {
        for parameter in indices(set) {
            if self.has_room(parameter, theirs.direction)
                && let Some(mut guard) = self.guard()
                && guard.require_of(arguments, &theirs.switches, &self.parameters).is_some()
            {
                guard.is_certain &= theirs.is_certain;
                let location = theirs.location.clone();
                self.push(parameter, theirs.direction, location, guard, theirs.follows_store);
            }
        }
    }

    /// The index of the parameter that an expression is no more than.
    pub fn parameter_in(&self, expression: Cursor<'t>) -> Option<usize> {
        expression.index_among(&self.parameters)
    }

    pub fn finish(mut self) -> Vec<Touch> {
        for touch in &mut self.touches {
            touch.switches.retain(|switch| self.changed & bit(switch.parameter) == 0);
        }
        self.touches
    }

    /// After one that no argument can turn off, further ones say little more.
    fn has_room(&self, parameter: usize, direction: Direction) -> bool {
        let is_alike = |it: &&Touch| (it.parameter, it.direction) == (parameter, direction);
        let mut alike = self.touches.iter().filter(is_alike);
        alike.clone().count() < MAX_TOUCHES && alike.all(|touch| !touch.switches.is_empty())
    }

    /// `None` where the current place is never reached.
    fn guard(&self) -> Option<Guard> {
        let mut guard = Guard::along(&self.path, self.unit, &self.parameters)?;
        guard.is_certain &= !self.may_have_left;
        Some(guard)
    }

    fn push(
        &mut self,
        parameter: usize,
        direction: Direction,
        location: Option<Location>,
        Guard { is_certain, switches }: Guard,
        follows_store: bool,
    ) {
        let store = self.stores.iter().find(|(through, _)| *through == parameter);
        // An assignment is read before its right side, and happens after it.
        let is_over = |&(_, store): &_| self.path.iter().all(|&(node, _)| node != store);
        let follows_store =
            direction == Direction::Load && (follows_store || store.is_some_and(is_over));
        if direction == Direction::Store && store.is_none() {
            self.stores.extend(self.path.last().map(|&(node, _)| (parameter, node)));
        }
        let is_certain = is_certain && self.chosen & bit(parameter) == 0;
        let touch = Touch { parameter, direction, location, is_certain, follows_store, switches };
        self.touches.push(touch);
    }
}

/// What a built-in function does behind its argument with this index.
fn built_in(name: &str, index: usize) -> &'static [Direction] {
    use Direction::{Load, Store};
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    if starts(&["async_work_group"]) {
        if index == 0 { &[Store] } else { &[Load] }
    } else if starts(&["vload", "read_image", "atomic_load", "intel_sub_group_block_read"]) {
        &[Load]
    } else if starts(&["vstore", "write_image", "atomic_store", "atomic_init"])
        || starts(&["intel_sub_group_block_write"])
        || WITH_OUTPUT.contains(&name)
    {
        &[Store]
    } else if starts(&["atomic_", "atom_"]) {
        &[Load, Store]
    } else {
        &[]
    }
}

/// The first name of a pointer in an expression, or else the expression.
fn pointer_in(expression: Cursor) -> Cursor {
    let is_pointer_name =
        |it: &Cursor| it.kind() == CursorKind::Reference && it.is_expression() && it.is_pointer();
    expression.find_map(|inner| Some(inner).filter(is_pointer_name)).unwrap_or(expression)
}
