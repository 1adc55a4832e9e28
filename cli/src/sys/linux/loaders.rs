//! The OpenCL loaders that the dynamic linker can find.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Each file once, in the order of the search: the library path, and then the linker's cache.
pub fn installed_loaders() -> Vec<PathBuf> {
    const NAME: &str = "libOpenCL.so.1";
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let on_path = env::split_paths(&search_path).map(|folder| folder.join(NAME));
    let cache = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout);
    let cache = String::from_utf8_lossy(&cache.unwrap_or_default()).into_owned();
    let cached = cache.lines().filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1)));
    let mut loaders = Vec::new();
    for path in on_path.chain(cached).filter(|path| path.ends_with(NAME)) {
        loaders.extend(path.canonicalize().ok().filter(|file| !loaders.contains(file)));
    }
    loaders
}
