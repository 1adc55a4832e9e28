//! Finding libclang. This is the version for Linux.

use std::env::{self, consts::ARCH};
use std::path::{Path, PathBuf};

use crate::installation::{entries, first_number};

pub const LIBCLANG_PACKAGES: &str =
    "`libclang1` on Debian and Ubuntu, `clang-libs` on Fedora, `clang` on Arch";

/// Accepts `libclang.so.17` and `libclang-15.so.1`, but not the C++ interface `libclang-cpp.so`.
pub fn is_libclang(name: &str) -> bool {
    name.strip_prefix("libclang").is_some_and(|rest| {
        rest.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit()).starts_with(".so")
    })
}

pub fn usual_folders() -> Vec<PathBuf> {
    let mut prefixes = vec![PathBuf::from("/usr"), PathBuf::from("/usr/local")];
    for parent in ["/usr/lib", "/usr/lib64"] {
        prefixes.extend(entries(Path::new(parent), |name| name.starts_with("llvm")));
    }
    prefixes.extend(entries(Path::new("/usr/lib/llvm"), |name| first_number(name).is_some()));
    prefixes.extend(env::var_os("CONDA_PREFIX").map(PathBuf::from));

    let mut folders = vec![PathBuf::from(format!("/usr/lib/{ARCH}-linux-gnu"))];
    folders.extend(prefixes.iter().flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]));
    folders.extend(env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()));
    // An empty entry would mean the working folder, which may be where a stranger's files are.
    folders.retain(|folder| folder.is_absolute());
    folders
}

/// A real path as clang takes it.
pub fn spell(path: &Path) -> String {
    path.display().to_string()
}
