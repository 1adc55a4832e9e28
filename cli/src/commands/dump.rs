//! `cltape dump`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::ensure;
use cltape_format::read::Overview;
use cltape_model::text::Count;

use crate::dump::{self, Filter, perfetto};
use crate::{output, traces};

/// Print every call in a trace
///
/// The columns are a call's number, the seconds at its entry and exit, and the process and
/// thread. `#7` is an object of that process; processes and devices are numbered as in `info`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape dump run.cltape | tail
  cltape dump run.cltape --errors
  cltape dump run.cltape --function 'clEnqueue*' --process 2 --format jsonl
  cltape dump run.cltape --format perfetto > run.json")]
pub struct Args {
    /// The trace to print
    trace: PathBuf,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: DumpFormat,
    #[command(flatten)]
    filters: dump::FilterOptions,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum DumpFormat {
    #[default]
    Text,
    Jsonl,
    Perfetto,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let trace = traces::open(&args.trace)?;
    let processes = Overview::of(&args.trace)?.processes;
    for &number in &args.filters.process {
        ensure!(
            (1..=processes).contains(&number.into()),
            "there is no process {number}: the trace has {}, numbered from 1",
            Count(processes, "process")
        );
    }
    let mut filter = Filter::new(&args.filters);
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let compiler = super::compiler()?;
    match args.format {
        DumpFormat::Text => {
            dump::each_line(&trace, &compiler, &mut filter, |line| writeln!(out, "{line}"))?;
        }
        DumpFormat::Jsonl => dump::each_line(&trace, &compiler, &mut filter, |line| {
            writeln!(out, "{}", output::harmless(serde_json::to_string(&line)?))
        })?,
        DumpFormat::Perfetto => perfetto::write(&trace, &mut filter, &mut out)?,
    }
    out.flush()?;
    if filter.has_matched_nothing() {
        output::remark("no call passes the filters");
    }
    trace.check_data();
    traces::report_flaws(&trace);
    Ok(())
}
