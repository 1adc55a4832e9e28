//! The OpenCL loaders that the dynamic linker can find, and their drivers.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

pub const LOADER: &str = "libOpenCL.so.1";
pub const NVML: &str = "libnvidia-ml.so.1";

/// Each file once, in the order of the search: the library path, and then the linker's cache.
pub fn installed_loaders() -> Vec<PathBuf> {
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let on_path = env::split_paths(&search_path).map(|folder| folder.join(LOADER));
    let cache = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout);
    let cache = String::from_utf8_lossy(&cache.unwrap_or_default()).into_owned();
    let cached = cache.lines().filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1)));
    let mut loaders = Vec::new();
    for path in on_path.chain(cached).filter(|path| path.ends_with(LOADER)) {
        loaders.extend(path.canonicalize().ok().filter(|file| !loaders.contains(file)));
    }
    loaders
}

/// Where loaders look for drivers, and the `.icd` files that they find there.
pub fn icd_files() -> Option<(PathBuf, Vec<PathBuf>)> {
    let named = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().filter_map(env::var_os);
    let place = named.map(PathBuf::from).find(|place| place.exists());
    let place = place.unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    let listed = fs::read_dir(&place).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = listed.chain(place.is_file().then(|| place.clone())).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "icd"));
    files.sort();
    Some((place, files))
}
