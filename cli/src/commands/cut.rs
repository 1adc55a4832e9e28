//! `cltape cut`

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use cltape_inspect::{CutSummary, cut};
use cltape_model::text::{Count, Printable, Size};

use crate::editing::SourcesOption;
use crate::files::{DraftCleanup, FileKind, NewFile};
use crate::replaying::{OneDevice, Progress};
use crate::{FOUND, output, ranges, traces};

/// Write a small trace of some launches, with their data
///
/// Unless the trace holds all those bytes, it is replayed up to the launches, on Linux in a sandbox.
/// The exit status is 1 where the launches give other results alone than in the whole trace.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape cut run.cltape --launches 410..412 -o step.cltape")]
pub struct Args {
    /// The trace to cut from, which stays as it is
    trace: PathBuf,
    /// The launches to keep: `7`, `10..20` (both included), `10..` or `..20`
    #[arg(long, value_name = "RANGE", value_parser = ranges::launches)]
    launches: RangeInclusive<u64>,
    /// The new trace
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    sources: SourcesOption,
    #[command(flatten)]
    device: OneDevice,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let _cleanup = DraftCleanup::on_interrupt();
    let new = NewFile::plan(&args.output, FileKind::Trace, &[&args.trace])?;
    let (open, options) =
        (args.sources.open_for_output(&args.trace)?, args.device.options(&args.trace)?);
    let summary = cut(open.replayer(&options, &Progress::default()), &args.launches, new.draft());
    traces::report_flaws(&open.recorded);
    let (summary, size) = (summary?, Size(new.draft().metadata()?.len()));
    new.finish(&args.trace)?;
    let name = args.output.display().to_string();
    output::print(format_args!("wrote {}, {size}: {}", Printable(&name), describe(&summary)))?;
    Ok(if summary.departs { FOUND.into() } else { ExitCode::SUCCESS })
}

fn describe(summary: &CutSummary) -> String {
    let CutSummary { launches, uploads, read_backs, device, unanswered, departs } = summary;
    let mut first = match (launches.start(), launches.end()) {
        (only, last) if only == last => format!("launch {only}"),
        (first, last) => format!("launches {first} to {last}"),
    };
    let (uploads, read_backs) =
        (Count(*uploads as u64, "upload"), Count(*read_backs as u64, "read-back"));
    first += &format!(", with {uploads} and {read_backs}");
    if *departs {
        first += "; but alone they give other results than in the whole trace";
    }
    let origin = device.as_ref().map_or("from the trace".into(), |it| format!("computed by {it}"));
    let mut lines = vec![first, format!("  data: {origin}")];
    lines.extend(
        unanswered.iter().map(|why| format!("  note: the read-backs have no results: {why}")),
    );
    lines.extend(departs.then(|| {
        "  note: a kernel may differ from run to run, or keep state in a program's variables".into()
    }));
    lines.iter().map(|line| format!("{}\n", Printable(line))).collect()
}
