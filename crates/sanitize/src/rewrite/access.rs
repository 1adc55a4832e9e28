//! Loads and stores.

use cltape_source::syntax::{Kind, NodeId, Shape, Space, Syntax, Type};

use super::Rewriter;
use super::origin::variable_of;
use crate::catalog::Site;
use crate::checks::{ATOMIC, READS, SPARSE, WRITES, space_flag};

/// Memory that is accessed through a pointer.
#[derive(Default)]
pub struct Place {
    /// The pointer with its checks, and without them.
    pub pointer: [String; 2],
    pub origin: String,
    pub space: Space,
    /// The members and components that follow, since not all of those have an address.
    pub path: String,
    pub offset: u64,
    pub size: u64,
    pub alignment: u64,
    /// Where the path has chosen components of a vector, their offsets from `offset`.
    components: Option<Vec<u64>>,
    /// How far `offset` is into that vector, which must be aligned as a whole.
    skew: u64,
    /// Whether the pointer's type can lower the alignment.
    is_typed: bool,
    is_sparse: bool,
}

/// Whether an expression has the form of something in memory.
pub fn is_lvalue(syntax: &Syntax, node: NodeId) -> bool {
    match &syntax[node].kind {
        Kind::Name(_) | Kind::Subscript | Kind::Member { .. } | Kind::Components(_) => true,
        Kind::Prefix(operator) => operator == "*",
        Kind::Parentheses => is_lvalue(syntax, syntax[node].children[0]),
        _ => false,
    }
}

/// The indices that a name such as `xy`, `s0f` or `hi` chooses among `count` components.
fn chosen(name: &str, count: usize) -> Vec<usize> {
    let half = count.div_ceil(2);
    let among = |letters: &str, name: &str| -> Option<Vec<_>> {
        name.chars().map(|it| letters.find(it.to_ascii_lowercase())).collect()
    };
    match name {
        "lo" => (0..half).collect(),
        "hi" => (half..count).collect(),
        "even" => (0..count).step_by(2).collect(),
        "odd" => (1..count).step_by(2).collect(),
        _ => (among("xyzw", name).or_else(|| among("rgba", name)))
            .or_else(|| among("0123456789abcdef", name.get(1..)?))
            .unwrap_or_default(),
    }
}

impl Place {
    /// `size` bytes at a pointer.
    pub fn new(
        pointer: [String; 2],
        origin: String,
        space: Space,
        [size, alignment]: [u64; 2],
    ) -> Self {
        Self { pointer, origin, space, size, alignment, ..Self::default() }
    }

    fn of_type(pointer: [String; 2], origin: String, ty: &Type) -> Self {
        Self { is_typed: true, ..Self::new(pointer, origin, ty.space, [ty.size, ty.alignment]) }
    }

    fn member(mut self, name: &str, offset: u64, ty: &Type) -> Self {
        self.path += &if name.is_empty() { String::new() } else { format!(".{name}") };
        Self {
            offset: self.offset + offset,
            size: ty.size,
            alignment: self.alignment.min(ty.alignment),
            ..self
        }
    }

    /// With `None`, the choice is made at run time.
    fn components(mut self, path: String, name: Option<&str>, vector: &Type) -> Self {
        let Shape::Number(scalar, count) = vector.shape else { return self };
        let all = self
            .components
            .take()
            .unwrap_or_else(|| (0..count).map(|it| it * scalar.size()).collect());
        let picked = name.map(|name| {
            chosen(name, all.len()).iter().filter_map(|&it| all.get(it).copied()).collect()
        });
        let picked: Vec<_> = picked.unwrap_or(all);
        let (first, last) =
            (picked.iter().copied().min().unwrap_or(0), picked.iter().copied().max().unwrap_or(0));
        let size = last - first + scalar.size();
        Self {
            path: self.path + &path,
            offset: self.offset + first,
            size,
            skew: self.skew + first,
            is_sparse: name.is_none() || size > picked.len() as u64 * scalar.size(),
            components: Some(picked.iter().map(|it| it - first).collect()),
            ..self
        }
    }

    fn lvalue(&self) -> String {
        format!("(*cltape_pointer){}", self.path)
    }
}

impl Rewriter<'_> {
    /// The text of an lvalue that is not loaded. Only in an access can an index be at fault.
    pub(super) fn address(&mut self, node: NodeId, is_accessed: bool) -> String {
        let syntax = self.syntax;
        if !is_lvalue(syntax, node) {
            return self.emit(node);
        }
        let is_whole = |part| {
            let is_inner = matches!(syntax[node].kind, Kind::Parentheses);
            let is_aggregate = matches!(
                syntax.type_of(part).shape,
                Shape::Array(_) | Shape::Record(_) | Shape::Number(_, 2..)
            );
            is_inner || is_aggregate
        };
        let member = self.member_array(node).filter(|_| is_accessed);
        self.splice(node, |this, part| match member {
            _ if is_whole(part) => this.address(part, is_accessed),
            Some((array, count)) => {
                let (site, index) =
                    (this.site(node, "access", syntax.text_of(array)), this.emit(part));
                format!(
                    "cltape_index(cltape, {site}, ({index}), {count}, &cltape_has_valid_indices)"
                )
            }
            None => this.index(node, part),
        })
    }

    /// The text of an lvalue's operand, which is checked where it chooses a vector's component.
    fn index(&mut self, node: NodeId, operand: NodeId) -> String {
        let (syntax, text) = (self.syntax, self.emit(operand));
        let whole = syntax[node].children[0];
        match (&syntax[node].kind, &syntax.type_of(whole).shape) {
            (Kind::Subscript, Shape::Number(_, count @ 2..)) => {
                let site = self.site(node, "component", syntax.text_of(whole));
                format!("cltape_component(cltape, {site}, ({text}), {count})")
            }
            _ => text,
        }
    }

    /// The array and its length, for a subscript of a member. An array of one element may stand
    /// for a longer one.
    fn member_array(&self, node: NodeId) -> Option<(NodeId, u64)> {
        let syntax = self.syntax;
        let (Kind::Subscript, &[array, _]) = (&syntax[node].kind, &syntax[node].children[..])
        else {
            return None;
        };
        let is_inner =
            matches!(syntax[syntax.without_parentheses(array)].kind, Kind::Member { .. });
        let count = syntax.type_of(array).size.checked_div(syntax.type_of(node).size)?;
        (is_inner && count > 1 && !self.is_pointer(array)).then_some((array, count))
    }

    /// `None` for an lvalue that needs no check, or can have none.
    fn place(&mut self, node: NodeId) -> Option<Place> {
        let syntax = self.syntax;
        let (ty, first) = (syntax.type_of(node), syntax[node].children.first().copied());
        let is_vector = |it| matches!(syntax.type_of(it).shape, Shape::Number(_, 2..));
        match (&syntax[node].kind, first) {
            (Kind::Parentheses, Some(inner)) => self.place(inner),
            (Kind::Member { name, offset, .. }, Some(object)) => {
                Some(self.object(object)?.member(name, *offset, ty))
            }
            (Kind::Components(name), Some(object)) => {
                let vector = syntax.pointee(object).unwrap_or(syntax.type_of(object));
                Some(self.object(object)?.components(format!(".{name}"), Some(name), vector))
            }
            (Kind::Subscript, Some(vector)) if is_vector(vector) => {
                let place = self.place(vector)?;
                let path = format!("[{}]", self.index(node, syntax[node].children[1]));
                Some(place.components(path, None, syntax.type_of(vector)))
            }
            (Kind::Subscript, Some(array)) if self.lacks_address(array) => {
                let site = self.site(node, "access", &ty.name);
                self.frame.traits.unchecked.get_or_insert(site);
                None
            }
            (Kind::Name(variable), _)
                if !matches!(ty.space, Space::Local | Space::Global)
                    && !self.frame.marked.contains(variable) =>
            {
                None
            }
            _ if !is_lvalue(syntax, node) || self.is_safe(node) => None,
            _ => {
                let pointer =
                    [self.address(node, true), self.plain(node)].map(|it| format!("(&({it}))"));
                Some(Place::of_type(pointer, self.owner(node), ty))
            }
        }
    }

    /// The left side of `.` or `->`.
    fn object(&mut self, node: NodeId) -> Option<Place> {
        let Some(pointee) = self.syntax.pointee(node) else { return self.place(node) };
        let pointer = [self.emit(node), self.plain(node)].map(|it| format!("(({it}) + 0)"));
        Some(Place::of_type(pointer, self.origin(node), pointee))
    }

    /// An array in a temporary has no lasting address, and a pointer into a packed one would claim
    /// an alignment that it lacks.
    fn lacks_address(&self, array: NodeId) -> bool {
        let (syntax, mut part) = (self.syntax, array);
        let needed = syntax.type_of(array).alignment;
        while matches!(syntax.type_of(part).shape, Shape::Array(_) | Shape::Record(_)) {
            let whole = syntax[part].children.first().filter(|_| is_lvalue(syntax, part));
            let Some(&whole) = whole else { return !is_lvalue(syntax, part) };
            if syntax.pointee(whole).unwrap_or(syntax.type_of(whole)).alignment < needed {
                return true;
            }
            part = whole;
        }
        false
    }

    /// Whether it is an element of a private array that has no marks, at a constant and valid
    /// index.
    fn is_safe(&self, node: NodeId) -> bool {
        let syntax = self.syntax;
        let (Kind::Subscript, &[array, index]) = (&syntax[node].kind, &syntax[node].children[..])
        else {
            return false;
        };
        let (whole, Kind::Constant(Some(index))) = (syntax.type_of(array), &syntax[index].kind)
        else {
            return false;
        };
        let is_bare = |variable| !self.frame.marked.contains(&variable);
        matches!(whole.shape, Shape::Array(_))
            && whole.space == Space::Private
            && (*index as u64) < whole.size / syntax.type_of(node).size.max(1)
            && variable_of(syntax, array).map_or_else(|| self.is_safe(array), is_bare)
    }

    /// The declarations that begin an access.
    pub(super) fn begin_access(
        &mut self,
        node: NodeId,
        place: &Place,
        subject: &str,
        mode: u32,
    ) -> String {
        let Place {
            pointer: [pointer, plain], origin, space, offset, size, alignment, skew, ..
        } = place;
        let action = match mode & (READS | WRITES) {
            READS => "read",
            WRITES => "write",
            _ => "update",
        };
        let site = self
            .catalog
            .add_site(Site { alignment: *alignment, ..self.describe(node, action, subject) });
        if !matches!(place.space, Space::Private | Space::Constant) {
            self.frame.traits.granules |= size | alignment | skew;
        }
        let mode = mode | space_flag(place.space) | if place.is_sparse { SPARSE } else { 0 };
        let alignment = if place.is_typed {
            format!("CLTAPE_ALIGNMENT({alignment})")
        } else {
            alignment.to_string()
        };
        format!(
            "CLTAPE_AT({site}, {mode}, {space}, {plain}, {pointer}, {origin}, {offset}, \
             {size}, {alignment}, {skew});"
        )
    }

    fn accessed_place(&mut self, node: NodeId) -> Option<Place> {
        let shape = &self.syntax.type_of(node).shape;
        matches!(shape, Shape::Number(..) | Shape::Pointer(_) | Shape::Record(_))
            .then(|| self.place(node))?
    }

    pub(super) fn load(&mut self, node: NodeId) -> String {
        let Some(place) = self.accessed_place(node) else { return self.address(node, false) };
        let ty = self.syntax.type_of(node);
        // The usual loop around `atomic_cmpxchg` begins with such a load.
        let begin = self.begin_access(
            node,
            &place,
            &ty.name,
            READS | if ty.is_volatile { ATOMIC } else { 0 },
        );
        let (load, seen) = (load_macro(ty), self.see_load(ty, place.space));
        format!("({{ {begin} {load}({}); {seen} cltape_value; }})", place.lvalue())
    }

    /// An assignment, or without a value an increment or a decrement. As in clang, the value is
    /// evaluated first.
    pub(super) fn assign(&mut self, node: NodeId, target: NodeId, value: Option<NodeId>) -> String {
        let (syntax, ty) = (self.syntax, self.syntax.type_of(target));
        let plain_value = value.filter(|_| syntax[node].kind == Kind::Assignment(String::new()));
        let Some(place) = self.accessed_place(target) else {
            let text = self.address(target, false);
            return match plain_value {
                Some(value) => format!("{text} = {}", self.assigned(target, value)),
                None => {
                    let operand = value.map(|value| self.emit(value));
                    self.update(node, &text, operand)
                }
            };
        };
        let (lvalue, seen) = (place.lvalue(), self.see_store(ty, place.space, value));
        let store = format!("CLTAPE_STORE({lvalue} = cltape_value) {seen}");
        if let Some(value) = plain_value {
            let value = self.bind("cltape_value", target, value);
            let begin = self.begin_access(target, &place, &ty.name, WRITES);
            return format!("({{ {value} {begin} {store} cltape_value; }})");
        }
        // Kept in one expression with the update, a product is still fused with the sum.
        let (first, operand) = match value.filter(|&value| self.has_call(value)) {
            Some(it) => (self.bind("cltape_operand", it, it), Some("cltape_operand".into())),
            None => (String::new(), value.map(|value| self.emit(value))),
        };
        let begin = self.begin_access(target, &place, &ty.name, READS | WRITES);
        let (seen, update) =
            (self.see_load(ty, place.space), self.update(node, "cltape_value", operand));
        format!(
            "({{ {first} {begin} CLTAPE_LOAD({lvalue}); {seen} __typeof__(cltape_value) \
             cltape_result = {update}; \
             {store} cltape_result; }})"
        )
    }
}

fn load_macro(ty: &Type) -> &'static str {
    if matches!(ty.shape, Shape::Record(_)) { "CLTAPE_LOAD_STRUCT" } else { "CLTAPE_LOAD" }
}
