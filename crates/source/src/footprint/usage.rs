//! Whether a kernel reads and writes through each of its parameters.
//!
//! It follows a pointer through expressions, variables and calls. Where one gets away, into a
//! struct or an integer for instance, it says so and does not guess.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use clang_sys::CXCursor_ConditionalOperator;
use serde::{Deserialize, Serialize};

use super::parameters::{MAX_DEPTH, ParameterSet, bit};
use super::parsed::Parsed;
use super::touches::{Direction, Touch, TouchLog};
use crate::clang::{Cursor, CursorKind};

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

/// What an expression has to do with the parameters.
#[derive(Clone, Copy, PartialEq, Eq)]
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
    summaries: HashMap<Cursor<'t>, (FunctionUsage, Rc<[Touch]>)>,
    depth: usize,
}

/// One function while it is read.
struct FunctionVisit<'a, 't> {
    pointers: HashMap<Cursor<'t>, ParameterSet>,
    /// The parameters, and the variables whose values may come from them.
    inputs: HashSet<Cursor<'t>>,
    summary: FunctionUsage,
    touches: TouchLog<'a, 't>,
}

impl<'a, 't> UsageCache<'a, 't> {
    pub fn new(unit: &'a Parsed<'t>) -> Self {
        Self { unit, summaries: HashMap::new(), depth: 0 }
    }

    pub fn of(&mut self, kernel: Cursor<'t>) -> (Vec<Usage>, Vec<Touch>) {
        let (FunctionUsage { read, written, lost, steered }, touches) = self.summary(kernel);
        let usage = |(index, parameter): (usize, Cursor)| {
            if !parameter.is_pointer() {
                return by_access_qualifier(&parameter.type_spelling());
            }
            let [reads, writes, is_lost] = [read, written, lost].map(|set| set & bit(index) != 0);
            let is_open = is_lost || bit(index) == 0;
            let is_steered = is_open || steered & bit(index) != 0;
            Usage { reads, writes, is_open, is_steered, is_const: parameter.points_to_const() }
        };
        (kernel.parameters().enumerate().map(usage).collect(), touches.to_vec())
    }

    fn summary(&mut self, function: Cursor<'t>) -> (FunctionUsage, Rc<[Touch]>) {
        if let Some(summary) = self.summaries.get(&function) {
            return summary.clone();
        }
        // This is what a recursive call finds.
        let unknown = (FunctionUsage::UNKNOWN, Rc::default());
        self.summaries.insert(function, unknown.clone());
        let Some(body) = self.unit.sound_body(function) else { return unknown };
        let pointers = function.parameters().enumerate().filter(|(_, p)| p.is_pointer());
        let mut frame = FunctionVisit {
            pointers: pointers.map(|(index, parameter)| (parameter, bit(index))).collect(),
            inputs: function.parameters().collect(),
            summary: FunctionUsage::default(),
            touches: TouchLog::new(self.unit, function),
        };
        self.value(body, &mut frame);
        let summary = (frame.summary, Rc::from(frame.touches.finish()));
        self.summaries.insert(function, summary.clone());
        summary
    }

    fn value(&mut self, node: Cursor<'t>, frame: &mut FunctionVisit<'a, 't>) -> Relation {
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
            frame.touches.enter(node, index);
            let value = self.value(child, frame);
            if index == 1 && node.kind() == CursorKind::Operator {
                frame.reassign(node.changed_variable(&children), value);
            }
            if let Relation::Pointer(set) = value
                && frame.is_steered(node, &children, index)
            {
                frame.summary.steered |= set;
            }
            let value = match value {
                Relation::Unrelated if node.kind() == CursorKind::Call && child.ty().is_image() => {
                    let set = frame.touches.parameter_in(child).map_or(0, bit);
                    self.pass(node, &children, index, set, frame);
                    Relation::Unrelated
                }
                Relation::Unrelated => Relation::Unrelated,
                Relation::Place(set) => frame.use_place(node, child, set),
                Relation::Pointer(set) if node.kind() == CursorKind::Call => {
                    self.pass(node, &children, index, set, frame);
                    Relation::Unrelated
                }
                Relation::Pointer(set) => frame.use_pointer(node, &children[..=index], set),
            };
            frame.touches.leave();
            result = match (result, value) {
                (Relation::Pointer(one), Relation::Pointer(other)) => {
                    Relation::Pointer(one | other)
                }
                (value, Relation::Unrelated) | (_, value) => value,
            };
        }
        frame.touches.passed(node, &children);
        self.depth -= 1;
        result
    }

    /// Follows a pointer or an image into a call, as its child at `at`. The first is the function.
    fn pass(
        &mut self,
        call: Cursor<'t>,
        children: &[Cursor<'t>],
        at: usize,
        set: ParameterSet,
        frame: &mut FunctionVisit<'a, 't>,
    ) {
        let (index, argument) = (at.saturating_sub(1), children[at]);
        let FunctionVisit { summary, touches, .. } = frame;
        let followed = set & !summary.lost;
        let callee = call.referenced().filter(|callee| callee.kind() == CursorKind::Function);
        if let Some(definition) = callee.and_then(Cursor::definition).filter(|_| bit(index) != 0) {
            let (theirs, their_touches) = self.summary(definition);
            let own = |theirs: ParameterSet| if theirs & bit(index) != 0 { set } else { 0 };
            summary.read |= own(theirs.read);
            summary.written |= own(theirs.written);
            summary.lost |= own(theirs.lost);
            summary.steered |= own(theirs.steered);
            for touch in their_touches.iter().filter(|touch| touch.parameter == index) {
                touches.add_called(followed, touch, &children[1..]);
            }
            return;
        }
        let built_in = callee.filter(|&callee| self.unit.is_built_in(callee));
        built_in.inspect(|callee| touches.add_built_in(followed, &callee.name(), argument));
        match built_in {
            _ if argument.points_to_const() => summary.read |= set,
            // The built-in functions take a pointer to const wherever they only read.
            Some(_) => summary.written |= set,
            None => summary.lost |= set,
        }
    }
}

impl<'t> FunctionVisit<'_, 't> {
    fn depends_on_input(&self, node: Cursor<'t>) -> bool {
        let input = |node: Cursor<'t>| {
            let name = Some(node).filter(|node| node.kind() == CursorKind::Reference)?;
            self.inputs.get(&name.referenced()?)
        };
        input(node).is_some() || node.find_map(input).is_some()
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
                if node.ty().size() == place.ty().size()
                    && node.ty().number() == place.ty().number()
                    && node.extent() == place.extent() =>
            {
                self.summary.read |= set;
                self.touch(set, &[Direction::Load], place);
            }
            // The operand of any operator that only reads has been loaded before.
            CursorKind::Operator => {
                self.summary.written |= set;
                let directions: &[_] = match node.children().len() {
                    // It may be the address of a pointer.
                    1 if place.is_pointer() => &[],
                    1 => &[Direction::Load, Direction::Store],
                    _ => &[Direction::Store],
                };
                self.touch(set, directions, place);
            }
            CursorKind::Update => {
                self.summary.read |= set;
                self.summary.written |= set;
                self.touch(set, &[Direction::Load, Direction::Store], place);
            }
            CursorKind::Implicit | CursorKind::Part => return Relation::Place(set),
            _ => self.summary.lost |= set,
        }
        Relation::Unrelated
    }

    /// Once a pointer has got away, a variable that held it may hold another.
    fn touch(&mut self, set: ParameterSet, directions: &[Direction], place: Cursor<'t>) {
        for &direction in directions {
            self.touches.add(set & !self.summary.lost, direction, place);
        }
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
                let variable = target.referenced().filter(|_| is_named);
                if variable.is_some_and(|variable| !self.pointers.contains_key(&variable)) {
                    self.touches.chosen |= set;
                }
                self.assign(variable, set);
                return Relation::Pointer(set);
            }
            // The address of a variable that holds it.
            _ if node.points_to_pointer() && node.kind() == CursorKind::Operator => {
                self.summary.lost |= set;
            }
            _ if node.is_pointer() => {
                if node.raw_kind() == CXCursor_ConditionalOperator {
                    self.touches.chosen |= set;
                }
                return Relation::Pointer(set);
            }
            // It is compared, tested or dropped.
            (CursorKind::Operator | CursorKind::Block | CursorKind::If | CursorKind::For, _) => {}
            _ => self.summary.lost |= set,
        }
        Relation::Unrelated
    }

    /// A variable that is given a pointer into other memory no longer leads to its first.
    fn reassign(&mut self, variable: Option<Cursor<'t>>, value: Relation) {
        let held = variable.and_then(|variable| self.pointers.get(&variable).copied());
        self.summary.lost |= held.filter(|&set| value != Relation::Pointer(set)).unwrap_or(0);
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
