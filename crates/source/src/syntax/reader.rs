//! Copies libclang's tree of a preprocessed text.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;

use clang_sys::*;

use super::{Function, Kind, Lines, Node, NodeId, Shape, Syntax, Type, TypeId};
use crate::clang::{ClangType, Cursor, CursorKind};
use crate::virtual_files::VirtualFiles;
use crate::{Error, Target, Unit, options};

/// It bounds the stack, here and wherever the tree is walked.
const MAX_DEPTH: usize = 400;

/// More floating-point members of one struct than this are not listed.
const MAX_FLOATS: usize = 32;

struct Reader<'t> {
    syntax: Syntax,
    variables: HashMap<Cursor<'t>, NodeId>,
    /// Each function's definition, by its [`identity`].
    functions: HashMap<(String, Option<usize>), usize>,
    types: HashMap<Type, TypeId>,
    /// The functions that are called, and may not have been read.
    called: Vec<usize>,
    depth: usize,
}

/// Reads the functions of these names, and all that they call.
pub(crate) fn read(
    files: &VirtualFiles<'_>,
    (text, lines): (String, Lines),
    (options, target): (&str, &Target),
    wanted: &[String],
) -> Result<Syntax, Error> {
    let mut options = options::split(options);
    options.retain(|it| !matches!(it.kind, options::Kind::Define(_) | options::Kind::Undefine(_)));
    let options = options::join(options);
    if options.to_ascii_uppercase().contains("CLC++") {
        return Err(Error::Unreadable("it is C++ for OpenCL".into()));
    }
    let attempt = |options: String| {
        let unit = Unit { source: text.clone().into(), options, ..Unit::default() };
        let translation = files.compile(&unit, target)?.translation;
        let syntax = Syntax { text: text.clone(), ..Syntax::default() };
        let (variables, functions, types, called) = Default::default();
        let mut reader = Reader { syntax, variables, functions, types, called, depth: 0 };
        reader.read_unit(translation.functions(), wanted)?;
        // An error in a function that is not needed does no harm.
        let unread = reader.syntax.functions.iter().filter(|it| it.body.is_none());
        let unread: Vec<_> = unread.filter_map(|it| it.body_span.clone()).collect();
        let error = translation.errors().into_iter().find_map(|error| {
            let at = error.position.map_or(0, |position| position.offset).min(text.len());
            let line = lines.locate(&text, at..at).line;
            let message = format!("line {line}: {}", error.message);
            (!unread.iter().any(|body| body.contains(&at))).then_some(message)
        });
        error.map_or(Ok(reader.syntax), |error| Err(Error::Unreadable(error)))
    };
    // Drivers offer more in OpenCL C 1.2 than clang does, sub-groups for instance.
    let syntax = attempt(options.clone())
        .or_else(|error| attempt(options + " -cl-std=CL2.0").map_err(|_| error))?;
    Ok(Syntax { lines, ..syntax })
}

fn span_of(cursor: Cursor<'_>) -> Range<usize> {
    cursor.extent().map_or(0..0, |(start, end)| start.offset..end.offset.max(start.offset))
}

/// Overloads for different address spaces share one symbol.
fn identity(function: Cursor<'_>) -> (String, Option<usize>) {
    (function.symbol(), function.definition().map(|it| span_of(it).start))
}

/// The offset of the `)` that closes a `(` before `from`.
fn closing(text: &str, from: usize) -> usize {
    let mut depth = 0;
    let closes = |byte: u8| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth < 0
    };
    text[from..].bytes().position(closes).map_or(text.len(), |at| from + at)
}

/// libclang skips the unnamed structs and unions that lie between a member and its object.
fn member(access: Cursor<'_>) -> Option<Kind> {
    fn find(record: ClangType<'_>, wanted: Cursor<'_>) -> Option<u64> {
        record.members().into_iter().find_map(|member| {
            Some(member.offset()? + if member == wanted { 0 } else { find(member.ty(), wanted)? })
        })
    }
    let object = access.children().first()?.ty();
    let record = object.pointee().or(object.array_element()).unwrap_or(object);
    let offset = find(record, access.referenced()?)?;
    Some(Kind::Member { name: access.name(), offset })
}

impl<'t> Reader<'t> {
    fn read_unit(&mut self, mut cursors: Vec<Cursor<'t>>, wanted: &[String]) -> Result<(), Error> {
        // clang declares some built-in functions where they are first called.
        cursors
            .retain(|&it| self.syntax.text.get(span_of(it)).is_some_and(|text| text.contains('(')));
        for (index, &cursor) in cursors.iter().enumerate() {
            let first = self.functions.entry(identity(cursor)).or_insert(index);
            if cursor.definition() == Some(cursor) {
                *first = index;
            }
        }
        for (index, &cursor) in cursors.iter().enumerate() {
            let function = self.function(cursor);
            if wanted.contains(&function.name) {
                self.called.push(index);
            }
            self.syntax.functions.push(function);
        }
        while let Some(index) = self.called.pop() {
            if let (None, Some(body)) = (self.syntax.functions[index].body, cursors[index].body()) {
                self.syntax.functions[index].body = Some(self.node(body)?);
            }
        }
        Ok(())
    }

    fn function(&mut self, cursor: Cursor<'t>) -> Function {
        let (text, start) = (&self.syntax.text, span_of(cursor).start);
        let name_start = cursor.position().map_or(start, |position| position.offset).max(start);
        let open = text[name_start..].find('(').map_or(text.len(), |at| name_start + at + 1);
        let param_list = open..closing(text, open);
        Function {
            name: cursor.name(),
            is_kernel: cursor.is_kernel(),
            must_be_inlined: cursor.is_inline() && cursor.is_external(),
            start,
            name_start,
            param_list,
            params: cursor.parameters().map(|param| self.variable(param)).collect(),
            body_span: cursor.body().map(span_of),
            body: None,
            definition: self.functions[&identity(cursor)],
        }
    }

    fn add(&mut self, kind: Kind, span: Range<usize>, ty: TypeId, children: Vec<NodeId>) -> NodeId {
        self.syntax.nodes.push(Node { kind, span, ty, children });
        NodeId(self.syntax.nodes.len() as u32 - 1)
    }

    fn variable(&mut self, cursor: Cursor<'t>) -> NodeId {
        if let Some(&known) = self.variables.get(&cursor) {
            return known;
        }
        let (ty, end) = (self.ty(cursor.ty()), span_of(cursor).end);
        let ty = if cursor.kind() == CursorKind::Parameter { self.decayed(ty) } else { ty };
        let node = self.add(Kind::Variable(cursor.name()), end..end, ty, Vec::new());
        *self.variables.entry(cursor).or_insert(node)
    }

    fn declaration(&mut self, cursor: Cursor<'t>) -> Result<NodeId, Error> {
        let variable = self.variable(cursor);
        // The initializer of any other variable must stay a constant.
        if let Some(value) = cursor.initializer().filter(|_| cursor.is_private()) {
            let value = self.node(value)?;
            let span = self.syntax[value].span.clone();
            let node = &mut self.syntax.nodes[variable.0 as usize];
            (node.span, node.children) = (span, vec![value]);
        }
        Ok(variable)
    }

    fn node(&mut self, cursor: Cursor<'t>) -> Result<NodeId, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Unreadable(format!("it nests more than {MAX_DEPTH} levels deep")));
        }
        self.depth += 1;
        let node = self.read_node(cursor);
        self.depth -= 1;
        node
    }

    #[allow(non_upper_case_globals)]
    fn read_node(&mut self, cursor: Cursor<'t>) -> Result<NodeId, Error> {
        let (raw, mut span) = (cursor.raw_kind(), span_of(cursor));
        let mut parts = cursor.children();
        parts.retain(|part| part.is_code() || part.kind() == CursorKind::Variable);
        parts.dedup_by_key(|part| span_of(*part));
        let text = self.syntax.text.get(span.clone());
        let text = text.ok_or_else(|| Error::Unreadable("it has code in a header".into()))?;
        let is_word = text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        match (raw, &parts[..]) {
            (CXCursor_VarDecl, _) => return self.declaration(cursor),
            (CXCursor_UnexposedExpr, &[inner]) if span_of(inner) == span => {
                return self.node(inner);
            }
            (CXCursor_BlockExpr, _) => return Err(Error::Unreadable("it uses blocks".into())),
            (CXCursor_DeclRefExpr, _) => return Ok(self.name(cursor, span)),
            (CXCursor_CallExpr, [_, ..]) if !is_word => drop(parts.remove(0)),
            (CXCursor_UnaryExpr | CXCursor_AsmStmt, _) => parts.clear(),
            // A literal, or one of the device's macros.
            _ if is_word => parts.clear(),
            _ => {}
        }
        let mut children =
            parts.into_iter().map(|part| self.node(part)).collect::<Result<Vec<_>, _>>()?;
        if raw == CXCursor_CallExpr {
            self.place_samplers(&span, &mut children);
        }
        if let Some(first) = children.first().map(|&it| &self.syntax[it].span) {
            // clang lets a call of `to_global` and its kin begin at the argument.
            if raw == CXCursor_CallExpr
                && first.start == span.start
                && cursor.name().contains("to_")
            {
                span.start = self.syntax.text[..span.start].rfind(&cursor.name()).unwrap_or(0);
            } else if first.contains(&span.start) {
                span.start = first.start;
            }
        }
        // What a macro of the device makes has no text of its own.
        let mut end = span.start;
        children.retain(|&child| {
            let own = &self.syntax[child].span;
            let is_in_order = own.start >= end;
            end = end.max(own.end);
            is_in_order
        });
        span.end = span.end.max(end);
        let mut ty = self.ty(cursor.ty());
        if let (CXCursor_CStyleCastExpr, &[operand]) = (raw, &children[..]) {
            // libclang ends `(float4)(x)` before its last parenthesis.
            let before = &self.syntax.text[span.start..self.syntax[operand].span.start];
            if before.trim_end().ends_with('(') && span.end == self.syntax[operand].span.end {
                span.end = (closing(&self.syntax.text, span.end) + 1).min(self.syntax.text.len());
            }
        } else if raw == CXCursor_ForStmt {
            children = self.all_parts_of_for(&span, &children, ty);
        }
        let mut kind = self.kind(cursor, &span, &children);
        let is_constant = |&child: &NodeId| matches!(self.syntax[child].kind, Kind::Constant(_));
        let is_operation = matches!(
            kind,
            Kind::Parentheses | Kind::Prefix(_) | Kind::Binary(_) | Kind::Conditional | Kind::Cast
        );
        let is_literal = kind == Kind::Other && children.is_empty() && cursor.is_expression();
        if is_literal || (is_operation && children.iter().all(is_constant)) {
            (kind, children) = (Kind::Constant(cursor.constant()), Vec::new());
        }
        match (&kind, children.first()) {
            (Kind::Parentheses, Some(&inner)) => ty = self.syntax[inner].ty,
            (Kind::Subscript | Kind::Member { .. } | Kind::Constant(_) | Kind::Other, _) => {}
            (Kind::Prefix(operator), _) if operator == "*" => {}
            _ => ty = self.decayed(ty),
        }
        Ok(self.add(kind, span, ty, children))
    }

    fn name(&mut self, cursor: Cursor<'t>, span: Range<usize>) -> NodeId {
        let is_variable =
            |it: &Cursor| matches!(it.kind(), CursorKind::Variable | CursorKind::Parameter);
        let Some(named) = cursor.referenced().filter(is_variable) else {
            let ty = self.ty(cursor.ty());
            return self.add(Kind::Constant(cursor.constant()), span, ty, Vec::new());
        };
        let variable = self.variable(named);
        let (ty, initializer) = (self.syntax[variable].ty, self.syntax[variable].children.first());
        let is_fixed = self.syntax[ty].is_const
            && initializer.is_none_or(|&it| matches!(self.syntax[it].kind, Kind::Constant(_)));
        let value = if is_fixed { cursor.constant() } else { None };
        self.add(
            value.map_or(Kind::Name(variable), |it| Kind::Constant(Some(it))),
            span,
            ty,
            Vec::new(),
        )
    }

    #[allow(non_upper_case_globals)]
    fn kind(&mut self, cursor: Cursor<'t>, span: &Range<usize>, children: &[NodeId]) -> Kind {
        let (syntax, text) = (&self.syntax, &self.syntax.text);
        let first = children.first().map_or(span.end..span.end, |&it| syntax[it].span.clone());
        let next = children.get(1).map_or(span.end, |&it| syntax[it].span.start);
        // libclang names operators only from version 17 on.
        let (before, after) = (text[span.start..first.start].trim(), text[first.end..next].trim());
        match (cursor.raw_kind(), children.len()) {
            (CXCursor_CompoundStmt, _) => Kind::Block,
            (CXCursor_DeclStmt, _) => Kind::Declarations,
            (CXCursor_IfStmt, 2..) => Kind::If,
            (CXCursor_ForStmt, 4) => Kind::For,
            (CXCursor_WhileStmt, 2) => Kind::While,
            (CXCursor_DoStmt, 2) => Kind::Do,
            (CXCursor_SwitchStmt, 2) => Kind::Switch,
            (CXCursor_ReturnStmt, _) => Kind::Return,
            (CXCursor_BreakStmt, _) => Kind::Break,
            (CXCursor_ContinueStmt, _) => Kind::Continue,
            (CXCursor_CaseStmt | CXCursor_DefaultStmt, 1..) => Kind::Case,
            (CXCursor_GotoStmt, _) => {
                Kind::Goto(cursor.referenced().map_or(span.start, |label| span_of(label).start))
            }
            (CXCursor_ParenExpr, 1) if before == "(" => Kind::Parentheses,
            (CXCursor_ArraySubscriptExpr, 2) => Kind::Subscript,
            (CXCursor_MemberRefExpr, 1) => member(cursor).unwrap_or(Kind::Other),
            (CXCursor_UnexposedExpr, 1) if before.is_empty() => {
                let name = after.strip_prefix('.').or(after.strip_prefix("->"));
                name.map_or(Kind::Other, |name| Kind::Components(name.trim().to_owned()))
            }
            (CXCursor_UnaryOperator, 1) if before.is_empty() => Kind::Postfix(after.to_owned()),
            (CXCursor_UnaryOperator, 1) => Kind::Prefix(before.to_owned()),
            (CXCursor_BinaryOperator, 2) if after != "=" => Kind::Binary(after.to_owned()),
            (CXCursor_BinaryOperator | CXCursor_CompoundAssignOperator, 2) => {
                Kind::Assignment(after.trim_end_matches('=').to_owned())
            }
            (CXCursor_ConditionalOperator, 3) => Kind::Conditional,
            (CXCursor_CStyleCastExpr, 1) => Kind::Cast,
            (CXCursor_CallExpr, _) if text[span.clone()].ends_with(')') => {
                let callee = cursor.referenced().map(identity);
                let function = callee.and_then(|symbol| self.functions.get(&symbol).copied());
                self.called.extend(function);
                Kind::Call { name: cursor.name(), function }
            }
            _ => Kind::Other,
        }
    }

    /// For a sampler that is named at the program's scope, libclang gives its initializer.
    fn place_samplers(&mut self, call: &Range<usize>, arguments: &mut [NodeId]) {
        let mut from = call.start;
        for (argument, mark) in arguments.iter_mut().zip(['('].into_iter().chain(iter::repeat(',')))
        {
            let (text, Node { span, ty, .. }) = (&self.syntax.text, &self.syntax[*argument]);
            if !call.contains(&span.start) {
                let start = text[from..].find(mark).map_or(from, |at| from + at + 1);
                let end = closing(text, start);
                let end = text[start..end].find(',').map_or(end, |at| start + at);
                *argument = self.add(Kind::Constant(None), start..end, *ty, Vec::new());
            }
            from = self.syntax[*argument].span.end;
        }
    }

    /// libclang leaves out the parts of a `for` that are empty, and does not say which.
    fn all_parts_of_for(
        &mut self,
        span: &Range<usize>,
        given: &[NodeId],
        ty: TypeId,
    ) -> Vec<NodeId> {
        let after =
            |text: &str, at: usize, mark| text[at..].find(mark).map_or(at, |it| at + it + 1);
        let (mut all, mut given) = (Vec::new(), given.iter().copied().peekable());
        let mut at = after(&self.syntax.text, span.start, '(');
        for mark in [';', ';', ')'] {
            let is_next =
                |&it: &NodeId| self.syntax[it].span.start < after(&self.syntax.text, at, mark);
            let part = given.next_if(is_next);
            let part = part.unwrap_or_else(|| self.add(Kind::Empty, at..at, ty, Vec::new()));
            let Node { kind, span, .. } = &self.syntax[part];
            at = if *kind == Kind::Declarations {
                span.end
            } else {
                after(&self.syntax.text, span.end, mark)
            };
            all.push(part);
        }
        all.into_iter().chain(given).collect()
    }

    fn intern(&mut self, ty: Type) -> TypeId {
        *self.types.entry(ty).or_insert_with_key(|ty| {
            self.syntax.types.push(ty.clone());
            TypeId(self.syntax.types.len() as u32 - 1)
        })
    }

    /// libclang gives a parameter that is declared as an array that type, and its uses too.
    fn decayed(&mut self, ty: TypeId) -> TypeId {
        let Shape::Array(part) = self.syntax[ty].shape else { return ty };
        let (shape, name) = (Shape::Pointer(part), self.syntax[ty].name.clone());
        self.intern(Type { shape, size: 8, alignment: 8, name, ..Type::default() })
    }

    fn ty(&mut self, of: ClangType<'t>) -> TypeId {
        self.part_of(of, of)
    }

    /// An array has the qualifiers of its elements.
    fn part_of(&mut self, of: ClangType<'t>, whole: ClangType<'t>) -> TypeId {
        let shape = if let Some((scalar, count)) = of.number() {
            Shape::Number(scalar, count)
        } else if let Some(pointee) = of.pointee() {
            Shape::Pointer(self.ty(pointee))
        } else if let Some(element) = of.array_element() {
            Shape::Array(self.part_of(element, whole))
        } else if of.is_record() {
            let floats = of.floats(MAX_FLOATS).into_iter();
            Shape::Record(floats.map(|(path, member)| (path, self.ty(member))).collect())
        } else if of.is_image() {
            Shape::Image
        } else {
            Shape::Other
        };
        let (size, alignment) = (of.size().unwrap_or(0), of.alignment().unwrap_or(1));
        let (space, is_const, is_volatile) = (whole.space(), whole.is_const(), whole.is_volatile());
        let (holds_array, name) = (of.holds_array(), of.name());
        self.intern(Type {
            shape,
            size,
            alignment,
            space,
            is_const,
            is_volatile,
            holds_array,
            name,
        })
    }
}
