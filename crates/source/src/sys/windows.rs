//! Finding libclang, and holding it to limits. This is the version for Windows.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, io};

use cltape_format::facts::End;

use crate::Limits;

pub const LIBCLANG_PACKAGES: &str = "it is part of LLVM's installer for Windows";

/// The variable that names clang's folder for temporary files.
pub const TEMPORARY_FOLDER: &str = "TMP";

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

pub fn is_crash(status: ExitStatus) -> bool {
    status.code().is_some_and(|code| End::on_windows(code.cast_unsigned(), true).is_crash())
}

impl Limits {
    /// Binds the calling process for the rest of its life. The parent keeps the time.
    pub(crate) fn impose(self) -> io::Result<()> {
        cltape_format::sys::confine(Some(self.memory_bytes as usize))
    }
}
