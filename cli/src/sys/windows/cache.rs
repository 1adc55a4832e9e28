//! What cltape keeps for the user between runs.

use std::fs::{self, OpenOptions};
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

pub fn cache_folder() -> Option<PathBuf> {
    let place = env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|path| path.is_absolute());
    place.map(|place| place.join("cltape")).filter(|folder| fs::create_dir_all(folder).is_ok())
}

/// For a file in that folder, whose rights it inherits.
pub fn private_options() -> OpenOptions {
    OpenOptions::new()
}

/// Differs for any other file, and for this one once it has changed.
pub fn file_version(path: &Path) -> io::Result<String> {
    let (path, file) = (path.canonicalize()?, path.metadata()?);
    Ok(format!("{:?}", (path, file.len(), file.creation_time(), file.last_write_time())))
}
