//! Running a program under the shim.

mod callers;
mod destination;
mod emulation;
mod monitor;
pub mod provenance;
mod rank;
mod summary;
mod sys;

use std::ffi::OsString;
use std::io;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, anyhow};
use cltape_settings as settings;

use destination::{Destination, Written};
pub use emulation::EmulatedRun;
use sys::RunEnd;
pub use sys::{Injection, Shim, Supervisor, advice, prepare_process};

/// The exit status after `--timeout`, as coreutils' `timeout` has it.
const TIMED_OUT: u8 = 124;

/// What recording needs from the program that links this crate.
#[derive(Clone, Copy)]
pub struct Recorder {
    /// The shim's file.
    pub library: &'static [u8],
    /// Differs for any other shim.
    pub hash: &'static str,
    /// Shows the user a line.
    pub remark: fn(&str),
}

pub struct RecordOptions<'a> {
    /// The program, and its arguments.
    pub command: &'a [OsString],
    /// A pattern as for [`settings::OUTPUT`]. Without one, the trace is named after the program.
    pub output: Option<&'a Path>,
    /// Each setting such as [`settings::NO_DATA`], with whether it is on.
    pub switches: &'a [(&'static str, bool)],
    pub max_size: Option<u64>,
    pub keep_last: Option<u64>,
    pub timeout: Option<Duration>,
    pub emulation: Option<EmulatedRun>,
}

/// What came of a run.
#[derive(Debug)]
pub struct Recording {
    ending: RunEnd,
    traces: Vec<Written>,
}

impl Recording {
    /// The traces that hold calls.
    pub fn traces(&self) -> Vec<PathBuf> {
        let used = self.traces.iter().filter(|trace| trace.overview.processes > 0);
        used.map(|trace| trace.path.clone()).collect()
    }

    /// Whether a process ran on unrecorded, perhaps with no trace to say so.
    pub fn has_loss(&self) -> bool {
        self.ending.has_loss
    }

    /// The program's status, as a shell would give it.
    pub fn status(&self) -> ExitCode {
        let end = self.ending.end;
        if end.timed_out { TIMED_OUT.into() } else { sys::pass_on_status(end) }
    }
}

/// Runs the program to its end, and remarks on what was recorded.
pub fn record(recorder: Recorder, options: RecordOptions<'_>) -> anyhow::Result<Recording> {
    let (program, arguments) = options.command.split_first().context("name a program to run")?;
    let remark = recorder.remark;
    let shim = Shim::unpack(recorder)?;
    let supervisor = Supervisor::new(remark).context("cannot watch over the program")?;
    let mut destination = Destination::reserve(options.output, program)?;

    let mut command = Command::new(program);
    command.args(arguments);
    shim.inject(&mut command, &Injection::ALL);
    configure(&mut command, &options, &destination);
    let running = supervisor.spawn(command).map_err(|error| {
        destination.abandon();
        explain_failed_start(program.as_ref(), &error)
    })?;
    let ending = running.wait(options.timeout).context("lost track of the program")?;
    if let Some(emulation) = options.emulation {
        emulation.conclude();
    }
    destination.conclude(ending.has_loss, remark);
    destination.written().iter().for_each(|trace| callers::resolve(&trace.path, remark));

    let recording = Recording { ending, traces: destination.written() };
    provenance::note_recording(&destination.run.to_string(), &recording.traces());
    remark(&summary::of(&recording, program.as_ref(), destination.older()));
    Ok(recording)
}

/// Sets or removes every setting, so that none of an outer `record` shows through.
fn configure(command: &mut Command, options: &RecordOptions<'_>, destination: &Destination) {
    let mut set = |name, value: Option<OsString>| match value {
        Some(value) => _ = command.env(name, value),
        None => _ = command.env_remove(name),
    };
    set(settings::OUTPUT, Some(settings::absolute_output(&destination.pattern).into()));
    set(settings::RUN, Some(destination.run.to_string().into()));
    set(settings::EMULATE, options.emulation.as_ref().map(|it| it.folder().into()));
    set(settings::MAX_SIZE, options.max_size.map(|bytes| bytes.to_string().into()));
    set(settings::KEEP_LAST, options.keep_last.map(|bytes| bytes.to_string().into()));
    for &(name, is_on) in options.switches {
        set(name, is_on.then(|| "1".into()));
    }
}

fn explain_failed_start(program: &Path, error: &io::Error) -> anyhow::Error {
    let name = program.display();
    let is_searched_for = program.parent() == Some("".as_ref());
    let reason: &str = match (error.kind(), is_searched_for, program.is_file()) {
        (NotFound, true, true) => {
            &format!("it is not in PATH; for the file in this folder, write ./{name}")
        }
        (NotFound, true, false) => "no such program is in PATH; check its name, or give its path",
        (NotFound, false, true) => {
            "its interpreter is missing; check its #! line, or what `file` says of it"
        }
        (NotFound, false, false) => "no such file; check its path",
        _ if program.is_dir() => "it is a folder; name a program",
        (PermissionDenied, ..) => sys::advice::NOT_EXECUTABLE,
        _ => &error.to_string(),
    };
    anyhow!("cannot run {name}: {reason}")
}
