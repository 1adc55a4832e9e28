//! `cltape dump`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::dump::Listing;
use crate::{output, traces};

/// Print every call in a trace, and all else that happened, one to a line
///
/// The columns are a call's number, the seconds at its entry and exit, and the process and
/// thread. `#7` is an object of that process; processes and devices are numbered as in `info`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape dump run.cltape | tail
  cltape dump run.cltape --format jsonl | jq 'select(.type == \"call\" and .status != 0)'")]
pub struct Args {
    /// The trace to print
    trace: PathBuf,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Jsonl,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let trace = traces::open(&args.trace)?;
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut listing = Listing::default();
    for line in trace.events().filter_map(|event| listing.line(&event)) {
        match args.format {
            Format::Text => writeln!(out, "{line}")?,
            Format::Jsonl => writeln!(out, "{}", output::harmless(serde_json::to_string(&line)?))?,
        }
    }
    out.flush()?;
    trace.check_data();
    traces::report_flaws(&trace);
    Ok(ExitCode::SUCCESS)
}
