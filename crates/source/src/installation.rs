//! Where libclang and its built-in headers are.
//!
//! `clang_sys::load` is not used for this: it starts `llvm-config` and walks much of `/usr/lib`
//! while a program waits, and it looks further when `LIBCLANG_PATH` holds nothing.

use std::env;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::sys::{is_libclang, usual_folders};

const OLDEST_MAJOR: u32 = 15;

/// A libclang that is fit to size kernels.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installation {
    pub library: PathBuf,
    /// The library's own words, such as `Debian clang version 15.0.6`.
    pub version: String,
    /// The folder that holds `opencl-c-base.h`.
    pub headers: PathBuf,
}

impl Installation {
    /// Completes a loaded library with the headers of its own version.
    pub(crate) fn of(library: &Path, version: &str) -> Result<Self, Error> {
        let name = library.display().to_string();
        let Some(major @ OLDEST_MAJOR..) = major_of(version) else {
            return Err(Error::LibclangMissing(format!("{name} is {version}")));
        };
        let headers =
            find_headers(library, major).ok_or(Error::HeadersMissing { library: name, major })?;
        Ok(Self { library: library.to_owned(), version: version.to_owned(), headers })
    }

    /// The `clang` program that was installed with the library, or else one on the `PATH`.
    pub fn clang(&self) -> Result<PathBuf, Error> {
        let major = major_of(&self.version).unwrap_or(OLDEST_MAJOR);
        let search_path = env::var_os("PATH").unwrap_or_default();
        // A relative entry would lead to the working folder, which may hold a stranger's files.
        let others = env::split_paths(&search_path).filter(|it| it.is_absolute());
        let folders = self.headers.ancestors().map(|it| it.join("bin")).chain(others);
        let names = [format!("clang-{major}"), format!("clang{}", env::consts::EXE_SUFFIX)];
        let mut paths = folders.cartesian_product(&names).map(|(folder, name)| folder.join(name));
        paths.find(|path| path.is_file()).ok_or(Error::ClangMissing(major))
    }
}

fn major_of(version: &str) -> Option<u32> {
    first_number(version.split_once("version ")?.1)
}

/// The library that `LIBCLANG_PATH` names or holds, or without it the system's best.
pub(crate) fn find_library() -> Result<PathBuf, Error> {
    let chosen = env::var_os("LIBCLANG_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    let (best, absence) = match chosen {
        Some(file) if file.is_file() => return Ok(file),
        Some(folder) => {
            let absence = format!("LIBCLANG_PATH is {}, which does not hold it", folder.display());
            (best_library(&[folder]), absence)
        }
        None => (best_library(&usual_folders()), "it is in none of the usual folders".to_owned()),
    };
    best.ok_or(Error::LibclangMissing(absence))
}

/// Judges by file names, since two versions of LLVM cannot safely be loaded into one process.
fn best_library(folders: &[PathBuf]) -> Option<PathBuf> {
    let libraries = folders.iter().flat_map(|folder| entries(folder, is_libclang));
    libraries.filter(|library| library.is_file()).max_by_key(|library| {
        let real = library.canonicalize().ok();
        let major = real.and_then(|real| first_number(real.file_name()?.to_str()?)).unwrap_or(0);
        (major >= OLDEST_MAJOR && find_headers(library, major).is_some(), major)
    })
}

/// libclang's own guess is wrong wherever a distribution has moved the library.
fn find_headers(library: &Path, major: u32) -> Option<PathBuf> {
    let debian = format!("../llvm-{major}/lib/clang");
    let parents = ["clang", "../lib/clang", "../clang", &debian, "../../../clang"];
    let spellings = [library.to_owned(), library.canonicalize().ok()?];
    let folders = spellings.iter().filter_map(|library| library.parent());
    folders
        .flat_map(|folder| parents.map(|parent| folder.join(parent)))
        .flat_map(|parent| entries(&parent, |version| first_number(version) == Some(major)))
        .map(|resources| resources.join("include"))
        .find(|headers| headers.join("opencl-c-base.h").is_file())?
        .canonicalize()
        .ok()
}

pub(crate) fn entries(folder: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_name().to_str().is_some_and(&wanted));
    entries.map(|entry| entry.path()).sorted().collect()
}

pub(crate) fn first_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
