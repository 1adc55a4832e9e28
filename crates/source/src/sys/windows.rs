//! Finding libclang. This is the version for Windows.

use std::env;
use std::path::{Path, PathBuf};

pub const LIBCLANG_PACKAGES: &str = "it is part of LLVM's installer for Windows";

pub fn is_libclang(name: &str) -> bool {
    name.eq_ignore_ascii_case("libclang.dll")
}

pub fn usual_folders() -> Vec<PathBuf> {
    let within = |variable, folder| Some(Path::new(&env::var_os(variable)?).join(folder));
    let mut folders = Vec::from_iter(within("ProgramFiles", r"LLVM\bin"));
    folders.extend(within("CONDA_PREFIX", r"Library\bin"));
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    // A relative entry would lead to the working folder, which may hold a stranger's files.
    folders.retain(|folder| folder.is_absolute());
    folders
}

/// A real path as clang takes it: without the prefix after which `/` is no separator.
pub fn spell(path: &Path) -> String {
    let text = path.display().to_string().replacen(r"\\?\UNC\", r"\\", 1);
    text.trim_start_matches(r"\\?\").to_owned()
}
