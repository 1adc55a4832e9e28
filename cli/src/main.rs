//! The `cltape` command.

mod analysis_progress;
mod commands;
mod doctor;
mod dump;
mod editing;
mod emulation;
mod files;
mod info;
mod manual;
mod output;
mod overview;
mod profiles;
mod ranges;
mod recording;
mod replaying;
mod traces;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use cltape_record::Recorder;

/// The exit status for a finding, or for a replay that is no match.
const FOUND: u8 = 1;
/// The exit status when cltape could not do the job.
const TROUBLE: u8 = 2;

/// `build.rs` has built the shim.
static RECORDER: Recorder = Recorder {
    library: include_bytes!(concat!(env!("OUT_DIR"), "/shim")),
    hash: env!("SHIM_HASH"),
    remark: |line| output::remark(line),
};

/// Find out why an OpenCL program crashes, hangs, miscalculates or is slow
///
/// cltape records an unmodified program into one file, a trace. From that file it names the faulty
/// call or the faulty line of a kernel, reruns the work on any device, and cuts a small test case.
/// Start with `check --kernels`.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Examples:
  cltape check --kernels -- ./my-program --its-options
  cltape record -o run.cltape -- ./my-program
  cltape analyze run.cltape --profile all
  cltape replay run.cltape --device gpu"
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    cltape_record::prepare_process();
    cltape_system::prepare_console();
    let matches = overview::grouped(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.command.run().unwrap_or_else(|error| {
        if output::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        output::remark(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}
