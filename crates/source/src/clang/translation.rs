//! A parsed source.

use std::ffi::{CString, c_int, c_ulong};
use std::ptr;

use clang_sys::{CXIndex, CXTranslationUnit, CXUnsavedFile};

use super::library::take_string;
use super::{Cursor, CursorKind, FilePosition, Libclang};
use crate::Error;

/// An error in the source.
pub(crate) struct Diagnostic {
    pub message: String,
    /// `None` where the error is in the arguments.
    pub position: Option<FilePosition>,
}

pub(crate) struct Translation {
    index: CXIndex,
    unit: CXTranslationUnit,
}

impl Libclang {
    /// Parses the first of `files`: paths and texts that exist only for libclang. Errors in it do
    /// not stop the parser.
    pub fn parse(
        &self,
        files: &[(&str, &[u8])],
        arguments: &[String],
    ) -> Result<Translation, Error> {
        let paths = c_strings(files.iter().map(|&(path, _)| path))?;
        let arguments = c_strings(arguments.iter().map(String::as_str))?;
        let argv: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let unsaved = files.iter().zip(&paths).map(|((_, text), path)| CXUnsavedFile {
            Filename: path.as_ptr(),
            Contents: text.as_ptr().cast(),
            Length: text.len() as c_ulong,
        });
        let mut unsaved: Vec<_> = unsaved.collect();

        // SAFETY: the function has no preconditions.
        let index = unsafe { call!(clang_createIndex(0, 0)) };
        let mut translation = Translation { index, unit: ptr::null_mut() };
        // SAFETY: each array has the stated length and outlives the call, which copies it.
        let status = unsafe {
            call!(clang_parseTranslationUnit2(
                index,
                paths[0].as_ptr(),
                argv.as_ptr(),
                argv.len() as c_int,
                unsaved.as_mut_ptr(),
                unsaved.len() as u32,
                clang_sys::CXTranslationUnit_KeepGoing,
                &mut translation.unit
            ))
        };
        match status {
            clang_sys::CXError_Success => Ok(translation),
            clang_sys::CXError_Crashed => Err(Error::Crashed("in its parser".to_owned())),
            _ => Err(Error::not_run(format!("it refused to parse, with code {status}"))),
        }
    }
}

fn c_strings<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Vec<CString>, Error> {
    texts.map(|text| CString::new(text).map_err(Error::not_run)).collect()
}

impl Translation {
    /// The prototypes and definitions outside clang's own headers, in order.
    pub fn functions(&self) -> Vec<Cursor<'_>> {
        // SAFETY: the unit is live, and the cursor borrows it.
        let root = unsafe { Cursor::new(call!(clang_getTranslationUnitCursor(self.unit))) };
        let mut functions = root.children();
        functions.retain(|it| it.kind() == CursorKind::Function && !it.is_in_system_header());
        functions
    }

    pub fn errors(&self) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        // SAFETY: the unit is live, indices are within the set, and nothing is used once it has
        // been disposed of.
        unsafe {
            let set = call!(clang_getDiagnosticSetFromTU(self.unit));
            for index in 0..call!(clang_getNumDiagnosticsInSet(set)) {
                let diagnostic = call!(clang_getDiagnosticInSet(set, index));
                if call!(clang_getDiagnosticSeverity(diagnostic)) >= clang_sys::CXDiagnostic_Error {
                    errors.push(Diagnostic {
                        message: take_string(call!(clang_getDiagnosticSpelling(diagnostic))),
                        position: FilePosition::of(call!(clang_getDiagnosticLocation(diagnostic))),
                    });
                }
                call!(clang_disposeDiagnostic(diagnostic));
            }
            call!(clang_disposeDiagnosticSet(set));
        }
        errors
    }
}

impl Drop for Translation {
    fn drop(&mut self) {
        // SAFETY: no cursor outlives `self`. The unit may be null, and goes before its index.
        unsafe {
            call!(clang_disposeTranslationUnit(self.unit));
            call!(clang_disposeIndex(self.index));
        }
    }
}
