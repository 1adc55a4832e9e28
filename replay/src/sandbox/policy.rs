//! The files that a confined process may use, beside the system's own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A right to a folder holds for all that is below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Right {
    /// See the names in a folder.
    List,
    /// Read and execute.
    Read,
    /// Read and write a file, but not shorten it under those who have mapped it.
    Change,
    /// All of those, and make and remove plain files and folders.
    Write,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy(BTreeSet<(OsString, Right)>);

impl Policy {
    /// A path that does not exist when the process starts grants nothing.
    pub fn grant(&mut self, right: Right, paths: impl IntoIterator<Item = impl Into<PathBuf>>) {
        self.0.extend(paths.into_iter().map(|path| (path.into().into(), right)));
    }

    #[cfg(target_os = "linux")]
    pub fn paths(&self) -> impl Iterator<Item = (&OsString, Right)> {
        self.0.iter().map(|(path, right)| (path, *right))
    }
}
