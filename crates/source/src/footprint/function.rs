//! One function, reduced to its private variables and its calls.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::parsed::Parsed;
use super::{Unknown, Variable};
use crate::clang::{Cursor, CursorKind, Visit};
use crate::syntax::Space;

const BARRIERS: [&str; 2] = ["barrier", "work_group_barrier"];

pub(super) struct FunctionBody<'a, 't> {
    unit: &'a Parsed<'t>,
    name: String,
    has_errors: bool,
    referenced: HashSet<Cursor<'t>>,
    declared_local: Vec<Cursor<'t>>,
    pub locals: Vec<Variable>,
    /// Every function that is called, apart from the built-in ones.
    pub callees: IndexSet<Cursor<'t>>,
    pub has_barrier: bool,
    pub unknowns: Vec<Unknown>,
}

/// A block. Its variables are alive together, while its calls and inner blocks take turns.
pub(super) struct BlockScope<'t, V> {
    pub variables: Vec<V>,
    pub calls: Vec<Cursor<'t>>,
    pub inner: Vec<Self>,
}

/// A scope whose variables are not yet known to be used.
type Declared<'t> = BlockScope<'t, Cursor<'t>>;

impl<'a, 't> FunctionBody<'a, 't> {
    /// Returns its outermost scope too.
    pub fn read(unit: &'a Parsed<'t>, definition: Cursor<'t>) -> (Self, BlockScope<'t, Variable>) {
        let errors = definition.body().map(|body| unit.damage.errors_within(body));
        let error = unit.summarize(&errors.unwrap_or_default());
        let mut body = Self {
            unit,
            name: definition.name(),
            has_errors: error.is_some(),
            referenced: HashSet::new(),
            declared_local: Vec::new(),
            locals: Vec::new(),
            callees: IndexSet::new(),
            has_barrier: false,
            unknowns: Vec::new(),
        };
        let declared = body.scope(definition);
        let scope = body.size(declared);
        let locals = std::mem::take(&mut body.declared_local).into_iter();
        body.locals = locals.filter_map(|variable| body.variable(variable)).collect();
        body.unknowns.extend(error);
        (body, scope)
    }

    fn scope(&mut self, block: Cursor<'t>) -> Declared<'t> {
        let mut scope = BlockScope { variables: Vec::new(), calls: Vec::new(), inner: Vec::new() };
        block.visit(|child| self.node(child, &mut scope));
        scope
    }

    fn node(&mut self, node: Cursor<'t>, scope: &mut Declared<'t>) -> Visit {
        match node.kind() {
            CursorKind::Block | CursorKind::For => {
                scope.inner.push(self.scope(node));
                return Visit::Skip;
            }
            CursorKind::If => {
                for part in live_parts(node) {
                    if let Visit::Enter = self.node(part, scope) {
                        part.visit(|child| self.node(child, scope));
                    }
                }
                return Visit::Skip;
            }
            CursorKind::Unevaluated | CursorKind::Function => return Visit::Skip,
            CursorKind::Variable if node.is_private() => scope.variables.push(node),
            CursorKind::Variable if node.ty().space() == Space::Local => {
                self.declared_local.push(node)
            }
            // Other parameters arrive in registers, and an array parameter is a pointer.
            CursorKind::Parameter if node.ty().is_record() => scope.variables.push(node),
            CursorKind::Reference => self.referenced.extend(node.referenced()),
            CursorKind::Call => self.call(node, scope),
            _ => {}
        }
        Visit::Enter
    }

    fn call(&mut self, call: Cursor<'t>, scope: &mut Declared<'t>) {
        let callee = call.referenced().filter(|callee| callee.kind() == CursorKind::Function);
        let Some(callee) = callee else { return };
        if !self.unit.is_built_in(callee) {
            scope.calls.push(callee);
            self.callees.insert(callee);
        } else {
            self.has_barrier |= BARRIERS.contains(&callee.name().as_str());
        }
    }

    fn size(&mut self, declared: Declared<'t>) -> BlockScope<'t, Variable> {
        BlockScope {
            variables: declared.variables.into_iter().filter_map(|v| self.variable(v)).collect(),
            calls: declared.calls,
            inner: declared.inner.into_iter().map(|inner| self.size(inner)).collect(),
        }
    }

    fn variable(&mut self, variable: Cursor<'t>) -> Option<Variable> {
        let Some(bytes) = self.unit.damage.trusted_size(variable) else {
            let reason = format!("`{}` has no size, as its type has errors", variable.name());
            self.unknowns.push(Unknown { reason, location: self.unit.locate(variable) });
            return None;
        };
        // clang drops a statement with errors, and with it perhaps the only reference.
        (self.has_errors || self.referenced.contains(&variable)).then(|| Variable {
            name: variable.name(),
            type_spelling: without_private(&variable.type_spelling()),
            bytes,
            function: self.name.clone(),
            location: self.unit.locate(variable).unwrap_or_default(),
        })
    }
}

/// The parts of an `if`, without a branch that a constant condition rules out. clang generates no
/// code for such a branch, even when it does not optimize.
fn live_parts(statement: Cursor) -> Vec<Cursor> {
    let mut parts = statement.children();
    match parts.first().and_then(|condition| condition.constant()) {
        Some(0) if parts.len() > 1 => drop(parts.remove(1)),
        Some(_) => parts.truncate(2),
        None => {}
    }
    parts
}

/// clang spells out the address space that programmers leave implicit.
fn without_private(spelling: &str) -> String {
    spelling.replace("__private ", "").replace("__private", "").trim_end().to_owned()
}
