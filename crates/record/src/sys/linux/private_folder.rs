//! A folder for code that programs will load, which no other user can have touched.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

/// The dynamic linker splits its lists at the first three, and expands names after the last.
const UNQUOTABLE: &[u8] = b" :;$";

const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// Where cltape keeps files for the user between runs.
pub fn cache_folder() -> Option<PathBuf> {
    candidates().iter().find_map(|place| claim(place).ok())
}

/// The places to try, best first.
pub fn candidates() -> Vec<PathBuf> {
    let named = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
    let temporary = named("TMPDIR").into_iter().chain(["/tmp", "/var/tmp"].map(PathBuf::from));
    let temporary = temporary.chain(named("XDG_RUNTIME_DIR")).chain(["/dev/shm".into()]);
    let own = format!("cltape-{}", geteuid().as_raw());
    let cache = cache.map(|cache| cache.join("cltape"));
    cache.into_iter().chain(temporary.map(|folder| folder.join(&own))).collect()
}

/// Creates the folder where it is missing, and returns its real path if it is fit for use.
pub fn claim(path: &Path) -> anyhow::Result<PathBuf> {
    let folder = create(path)?;
    let metadata = fs::symlink_metadata(&folder)?;
    ensure!(metadata.is_dir(), "it is not a folder");
    ensure!(metadata.uid() == geteuid().as_raw(), "it belongs to another user");
    ensure!(metadata.mode() & WRITABLE_BY_OTHERS == 0, "other users may write to it");
    // It may have stood open once, and a library path leads to whatever was put there then.
    for entry in fs::read_dir(&folder)?.flatten() {
        let is_planted = entry.metadata().is_ok_and(|found| {
            found.uid() != metadata.uid()
                || (found.is_file() && found.mode() & WRITABLE_BY_OTHERS != 0)
        });
        ensure!(!is_planted, "another user could change {} in it", entry.file_name().display());
    }
    let mount = statvfs(&folder)?.f_flag;
    ensure!(!mount.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    Ok(folder)
}

/// Creates nothing below a folder that is unfit.
fn create(path: &Path) -> anyhow::Result<PathBuf> {
    let (parent, name) = path.parent().zip(path.file_name()).context("it has no name")?;
    let parent = if parent.exists() { parent.canonicalize()? } else { create(parent)? };
    check_ancestors(&parent)?;
    let folder = parent.join(name);
    let is_quotable = !folder.as_os_str().as_encoded_bytes().iter().any(|c| UNQUOTABLE.contains(c));
    ensure!(is_quotable, "LD_PRELOAD cannot hold a path with a space, `:`, `;` or `$`");
    match DirBuilder::new().mode(0o700).create(&folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(folder),
    }
}

/// Whoever can rename a folder on the way can put another in its place.
fn check_ancestors(parent: &Path) -> anyhow::Result<()> {
    // In a user namespace, the superuser is not number 0.
    let trusted = [geteuid().as_raw(), 0, fs::metadata("/")?.uid()];
    for ancestor in parent.ancestors() {
        let (metadata, name) = (ancestor.metadata()?, ancestor.display());
        ensure!(trusted.contains(&metadata.uid()), "{name} belongs to another user");
        let is_guarded = metadata.mode() & WRITABLE_BY_OTHERS == 0 || metadata.mode() & STICKY != 0;
        ensure!(is_guarded, "other users may write to {name}");
    }
    Ok(())
}
