//! A trace that a command makes of another. It appears whole or not at all.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cltape_format::read::{HeaderError, OpenError, Trace};
use cltape_format::sys::rename;
use tempfile::NamedTempFile;

use crate::provenance;
use crate::traces::is_same_file;

pub struct NewTrace {
    draft: NamedTempFile,
    path: PathBuf,
    input: PathBuf,
}

impl NewTrace {
    /// An older trace at `path` will be replaced. The input never is, nor a file of another kind.
    pub fn begin(path: &Path, input: &Path) -> anyhow::Result<Self> {
        let shown = path.display();
        ensure!(!is_same_file(path, input), "{shown} is the input; give -o another name");
        let is_free = match Trace::open(path) {
            Err(OpenError::Io(error)) => error.kind() == io::ErrorKind::NotFound,
            Err(OpenError::NotAFile | OpenError::Header(HeaderError::Foreign)) => false,
            Ok(_) | Err(OpenError::Header(_) | OpenError::Beyond(_)) => true,
        };
        ensure!(is_free, "{shown} exists and is not a cltape trace; give -o another name");
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let draft =
            tempfile::Builder::new().prefix(".cltape-").tempfile_in(folder.unwrap_or(".".as_ref()));
        let draft = draft.with_context(|| format!("cannot write {shown}"))?;
        Ok(Self { draft, path: path.to_owned(), input: input.to_owned() })
    }

    /// Where to write it meanwhile.
    pub fn draft(&self) -> &Path {
        self.draft.path()
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let Self { draft, path, input } = self;
        let failed = format!("cannot write {}", path.display());
        draft.as_file().sync_all().context(failed.clone())?;
        let (_, draft) = draft.keep().context(failed.clone())?;
        rename(&draft, &path)
            .with_context(|| format!("{failed}, so it is in {}", draft.display()))?;
        provenance::note_derived(&path, &input);
        Ok(())
    }
}
