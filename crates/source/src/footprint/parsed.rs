//! An index of one compiled unit: its functions and its errors.

use std::collections::HashSet;

use super::damage::Damage;
use super::{Location, Unknown};
use crate::Unit;
use crate::clang::{Cursor, Diagnostic};
use crate::virtual_files::Compiled;

pub(super) struct Parsed<'t> {
    compiled: &'t Compiled,
    /// The functions that the unit defines, in order.
    pub definitions: Vec<Cursor<'t>>,
    /// The symbols of the functions that the unit declares. Built-in functions are not among them.
    declared: HashSet<String>,
    pub damage: Damage<'t>,
    /// Trouble outside any function's body. It may have changed a macro or hidden a call, so it
    /// casts doubt on every function.
    pub doubts: Vec<Unknown>,
}

/// A function's definition, with the index of its unit.
pub(super) type Definition<'t> = (usize, Cursor<'t>);

pub(super) fn definitions<'t>(units: &[Parsed<'t>]) -> impl Iterator<Item = Definition<'t>> {
    units.iter().enumerate().flat_map(|(at, unit)| unit.definitions.iter().map(move |&it| (at, it)))
}

impl<'t> Parsed<'t> {
    pub fn new(unit: &Unit, compiled: &'t Compiled) -> Self {
        let mut functions = compiled.translation.functions();
        let declared = functions.iter().map(|function| function.symbol()).collect();
        functions.retain(|&function| function.definition() == Some(function));

        let gaps = unit.gaps().into_iter().map(|reason| Unknown { reason, location: None });
        let damage = Damage::new(compiled.translation.errors());
        let mut parsed =
            Self { compiled, definitions: functions, declared, damage, doubts: gaps.collect() };
        let bodies = parsed.definitions.iter().filter_map(|function| function.body());
        parsed.doubts.extend(parsed.summarize(&parsed.damage.errors_outside(bodies)));
        parsed
    }

    pub fn declares(&self, function: Cursor) -> bool {
        self.declared.contains(&function.symbol())
    }

    pub fn is_built_in(&self, function: Cursor) -> bool {
        function.definition().is_none() && !self.declares(function)
    }

    /// `None` where it has errors, since clang drops such statements.
    pub fn sound_body(&self, function: Cursor<'t>) -> Option<Cursor<'t>> {
        function.body().filter(|&body| self.damage.errors_within(body).is_empty())
    }

    /// The operator between two operands, which libclang tells only from version 17 on. `None`
    /// where a macro or a comment hides it.
    pub fn operator(&self, operands: &[Cursor<'t>]) -> Option<&'t str> {
        let [left, right] = operands else { return None };
        let text = self.compiled.between(&left.extent()?.1, &right.extent()?.0)?.trim_ascii();
        let is_operator =
            (1..=3).contains(&text.len()) && text.iter().all(|byte| b"+-*/%<>=!&|^".contains(byte));
        str::from_utf8(text).ok().filter(|_| is_operator)
    }

    pub fn locate(&self, cursor: Cursor) -> Option<Location> {
        self.compiled.locate(&cursor.position()?)
    }

    pub fn first_error(&self) -> Option<Unknown> {
        self.summarize(&self.damage.errors_outside([]))
    }

    /// Names only the first error, as the others tend to follow from it.
    pub fn summarize(&self, errors: &[&Diagnostic]) -> Option<Unknown> {
        let (Diagnostic { message, position }, others) = errors.split_first()?;
        let reason = match others.len() {
            0 => format!("libclang reports an error: {message}"),
            more => format!("libclang reports {} errors, first: {message}", more + 1),
        };
        let location = position.as_ref().and_then(|position| self.compiled.locate(position));
        Some(Unknown { reason, location })
    }
}
