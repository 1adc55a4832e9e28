//! Where the drivers are installed, which a confined player must be able to read.
//!
//! The supervisor has loaded the same loader, layers and drivers, so its own libraries tell.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, iter};

use super::{Policy, Right};

/// The folders of the system's programs and libraries, below each of [`SYSTEM_PREFIXES`].
const SYSTEM_FOLDERS: [&str; 7] = ["bin", "include", "lib", "lib32", "lib64", "libexec", "share"];
const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
const SYSTEM_STORES: [&str; 2] = ["/gnu/store", "/nix/store"];

/// What drivers keep beside their `lib`. The prefix may be `~/.local`, so not all of `share` will do.
const IN_PREFIX: [&str; 9] = [
    "aarch64-conda-linux-gnu",
    "amdgcn",
    "include/oclgrind",
    "nvvm",
    "share/clc",
    "share/drirc.d",
    "share/libdrm",
    "share/pocl",
    "x86_64-conda-linux-gnu",
];

/// Where a loader finds drivers, below its prefix. The files there may be links to anywhere.
const VENDORS: &str = "etc/OpenCL/vendors";

/// The folders that hold anybody's files.
const COMMON_FOLDERS: [&str; 4] = ["/dev/shm", "/home", "/tmp", "/var/tmp"];

pub struct DriverFiles {
    /// The libraries that this process has loaded.
    pub libraries: BTreeSet<PathBuf>,
    pub policy: Policy,
    /// The folders outside the system's whose programs the drivers may run.
    tools: BTreeSet<PathBuf>,
    /// Neither these nor a folder above them is ever granted whole.
    private: Vec<PathBuf>,
}

impl DriverFiles {
    pub fn find(trace: &Path) -> Self {
        let own = [env::home_dir(), env::current_dir().ok(), Some(env::temp_dir())];
        let private = own.into_iter().flatten().chain(COMMON_FOLDERS.map(PathBuf::from));
        let private = private.chain([trace.into()]).flat_map(fs::canonicalize).collect();
        let (policy, tools) = Default::default();
        let mut found = Self { libraries: loaded_libraries(), policy, tools, private };
        found.policy.grant(Right::Read, system_folders());

        let folders = found.libraries.iter().filter_map(|library| library.parent());
        let folders: BTreeSet<_> = folders.filter(|f| !is_system(f)).map(Path::to_owned).collect();
        folders.iter().for_each(|folder| found.add_library_folder(folder));
        found.policy.grant(Right::Read, found.libraries.iter().filter(|file| !is_system(file)));
        found.add_loader_list(Path::new("/").join(VENDORS));
        found
    }

    /// Whether the programs in a folder of `PATH` can be run.
    pub fn has_tools_in(&self, folder: &Path) -> bool {
        folder.canonicalize().is_ok_and(|real| is_system(&real) || self.tools.contains(&real))
    }

    fn add_library_folder(&mut self, folder: &Path) {
        self.add(folder);
        // As in `lib` and `lib/x86_64-linux-gnu`.
        let is_lib = |it: &&Path| ["lib", "lib64"].iter().any(|name| it.ends_with(name));
        if let Some(prefix) = folder.ancestors().take(2).find(is_lib).and_then(Path::parent) {
            IN_PREFIX.iter().for_each(|name| self.add(&prefix.join(name)));
            self.add_loader_list(prefix.join(VENDORS));
            if let Ok(tools) = prefix.join("bin").canonicalize()
                && self.tools.insert(tools.clone())
            {
                self.add_files(&tools, is_machine_code);
            }
        }
        // A driver that runs where it was built takes its headers from there, and from its sources.
        for tree in folder.ancestors().take(3).find_map(cmake_trees).into_iter().flatten() {
            ["include", "lib"].iter().for_each(|name| self.add(&tree.join(name)));
        }
    }

    /// A file or a folder. Of a folder that holds the user's files, only the libraries.
    pub fn add(&mut self, path: &Path) {
        let Ok(path) = path.canonicalize() else { return };
        if self.private.iter().any(|private| private.starts_with(&path)) {
            self.add_files(&path, is_library);
        } else {
            self.policy.grant(Right::Read, [path]);
        }
    }

    /// A file that names a driver or a layer, or a folder of those.
    pub fn add_loader_list(&mut self, place: PathBuf) {
        let is_entry = |file: &Path| file.extension().is_some_and(|it| it == "icd" || it == "lay");
        self.add_files(&place, is_entry);
        self.policy.grant(if place.is_dir() { Right::List } else { Right::Read }, [place]);
    }

    pub fn add_files(&mut self, folder: &Path, is_wanted: impl Fn(&Path) -> bool) {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        self.policy.grant(Right::Read, paths.filter(|path| path.is_file() && is_wanted(path)));
    }
}

fn system_folders() -> impl Iterator<Item = PathBuf> {
    let within = |prefix| SYSTEM_FOLDERS.map(|folder| Path::new(prefix).join(folder));
    SYSTEM_PREFIXES.into_iter().flat_map(within).chain(SYSTEM_STORES.map(PathBuf::from))
}

pub fn is_system(path: &Path) -> bool {
    system_folders().any(|folder| path.starts_with(folder))
}

fn loaded_libraries() -> BTreeSet<PathBuf> {
    let own = env::current_exe().unwrap_or_default();
    cltape_process::loaded_files().filter(|file| *file != own && file.is_file()).collect()
}

/// A build folder of CMake and the sources that it was made from, if it is one.
fn cmake_trees(build: &Path) -> Option<Vec<PathBuf>> {
    let cache = fs::read_to_string(build.join("CMakeCache.txt")).ok()?;
    let sources = cache.lines().find_map(|it| it.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="));
    Some(iter::once(build.into()).chain(sources.map(PathBuf::from)).collect())
}

pub fn is_library(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').skip(1).any(|part| part == "so") && is_machine_code(file)
}

fn is_machine_code(file: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(file).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && &magic == b"\x7fELF"
}
