//! The variables that an expression names.

use clang_sys::{CXCursor_ParenExpr, CXCursor_UnexposedExpr};

use super::{Cursor, CursorKind};

impl Cursor<'_> {
    /// Without parentheses, and the conversions that are not spelt out.
    pub fn bare(mut self) -> Self {
        while [CXCursor_ParenExpr, CXCursor_UnexposedExpr].contains(&self.raw_kind())
            && let [inner] = self.children()[..]
        {
            self = inner;
        }
        self
    }

    /// The index of the variable that it is no more than.
    pub fn index_among(self, variables: &[Self]) -> Option<usize> {
        let name = Some(self.bare()).filter(|name| name.kind() == CursorKind::Reference)?;
        let variable = name.referenced()?;
        variables.iter().position(|&it| it == variable)
    }

    /// The variable that an operator assigns to, counts on or takes the address of. Any other
    /// operator has a conversion between itself and the name.
    pub fn changed_variable(self, operands: &[Self]) -> Option<Self> {
        let is_operator = matches!(self.kind(), CursorKind::Operator | CursorKind::Update);
        operands
            .first()
            .filter(|it| is_operator && it.kind() == CursorKind::Reference)?
            .referenced()
    }
}
