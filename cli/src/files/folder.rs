//! A folder that a command fills. It must be new or empty.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use cltape_system::{folder_of, rename};

use super::Draft;

#[derive(Debug)]
pub struct NewFolder {
    path: PathBuf,
    /// A folder that exists is kept, as it may be a mount point or somebody's working folder.
    exists: bool,
    draft: Draft,
}

impl NewFolder {
    pub fn begin(path: &Path) -> anyhow::Result<Self> {
        let found = path.symlink_metadata().ok();
        let is_empty = || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            found.as_ref().is_none_or(|found| found.is_dir() && is_empty()),
            "{} exists, and is not an empty folder; give -o another name",
            path.display()
        );
        let begin = || {
            let (exists, path) = (found.is_some(), path::absolute(path)?);
            let parent = if exists { &path } else { folder_of(&path) };
            fs::create_dir_all(parent)?;
            let draft = Draft::in_folder(parent);
            draft.with(fs::create_dir)?;
            io::Result::Ok(Self { path, exists, draft })
        };
        begin().with_context(|| format!("cannot write {}", path.display()))
    }

    /// The folder to fill meanwhile.
    pub fn draft(&self) -> &Path {
        self.draft.path()
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let moved = self.draft.with(|draft| {
            if !self.exists {
                return rename(draft, &self.path);
            } else if fs::read_dir(&self.path)?.count() > 1 {
                return Err(io::ErrorKind::DirectoryNotEmpty.into());
            }
            let entries = fs::read_dir(draft)?.collect::<io::Result<Vec<_>>>()?;
            entries.iter().try_for_each(|it| rename(&it.path(), &self.path.join(it.file_name())))
        });
        moved.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
