//! The atomic functions whose order can show in a kernel's results.
//!
//! Counting with `atomic_add` gives one total in any order. The order shows where the kernel uses
//! the value that was there before, or exchanges it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::parsed::Parsed;
use crate::clang::{Cursor, CursorKind};

/// Built-in functions with the prefix that neither change nor return a value.
const INERT: [&str; 2] = ["atomic_init", "atomic_work_item_fence"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Atomics {
    pub functions: BTreeSet<String>,
    /// Whether they add up floating-point numbers, which round differently in each order.
    pub sum_floats: bool,
}

impl Atomics {
    /// Those that one function calls itself.
    pub(super) fn of<'t>(unit: &Parsed<'t>, function: Cursor<'t>) -> Self {
        let (mut found, mut exchanges, mut has_floats) = (Self::default(), false, false);
        let mut nodes = vec![(function, false)];
        while let Some((node, is_statement)) = nodes.pop() {
            let children = node.children();
            let first_statement = match node.kind() {
                CursorKind::Block => 0,
                CursorKind::If => 1,
                CursorKind::For => children.len().saturating_sub(1),
                _ => children.len(),
            };
            nodes.extend(children.into_iter().zip(0..).map(|(it, at)| (it, at >= first_statement)));
            has_floats |= matches!(node.kind(), CursorKind::Operator | CursorKind::Update)
                && node.is_floating();
            if let Some(name) = called_atomic(unit, node) {
                let is_exchange = name.contains("xchg") || name.contains("exchange");
                let is_sum = node.is_floating() && !is_exchange;
                exchanges |= is_exchange;
                found.sum_floats |= is_sum;
                if is_exchange || is_sum || !is_statement {
                    found.functions.insert(name);
                }
            }
        }
        found.sum_floats |= exchanges && has_floats;
        found
    }
}

fn called_atomic<'t>(unit: &Parsed<'t>, node: Cursor<'t>) -> Option<String> {
    let callee = (node.kind() == CursorKind::Call).then(|| node.referenced())??;
    let name = callee.name();
    let is_atomic = name.starts_with("atomic_") || name.starts_with("atom_");
    (is_atomic && !INERT.contains(&name.as_str()) && !unit.declares(callee)).then_some(name)
}
