//! Unfinished files and folders, which neither an error nor an interrupt leaves behind.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::{env, fs, io};

use cltape_format::RunId;
use cltape_process::interrupt::Deferred;
use cltape_system::locks::lock;
use cltape_system::private_folder_permissions;

/// The paths of all drafts.
fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    static ALL: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    lock(&ALL)
}

/// A hidden name. Whatever has it is removed when this is dropped.
#[derive(Debug)]
pub(super) struct Draft(PathBuf);

impl Draft {
    pub fn in_folder(folder: &Path) -> Self {
        let path = folder.join(format!(".cltape-{}", RunId::random()));
        unfinished().push(path.clone());
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves it where it is.
    pub fn keep(mut self) -> PathBuf {
        unfinished().retain(|path| *path != self.0);
        std::mem::take(&mut self.0)
    }

    /// Does something to it that an interrupt must not cut in two.
    pub fn with<'a, T>(&'a self, action: impl FnOnce(&'a Path) -> io::Result<T>) -> io::Result<T> {
        let _held = unfinished();
        action(&self.0)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let mut all = unfinished();
        all.retain(|path| *path != self.0);
        remove(&self.0);
    }
}

/// For a command that an interrupt should end at once, wherever it is. Its drafts and temporary
/// files are removed first.
pub struct DraftCleanup {
    _temporary: Draft,
    _interrupts: Deferred,
}

impl DraftCleanup {
    /// Call it once, before any temporary file is made.
    pub fn on_interrupt() -> Self {
        Self::after(|| ())
    }

    /// The same, but at an interrupt another thread first runs `save`, which may publish drafts.
    pub fn after(save: impl FnOnce() + Send + 'static) -> Self {
        // The lock stays taken, so that no draft is made or published afterwards.
        let interrupts = Deferred::until_cleaned_up(|| {
            save();
            let all = unfinished();
            all.iter().for_each(|path| remove(path));
            all
        });
        let temporary = Draft::in_folder(&env::temp_dir());
        let create = |folder| {
            fs::create_dir(folder)?;
            fs::set_permissions(folder, private_folder_permissions()?)
        };
        // A command that needs no temporary file works without the folder.
        if temporary.with(create).is_ok() {
            tempfile::env::override_temp_dir(temporary.path()).ok();
        }
        Self { _temporary: temporary, _interrupts: interrupts }
    }
}

/// Another thread may still be adding to a folder.
fn remove(path: &Path) {
    const TRIES: usize = 100;
    for _ in 0..TRIES {
        let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        if !removed.is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty) {
            return;
        }
    }
}
