//! Turns a trace into a folder with a C program that does the same.
//!
//! A survey learns what must be known ahead, such as the names that buffers will get from kernels.
//! Then each call becomes a statement, repeats are folded into loops, and the result is printed.
//! Nothing from the trace is run.

mod code;
mod data_files;
mod description;
mod files;
mod kernel_text;
mod listing;
mod literals;
mod loops;
mod pruning;
mod readme;
mod runtime;
mod series;
mod survey;
mod translate;
mod variables;
mod wrapping;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use cltape_format::api::Function;
use cltape_format::notes::Reference;
use cltape_format::read::{MissingData, Trace};
use cltape_model::privacy::Privacy;
use cltape_source::Compiler;

use files::Files;
use survey::Survey;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the trace holds no OpenCL call, so there is nothing to export")]
    NoCalls,
    #[error("call {call}, {function}, cannot be exported: {reason}")]
    Call { call: u64, function: Function, reason: String },
    #[error("the trace cannot be exported: {0}")]
    Trace(String),
    #[error("the folder cannot be written")]
    Io(#[from] io::Error),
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
    /// The device on which `cltape sanitize` has checked every launch, and found nothing.
    pub clean_on: Option<String>,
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

pub struct ExportOptions<'a> {
    pub privacy: &'a Privacy,
    pub compiler: &'a Compiler,
    /// Whether the kernels that nothing launches stay, with their functions.
    pub keeps_unused: bool,
}

/// Fills `folder`, which must be empty. After an error, what it holds is of no use.
pub fn export(
    trace: &Trace,
    diagnosis: &Diagnosis,
    &ExportOptions { privacy, compiler, keeps_unused }: &ExportOptions<'_>,
    folder: &Path,
) -> Result<Summary> {
    let is_pruned = !keeps_unused && trace.flaws().is_empty();
    let pruned = is_pruned.then(|| pruning::prune(trace, diagnosis, compiler)).transpose()?;
    let (pruned, kept_kernels) = pruned.unwrap_or_default();
    let trace = pruned.as_ref().map_or(trace, |pruned| &pruned.trace);
    let survey = Survey { kept_kernels, ..Survey::of(trace, diagnosis)? };
    let mut files = Files::new(trace, folder, privacy);
    let mut program = translate::translate(trace, &survey, compiler, &mut files)?;
    if pruned.is_some() {
        program.notes.insert("kernels and functions that nothing launches were left out".into());
    }
    files.data.write(&files)?;
    if let Some(flaw) = trace.flaws().first() {
        return Err(Error::Trace(flaw.to_string()));
    }
    let main = listing::print(&program, &files, diagnosis.reference.as_ref());
    files.write("main.c", main.as_bytes())?;
    let readme = readme::write(&survey, diagnosis, &program);
    files.write("README.md", privacy.hide(&readme).as_bytes())?;
    runtime::write(&program.modules, &files)?;
    Ok(Summary { calls: survey.calls, lines: main.lines().count() as u64, notes: program.notes })
}
