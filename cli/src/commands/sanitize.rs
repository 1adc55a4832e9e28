//! `cltape sanitize`

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use cltape_analyzer::{KernelReport, Rule};
use cltape_format::read::Trace;
use cltape_inspect::Replayer;
use cltape_process::interrupt;
use cltape_replay::Options;
use cltape_sanitize::{Selection, sanitize};

use super::analyze::{self, ReportArgs};
use crate::editing::SourcesOption;
use crate::files::{FileKind, NewFile};
use crate::ranges;
use crate::replaying::{OneDevice, Progress};

/// Find the faulty line inside a kernel
///
/// It finds accesses out of bounds or misaligned, data races, divergent barriers, reads of
/// unwritten memory, the first NaN, and undefined arithmetic. It runs the trace's kernels on any
/// device, on Linux in a sandbox.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape sanitize run.cltape
  cltape sanitize run.cltape --device gpu --kernel blur --fail-on warning
  cltape sanitize run.cltape --sources fixed")]
pub struct Args {
    /// The trace to check
    trace: PathBuf,
    /// Check only the launches of this kernel; may be repeated
    #[arg(long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Check only these launches: `7`, `10..20` (both included), `10..` or `..20`
    #[arg(long, value_name = "RANGE", value_parser = ranges::launches)]
    launches: Option<RangeInclusive<u64>>,
    /// Watch every work-group for races, and not a sample of each large launch
    #[arg(long)]
    all_groups: bool,
    /// Also write the trace with the checks in it, to time them or to test a driver with them
    #[arg(long, value_name = "FILE")]
    save_checked: Option<PathBuf>,
    #[command(flatten)]
    sources: SourcesOption,
    #[command(flatten)]
    device: OneDevice,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let plan = args.report.plan(&[&args.trace], None)?;
    let plan_saved = |path| NewFile::plan(path, FileKind::Trace, &[&args.trace]);
    let saved = args.save_checked.as_deref().map(plan_saved).transpose()?;
    let (open, options) = (args.sources.open(&args.trace)?, args.device.options(&args.trace)?);
    let (kernels, launches, all_groups) =
        (&args.kernel[..], args.launches.clone(), args.all_groups);
    let selection = Selection { kernels, launches, all_groups, allowed: &args.report.allow };
    let interrupts = interrupt::Deferred::begin();
    let found = sanitize(open.replayer(&options, &Progress::default()), &selection)?;
    if let Some((file, checked)) = saved.zip(found.checked) {
        fs::copy(&checked.file, file.draft())?;
        file.finish(&args.trace)?;
    }
    drop(interrupts);
    let traces = std::slice::from_ref(&open.recorded);
    Ok(args.report.status(analyze::report(traces, &args.report, plan, vec![found.report])?))
}

/// For the commands that do this among other things.
pub fn all_launches(
    trace: &Trace,
    options: &Options,
    allowed: &[&'static Rule],
) -> anyhow::Result<KernelReport> {
    let replayer = Replayer { trace, options, observer: &Progress::default(), is_edited: false };
    Ok(sanitize(replayer, &Selection { allowed, ..Selection::default() })?.report)
}
