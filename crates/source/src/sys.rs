//! Where libclang is found, and how it takes paths, on Linux and on Windows.

use std::env::{self, consts::ARCH};
use std::path::{Path, PathBuf};

use crate::installation::{entries, first_number};

pub const LIBCLANG_PACKAGES: &str = if cfg!(windows) {
    "it is part of LLVM's installer for Windows"
} else {
    "`libclang1` on Debian and Ubuntu, `clang-libs` on Fedora, `clang` on Arch"
};

/// Accepts `libclang.so.17` and `libclang-15.so.1`, but not the C++ interface `libclang-cpp.so`.
pub fn is_libclang(name: &str) -> bool {
    if cfg!(windows) {
        return name.eq_ignore_ascii_case("libclang.dll");
    }
    name.strip_prefix("libclang").is_some_and(|rest| {
        rest.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit()).starts_with(".so")
    })
}

pub fn usual_folders() -> Vec<PathBuf> {
    let mut folders = if cfg!(windows) { windows_folders() } else { linux_folders() };
    let search_path = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
    folders.extend(env::split_paths(&env::var_os(search_path).unwrap_or_default()));
    // A relative entry would lead to the working folder, which may hold a stranger's files.
    folders.retain(|folder| folder.is_absolute());
    folders
}

fn linux_folders() -> Vec<PathBuf> {
    let mut prefixes = vec![PathBuf::from("/usr"), PathBuf::from("/usr/local")];
    for parent in ["/usr/lib", "/usr/lib64"] {
        prefixes.extend(entries(Path::new(parent), |name| name.starts_with("llvm")));
    }
    prefixes.extend(entries(Path::new("/usr/lib/llvm"), |name| first_number(name).is_some()));
    prefixes.extend(env::var_os("CONDA_PREFIX").map(PathBuf::from));

    let mut folders = vec![PathBuf::from(format!("/usr/lib/{ARCH}-linux-gnu"))];
    folders.extend(prefixes.iter().flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]));
    folders
}

fn windows_folders() -> Vec<PathBuf> {
    let within = |(variable, folder)| Some(Path::new(&env::var_os(variable)?).join(folder));
    let places = [("ProgramFiles", r"LLVM\bin"), ("CONDA_PREFIX", r"Library\bin")];
    places.into_iter().filter_map(within).collect()
}

/// A real path as clang takes it: without Windows's prefix, after which `/` is no separator.
pub fn spell(path: &Path) -> String {
    let text = path.display().to_string();
    match text.strip_prefix(r"\\?\UNC\") {
        Some(share) => format!(r"\\{share}"),
        None => text.trim_start_matches(r"\\?\").to_owned(),
    }
}
