//! Follows each pointer from the object that it was made from.

use std::collections::HashSet;

use cltape_source::syntax::{Kind, NodeId, Shape, Space, Syntax};

use super::Rewriter;
use crate::catalog::Object;

pub const UNKNOWN: &str = "CLTAPE_UNKNOWN";

/// The variable that holds the origin of a pointer variable, or of an expression that chooses one.
pub fn companion(node: NodeId) -> String {
    format!("cltape_origin{}", node.number())
}

/// The variables of a function whose address is taken.
pub fn exposed(syntax: &Syntax, body: NodeId) -> HashSet<NodeId> {
    let taken = syntax.descendants(body).filter_map(|node| {
        match (&syntax[node].kind, &syntax[node].children[..]) {
            (Kind::Prefix(operator), &[place]) if operator == "&" => variable_of(syntax, place),
            _ => None,
        }
    });
    taken.collect()
}

pub fn variable_of(syntax: &Syntax, node: NodeId) -> Option<NodeId> {
    match syntax[syntax.without_parentheses(node)].kind {
        Kind::Name(variable) => Some(variable),
        _ => None,
    }
}

impl Rewriter<'_> {
    /// An expression for the object that a pointer points into. It holds once the pointer has been
    /// evaluated.
    pub fn origin(&mut self, pointer: NodeId) -> String {
        self.known_origin(pointer).unwrap_or_else(|| self.unknown())
    }

    /// The same for the object that an lvalue is a part of.
    pub fn owner(&mut self, place: NodeId) -> String {
        self.known_owner(place).unwrap_or_else(|| self.unknown())
    }

    fn unknown(&mut self) -> String {
        self.frame.traits.searches = true;
        UNKNOWN.to_owned()
    }

    fn known_origin(&mut self, pointer: NodeId) -> Option<String> {
        let syntax = self.syntax;
        let children = &syntax[pointer].children;
        match (&syntax.type_of(pointer).shape, &syntax[pointer].kind) {
            (Shape::Array(_), _) => self.known_owner(pointer),
            (Shape::Pointer(_), Kind::Name(variable)) => {
                self.has_companion(*variable).then(|| companion(*variable))
            }
            (Shape::Pointer(_), kind) => match kind {
                Kind::Prefix(operator) if operator == "&" => self.known_owner(children[0]),
                Kind::Prefix(operator) if operator == "*" => None,
                Kind::Conditional => Some(companion(pointer)),
                Kind::Call { .. } if self.callee(pointer).is_some() => Some(companion(pointer)),
                Kind::Call { name, .. } if name.trim_start_matches('_').starts_with("to_") => {
                    self.known_origin(*children.first()?)
                }
                Kind::Binary(_) => {
                    self.known_origin(*children.iter().rfind(|&&it| syntax.pointee(it).is_some())?)
                }
                Kind::Parentheses
                | Kind::Cast
                | Kind::Assignment(_)
                | Kind::Prefix(_)
                | Kind::Postfix(_) => self.known_origin(children[0]),
                _ => None,
            },
            _ => None,
        }
    }

    fn known_owner(&mut self, place: NodeId) -> Option<String> {
        let syntax = self.syntax;
        let children = &syntax[place].children;
        match syntax[place].kind {
            Kind::Name(variable) => self.variable_object(variable),
            Kind::Parentheses => self.known_owner(children[0]),
            Kind::Subscript | Kind::Prefix(_) | Kind::Member { .. } | Kind::Components(_) => {
                match children.iter().find(|&&it| syntax.pointee(it).is_some()) {
                    Some(&pointer) => self.known_origin(pointer),
                    None => self.known_owner(children[0]),
                }
            }
            _ => None,
        }
    }

    fn has_companion(&self, variable: NodeId) -> bool {
        self.is_pointer(variable)
            && self.syntax.type_of(variable).space == Space::Private
            && !self.frame.exposed.contains(&variable)
    }

    /// `None` for an array whose size only another unit knows.
    fn variable_object(&mut self, variable: NodeId) -> Option<String> {
        let ty = Some(self.syntax.type_of(variable)).filter(|ty| ty.size > 0)?;
        let id = match self.objects.get(&variable) {
            Some(&id) => id,
            None => self.add_object(variable, None),
        };
        self.objects.insert(variable, id);
        let offset = self.frame.local_offsets.get(&variable).filter(|_| ty.space == Space::Local);
        let cells =
            offset.map_or("0".into(), |offset| format!("cltape_local_cells(cltape, {offset})"));
        let (name, marks) = (self.syntax.name_of(variable), self.marks_of(variable));
        Some(format!("CLTAPE_VARIABLE({id}, {}, {name}, {cells}, {marks})", ty.space))
    }

    /// For a kernel's parameter, the object is what it points to.
    pub fn add_object(&mut self, variable: NodeId, parameter: Option<usize>) -> u32 {
        let syntax = self.syntax;
        let pointee = syntax.pointee(variable).filter(|_| parameter.is_some());
        let (mut element, mut lengths) = (pointee.unwrap_or(syntax.type_of(variable)), Vec::new());
        let space = element.space;
        while let Shape::Array(part) = element.shape {
            lengths.push(element.size / syntax[part].size.max(1));
            element = &syntax[part];
        }
        self.catalog.add_object(Object {
            name: syntax.name_of(variable).to_owned(),
            space,
            parameter,
            element: (element.name.clone(), element.size),
            is_single: pointee.is_none() && lengths.is_empty(),
            inner_lengths: lengths.into_iter().skip(usize::from(pointee.is_none())).collect(),
        })
    }

    /// What follows the declaration of a variable.
    pub(super) fn register_local(&mut self, variable: NodeId) -> String {
        let ty = self.syntax.type_of(variable);
        if ty.space != Space::Local {
            return String::new();
        }
        self.frame.local_offsets.insert(variable, self.frame.local_bytes);
        self.frame.local_bytes += ty.size.next_multiple_of(super::kernel::LARGEST_GRANULE);
        self.variable_object(variable)
            .map(|it| format!(" cltape_register(cltape, {it});"))
            .unwrap_or_default()
    }

    pub(super) fn hoist_companion(&mut self, node: NodeId) -> String {
        self.frame.hoisted += &format!("cltape_object {} = {UNKNOWN}; ", companion(node));
        companion(node)
    }

    /// The text of a variable's initializer.
    pub(super) fn declare(&mut self, variable: NodeId) -> String {
        if !self.has_companion(variable) {
            return self.splice(variable, Self::emit);
        }
        let companion = self.hoist_companion(variable);
        self.splice(variable, |this, value| this.emit_with_origin(value, &companion))
    }

    /// The text of the value in `target = value`.
    pub(super) fn assigned(&mut self, target: NodeId, value: NodeId) -> String {
        match variable_of(self.syntax, target).filter(|&variable| self.has_companion(variable)) {
            Some(variable) => self.emit_with_origin(value, &companion(variable)),
            None => self.emit(value),
        }
    }

    /// For a `return` or a `?:`, where that gives a pointer.
    pub(super) fn pass_origin(&mut self, node: NodeId) -> Option<String> {
        let (keeper, first) = match self.syntax[node].kind {
            Kind::Return => ("cltape->returned".to_owned(), None),
            _ if self.is_pointer(node) => {
                (self.hoist_companion(node), self.syntax[node].children.first())
            }
            _ => return None,
        };
        Some(self.splice(node, |this, part| match Some(&part) == first {
            true => this.emit(part),
            false => this.emit_with_origin(part, &keeper),
        }))
    }

    fn emit_with_origin(&mut self, value: NodeId, keeper: &str) -> String {
        let (syntax, text) = (self.syntax, self.emit(value));
        // A null pointer must stay a constant to suit every address space.
        let is_null = matches!(syntax[value].kind, Kind::Constant(_)) && self.is_pointer(value);
        if syntax.pointee(value).is_none() || is_null || text.starts_with('{') {
            return text;
        }
        let (plain, origin) = (self.plain(value), self.origin(value));
        format!(
            "({{ CLTAPE_TYPE(({plain})) cltape_passed = ({text}); {keeper} = {origin}; \
             cltape_passed; }})"
        )
    }
}
