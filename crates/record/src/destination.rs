//! Where a recording goes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use cltape_format::read::Overview;
use cltape_format::write::{AdmissionError, Opener, TraceFile, remove_unused};
use cltape_format::{RunId, Stop};
use cltape_settings::{escape_output, expand_output};
use cltape_system::{create_private, folder_of, host_name, present_path};

use crate::rank;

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
    pub pattern: PathBuf,
    pub run: RunId,
    /// Whether the file was created for this run.
    is_new: bool,
    /// Its lock keeps other runs out of the trace while no process has it open.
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
        if self.varies_by_process() {
            tempfile::tempfile_in(folder_of(&path))?;
            return Ok(());
        }
        // Opening a device or a pipe could have effects of its own.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            bail!(AdmissionError::NotAFile);
        }
        self.is_new = self.is_new || create_private(&path).is_ok();
        let held =
            TraceFile::open_as(Opener::Supervisor(rank::of_this_process()), &path, self.run)?;
        (self.run, self.contents) = (held.run(), held.duplicate().ok());
        self.held = Some(held);
        Ok(())
    }

    /// The program has ended: finds the trace wherever it is now, and marks it where it lacks a
    /// process. `has_loss` is whether a process has said that it went unrecorded.
    pub fn conclude(&mut self, has_loss: bool, remark: fn(&str)) {
        let is_unused = self.held.as_ref().is_some_and(|held| held.processes() == 0);
        let is_draft = self.held.as_ref().is_some_and(|held| held.draft().is_some());
        // With %h, all calls may have been made on other hosts.
        if is_unused && (is_draft || self.is_scattered()) {
            return self.abandon();
        }
        let (Some(held), Some(contents)) = (&self.held, &self.contents) else { return };
        if has_loss {
            held.mark_stopped(Stop::OutOfReach);
        }
        let (path, present) = (self.path_here(), present_path(contents));
        if held.is_at(&path) {
            return;
        }
        // A later process has begun the trace anew, so neither file has all.
        let successor = Overview::of(&path).ok().filter(|found| found.run == self.run);
        if let Some(successor) = successor.and_then(|_| TraceFile::rejoin(&path).ok()) {
            if held.processes() > 0 {
                held.mark_stopped(Stop::OutOfReach);
                if successor.mark_stopped(Stop::OutOfReach) && !has_loss {
                    remark(&format!("{} lacks its start: it was taken away", path.display()));
                }
            }
            return;
        }
        let what = if present.is_some() { "moved" } else { "deleted, so a copy is kept" };
        match present.map_or_else(|| save_copy(contents), Ok) {
            Ok(found) => self.pattern = escape_output(found.as_os_str()),
            Err(error) => return remark(&format!("{} is lost: {error}", path.display())),
        }
        if !has_loss {
            remark(&format!("{} was {what}", path.display()));
        }
    }

    /// Nothing has been recorded: removes what was created for that, unless another rank needs it.
    pub fn abandon(&mut self) {
        // Not every file system deletes what is mapped.
        self.contents = None;
        let draft = self.held.take().and_then(|held| held.draft().map(Path::to_owned));
        if let Some(path) = draft.or(self.is_new.then(|| self.path_here())) {
            remove_unused(&path).ok();
        }
    }

    /// The traces of this run.
    pub fn written(&self) -> Vec<Written> {
        let paths = if self.is_scattered() { self.lookalikes() } else { vec![self.path_here()] };
        let look_at = |path: PathBuf| Some(Written { overview: Overview::of(&path).ok()?, path });
        let traces = paths.into_iter().filter_map(look_at);
        traces.filter(|trace| trace.overview.run == self.run).collect()
    }

    /// The trace of another run that is still at the path, as this run has made no call.
    pub fn older(&self) -> Option<PathBuf> {
        let path = self.path_here();
        Overview::of(&path).is_ok_and(|found| found.run != self.run).then_some(path)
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

    fn varies_by_process(&self) -> bool {
        expand_output(&self.pattern, "", 0) != expand_output(&self.pattern, "", 1)
    }

    fn path_here(&self) -> PathBuf {
        expand_output(&self.pattern, &host_name(), std::process::id())
    }
}

/// Creates `PROGRAM.cltape`, or else `PROGRAM.2.cltape` and so on, and returns it as a pattern.
fn create_numbered(program: &OsStr) -> anyhow::Result<PathBuf> {
    let stem = Path::new(program).file_name().unwrap_or("program".as_ref());
    let mut number = 1;
    loop {
        let mut name = stem.to_owned();
        name.push(if number == 1 { ".cltape".to_owned() } else { format!(".{number}.cltape") });
        match create_private(name.as_ref()) {
            Ok(_) => return Ok(escape_output(&name)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => bail!("cannot record to {}: {error}; {ADVICE}", name.display()),
        }
    }
}

/// Copies a deleted trace into the temporary folder.
fn save_copy(mut contents: &File) -> io::Result<PathBuf> {
    let mut copy = tempfile::Builder::new().prefix("saved-").suffix(".cltape").tempfile()?;
    contents.rewind()?;
    io::copy(&mut contents, copy.as_file_mut())?;
    Ok(copy.keep()?.1)
}
