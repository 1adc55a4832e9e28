//! Whether a kernel reads and writes through each of its parameters.
//!
//! It follows a pointer through expressions, variables and calls. Where one gets away, into a
//! struct or an integer for instance, it says so and does not guess.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::parsed::Parsed;
use crate::clang::{Cursor, CursorKind, Visit};

/// It bounds the stack, over nested expressions and calls together.
const MAX_DEPTH: usize = 200;

/// What some path of a kernel does with the memory behind a parameter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub reads: bool,
    pub writes: bool,
    /// Whether it may do more than that.
    pub is_open: bool,
    /// Whether another argument may decide where, as an offset does.
    pub is_steered: bool,
    /// Whether the declaration promises not to write.
    pub is_const: bool,
}

/// A set of one function's parameters, with a bit for each.
type ParameterSet = u128;

/// What an expression has to do with the parameters.
#[derive(Clone, Copy)]
enum Relation {
    Unrelated,
    /// It points into their memory.
    Pointer(ParameterSet),
    /// It is a part of their memory, which has not been loaded yet.
    Place(ParameterSet),
}

#[derive(Clone, Copy, Default)]
struct FunctionUsage {
    read: ParameterSet,
    written: ParameterSet,
    lost: ParameterSet,
    steered: ParameterSet,
}

impl FunctionUsage {
    const UNKNOWN: Self = Self { read: 0, written: 0, lost: ParameterSet::MAX, steered: 0 };
}

/// Reads each function of a unit once.
pub(super) struct UsageCache<'a, 't> {
    unit: &'a Parsed<'t>,
    summaries: HashMap<Cursor<'t>, FunctionUsage>,
    depth: usize,
}

/// One function while it is read.
struct FunctionVisit<'t> {
    pointers: HashMap<Cursor<'t>, ParameterSet>,
    /// The parameters, and the variables whose values may come from them.
    inputs: HashSet<Cursor<'t>>,
    summary: FunctionUsage,
}

impl<'a, 't> UsageCache<'a, 't> {
    pub fn new(unit: &'a Parsed<'t>) -> Self {
        Self { unit, summaries: HashMap::new(), depth: 0 }
    }

    pub fn of(&mut self, kernel: Cursor<'t>) -> Vec<Usage> {
        let FunctionUsage { read, written, lost, steered } = self.summary(kernel);
        let usage = |(index, parameter): (usize, Cursor)| {
            if !parameter.is_pointer() {
                return by_access_qualifier(&parameter.type_spelling());
            }
            let [reads, writes, is_lost] = [read, written, lost].map(|set| set & bit(index) != 0);
            let is_open = is_lost || bit(index) == 0;
            let is_steered = is_open || steered & bit(index) != 0;
            Usage { reads, writes, is_open, is_steered, is_const: parameter.points_to_const() }
        };
        kernel.parameters().enumerate().map(usage).collect()
    }

    fn summary(&mut self, function: Cursor<'t>) -> FunctionUsage {
        if let Some(&summary) = self.summaries.get(&function) {
            return summary;
        }
        // This is what a recursive call finds. clang drops the statements that have errors.
        self.summaries.insert(function, FunctionUsage::UNKNOWN);
        let is_sound = |body: &Cursor<'t>| self.unit.damage.errors_within(*body).is_empty();
        let Some(body) = function.body().filter(is_sound) else {
            return FunctionUsage::UNKNOWN;
        };
        let pointers = function.parameters().enumerate().filter(|(_, p)| p.is_pointer());
        let pointers = pointers.map(|(index, parameter)| (parameter, bit(index))).collect();
        let inputs = function.parameters().collect();
        let mut frame = FunctionVisit { pointers, inputs, summary: FunctionUsage::default() };
        self.value(body, &mut frame);
        self.summaries.insert(function, frame.summary);
        frame.summary
    }

    fn value(&mut self, node: Cursor<'t>, frame: &mut FunctionVisit<'t>) -> Relation {
        match node.kind() {
            CursorKind::Unevaluated => return Relation::Unrelated,
            CursorKind::Reference => {
                let pointer = node.referenced().and_then(|named| frame.pointers.get(&named));
                return pointer.map_or(Relation::Unrelated, |&set| Relation::Pointer(set));
            }
            _ if self.depth == MAX_DEPTH => {
                frame.summary.lost = ParameterSet::MAX;
                return Relation::Unrelated;
            }
            _ => {}
        }
        self.depth += 1;
        let (children, mut result) = (node.children(), Relation::Unrelated);
        frame.spread_inputs(node, &children);
        for (index, &child) in children.iter().enumerate() {
            let value = self.value(child, frame);
            if let Relation::Pointer(set) = value
                && frame.is_steered(node, &children, index)
            {
                frame.summary.steered |= set;
            }
            let value = match value {
                Relation::Unrelated => Relation::Unrelated,
                Relation::Place(set) => frame.use_place(node, child, set),
                // A call's first child is the function.
                Relation::Pointer(set) if node.kind() == CursorKind::Call => {
                    self.pass(node, (index.saturating_sub(1), child), set, &mut frame.summary);
                    Relation::Unrelated
                }
                Relation::Pointer(set) => frame.use_pointer(node, &children[..=index], set),
            };
            result = match (result, value) {
                (Relation::Pointer(one), Relation::Pointer(other)) => {
                    Relation::Pointer(one | other)
                }
                (value, Relation::Unrelated) | (_, value) => value,
            };
        }
        self.depth -= 1;
        result
    }

    fn pass(
        &mut self,
        call: Cursor<'t>,
        (index, argument): (usize, Cursor<'t>),
        set: ParameterSet,
        summary: &mut FunctionUsage,
    ) {
        let callee = call.referenced().filter(|callee| callee.kind() == CursorKind::Function);
        match callee.map(|callee| (callee, callee.definition())) {
            Some((_, Some(definition))) if bit(index) != 0 => {
                let theirs = self.summary(definition);
                let own = |theirs: ParameterSet| if theirs & bit(index) != 0 { set } else { 0 };
                summary.read |= own(theirs.read);
                summary.written |= own(theirs.written);
                summary.lost |= own(theirs.lost);
                summary.steered |= own(theirs.steered);
            }
            _ if argument.points_to_const() => summary.read |= set,
            // The built-in functions take a pointer to const wherever they only read.
            Some((callee, None)) if !self.unit.declares(callee) => summary.written |= set,
            _ => summary.lost |= set,
        }
    }
}

impl<'t> FunctionVisit<'t> {
    fn depends_on_input(&self, node: Cursor<'t>) -> bool {
        let is_input = |node: Cursor<'t>| {
            node.kind() == CursorKind::Reference
                && node.referenced().is_some_and(|named| self.inputs.contains(&named))
        };
        let mut depends = is_input(node);
        node.visit(|inner| {
            depends = depends || is_input(inner);
            if depends { Visit::Skip } else { Visit::Enter }
        });
        depends
    }

    fn spread_inputs(&mut self, node: Cursor<'t>, children: &[Cursor<'t>]) {
        let variable = match (node.kind(), children) {
            (CursorKind::Variable, _) => {
                node.initializer().is_none_or(|value| self.depends_on_input(value)).then_some(node)
            }
            (CursorKind::Operator | CursorKind::Update, &[target, value])
                if target.kind() == CursorKind::Reference && self.depends_on_input(value) =>
            {
                target.referenced()
            }
            _ => None,
        };
        self.inputs.extend(variable);
    }

    /// Whether an input is among the operands beside a pointer, which is the child at `index`.
    fn is_steered(&self, node: Cursor<'t>, children: &[Cursor<'t>], index: usize) -> bool {
        let is_statement =
            matches!(node.kind(), CursorKind::Block | CursorKind::If | CursorKind::For);
        let mut others = children[..index].iter().chain(&children[index + 1..]);
        !is_statement && others.any(|&other| self.depends_on_input(other))
    }

    fn use_place(&mut self, node: Cursor<'t>, place: Cursor<'t>, set: ParameterSet) -> Relation {
        match node.kind() {
            CursorKind::Implicit | CursorKind::Operator
                if node.is_pointer() && !place.is_pointer() =>
            {
                return Relation::Pointer(set);
            }
            // libclang has no name for a vector's components either, but they are spelt out.
            CursorKind::Implicit
                if (node.ty().size(), node.extent()) == (place.ty().size(), place.extent()) =>
            {
                self.summary.read |= set;
            }
            // The operand of any operator that only reads has been loaded before.
            CursorKind::Operator => self.summary.written |= set,
            CursorKind::Update => {
                self.summary.read |= set;
                self.summary.written |= set;
            }
            CursorKind::Implicit | CursorKind::Part => return Relation::Place(set),
            _ => self.summary.lost |= set,
        }
        Relation::Unrelated
    }

    /// `children` ends with the pointer.
    fn use_pointer(
        &mut self,
        node: Cursor<'t>,
        children: &[Cursor<'t>],
        set: ParameterSet,
    ) -> Relation {
        let [before @ .., pointer] = children else { return Relation::Unrelated };
        match (node.kind(), before) {
            (CursorKind::Variable, _) => self.assign(Some(node), set),
            (CursorKind::Operator | CursorKind::Part, _) if !node.is_private() => {
                return Relation::Place(set);
            }
            // A vector's component, as in `p->x`.
            (CursorKind::Implicit, _) if node.extent() != pointer.extent() => {
                return Relation::Place(set);
            }
            // Only an assignment makes a pointer from two.
            (CursorKind::Operator, [target]) if node.is_pointer() && target.is_pointer() => {
                let is_named = target.kind() == CursorKind::Reference;
                self.assign(target.referenced().filter(|_| is_named), set);
                return Relation::Pointer(set);
            }
            // The address of a variable that holds it.
            _ if node.points_to_pointer() && node.kind() == CursorKind::Operator => {
                self.summary.lost |= set;
            }
            _ if node.is_pointer() => return Relation::Pointer(set),
            // It is compared, tested or dropped.
            (CursorKind::Operator | CursorKind::Block | CursorKind::If | CursorKind::For, _) => {}
            _ => self.summary.lost |= set,
        }
        Relation::Unrelated
    }

    fn assign(&mut self, variable: Option<Cursor<'t>>, set: ParameterSet) {
        match variable.filter(|variable| variable.is_pointer()) {
            // In a loop, a second value would also reach the statements that have been read.
            Some(variable) => {
                self.summary.lost |= set & !*self.pointers.entry(variable).or_insert(set)
            }
            None => self.summary.lost |= set,
        }
    }
}

/// An image says what it is for.
fn by_access_qualifier(spelling: &str) -> Usage {
    let [reads, writes] = ["__read_only", "__write_only"].map(|word| spelling.contains(word));
    Usage { reads, writes, is_open: reads == writes, is_steered: true, is_const: reads }
}

/// None for a parameter that the set has no room for.
fn bit(index: usize) -> ParameterSet {
    if index < ParameterSet::BITS as usize { 1 << index } else { 0 }
}
