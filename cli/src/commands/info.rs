//! `cltape info`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::info::TraceSummary;
use crate::output::{self, Format};
use crate::traces;

/// Sum up a trace: its processes, devices, calls and data, and whether it is whole
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape info run.cltape")]
pub struct Args {
    /// The trace to sum up
    trace: PathBuf,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let trace = traces::open(&args.trace)?;
    let summary = TraceSummary::of(&trace);
    match args.format {
        Format::Text => output::print(&summary)?,
        Format::Json => output::print_json(&summary)?,
    }
    traces::report_flaws(&trace);
    Ok(ExitCode::SUCCESS)
}
