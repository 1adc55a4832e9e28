//! Why libclang gave no answer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::InvalidUnit;

/// Why libclang gave no answer. Causes are held as text because they cross from the child.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error(
        "libclang is not available ({0}); install version 15 or later ({packages}), or set \
         LIBCLANG_PATH to its folder",
        packages = crate::sys::LIBCLANG_PACKAGES
    )]
    LibclangMissing(String),
    #[error(
        "{library} lacks its built-in header opencl-c-base.h; install clang's headers \
         (`libclang-common-{major}-dev` on Debian and Ubuntu)"
    )]
    HeadersMissing { library: String, major: u32 },
    #[error("the program clang is not installed; install it (`clang-{0}` on Debian and Ubuntu)")]
    ClangMissing(u32),
    #[error("clang cannot read its source: {0}")]
    Unreadable(String),
    #[error(transparent)]
    InvalidUnit(#[from] InvalidUnit),
    #[error("libclang found no kernel, as the source does not compile: {0}")]
    DoesNotCompile(String),
    #[error("libclang crashed or ran out of memory while reading the source ({0})")]
    Crashed(String),
    #[error("libclang was still reading the source after {0:?}, and was stopped")]
    TimedOut(Duration),
    #[error("libclang could not be run: {0}")]
    NotRun(String),
}

impl Error {
    pub(crate) fn not_run(cause: impl ToString) -> Self {
        Self::NotRun(cause.to_string())
    }
}
