//! What cltape keeps for the user between runs.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::private_folder;

pub fn cache_folder() -> Option<PathBuf> {
    private_folder::candidates().iter().find_map(|place| private_folder::claim(place).ok())
}

/// For a file in that folder, which is unfit if others may write to anything in it.
pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Differs for any other file, and for this one once it has changed.
pub fn file_version(path: &Path) -> io::Result<String> {
    let file = path.metadata()?;
    Ok(format!("{:?}", (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
}
