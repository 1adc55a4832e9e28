//! The conditions under which code runs, as far as a launch's arguments decide them.

use std::cmp::Ordering;

use clang_sys as clang;
use serde::{Deserialize, Serialize};

use super::parsed::Parsed;
use crate::clang::Cursor;

/// It bounds the stack in a long chain of `&&`.
const MAX_NESTING: usize = 16;

/// A comparison of a parameter with a constant, such as `beta != 0` or `flags & 4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub parameter: usize,
    /// The bits that count, where not all do.
    mask: Option<i64>,
    /// The bits of an `f64`.
    constant: u64,
    /// Whether it holds for a value below, at and above the constant.
    admits: [bool; 3],
}

/// What it takes to reach a place in a function.
pub(super) struct Guard {
    /// Whether nothing does.
    pub is_certain: bool,
    pub switches: Vec<Switch>,
}

struct GuardReader<'a, 't> {
    unit: &'a Parsed<'t>,
    parameters: &'a [Cursor<'t>],
    guard: Guard,
}

impl Switch {
    /// Whether it can hold where the parameter has this value.
    pub fn admits(&self, value: f64) -> bool {
        const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        if value.abs() >= EXACT {
            return true;
        }
        let value = self.mask.map_or(value, |mask| (value as i64 & mask) as f64);
        let [below, at, above] = self.admits;
        match value.partial_cmp(&f64::from_bits(self.constant)) {
            Some(Ordering::Less) => below,
            Some(Ordering::Equal) => at,
            Some(Ordering::Greater) => above,
            None => true,
        }
    }
}

impl Guard {
    /// `path` has the nodes from a function's body down, each with the index of the child that
    /// leads on. `None` where constants rule the place out.
    pub fn along<'t>(
        path: &[(Cursor<'t>, usize)],
        unit: &Parsed<'t>,
        parameters: &[Cursor<'t>],
    ) -> Option<Self> {
        let guard = Self { is_certain: true, switches: Vec::new() };
        let mut reader = GuardReader { unit, parameters, guard };
        path.iter().try_for_each(|&(node, index)| reader.step(node, index))?;
        Some(reader.guard)
    }

    /// Adds the switches of a function that is called with these arguments. `None` where a
    /// constant among them fails one.
    pub fn require_of<'t>(
        &mut self,
        arguments: &[Cursor<'t>],
        switches: &[Switch],
        parameters: &[Cursor<'t>],
    ) -> Option<()> {
        for switch in switches {
            let Some(argument) = arguments.get(switch.parameter) else { continue };
            if let Some(parameter) = argument.index_among(parameters) {
                self.switches.push(Switch { parameter, ..*switch });
            } else if argument.constant_number().is_some_and(|value| !switch.admits(value)) {
                return None;
            }
        }
        Some(())
    }
}

impl<'t> GuardReader<'_, 't> {
    fn step(&mut self, node: Cursor<'t>, index: usize) -> Option<()> {
        match node.raw_kind() {
            clang::CXCursor_IfStmt | clang::CXCursor_ConditionalOperator if index > 0 => {
                self.require(*node.children().first()?, index == 1, 0)?;
            }
            clang::CXCursor_ForStmt
            | clang::CXCursor_WhileStmt
            | clang::CXCursor_DoStmt
            | clang::CXCursor_CXXForRangeStmt
            | clang::CXCursor_BlockExpr
            | clang::CXCursor_LambdaExpr
            | clang::CXCursor_GenericSelectionExpr
            | clang::CXCursor_SwitchStmt => self.guard.is_certain = false,
            clang::CXCursor_BinaryOperator if index == 1 && !node.is_floating() => {
                let operands = node.children();
                match self.unit.operator(&operands) {
                    Some(operator @ ("&&" | "||")) => {
                        self.require(operands[0], operator == "&&", 0)?;
                    }
                    Some(_) => {}
                    None => self.guard.is_certain = false,
                }
            }
            clang::CXCursor_CompoundStmt => {
                for condition in node.children().into_iter().take(index).filter_map(leaves_if) {
                    self.require(condition, false, 0)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    /// Adds that a condition has this outcome. `None` where it never has.
    fn require(&mut self, condition: Cursor<'t>, outcome: bool, nesting: usize) -> Option<()> {
        if let Some(value) = condition.constant_number() {
            return ((value != 0.0) == outcome).then_some(());
        }
        self.guard.is_certain = false;
        let condition = condition.bare();
        let operands = condition.children();
        let operator = match condition.raw_kind() {
            _ if nesting == MAX_NESTING => None,
            clang::CXCursor_UnaryOperator if condition.token().as_deref() == Some("!") => Some("!"),
            clang::CXCursor_BinaryOperator => self.unit.operator(&operands),
            _ => None,
        };
        let switch = match (operator, outcome) {
            (Some("!"), _) => return self.require(*operands.first()?, !outcome, nesting + 1),
            (Some("&&"), true) | (Some("||"), false) => {
                return operands.iter().try_for_each(|&it| self.require(it, outcome, nesting + 1));
            }
            _ => match (operator.and_then(admitted_by), &operands[..]) {
                (Some([below, at, above]), &[left, right]) => {
                    (self.comparison(left, right.constant_number(), [below, at, above])).or_else(
                        || self.comparison(right, left.constant_number(), [above, at, below]),
                    )
                }
                _ => self.comparison(condition, Some(0.0), [true, false, true]),
            },
        };
        let turned = |it: Switch| Switch { admits: it.admits.map(|is| is == outcome), ..it };
        self.guard.switches.extend(switch.map(turned));
        Some(())
    }

    fn comparison(
        &self,
        subject: Cursor<'t>,
        constant: Option<f64>,
        admits: [bool; 3],
    ) -> Option<Switch> {
        let (constant, subject) = (constant?.to_bits(), subject.bare());
        let operands = subject.children();
        let (subject, mask) = match subject.raw_kind() {
            clang::CXCursor_BinaryOperator if self.unit.operator(&operands) == Some("&") => {
                (operands[0], Some(operands[1].constant()?))
            }
            _ => (subject, None),
        };
        subject.ty().number()?;
        Some(Switch { parameter: subject.index_among(self.parameters)?, mask, constant, admits })
    }
}

fn admitted_by(operator: &str) -> Option<[bool; 3]> {
    match operator {
        "!=" => Some([true, false, true]),
        "==" | "<" | "<=" | ">" | ">=" => Some(['<', '=', '>'].map(|it| operator.contains(it))),
        _ => None,
    }
}

/// The condition of an `if` whose first branch ends by leaving the block.
fn leaves_if(statement: Cursor) -> Option<Cursor> {
    if statement.raw_kind() != clang::CXCursor_IfStmt {
        return None;
    }
    let [condition, mut last, ..] = statement.children()[..] else { return None };
    if last.raw_kind() == clang::CXCursor_CompoundStmt {
        last = *last.children().last()?;
    }
    let leaves = matches!(
        last.raw_kind(),
        clang::CXCursor_ReturnStmt | clang::CXCursor_BreakStmt | clang::CXCursor_ContinueStmt
    );
    leaves.then_some(condition)
}
