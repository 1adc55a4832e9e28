//! Where a recording goes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use cltape_format::read::{HeaderError, OpenError, Overview};
use cltape_format::settings::{absolute_output, escape_output, expand_output};
use cltape_format::sys::FileState;
use cltape_format::write::{self, TraceFile};
use cltape_format::{RunId, Stop, sys};

use crate::output::remark;
use crate::sys::present_path;
use crate::traces;

const ADVICE: &str = "choose another output with -o";

/// A trace that a recording has left.
#[derive(Debug)]
pub struct Written {
    pub path: PathBuf,
    pub overview: Overview,
}

#[derive(Debug)]
pub struct Destination {
    /// As the user would name it: perhaps relative, perhaps with placeholders.
    pattern: PathBuf,
    run: RunId,
    /// Whether the file was created for this run. Any other stays as it is until the program has
    /// really started.
    is_new: bool,
    /// Its lock keeps other runs from replacing the trace while no process has it open.
    held: Option<Arc<TraceFile>>,
    /// The same file, which the program may move or delete with its folder.
    contents: Option<File>,
}

impl Destination {
    /// Makes sure that the trace can be written, and destroys nothing.
    pub fn reserve(output: Option<&Path>, program: &OsStr) -> anyhow::Result<Self> {
        let pattern = output.map_or_else(|| create_numbered(program), |path| Ok(path.into()))?;
        let is_new = output.is_none();
        let mut destination =
            Self { pattern, run: RunId::random(), is_new, held: None, contents: None };
        if let Err(error) = destination.prepare() {
            let path = destination.pattern.clone();
            destination.abandon();
            bail!("cannot record to {}: {error}; {ADVICE}", path.display());
        }
        Ok(destination)
    }

    fn prepare(&mut self) -> anyhow::Result<()> {
        let path = self.path_here();
        if self.is_scattered() {
            tempfile::tempfile_in(folder_of(&path))?;
            return Ok(());
        }
        self.is_new = self.is_new || sys::create_private(&path).is_ok();
        match Overview::of(&path) {
            _ if self.is_new => {
                self.held = Some(TraceFile::open(&path, self.run)?);
                self.contents = File::open(&path).ok();
            }
            Err(OpenError::Header(HeaderError::Foreign)) => bail!(write::OpenError::Foreign),
            Err(OpenError::NotAFile) => bail!(write::OpenError::NotAFile),
            _ => drop(sys::open_private(&path, true)?),
        }
        Ok(())
    }

    pub fn run(&self) -> RunId {
        self.run
    }

    /// The pattern for the shim.
    pub fn output(&self) -> PathBuf {
        absolute_output(&self.pattern)
    }

    /// The program has started: an older trace gives way, unless the shim has been quicker.
    pub fn commit(&mut self) -> anyhow::Result<()> {
        if self.held.is_none() && !self.is_scattered() {
            let file = TraceFile::open(&self.path_here(), self.run);
            let failure = || format!("cannot record to {}", self.pattern.display());
            self.held = Some(file.with_context(failure)?);
            self.contents = File::open(self.path_here()).ok();
        }
        Ok(())
    }

    /// The program has ended: finds the trace wherever it is now, and marks it where it lacks a
    /// process. `has_loss` is whether a process has said that it went unrecorded.
    pub fn conclude(&mut self, has_loss: bool) {
        let (Some(held), Some(contents)) = (&self.held, &self.contents) else { return };
        if has_loss {
            held.mark_stopped(Stop::OutOfReach);
        }
        let (path, present) = (self.path_here(), present_path(contents));
        let identity = |file: io::Result<FileState>| Some(file.ok()?.identity);
        if identity(FileState::at(&path)) == identity(FileState::of(contents)) {
            return;
        }
        // A later process has begun the trace anew, so neither file has all.
        let successor = Overview::of(&path).ok().filter(|found| found.run == self.run);
        if let Some(successor) = successor.and_then(|_| traces::rejoin(&path)) {
            if held.processes() > 0 {
                held.mark_stopped(Stop::OutOfReach);
                if successor.mark_stopped(Stop::OutOfReach) && !has_loss {
                    remark(format_args!("{} lacks its start: it was taken away", path.display()));
                }
            }
            return;
        }
        let what = if present.is_some() { "moved" } else { "deleted, so a copy is kept" };
        match present.map_or_else(|| save_copy(contents), Ok) {
            Ok(found) => self.pattern = escape_output(found.as_os_str()),
            Err(error) => return remark(format_args!("{} is lost: {error}", path.display())),
        }
        if !has_loss {
            remark(format_args!("{} was {what}", path.display()));
        }
    }

    /// The program will not run: removes what was created for it.
    pub fn abandon(self) {
        let new = self.is_new.then(|| self.path_here());
        // Not every file system deletes what is mapped.
        drop(self);
        new.map(fs::remove_file);
    }

    pub fn written(&self) -> Vec<Written> {
        let look_at = |path: PathBuf| Some(Written { overview: Overview::of(&path).ok()?, path });
        if !self.is_scattered() {
            return Vec::from_iter(look_at(self.path_here()));
        }
        let traces = self.lookalikes().into_iter().filter_map(look_at);
        traces.filter(|trace| trace.overview.run == self.run).collect()
    }

    /// The files whose names begin and end as the pattern's does.
    fn lookalikes(&self) -> Vec<PathBuf> {
        let [one, other] = [("a", 1), ("b", 2)].map(|(host, pid)| {
            let path = expand_output(&self.pattern, host, pid);
            path.file_name().unwrap_or_default().as_encoded_bytes().to_vec()
        });
        let pairs = || one.iter().zip(&other);
        let start = &one[..pairs().take_while(|(a, b)| a == b).count()];
        let end = &one[one.len() - pairs().rev().take_while(|(a, b)| a == b).count()..];
        let here = self.path_here();
        let names = fs::read_dir(folder_of(&here)).into_iter().flatten().flatten();
        let names = names.map(|entry| entry.file_name()).filter(|name| {
            name.as_encoded_bytes().starts_with(start) && name.as_encoded_bytes().ends_with(end)
        });
        let mut paths: Vec<_> = names.map(|name| here.with_file_name(name)).collect();
        paths.sort();
        paths
    }

    /// Whether each process or host makes a file of its own.
    fn is_scattered(&self) -> bool {
        expand_output(&self.pattern, "", 0) != self.path_here()
    }

    fn path_here(&self) -> PathBuf {
        expand_output(&self.pattern, &sys::host_name(), std::process::id())
    }
}

/// Creates `PROGRAM.cltape`, or else `PROGRAM.2.cltape` and so on, and returns it as a pattern.
fn create_numbered(program: &OsStr) -> anyhow::Result<PathBuf> {
    let stem = Path::new(program).file_name().unwrap_or("program".as_ref());
    let mut number = 1;
    loop {
        let mut name = stem.to_owned();
        name.push(if number == 1 { ".cltape".to_owned() } else { format!(".{number}.cltape") });
        match sys::create_private(name.as_ref()) {
            Ok(_) => return Ok(escape_output(&name)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => bail!("cannot record to {}: {error}; {ADVICE}", name.display()),
        }
    }
}

/// Copies a deleted trace into the temporary folder.
fn save_copy(mut contents: &File) -> io::Result<PathBuf> {
    let mut copy = tempfile::Builder::new().prefix("saved-").suffix(".cltape").tempfile()?;
    io::copy(&mut contents, copy.as_file_mut())?;
    Ok(copy.keep()?.1)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
