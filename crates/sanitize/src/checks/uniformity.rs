//! Which values can differ between the work-items of a group. In doubt, they can.

use std::collections::HashSet;

use cltape_source::syntax::{Kind, NodeId, Shape, Space, Syntax};

use super::control::condition_of;

/// The built-in functions that give each work-item its own answer, by parts of their names.
const VARYING: [&str; 5] = ["local_id", "global_id", "linear_id", "sub_group", "scan"];

pub struct Uniformity<'s> {
    syntax: &'s Syntax,
    /// The variables that can differ.
    varying: HashSet<NodeId>,
}

impl<'s> Uniformity<'s> {
    /// Another unit can call the functions of a linked one with anything.
    pub fn of(syntax: &'s Syntax, is_linked: bool) -> Self {
        let open = syntax.functions.iter().filter(|function| is_linked && !function.is_kernel);
        let mut this =
            Self { syntax, varying: open.flat_map(|it| it.params.iter().copied()).collect() };
        loop {
            let known = this.varying.len();
            for body in syntax.functions.iter().filter_map(|it| it.body) {
                let jumps = |it: NodeId| matches!(syntax[it].kind, Kind::Goto(_));
                this.spread(body, syntax.descendants(body).any(jumps));
            }
            if this.varying.len() == known {
                return this;
            }
        }
    }

    pub fn varies(&self, expression: NodeId) -> bool {
        let syntax = self.syntax;
        syntax.descendants(expression).any(|node| {
            let is_fixed = |&part: &NodeId| {
                syntax.pointee(part).is_none_or(|it| {
                    it.space == Space::Constant || (it.is_const && it.space == Space::Global)
                })
            };
            match &syntax[node].kind {
                Kind::Name(variable) => {
                    self.varying.contains(variable) || syntax.type_of(node).space == Space::Local
                }
                Kind::Call { function: Some(_), .. } => true,
                Kind::Call { name, .. } if VARYING.iter().any(|part| name.contains(part)) => true,
                Kind::Call { .. }
                | Kind::Subscript
                | Kind::Member { .. }
                | Kind::Components(_)
                | Kind::Prefix(_) => !syntax[node].children.iter().all(is_fixed),
                _ => false,
            }
        })
    }

    /// `is_divided` says that not all work-items get to the node.
    fn spread(&mut self, node: NodeId, mut is_divided: bool) {
        let syntax = self.syntax;
        let children = &syntax[node].children[..];
        let is_changed = match (&syntax[node].kind, children) {
            (Kind::Variable(_), _) => self.varies(node),
            (Kind::Assignment(_), _) => is_divided || self.varies(node),
            (Kind::Prefix(operator), _) if operator == "&" => true,
            (Kind::Prefix(step) | Kind::Postfix(step), _) => {
                is_divided && (step == "++" || step == "--")
            }
            (Kind::Call { function: Some(function), .. }, _) => {
                let given = syntax.functions[*function].params.iter().zip(children);
                let varying: Vec<_> =
                    given.filter(|&(_, &it)| self.varies(it)).map(|(&param, _)| param).collect();
                self.varying.extend(varying);
                false
            }
            (Kind::For | Kind::While | Kind::Do, _) => {
                let leaves = |it: NodeId| matches!(syntax[it].kind, Kind::Break | Kind::Continue);
                is_divided |= syntax.descendants(node).any(leaves);
                false
            }
            _ => false,
        };
        is_divided |= condition_of(syntax, node).is_some_and(|it| self.varies(it));
        if is_changed {
            self.varying.extend(self.changed_by(node));
        }
        children.iter().for_each(|&child| self.spread(child, is_divided));
    }

    /// The variable that a declaration or an operator changes, or a part of which it does.
    fn changed_by(&self, mut node: NodeId) -> Option<NodeId> {
        let syntax = self.syntax;
        loop {
            match syntax[node].kind {
                Kind::Variable(_) => return Some(node),
                Kind::Name(variable) => return Some(variable),
                _ => {}
            }
            let part = *syntax[node].children.first()?;
            let is_through_pointer = matches!(syntax.type_of(part).shape, Shape::Pointer(_))
                && matches!(syntax[node].kind, Kind::Subscript | Kind::Member { .. });
            node = (!is_through_pointer).then_some(part)?;
        }
    }
}
