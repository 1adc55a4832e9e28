//! The OpenCL loaders that the dynamic linker can find, and their drivers.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use cltape_system::{OPENCL_LOADER, is_same_file};

/// Each file once, in the order of the search.
pub fn installed_loaders() -> Vec<PathBuf> {
    let search_path = env::var_os(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" });
    let folders: Vec<_> = env::split_paths(&search_path.unwrap_or_default()).collect();
    let mut loaders = Vec::<PathBuf>::new();
    for path in folders.iter().map(|folder| folder.join(OPENCL_LOADER)).chain(linker_cache()) {
        // Windows would make a real path unreadable with a prefix.
        let path = if cfg!(windows) { Some(path) } else { path.canonicalize().ok() };
        let is_new = |path: &PathBuf| !loaders.iter().any(|known| is_same_file(known, path));
        loaders.extend(path.filter(|path| path.is_absolute() && path.is_file() && is_new(path)));
    }
    loaders
}

fn linker_cache() -> Vec<PathBuf> {
    let listing = cfg!(unix).then(|| Command::new("/sbin/ldconfig").arg("-p").output());
    let Some(Ok(listing)) = listing else { return Vec::new() };
    let text = String::from_utf8_lossy(&listing.stdout);
    let paths = text.lines().filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1)));
    paths.filter(|path| path.ends_with(OPENCL_LOADER)).collect()
}

/// Where loaders look for drivers, and the `.icd` files that they find there.
pub fn icd_files() -> Option<(PathBuf, Vec<PathBuf>)> {
    if cfg!(windows) {
        // Loaders find drivers through the registry, and cannot be held to one of them.
        return None;
    }
    let named = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().filter_map(env::var_os);
    let place = named.map(PathBuf::from).find(|place| place.exists());
    let place = place.unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    let listed = fs::read_dir(&place).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = listed.chain(place.is_file().then(|| place.clone())).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "icd"));
    files.sort();
    Some((place, files))
}
