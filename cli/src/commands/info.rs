//! `cltape info`

use std::path::PathBuf;

use crate::info::TraceSummary;
use crate::output::Format;
use crate::traces;

/// Sum up a trace: its processes, devices, calls and data
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape info run.cltape")]
pub struct Args {
    /// The trace to sum up
    trace: PathBuf,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let trace = traces::open(&args.trace)?;
    let summary = TraceSummary::of(&trace);
    args.format.print(&summary, &summary)?;
    traces::report_flaws(&trace);
    Ok(())
}
