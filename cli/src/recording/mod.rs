//! Running a program under the shim.

mod callers;
mod destination;
mod job;
mod summary;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, anyhow};
use cltape_format::settings;

use crate::emulation::{Emulate, Emulation};
use crate::output::remark;
use crate::provenance;
use crate::sys::{self, Ending, Shim, Supervisor, Way};
use destination::{Destination, Written};

/// The exit status after `--timeout`, as coreutils' `timeout` has it.
const TIMED_OUT: u8 = 124;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where the trace goes; %h stands for the host and %p for the process id
    /// [default: PROGRAM.cltape, numbered where that exists]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep the sizes of buffers and images, but not their contents
    #[arg(long)]
    no_data: bool,
    /// Leave out where calls come from: the program's source files, functions and libraries
    #[arg(long)]
    no_callers: bool,
    /// Put each enqueue on disk before the driver sees it, for hangs that take the machine down
    #[arg(long)]
    sync: bool,
    /// Record each command's times on its device
    #[arg(long)]
    timing: bool,
    /// Make the program's cache of binaries miss, so that the trace holds source
    #[arg(long)]
    force_source: bool,
    /// Stop recording when the trace reaches this size, such as 500M or 2G; the program runs on
    #[arg(long, value_name = "SIZE", value_parser = settings::parse_max_size)]
    max_size: Option<u64>,
    /// Kill the program and all that it started after this long, and exit with status 124
    #[arg(long, value_name = "SECS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    emulate: Emulate,
    /// The program to run, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Options {
    pub fn output(&self) -> Option<&Path> {
        self.output.as_deref()
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a positive number, such as 2.5")
}

/// What came of a run.
#[derive(Debug)]
pub struct Recording {
    ending: Ending,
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

/// Runs the program to its end, and says on stderr what was recorded.
pub fn record(options: &Options) -> anyhow::Result<Recording> {
    let (program, arguments) = options.command.split_first().context("name a program to run")?;
    let emulation = options.emulate.prepare()?;
    let shim = Shim::unpack()?;
    let supervisor = Supervisor::new().context("cannot watch over the program")?;
    let mut destination = Destination::reserve(options.output.as_deref(), program)?;

    let mut command = Command::new(program);
    command.args(arguments);
    shim.inject(&mut command, &Way::ALL);
    configure(&mut command, options, &destination, emulation.as_ref());
    let running = match supervisor.spawn(command) {
        Ok(running) => running,
        Err(error) => {
            destination.abandon();
            return Err(explain_failed_start(program.as_ref(), &error));
        }
    };
    let ending = running.wait(options.timeout).context("lost track of the program")?;
    if let Some(emulation) = emulation {
        emulation.conclude();
    }
    destination.conclude(ending.has_loss);
    destination.written().iter().for_each(|trace| callers::resolve(&trace.path));

    let recording = Recording { ending, traces: destination.written() };
    provenance::note_recording(&destination.run().to_string(), &recording.traces());
    remark(summary::of(&recording, program.as_ref(), destination.older()));
    Ok(recording)
}

/// Sets or removes every setting, so that none of an outer `record` shows through.
fn configure(
    command: &mut Command,
    options: &Options,
    destination: &Destination,
    emulation: Option<&Emulation>,
) {
    command.env(settings::OUTPUT, destination.output());
    command.env(settings::RUN, destination.run().to_string());
    match emulation {
        Some(emulation) => command.env(settings::EMULATE, emulation.folder()),
        None => command.env_remove(settings::EMULATE),
    };
    match options.max_size {
        Some(bytes) => command.env(settings::MAX_SIZE, bytes.to_string()),
        None => command.env_remove(settings::MAX_SIZE),
    };
    for (name, is_on) in [
        (settings::NO_DATA, options.no_data),
        (settings::NO_CALLERS, options.no_callers),
        (settings::SYNC, options.sync),
        (settings::TIMING, options.timing),
        (settings::FORCE_SOURCE, options.force_source),
    ] {
        if is_on {
            command.env(name, "1");
        } else {
            command.env_remove(name);
        }
    }
}

fn explain_failed_start(program: &Path, error: &io::Error) -> anyhow::Error {
    let name = program.display();
    let is_searched_for = program.parent() == Some("".as_ref());
    let reason = match (error.kind(), is_searched_for, program.is_file()) {
        (io::ErrorKind::NotFound, true, true) => {
            format!("it is not in PATH; for the file in this folder, write ./{name}")
        }
        (io::ErrorKind::NotFound, true, false) => {
            "no such program is in PATH; check its name, or give its path".to_owned()
        }
        (io::ErrorKind::NotFound, false, true) => {
            "its interpreter is missing; check its #! line, or what `file` says of it".to_owned()
        }
        (io::ErrorKind::NotFound, false, false) => "no such file; check its path".to_owned(),
        _ if program.is_dir() => "it is a folder; name a program".to_owned(),
        (io::ErrorKind::PermissionDenied, ..) => sys::advice::NOT_EXECUTABLE.to_owned(),
        _ => error.to_string(),
    };
    anyhow!("cannot run {name}: {reason}")
}
