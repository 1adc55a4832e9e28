//! A thin, safe wrapper around libclang, and the crate's only unsafe code.

/// Calls a function of the loaded library. It must be listed in `library::resolve`.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::clang::library::functions().$name.expect("resolved at load")($($argument),*)
    };
}

mod cursor;
mod library;
mod params;
mod translation;
mod types;

pub(crate) use cursor::{Cursor, CursorKind, FilePosition, Visit};
pub(crate) use library::Libclang;
pub(crate) use translation::{Diagnostic, Translation, VirtualFile};
pub(crate) use types::ClangType;
