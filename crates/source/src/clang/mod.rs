//! A thin, safe wrapper around libclang, and the crate's only unsafe code.

/// Calls a function of the loaded library. It must be listed in `library::resolve`.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::clang::library::functions().$name.expect("resolved at load")($($argument),*)
    };
}

/// Calls a function that takes only a [`Cursor`] or a [`ClangType`].
macro_rules! ask {
    ($of:expr, $name:ident) => {{
        let raw = $of.raw;
        // SAFETY: the cursor or type is live. Where a query does not apply, libclang says so.
        unsafe { call!($name(raw)) }
    }};
}

mod cursor;
mod expression;
mod function;
mod library;
mod translation;
mod types;

pub(crate) use cursor::{Cursor, CursorKind, FilePosition, Visit};
pub(crate) use library::Libclang;
pub(crate) use translation::{Diagnostic, Translation};
pub(crate) use types::ClangType;
