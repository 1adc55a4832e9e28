//! The `cltape` command.

mod commands;
mod doctor;
mod dump;
mod emulation;
mod info;
mod new_trace;
mod output;
mod probe;
mod profiles;
mod recording;
mod replaying;
mod sys;
mod traces;
mod usage;

use std::process::ExitCode;

use clap::Parser;

/// The exit status for a finding, or for a replay that is no match.
const FOUND: u8 = 1;
/// The exit status when cltape could not do the job.
const TROUBLE: u8 = 2;

/// Record an OpenCL program, replay it on any device, and find out why it fails.
#[derive(Debug, Parser)]
#[command(version, after_help = "Example:\n  cltape check -- ./my-program --its-options")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        if output::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        output::remark(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}
