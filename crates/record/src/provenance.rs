//! Which traces this user has recorded here, and which kernel cache a trace may use.
//!
//! Nothing that a trace says of itself counts, since a stranger can write anything into one. The
//! user's cache folder, which players cannot write, has a list of the files that `record` made.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cltape_settings as settings;
use sha2::{Digest, Sha256};

use crate::sys;

/// A larger file would take too long to hash, and is known by what the file system says of it.
const LARGEST_HASHED: u64 = 16 << 20;

/// A kernel cache is removed once it has gone unused for this long.
const UNUSED: Duration = Duration::from_secs(14 * 24 * 3600);

const LIST: &str = "recordings";
const CACHES: &str = "kernels";
/// The one cache of all that was recorded here, whose code has had the user's rights before.
const OWN_CACHE: &str = "own";

#[derive(Debug, Default)]
pub struct Provenance {
    pub is_own: bool,
    /// `None` without a cache folder, or where the trace cannot be read.
    known_as: Option<(PathBuf, String)>,
}

impl Provenance {
    pub fn of(trace: &Path) -> Self {
        let known_as = sys::cache_folder().zip(fingerprint(trace).ok());
        let is_own = known_as.as_ref().is_some_and(|(folder, print)| is_listed(folder, print));
        Self { is_own, known_as }
    }

    /// Makes the folder for its kernels, which no stranger's trace shares with another.
    pub fn kernel_cache(&self) -> Option<PathBuf> {
        let (folder, print) = self.known_as.as_ref()?;
        let caches = folder.join(CACHES);
        let cache = caches.join(if self.is_own { OWN_CACHE } else { print });
        fs::create_dir_all(&cache).ok()?;
        File::open(&cache).and_then(|cache| cache.set_modified(SystemTime::now())).ok();
        remove_unused(&caches);
        Some(cache)
    }

    /// To be called before the trace is played. Where that is being recorded, a stranger's code
    /// gets to write the new trace, which then is a stranger's too.
    pub fn mark_recording_of_replay(&self) {
        if let (false, Ok(run)) = (self.is_own, env::var(settings::RUN)) {
            list(&foreign_run(&run));
        }
    }
}

/// Notes the finished traces of a run as recorded here.
pub(crate) fn note_recording(run: &str, traces: &[PathBuf]) {
    if !sys::cache_folder().is_some_and(|folder| is_listed(&folder, &foreign_run(run))) {
        traces.iter().flat_map(|trace| fingerprint(trace)).for_each(|print| list(&print));
    }
}

/// A trace that was made of one from here is from here too.
pub fn note_derived(trace: &Path, source: &Path) {
    if let (true, Ok(print)) = (Provenance::of(source).is_own, fingerprint(trace)) {
        list(&print);
    }
}

fn foreign_run(run: &str) -> String {
    format!("foreign {run}")
}

fn fingerprint(trace: &Path) -> io::Result<String> {
    let metadata = trace.metadata()?;
    let digest = match metadata.len() {
        ..=LARGEST_HASHED => Sha256::digest(fs::read(trace)?),
        // No trace starts like this, so none has the same digest.
        _ => Sha256::digest(format!("file {}", cltape_system::file_version(trace)?)),
    };
    Ok(cltape_format::hex(&digest))
}

fn is_listed(folder: &Path, line: &str) -> bool {
    fs::read_to_string(folder.join(LIST)).is_ok_and(|list| list.lines().any(|it| it == line))
}

/// Where it fails, a trace only counts as a stranger's.
fn list(line: &str) {
    let Some(folder) = sys::cache_folder() else { return };
    let (path, line) = (folder.join(LIST), format!("{line}\n"));
    let size = path.metadata().map_or(0, |list| list.len()) + line.len() as u64;
    // One write, so that the line stays whole among other processes'.
    cltape_system::check_size_limit(size)
        .and_then(|()| cltape_system::private_options().create(true).append(true).open(path))
        .and_then(|mut list| list.write_all(line.as_bytes()))
        .ok();
}

fn remove_unused(caches: &Path) {
    for cache in fs::read_dir(caches).into_iter().flatten().flatten() {
        let used = cache.metadata().and_then(|metadata| metadata.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|idle| idle > UNUSED)) {
            fs::remove_dir_all(cache.path()).ok();
        }
    }
}
