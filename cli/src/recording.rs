//! What `record` and `check` have in common.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cltape_record::{RecordOptions, Recording};
use cltape_settings as settings;

use crate::emulation::Emulate;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct RecordArgs {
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
    /// Keep only the end of the run, with the state before it, in a trace of at most this size;
    /// give it three times the program's device memory or more
    #[arg(long, value_name = "SIZE", value_parser = settings::parse_keep_last)]
    #[arg(conflicts_with = "max_size")]
    keep_last: Option<u64>,
    /// Kill the program and all that it started after this long, and exit with status 124
    #[arg(long, value_name = "SECS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    emulate: Emulate,
    /// The program to run, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl RecordArgs {
    pub fn output(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    /// `wants_source` makes the program's cache of binaries miss, where that is safe.
    pub fn record(&self, wants_source: bool) -> anyhow::Result<Recording> {
        let options = RecordOptions {
            command: &self.command,
            output: self.output(),
            switches: &[
                (settings::NO_DATA, self.no_data),
                (settings::NO_CALLERS, self.no_callers),
                (settings::SYNC, self.sync),
                (settings::TIMING, self.timing),
                (settings::FORCE_SOURCE, self.force_source),
                (settings::MISS_CACHES, wants_source),
            ],
            max_size: self.max_size,
            keep_last: self.keep_last,
            timeout: self.timeout,
            emulation: self.emulate.prepare()?,
        };
        cltape_record::record(crate::RECORDER, options)
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a positive number, such as 2.5")
}
