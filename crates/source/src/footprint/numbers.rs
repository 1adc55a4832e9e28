//! What a kernel does with the numbers that it is passed.
//!
//! It follows each through expressions, variables and calls, and not through memory.

use std::collections::HashMap;

use clang_sys as clang;
use cltape_model::Scalar;
use serde::{Deserialize, Serialize};

use super::Location;
use super::parameters::{MAX_DEPTH, ParameterSet, bit};
use super::parsed::Parsed;
use crate::clang::{Cursor, CursorKind};

/// A part that a number, or what is computed from it, plays somewhere in a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NumberRole {
    /// Any at all, such as being copied.
    Any,
    /// Its size matters: it is added, ordered or the like.
    Quantity,
    /// It multiplies or divides, or becomes a floating-point number.
    Factor,
    /// It moves a pointer.
    Offset,
    /// It is shifted, masked or mixed.
    Bits,
    /// Its bytes are taken for another type.
    Reinterpreted,
}

use NumberRole::{Any, Bits, Factor, Offset, Quantity, Reinterpreted};

const ROLES: [NumberRole; 6] = [Any, Quantity, Factor, Offset, Bits, Reinterpreted];

/// One parameter. Only a scalar or a vector has roles.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NumberUse {
    pub roles: Vec<NumberRole>,
    pub declaration: Option<Location>,
}

/// The parameters that play each of the [`ROLES`].
#[derive(Clone, Copy, Default)]
struct Players([ParameterSet; ROLES.len()]);

/// Reads each function of a unit once.
pub(super) struct NumberCache<'a, 't> {
    unit: &'a Parsed<'t>,
    summaries: HashMap<Cursor<'t>, Players>,
    depth: usize,
}

/// One function while it is read.
struct FunctionVisit<'t> {
    /// The parameters that each variable's value may come from.
    values: HashMap<Cursor<'t>, ParameterSet>,
    players: Players,
}

impl Players {
    fn add(&mut self, set: ParameterSet, roles: &[NumberRole]) {
        roles.iter().for_each(|&role| self.0[role as usize] |= set);
    }

    fn roles_of(self, index: usize) -> Vec<NumberRole> {
        ROLES.into_iter().filter(|&role| self.0[role as usize] & bit(index) != 0).collect()
    }

    /// Code that cannot be read may take any integer apart.
    fn unknown() -> Self {
        let mut players = Self::default();
        players.add(ParameterSet::MAX, &[Any, Bits]);
        players
    }
}

impl<'a, 't> NumberCache<'a, 't> {
    pub fn new(unit: &'a Parsed<'t>) -> Self {
        Self { unit, summaries: HashMap::new(), depth: 0 }
    }

    pub fn of(&mut self, kernel: Cursor<'t>) -> Vec<NumberUse> {
        let players = self.summary(kernel);
        let describe = |(index, parameter)| NumberUse {
            roles: players.roles_of(index),
            declaration: self.unit.locate(parameter),
        };
        kernel.parameters().enumerate().map(describe).collect()
    }

    fn summary(&mut self, function: Cursor<'t>) -> Players {
        if let Some(&summary) = self.summaries.get(&function) {
            return summary;
        }
        // This is what a recursive call finds.
        self.summaries.insert(function, Players::unknown());
        let Some(body) = self.unit.sound_body(function) else { return Players::unknown() };
        let numbers = function.parameters().enumerate().filter(|(_, it)| number(*it).is_some());
        let values = numbers.map(|(index, parameter)| (parameter, bit(index))).collect();
        let mut frame = FunctionVisit { values, players: Players::default() };
        if !frame.values.is_empty() {
            self.sources(body, &mut frame);
        }
        self.summaries.insert(function, frame.players);
        frame.players
    }

    /// The parameters that a node's value may come from.
    fn sources(&mut self, node: Cursor<'t>, frame: &mut FunctionVisit<'t>) -> ParameterSet {
        match node.kind() {
            CursorKind::Unevaluated => return 0,
            CursorKind::Reference => {
                let set = node.referenced().and_then(|named| frame.values.get(&named).copied());
                frame.players.add(set.unwrap_or(0), &[Any]);
                return set.unwrap_or(0);
            }
            _ if self.depth == MAX_DEPTH => {
                frame.players.add(ParameterSet::MAX, &[Any, Bits]);
                return 0;
            }
            _ => {}
        }
        self.depth += 1;
        let children = node.children();
        let sets: Vec<_> = children.iter().map(|&child| self.sources(child, frame)).collect();
        let result = if union(&sets) == 0 { 0 } else { self.apply(node, &children, &sets, frame) };
        let variable = match node.kind() {
            CursorKind::Variable => Some(node),
            _ => node.changed_variable(&children),
        };
        if let Some(variable) = variable.filter(|_| result != 0) {
            *frame.values.entry(variable).or_default() |= result;
        }
        self.depth -= 1;
        result
    }

    /// Notes what a node does with its children's values, and returns what it passes on.
    fn apply(
        &mut self,
        node: Cursor<'t>,
        children: &[Cursor<'t>],
        sets: &[ParameterSet],
        frame: &mut FunctionVisit<'t>,
    ) -> ParameterSet {
        let all = union(sets);
        let (roles, result): (&[_], _) = match node.raw_kind() {
            clang::CXCursor_CallExpr => return self.call(node, &sets[1..], frame),
            clang::CXCursor_ArraySubscriptExpr => (&[Quantity, Offset], 0),
            clang::CXCursor_ConditionalOperator => (&[], union(&sets[1..])),
            clang::CXCursor_BinaryOperator | clang::CXCursor_CompoundAssignOperator => {
                match self.unit.operator(children) {
                    _ if node.is_pointer() => (&[Quantity, Offset], 0),
                    Some("=") => (&[], union(&sets[1..])),
                    Some("==" | "!=" | "&&" | "||") => (&[], 0),
                    Some("<" | "<=" | ">" | ">=") => (&[Quantity], 0),
                    Some("+" | "-" | "+=" | "-=") => (&[Quantity], all),
                    Some("*" | "/" | "*=" | "/=") => (&[Quantity, Factor], all),
                    // This is how a hash is brought into range.
                    Some("%" | "%=") => {
                        frame.players.add(sets[0], &[Bits]);
                        (&[Quantity], 0)
                    }
                    _ if is_floating(node) => (&[], all),
                    _ => (&[Bits], all),
                }
            }
            // Its address is taken, or it is one.
            _ if node.is_pointer() => (&[Reinterpreted], 0),
            clang::CXCursor_UnexposedExpr | clang::CXCursor_CStyleCastExpr => {
                (children.last().map_or(&[][..], |&from| conversion(from, node)), all)
            }
            _ if node.is_expression() || node.kind() == CursorKind::Variable => (&[], all),
            _ => (&[], 0),
        };
        frame.players.add(all, roles);
        result
    }

    fn call(
        &mut self,
        call: Cursor<'t>,
        arguments: &[ParameterSet],
        frame: &mut FunctionVisit<'t>,
    ) -> ParameterSet {
        let (all, callee) = (union(arguments), call.referenced());
        if let Some(built_in) = callee.filter(|&callee| self.unit.is_built_in(callee)) {
            let name = built_in.name();
            let (roles, result): (&[_], _) = match &*name {
                "bitselect" | "clz" | "ctz" | "mad_hi" | "mul_hi" | "popcount" | "rotate"
                | "upsample" => (&[Bits], all),
                "mad24" | "mul24" => (&[Quantity, Factor], all),
                "clamp" | "max" | "min" => (&[Quantity], 0),
                _ if name.starts_with("convert_") && is_floating(call) => {
                    (&[Quantity, Factor], all)
                }
                _ if name.starts_with("vload") => (&[Quantity, Offset], 0),
                _ => (&[], all),
            };
            frame.players.add(all, roles);
            return result;
        }
        let definition = callee.and_then(Cursor::definition);
        let theirs = definition.map_or_else(Players::unknown, |it| self.summary(it));
        for (index, &set) in arguments.iter().enumerate() {
            frame.players.add(set, &theirs.roles_of(index));
        }
        all
    }
}

fn conversion<'t>(from: Cursor<'t>, to: Cursor<'t>) -> &'static [NumberRole] {
    if number(from) == number(to) {
        &[]
    // The `as_` functions are macros for this.
    } else if to.token().as_deref() == Some("__builtin_astype") {
        &[Reinterpreted]
    } else if is_floating(to) && !is_floating(from) {
        &[Quantity, Factor]
    } else {
        &[]
    }
}

fn number(node: Cursor) -> Option<(Scalar, u64)> {
    node.ty().number()
}

fn is_floating(node: Cursor) -> bool {
    matches!(number(node), Some((Scalar::Float(_), _)))
}

fn union(sets: &[ParameterSet]) -> ParameterSet {
    sets.iter().fold(0, |all, set| all | set)
}
