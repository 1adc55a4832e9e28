//! What the errors in a unit have spoilt.
//!
//! clang recovers from errors by making things up: an unknown type becomes `int`, and a struct
//! with a bad field has one byte. Such a size must not pass for a real one.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::clang::{Cursor, CursorKind, Diagnostic, FilePosition, Visit};

pub(super) struct Damage<'t> {
    errors: Vec<Diagnostic>,
    spoilt: RefCell<HashMap<Cursor<'t>, bool>>,
}

impl<'t> Damage<'t> {
    pub fn new(errors: Vec<Diagnostic>) -> Self {
        Self { errors, spoilt: RefCell::default() }
    }

    pub fn errors_within(&self, node: Cursor) -> Vec<&Diagnostic> {
        let Some(extent) = node.extent() else { return Vec::new() };
        self.errors.iter().filter(|error| is_within(error, &extent)).collect()
    }

    pub fn errors_outside(&self, nodes: impl IntoIterator<Item = Cursor<'t>>) -> Vec<&Diagnostic> {
        let extents: Vec<_> = nodes.into_iter().filter_map(Cursor::extent).collect();
        let is_outside = |error: &_| !extents.iter().any(|extent| is_within(error, extent));
        self.errors.iter().filter(|error| is_outside(error)).collect()
    }

    /// The size of a variable, unless an error could have changed it.
    pub fn trusted_size(&self, variable: Cursor<'t>) -> Option<u64> {
        let is_spoilt = !self.errors.is_empty() && self.is_spoilt(variable);
        if is_spoilt { None } else { variable.ty().size() }
    }

    fn is_spoilt(&self, declaration: Cursor<'t>) -> bool {
        if let Some(&known) = self.spoilt.borrow().get(&declaration) {
            return known;
        }
        // A declaration can refer to itself, which is no reason to distrust it.
        self.spoilt.borrow_mut().insert(declaration, false);
        let spoilt = declaration.is_invalid()
            || match declaration.kind() {
                CursorKind::Type if !self.errors_within(declaration).is_empty() => true,
                // A bad value is dropped without trace, and shifts the values that follow it.
                CursorKind::Enumerator => declaration.owner().is_some_and(|e| self.is_spoilt(e)),
                _ => !declaration.is_pointer() && self.has_spoilt_part(declaration),
            };
        self.spoilt.borrow_mut().insert(declaration, spoilt);
        spoilt
    }

    /// Follows fields, type names, and the constants in array bounds.
    fn has_spoilt_part(&self, declaration: Cursor<'t>) -> bool {
        // An initializer's errors leave the size alone. Its cursor depends on how it was reached,
        // so it is recognized by its extent.
        let initializer = declaration.initializer().map(Cursor::extent);
        let mut parts = Vec::new();
        declaration.visit(|child| {
            match child.kind() {
                CursorKind::Field | CursorKind::Type => parts.push(child),
                _ if initializer.as_ref().is_some_and(|extent| *extent == child.extent()) => {}
                CursorKind::Reference => parts.extend(child.definition()),
                _ => return Visit::Enter,
            }
            Visit::Skip
        });
        parts.into_iter().any(|part| self.is_spoilt(part))
    }
}

fn is_within(error: &Diagnostic, (start, end): &(FilePosition, FilePosition)) -> bool {
    let Some(at) = &error.position else { return false };
    (start.offset..=end.offset).contains(&at.offset) && at.file == start.file
}
