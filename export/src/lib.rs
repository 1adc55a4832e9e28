//! Turns a trace into a folder with a C program that does the same.
//!
//! A survey learns what must be known ahead, such as the names that buffers will get from kernels.
//! Then each call becomes a statement, repeats are folded into loops, and the result is printed.
//! Nothing from the trace is run.

mod code;
mod description;
mod files;
mod kernel_text;
mod listing;
mod literals;
mod loops;
mod readme;
mod runtime;
mod series;
mod survey;
mod translate;
mod variables;
mod wrapping;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cltape_format::api::Function;
use cltape_format::notes::Reference;
use cltape_format::read::{MissingData, Trace};
use cltape_format::sys::rename;
use cltape_model::privacy::Privacy;
use cltape_source::Compiler;

use files::Files;
use survey::Survey;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the trace holds no OpenCL call, so there is nothing to export")]
    NoCalls,
    #[error("{} exists, and is not an empty folder; give -o another name", .0.display())]
    Occupied(PathBuf),
    #[error("call {call}, {function}, cannot be exported: {reason}")]
    Call { call: u64, function: Function, reason: String },
    #[error("the trace cannot be exported: {0}")]
    Trace(String),
    #[error("the folder cannot be written: {0}")]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<MissingData> for Error {
    fn from(error: MissingData) -> Self {
        Self::Trace(error.to_string())
    }
}

type Result<T = ()> = std::result::Result<T, Error>;

/// What is known to be wrong.
#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The whole report, as text.
    pub report: String,
    /// The errors and warnings. A failed call that none of them cites was only probing.
    pub findings: Vec<Finding>,
    /// Whose results the trace holds, and where another device differs, if that is known.
    pub reference: Option<Reference>,
}

#[derive(Debug)]
pub struct Finding {
    /// Such as `error[private-array]`.
    pub label: String,
    pub message: String,
    /// The numbers of the calls behind it, the most telling first.
    pub calls: Vec<u64>,
}

#[derive(Debug)]
pub struct Summary {
    pub calls: u64,
    /// Of `main.c`.
    pub lines: u64,
    /// Where the program is not what was recorded, one sentence each.
    pub notes: BTreeSet<String>,
}

/// Refuses a destination that holds anything.
pub fn check_destination(folder: &Path) -> Result {
    let is_empty = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    match folder.symlink_metadata() {
        Ok(found) if !found.is_dir() || !is_empty() => Err(Error::Occupied(folder.to_owned())),
        _ => Ok(()),
    }
}

/// Writes `folder` whole, or not at all.
pub fn export(
    trace: &Trace,
    diagnosis: &Diagnosis,
    privacy: &Privacy,
    compiler: &Compiler,
    folder: &Path,
) -> Result<Summary> {
    check_destination(folder)?;
    let survey = Survey::of(trace, diagnosis)?;
    // A folder that exists is kept, as it may be a mount point or somebody's working folder.
    let (exists, folder) = (folder.is_dir(), std::path::absolute(folder)?);
    let parent = folder.parent().filter(|_| !exists).unwrap_or(&folder);
    fs::create_dir_all(parent)?;
    let beside = tempfile::Builder::new().prefix(".cltape-export-").tempdir_in(parent)?;
    let draft = beside.path().join("draft");
    fs::create_dir(&draft)?;

    let mut files = Files::new(trace, &draft, privacy);
    let program = translate::translate(trace, &survey, compiler, &mut files)?;
    if let Some(flaw) = trace.flaws().first() {
        return Err(Error::Trace(flaw.to_string()));
    }
    let main = listing::print(&program, diagnosis.reference.as_ref());
    files.write("main.c", main.as_bytes())?;
    let readme = readme::write(&survey, diagnosis, &program);
    files.write("README.md", privacy.hide(&readme).as_bytes())?;
    runtime::write(&program.modules, &files)?;

    if exists {
        for entry in fs::read_dir(&draft)?.collect::<io::Result<Vec<_>>>()? {
            rename(&entry.path(), &folder.join(entry.file_name()))?;
        }
    } else {
        rename(&draft, &folder)?;
    }
    Ok(Summary { calls: survey.calls, lines: main.lines().count() as u64, notes: program.notes })
}
