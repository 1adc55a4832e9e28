//! The variables that a confined player gets. The user's hold secrets, so it gets only those that
//! steer loaders, layers and drivers.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use cltape_settings as settings;

use super::installation::{DriverFiles, is_library, is_system};

/// More files and folders that players may read, as a list like `PATH`.
const ALSO_READ: &str = "CLTAPE_SANDBOX_READ";
const OCLGRIND_LOG: &str = "OCLGRIND_LOG";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// How the names start that the system's libraries, loaders and the known drivers read.
const PREFIXES: &str = "AMD_ ASAN_ CLI_ CLTAPE_ CLVK_ CL_ CUDA_ DRI_ GALLIUM_ GALLIVM_ GLIBC_ GPU_ \
    HSA_ HWLOC_ IGC_ LC_ LD_ LIBGL_ LP_ LSAN_ MALLOC_ MESA_ NEOReadDebugKeys NEO_ OCLGRIND_ \
    OCL_ OMP_ OPENCL_ OverrideDefaultFP64Settings POCL_ ROCM_ ROCR_ ROC_ RUSTICL_ RUST_BACKTRACE \
    TBB_ VK_ ZES_ ZE_ __NV";
/// With one of these in its name, a variable is left out whoever reads it.
const SECRETS: [&str; 6] = ["AUTH", "CREDENTIAL", "_KEY", "PASSW", "SECRET", "TOKEN"];

/// The variables that name files or folders which are opened after the drivers have started.
const NAMING_FILES: [&str; 7] = [
    ALSO_READ,
    settings::HELPER,
    settings::LOADER,
    settings::NEXT_LOADER,
    "OCLGRIND_PCH_DIR",
    "OCLGRIND_PLUGINS",
    "POCL_PATH_",
];
/// The variables that tell loaders where drivers and layers are listed.
const NAMING_LISTS: [&str; 3] = ["OCL_ICD_VENDORS", "OPENCL_LAYER_PATH", "OPENCL_VENDOR_PATH"];

/// A library that is larger is a compiler or a whole driver, and too slow to search.
const LARGEST_LAYER: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Environment(pub BTreeMap<OsString, OsString>);

impl Environment {
    /// Adds the files that its variables lead loaders and drivers to.
    pub fn add_files_to(&self, installation: &mut DriverFiles) {
        for folder in self.paths(&[LIBRARY_PATH]).filter(|folder| !is_system(folder)) {
            installation.add_files(&folder, is_library);
        }
        self.paths(&NAMING_LISTS).for_each(|place| installation.add_loader_list(place));
        self.paths(&NAMING_FILES).for_each(|path| installation.add(&path));
    }

    /// The file that the user has told Oclgrind to write to.
    pub fn log(&self) -> Option<PathBuf> {
        path::absolute(self.get(OCLGRIND_LOG)?).ok()
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// What is left for a confined player, but for the places of its own.
    pub fn confined(&self, installation: &DriverFiles) -> Self {
        let mentioned = self.names_in_layers(installation);
        let mut kept = self.clone();
        kept.0.retain(|name, _| {
            let name = name.to_string_lossy();
            let is_read = PREFIXES.split(' ').any(|start| name.starts_with(start));
            (is_read || mentioned.contains(name.as_bytes())) && !is_withheld(&name.to_uppercase())
        });
        // The player leaves the working folder once its drivers are loaded.
        for (name, list) in &mut kept.0 {
            if starts_with_any(name, &[LIBRARY_PATH, OCLGRIND_LOG, "OCLGRIND_PCH_DIR"])
                || name == "OCLGRIND_PLUGINS" && list.as_encoded_bytes().contains(&b'/')
            {
                *list = env::join_paths(absolute_paths(list)).unwrap_or_else(|_| list.clone());
            }
        }
        // A driver would else find a linker that it may not run, before one that it may.
        let tools = absolute_paths(self.get("PATH").unwrap_or_default());
        let tools = tools.filter(|folder| installation.has_tools_in(folder));
        kept.set("PATH", env::join_paths(tools).unwrap_or_default());
        kept
    }

    /// The variables whose names stand as strings in a layer, or in a small library that is not
    /// the system's.
    fn names_in_layers(&self, installation: &DriverFiles) -> HashSet<&[u8]> {
        let layers = env::split_paths(self.get("OPENCL_LAYERS").unwrap_or_default());
        let layers: Vec<_> = layers.flat_map(fs::canonicalize).collect();
        let is_layer = |file: &&PathBuf| {
            let is_small = || file.metadata().is_ok_and(|it| it.len() <= LARGEST_LAYER);
            layers.contains(file) || !is_system(file) && is_small()
        };
        let names: HashSet<_> = self.0.keys().map(|name| name.as_encoded_bytes()).collect();
        let mut found = HashSet::new();
        for bytes in installation.libraries.iter().filter(is_layer).flat_map(fs::read) {
            let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
            let strings = bytes.split(|&byte| byte == 0).filter(|string| string.len() > 2);
            let words = strings.filter_map(|string| string.rsplit(|byte| !is_letter(byte)).next());
            found.extend(words.filter_map(|word| names.get(word).copied()));
        }
        found
    }

    /// The entries of the variables whose names start with one of these.
    fn paths(&self, names: &'static [&str]) -> impl Iterator<Item = PathBuf> {
        let lists = self.0.iter().filter(|(name, _)| starts_with_any(name, names));
        lists.flat_map(|(_, list)| absolute_paths(list))
    }
}

fn starts_with_any(name: &OsStr, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// Whether it may hold a secret, or names one of the user's caches.
fn is_withheld(name: &str) -> bool {
    SECRETS.iter().any(|word| name.contains(word))
        || name.ends_with("CACHE_DIR")
        || name.ends_with("CACHE_PATH")
}

/// An empty entry stands for the working folder, but an empty list does not.
fn absolute_paths(list: &OsStr) -> impl Iterator<Item = PathBuf> {
    let entries = env::split_paths(list).filter(|_| !list.is_empty());
    entries.flat_map(|entry| path::absolute(Path::new(".").join(entry)))
}
