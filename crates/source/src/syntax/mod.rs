//! A unit after preprocessing, with its syntax tree as plain data.
//!
//! libclang cannot edit inside a macro's expansion, so the tree is of the preprocessed text. In
//! that text the program's macros are expanded, and the device's own are not.

mod lines;
mod reader;

use std::ops::{Index, Range};

use cltape_model::Scalar;
use derive_more::Display;
use serde::{Deserialize, Serialize};

pub(crate) use lines::LineMarks;
pub use lines::Lines;
pub(crate) use reader::read;

/// Built-in functions that return a second result through a pointer.
pub const WITH_OUTPUT: [&str; 6] = ["fract", "frexp", "lgamma_r", "modf", "remquo", "sincos"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Syntax {
    pub text: String,
    pub lines: Lines,
    /// Prototypes and definitions, in the order of the text.
    pub functions: Vec<Function>,
    nodes: Vec<Node>,
    types: Vec<Type>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeId(u32);

#[derive(Debug, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    /// Whether it is `inline` in C99's sense, so that a call which is not inlined finds no code.
    pub must_be_inlined: bool,
    pub start: usize,
    pub name_start: usize,
    /// What stands between its parentheses.
    pub param_list: Range<usize>,
    pub params: Vec<NodeId>,
    /// With its braces. `None` for a prototype.
    pub body_span: Option<Range<usize>>,
    /// `None` for a prototype, and for a function that none of the wanted ones calls.
    pub body: Option<NodeId>,
    /// The index of the definition, or without one of the first prototype.
    pub definition: usize,
}

/// Conversions that the text does not spell out have no node.
#[derive(Debug, Serialize, Deserialize)]
pub struct Node {
    pub kind: Kind,
    pub span: Range<usize>,
    pub ty: TypeId,
    /// In the order of the text, and within `span`.
    pub children: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Block,
    Declarations,
    /// With its name. Its child is its initializer, and its span is that of the initializer.
    Variable(String),
    If,
    /// It has all four children. One that the text leaves out is [`Self::Empty`].
    For,
    While,
    Do,
    Switch,
    /// A `case` or `default` label. Its last child is the statement after it.
    Case,
    Return,
    Break,
    Continue,
    /// With the offset of its label.
    Goto(usize),
    Empty,
    /// An expression that the compiler evaluates, with its value if that is an integer.
    Constant(Option<i64>),
    /// A use of this variable.
    Name(NodeId),
    Parentheses,
    Subscript,
    /// With `.` or `->`.
    Member {
        name: String,
        offset: u64,
    },
    /// A vector's components, such as `xy` or `s01`, with `.` or `->`.
    Components(String),
    Prefix(String),
    Postfix(String),
    Binary(String),
    /// With the operator before the `=`, which is empty for a plain one.
    Assignment(String),
    Conditional,
    Cast,
    /// Its children are the arguments. `function` is the [`Function::definition`] of one that the
    /// unit declares.
    Call {
        name: String,
        function: Option<usize>,
    },
    Other,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Type {
    pub shape: Shape,
    pub size: u64,
    pub alignment: u64,
    pub space: Space,
    pub is_const: bool,
    pub is_volatile: bool,
    /// Whether it is an array, or a struct with one in it.
    pub holds_array: bool,
    /// Without qualifiers, and with typedefs resolved where it is made of numbers.
    pub name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// With its count of components, which is 1 for a scalar.
    Number(Scalar, u64),
    Pointer(TypeId),
    Array(TypeId),
    /// With the path and type of each member that is a floating-point scalar or vector.
    Record(Vec<(String, TypeId)>),
    Image,
    #[default]
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Display, Serialize, Deserialize)]
#[display(rename_all = "lowercase")]
pub enum Space {
    #[default]
    Private,
    Global,
    Local,
    Constant,
    Generic,
}

impl Syntax {
    pub fn text_of(&self, node: NodeId) -> &str {
        &self.text[self[node].span.clone()]
    }

    pub fn type_of(&self, node: NodeId) -> &Type {
        &self[self[node].ty]
    }

    /// What a pointer points to, or an array is made of.
    pub fn pointee(&self, node: NodeId) -> Option<&Type> {
        match self.type_of(node).shape {
            Shape::Pointer(part) | Shape::Array(part) => Some(&self[part]),
            _ => None,
        }
    }

    pub fn without_parentheses(&self, mut node: NodeId) -> NodeId {
        while let (Kind::Parentheses, &[inner]) = (&self[node].kind, &self[node].children[..]) {
            node = inner;
        }
        node
    }

    /// A node and all that is in it, each before its children.
    pub fn descendants(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let mut next = vec![node];
        std::iter::from_fn(move || {
            next.pop().inspect(|&node| next.extend(self[node].children.iter().rev()))
        })
    }

    /// All nodes of the unit, the variables outside functions among them.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    /// The functions that are called, and only declared.
    pub fn undefined_callees(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter_map(|node| match &node.kind {
            Kind::Call { name, function: Some(index) }
                if self.functions[*index].body_span.is_none() =>
            {
                Some(&**name)
            }
            _ => None,
        })
    }

    /// Empty for a node that is no variable.
    pub fn name_of(&self, variable: NodeId) -> &str {
        match &self[variable].kind {
            Kind::Variable(name) => name,
            _ => "",
        }
    }
}

impl NodeId {
    pub fn number(self) -> u32 {
        self.0
    }
}

impl Index<NodeId> for Syntax {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Index<TypeId> for Syntax {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }
}
