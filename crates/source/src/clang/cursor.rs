//! The nodes of a syntax tree.

use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ptr;

use clang_sys::*;
use cltape_model::Scalar;

use super::ClangType;
use super::library::take_string;
use crate::syntax::Space;

/// A node of a live [`Translation`](super::Translation). libclang accepts any such node in any
/// query, and gives a null or invalid answer where the query does not apply.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'t> {
    raw: CXCursor,
    translation: PhantomData<&'t ()>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CursorKind {
    Function,
    Parameter,
    Variable,
    Field,
    Enumerator,
    /// A struct, union, enum or typedef.
    Type,
    /// An attribute that libclang has no name for.
    Attribute,
    Block,
    For,
    If,
    Call,
    /// A type's name, or a name in an expression.
    Reference,
    /// `sizeof` and its relatives, whose operand is never evaluated.
    Unevaluated,
    /// A conversion that is not spelt out, or another expression that libclang has no name for.
    Implicit,
    /// A unary or binary one, plain assignment included.
    Operator,
    /// `+=` and the like.
    Update,
    /// An element, a member, or something in parentheses.
    Part,
    Other,
}

pub(crate) enum Visit {
    Enter,
    Skip,
}

/// A place in a file. What a macro's body produced is placed where the macro is used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FilePosition {
    pub file: String,
    pub offset: usize,
    pub line: u32,
    pub column: u32,
}

impl FilePosition {
    /// # Safety
    ///
    /// `location` must belong to a live translation.
    pub(super) unsafe fn of(location: CXSourceLocation) -> Option<Self> {
        let (mut file, mut line, mut column, mut offset) = (ptr::null_mut(), 0, 0, 0);
        // SAFETY: the caller vouches for the location, and so for the file that it yields.
        unsafe {
            call!(clang_getFileLocation(location, &mut file, &mut line, &mut column, &mut offset));
            (!file.is_null()).then(|| {
                let file = take_string(call!(clang_getFileName(file)));
                Self { file, offset: offset as usize, line, column }
            })
        }
    }
}

impl<'t> Cursor<'t> {
    /// # Safety
    ///
    /// `raw` must belong to a translation that lives for `'t`.
    pub(super) unsafe fn new(raw: CXCursor) -> Self {
        Self { raw, translation: PhantomData }
    }

    /// As [`Self::new`], for a cursor that may be null.
    unsafe fn non_null(raw: CXCursor) -> Option<Self> {
        // SAFETY: the caller vouches for the cursor.
        unsafe { (call!(clang_Cursor_isNull(raw)) == 0).then(|| Self::new(raw)) }
    }

    #[allow(non_upper_case_globals)]
    pub fn kind(self) -> CursorKind {
        match self.raw.kind {
            CXCursor_FunctionDecl | CXCursor_CXXMethod => CursorKind::Function,
            CXCursor_ParmDecl => CursorKind::Parameter,
            CXCursor_VarDecl => CursorKind::Variable,
            CXCursor_FieldDecl => CursorKind::Field,
            CXCursor_EnumConstantDecl => CursorKind::Enumerator,
            CXCursor_StructDecl | CXCursor_UnionDecl | CXCursor_EnumDecl | CXCursor_TypedefDecl => {
                CursorKind::Type
            }
            CXCursor_UnexposedAttr => CursorKind::Attribute,
            CXCursor_CompoundStmt => CursorKind::Block,
            CXCursor_ForStmt => CursorKind::For,
            CXCursor_IfStmt => CursorKind::If,
            CXCursor_CallExpr => CursorKind::Call,
            CXCursor_TypeRef | CXCursor_DeclRefExpr => CursorKind::Reference,
            CXCursor_UnaryExpr => CursorKind::Unevaluated,
            CXCursor_UnexposedExpr => CursorKind::Implicit,
            CXCursor_UnaryOperator | CXCursor_BinaryOperator => CursorKind::Operator,
            CXCursor_CompoundAssignOperator => CursorKind::Update,
            CXCursor_ArraySubscriptExpr | CXCursor_MemberRefExpr | CXCursor_ParenExpr => {
                CursorKind::Part
            }
            _ => CursorKind::Other,
        }
    }

    /// Calls `visitor` for each child, and for the children of those that it enters.
    pub fn visit<F: FnMut(Self) -> Visit>(self, mut visitor: F) {
        extern "C" fn forward<'t, F: FnMut(Cursor<'t>) -> Visit>(
            child: CXCursor,
            _parent: CXCursor,
            visitor: CXClientData,
        ) -> CXChildVisitResult {
            // SAFETY: `visit` passed an `F` that it does not touch until libclang returns, and
            // the child belongs to the same translation as the cursor being visited.
            match unsafe { (*visitor.cast::<F>())(Cursor::new(child)) } {
                Visit::Enter => CXChildVisit_Recurse,
                Visit::Skip => CXChildVisit_Continue,
            }
        }
        // SAFETY: the cursor is live, and `forward` is instantiated for the type of `visitor`.
        unsafe { call!(clang_visitChildren(self.raw, forward::<F>, (&raw mut visitor).cast())) };
    }

    pub fn children(self) -> Vec<Self> {
        let mut children = Vec::new();
        self.visit(|child| {
            children.push(child);
            Visit::Skip
        });
        children
    }

    /// The first answer for a node in it, each before its children.
    pub fn find_map<T>(self, mut answer: impl FnMut(Self) -> Option<T>) -> Option<T> {
        let mut found = None;
        self.visit(|node| {
            found = found.take().or_else(|| answer(node));
            if found.is_some() { Visit::Skip } else { Visit::Enter }
        });
        found
    }

    /// The declaration that a reference or call names.
    pub fn referenced(self) -> Option<Self> {
        // SAFETY: the cursor is live, and the result belongs to its translation.
        unsafe { Self::non_null(call!(clang_getCursorReferenced(self.raw))) }
    }

    pub fn definition(self) -> Option<Self> {
        // SAFETY: the cursor is live, and the result belongs to its translation.
        unsafe { Self::non_null(call!(clang_getCursorDefinition(self.raw))) }
    }

    /// The declaration that this one is a member of.
    pub fn owner(self) -> Option<Self> {
        // SAFETY: the cursor is live, and the result belongs to its translation.
        unsafe { Self::non_null(call!(clang_getCursorSemanticParent(self.raw))) }
    }

    pub fn initializer(self) -> Option<Self> {
        // SAFETY: the cursor is live, and the result belongs to its translation.
        unsafe { Self::non_null(call!(clang_Cursor_getVarDeclInitializer(self.raw))) }
    }

    /// A declaration's name, or the name that an inclusion asks for once macros are expanded.
    pub fn name(self) -> String {
        // SAFETY: the cursor is live, and the string is handed over.
        unsafe { take_string(call!(clang_getCursorSpelling(self.raw))) }
    }

    /// A name that is the same for this declaration in every translation.
    pub fn symbol(self) -> String {
        // SAFETY: the cursor is live, and the string is handed over.
        unsafe { take_string(call!(clang_getCursorUSR(self.raw))) }
    }

    /// The token at the cursor, looked up in the macro that produced it if one did.
    pub fn token(self) -> Option<String> {
        let (mut tokens, mut count) = (ptr::null_mut(), 0);
        // SAFETY: the cursor is live, and a token is read only where libclang returned one.
        unsafe {
            let unit = call!(clang_Cursor_getTranslationUnit(self.raw));
            let range = call!(clang_getRange(self.location(), self.location()));
            call!(clang_tokenize(unit, range, &mut tokens, &mut count));
            let first =
                (count > 0).then(|| take_string(call!(clang_getTokenSpelling(unit, *tokens))));
            call!(clang_disposeTokens(unit, tokens, count));
            first
        }
    }

    fn location(self) -> CXSourceLocation {
        ask!(self, clang_getCursorLocation)
    }

    pub fn position(self) -> Option<FilePosition> {
        // SAFETY: the cursor is live.
        unsafe { FilePosition::of(self.location()) }
    }

    /// Where the node starts and ends.
    pub fn extent(self) -> Option<(FilePosition, FilePosition)> {
        // SAFETY: the cursor is live.
        unsafe {
            let range = call!(clang_getCursorExtent(self.raw));
            let start = FilePosition::of(call!(clang_getRangeStart(range)));
            start.zip(FilePosition::of(call!(clang_getRangeEnd(range))))
        }
    }

    pub fn is_in_system_header(self) -> bool {
        // SAFETY: the cursor is live.
        unsafe { call!(clang_Location_isInSystemHeader(self.location())) != 0 }
    }

    pub fn is_external(self) -> bool {
        ask!(self, clang_getCursorLinkage) == CXLinkage_External
    }

    pub fn is_invalid(self) -> bool {
        ask!(self, clang_isInvalidDeclaration) != 0
    }

    /// The value of an expression that is a constant integer.
    pub fn constant(self) -> Option<i64> {
        self.evaluate().0
    }

    /// The same for a floating-point number too.
    pub fn constant_number(self) -> Option<f64> {
        let (integer, real) = self.evaluate();
        real.or(integer.map(|integer| integer as f64))
    }

    fn evaluate(self) -> (Option<i64>, Option<f64>) {
        // SAFETY: the cursor is live, and the result is read only if it exists, and by its kind.
        unsafe {
            let result = call!(clang_Cursor_Evaluate(self.raw));
            if result.is_null() {
                return (None, None);
            }
            let kind = call!(clang_EvalResult_getKind(result));
            let integer =
                (kind == CXEval_Int).then(|| call!(clang_EvalResult_getAsLongLong(result)));
            let real = (kind == CXEval_Float).then(|| call!(clang_EvalResult_getAsDouble(result)));
            call!(clang_EvalResult_dispose(result));
            (integer, real)
        }
    }

    pub fn type_spelling(self) -> String {
        // SAFETY: the cursor is live, and the string is handed over.
        unsafe { take_string(call!(clang_getTypeSpelling(call!(clang_getCursorType(self.raw))))) }
    }

    pub fn ty(self) -> ClangType<'t> {
        ClangType::new(ask!(self, clang_getCursorType))
    }

    /// A member's place in its struct, in bytes.
    pub fn offset(self) -> Option<u64> {
        u64::try_from(ask!(self, clang_Cursor_getOffsetOfField)).ok().map(|bits| bits / 8)
    }

    pub fn is_pointer(self) -> bool {
        self.ty().pointee().is_some()
    }

    pub fn is_floating(self) -> bool {
        matches!(self.ty().number(), Some((Scalar::Float(_), 1)))
    }

    /// Whether the declared object itself is in private memory, whatever it may point to.
    pub fn is_private(self) -> bool {
        self.ty().space() == Space::Private
    }

    pub fn is_inline(self) -> bool {
        ask!(self, clang_Cursor_isFunctionInlined) != 0
    }

    pub fn raw_kind(self) -> CXCursorKind {
        self.raw.kind
    }

    pub fn is_expression(self) -> bool {
        // SAFETY: the function takes any kind.
        unsafe { call!(clang_isExpression(self.raw.kind)) != 0 }
    }

    /// Whether it is an expression or a statement.
    pub fn is_code(self) -> bool {
        // SAFETY: the function takes any kind.
        self.is_expression() || unsafe { call!(clang_isStatement(self.raw.kind)) != 0 }
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: both cursors are live.
        unsafe { call!(clang_equalCursors(self.raw, other.raw)) != 0 }
    }
}

impl Eq for Cursor<'_> {}

impl Hash for Cursor<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(ask!(self, clang_hashCursor));
    }
}
