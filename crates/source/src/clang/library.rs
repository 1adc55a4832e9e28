//! The shared library, loaded once and never unloaded.

use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::OnceLock;

use clang_sys::{CXString, Functions};
use libloading::Library;

use crate::Error;
use crate::installation::{self, Installation};

static LOADED: OnceLock<Result<Libclang, Error>> = OnceLock::new();

pub(crate) struct Libclang {
    path: PathBuf,
    functions: Functions,
    _library: Library,
}

impl Libclang {
    pub fn load() -> Result<&'static Self, Error> {
        LOADED.get_or_init(Self::open).as_ref().map_err(Error::clone)
    }

    fn open() -> Result<Self, Error> {
        let path = installation::find_library()?;
        let unusable = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Error::LibclangMissing(format!("{} does not load: {cause}", path.display()))
        };
        // SAFETY: the system or the user installed this file as libclang, whose initializers
        // ask nothing of the process.
        let library = unsafe { Library::new(&path) }.map_err(unusable)?;
        let functions = resolve(&library).map_err(unusable)?;
        Ok(Self { path, functions, _library: library })
    }

    pub fn installation(&self) -> Result<Installation, Error> {
        // SAFETY: the function has no preconditions, and hands over the string.
        let version = unsafe { take_string(call!(clang_getClangVersion())) };
        Installation::of(&self.path, &version)
    }
}

fn resolve(library: &Library) -> Result<Functions, libloading::Error> {
    macro_rules! resolve {
        ($($name:ident)*) => {
            // SAFETY: clang-sys gives each field the signature of the symbol that it is named
            // for, and `Libclang` keeps the library loaded for as long as the pointers exist.
            unsafe {
                Functions {
                    $($name: Some(*library.get(stringify!($name))?),)*
                    ..Functions::default()
                }
            }
        };
    }
    Ok(resolve! {
        clang_Cursor_Evaluate clang_Cursor_getTranslationUnit clang_Cursor_getVarDeclInitializer
        clang_Cursor_getOffsetOfField clang_Type_visitFields clang_getElementType
        clang_getNumElements clang_getPointeeType clang_isConstQualifiedType
        clang_Cursor_isNull clang_EvalResult_dispose clang_EvalResult_getAsLongLong
        clang_EvalResult_getAsDouble
        clang_EvalResult_getKind clang_Location_isInSystemHeader clang_Type_getSizeOf
        clang_createIndex clang_disposeDiagnostic clang_disposeDiagnosticSet clang_disposeIndex
        clang_disposeString clang_disposeTokens clang_disposeTranslationUnit clang_equalCursors
        clang_getAddressSpace clang_getCString clang_getCanonicalType clang_getClangVersion
        clang_getCursorDefinition clang_getCursorExtent clang_getCursorLinkage
        clang_getCursorLocation clang_getCursorReferenced clang_getCursorSemanticParent
        clang_getCursorSpelling clang_getCursorType clang_getCursorUSR clang_getDiagnosticInSet
        clang_getDiagnosticLocation clang_getDiagnosticSetFromTU clang_getDiagnosticSeverity
        clang_getDiagnosticSpelling clang_getFileLocation clang_getFileName
        clang_getNumDiagnosticsInSet clang_getRange clang_getRangeEnd clang_getRangeStart
        clang_getTokenSpelling clang_getTranslationUnitCursor clang_getTypeSpelling clang_hashCursor
        clang_isInvalidDeclaration clang_parseTranslationUnit2 clang_tokenize clang_visitChildren
        clang_Cursor_isFunctionInlined clang_Type_getAlignOf clang_getArrayElementType
        clang_isExpression clang_isStatement clang_isVolatileQualifiedType
    })
}

pub(super) fn functions() -> &'static Functions {
    match LOADED.get() {
        Some(Ok(libclang)) => &libclang.functions,
        _ => unreachable!("every wrapper derives from a loaded `Libclang`"),
    }
}

/// Copies a string and frees it.
///
/// # Safety
///
/// libclang must have just returned `string`, and nothing else may use it.
pub(super) unsafe fn take_string(string: CXString) -> String {
    // SAFETY: the string is live until it is disposed of, and its text is null or terminated.
    unsafe {
        let text = call!(clang_getCString(string));
        let copy = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        call!(clang_disposeString(string));
        copy.unwrap_or_default()
    }
}
