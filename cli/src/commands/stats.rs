//! `cltape stats`

use std::path::{Path, PathBuf};

use anyhow::ensure;
use cltape_source::Inspector;
use cltape_stats::{Comparison, Stats, Text};

use crate::output::Format;
use crate::traces;

/// Say where the time of a run went, and what would save some
///
/// It needs no OpenCL, and runs nothing from the trace. Record with --timing for the device's own
/// times. Advice does not change the exit status.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape stats run.cltape
  cltape stats before.cltape after.cltape")]
pub struct Args {
    /// The trace to sum up
    trace: PathBuf,
    /// A second trace, to show what has changed since the first
    after: Option<PathBuf>,
    /// List every function and kernel, and not only those that fit on a screen
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (stats, is_full) = (read(&args.trace)?, args.all);
    let Some(after) = &args.after else {
        return args.format.print(Text { of: &stats, is_full }, &stats);
    };
    let comparison = Comparison::new(stats, read(after)?);
    args.format.print(Text { of: &comparison, is_full }, &comparison)
}

fn read(path: &Path) -> anyhow::Result<Stats> {
    let trace = traces::open(path)?;
    let stats = Stats::of(&trace, &Inspector::new(&super::compiler()?));
    traces::report_flaws(&trace);
    ensure!(
        stats.calls > 0,
        "{} holds no OpenCL call, so there is nothing to add up",
        path.display()
    );
    Ok(stats)
}
