//! The files that commands write. Each appears whole or not at all, and takes the place of nothing
//! but an earlier output of its own kind.

mod draft;
mod folder;
mod kind;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use cltape_format::read::Trace;
use cltape_record::provenance;
use cltape_system::{FileState, duplicate, folder_of, is_same_file, is_stream, leads_to, rename};

use draft::Draft;
pub use draft::DraftCleanup;
pub use folder::NewFolder;
pub use kind::FileKind;

/// A file that is yet to be written.
#[derive(Debug)]
pub struct NewFile {
    /// As the user gave it.
    path: PathBuf,
    pub kind: FileKind,
    draft: Draft,
}

/// How the bytes get there.
enum WriteMethod {
    /// The path leads to cltape's own stdout or stderr, which may be a file that is added to.
    Standard(File),
    /// A device or a pipe, or an empty file that its maker may hold open.
    InPlace,
    Renaming,
}

impl NewFile {
    /// Call it before the work: it refuses what would be refused afterwards, and creates nothing.
    pub fn plan(path: &Path, kind: FileKind, inputs: &[&Path]) -> anyhow::Result<Self> {
        let target = follow_links(path);
        let file =
            Self { path: path.to_owned(), kind, draft: Draft::in_folder(folder_of(&target)) };
        if inputs.iter().any(|input| is_same_file(input, path) || follow_links(input) == target) {
            return Err(file.refusal("is the input, which this would overwrite"));
        }
        if let WriteMethod::Renaming = file.method()? {
            tempfile::tempfile_in(folder_of(&target)).map_err(|error| file.failure(error))?;
        }
        Ok(file)
    }

    pub fn write(self, bytes: &[u8]) -> anyhow::Result<()> {
        let written = match self.method()? {
            WriteMethod::Standard(mut stream) => stream.write_all(bytes),
            WriteMethod::InPlace => fs::write(&self.path, bytes),
            WriteMethod::Renaming => {
                let create = || {
                    let mut draft = self.draft.with(File::create_new)?;
                    if let Ok(earlier) = self.path.metadata() {
                        draft.set_permissions(earlier.permissions()).ok();
                    }
                    draft.write_all(bytes)
                };
                create().map_err(|error| self.failure(error))?;
                return self.sync().and_then(|()| self.publish());
            }
        };
        written.map_err(|error| self.failure(error))
    }

    /// Where to create a trace, before [`Self::finish`].
    pub fn draft(&self) -> &Path {
        self.draft.path()
    }

    /// Gives the draft its name. `source` is the trace that it was made of.
    pub fn finish(self, source: &Path) -> anyhow::Result<()> {
        self.sync()?;
        match self.publish() {
            Ok(()) => provenance::note_derived(&self.path, source),
            // It may have taken hours.
            Err(error) => bail!("{error:#}; the trace is in {}", self.draft.keep().display()),
        }
        Ok(())
    }

    fn sync(&self) -> anyhow::Result<()> {
        let draft = File::options().write(true).open(self.draft());
        draft.and_then(|draft| draft.sync_all()).map_err(|error| self.failure(error))
    }

    fn publish(&self) -> anyhow::Result<()> {
        // Something else may have taken the name during the work.
        self.method()?;
        let target = follow_links(&self.path);
        self.draft.with(|draft| rename(draft, &target)).map_err(|error| self.failure(error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn method(&self) -> anyhow::Result<WriteMethod> {
        let Self { path, kind, .. } = self;
        // A trace is mapped, and written in any order.
        let is_sequential = *kind != FileKind::Trace;
        if is_sequential && let Some(stream) = standard_stream(path) {
            return Ok(WriteMethod::Standard(stream));
        } else if is_sequential && is_stream(path) {
            return Ok(WriteMethod::InPlace);
        }
        let found = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(WriteMethod::Renaming),
            found => found.map_err(|error| self.failure(error))?,
        };
        if found.is_file() && found.len() == 0 {
            Ok(if is_sequential { WriteMethod::InPlace } else { WriteMethod::Renaming })
        } else if !found.is_file() || !kind.is_of(path).map_err(|error| self.failure(error))? {
            Err(self.refusal(&format!("exists and is not {kind}")))
        } else if found.permissions().readonly() {
            Err(self.refusal("is write-protected"))
        } else if Trace::open(path).is_ok_and(|trace| trace.is_live()) {
            Err(self.refusal("is still being recorded"))
        } else {
            Ok(WriteMethod::Renaming)
        }
    }

    fn refusal(&self, reason: &str) -> anyhow::Error {
        anyhow!("{} {reason}; {}", self.path.display(), self.kind.advice())
    }

    fn failure(&self, error: io::Error) -> anyhow::Error {
        anyhow::Error::new(error).context(format!("cannot write {}", self.path.display()))
    }
}

/// Plans the files with these names in a folder, which is created where it is missing.
pub fn plan_in(
    folder: &Path,
    names: impl IntoIterator<Item = impl AsRef<Path>>,
    kind: FileKind,
) -> anyhow::Result<Vec<NewFile>> {
    fs::create_dir_all(folder).with_context(|| format!("cannot write {}", folder.display()))?;
    names.into_iter().map(|name| NewFile::plan(&folder.join(name), kind, &[])).collect()
}

fn standard_stream(path: &Path) -> Option<File> {
    let streams = [duplicate(io::stdout()), duplicate(io::stderr())];
    let is_there = |stream: &_| FileState::of(stream).is_ok_and(|it| leads_to(path, it.identity));
    streams.into_iter().flatten().find(is_there)
}

/// Where a write to `path` would land, even through a link to what does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    let chain = std::iter::successors(path::absolute(path).ok(), follow);
    chain.take(MOST_LINKS).last().unwrap_or_else(|| path.to_owned())
}
