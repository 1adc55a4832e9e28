//! `cltape check`

use std::process::ExitCode;

use cltape_format::read::Trace;
use cltape_process::interrupt;

use super::analyze::{self, Verdict};
use super::sanitize;
use crate::replaying::Safety;
use crate::{FOUND, TROUBLE, recording, traces};

/// Record a program, and name what is wrong in its run
///
/// The exit status is 1 for a finding at the --fail-on level, 2 where the trace is partial or holds
/// no OpenCL call, and otherwise the program's.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape check --fail-on warning -- ./my-program --its-options")]
pub struct Args {
    #[command(flatten)]
    recording: recording::RecordArgs,
    /// Also run the recorded kernels with checks, as `cltape sanitize` does; the driver's version gets
    /// a suffix, so that a program that caches binaries builds from source
    #[arg(long)]
    kernels: bool,
    #[command(flatten)]
    profile: analyze::ProfileOption,
    #[command(flatten)]
    analysis: analyze::ReportArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let plan = args.analysis.plan(args.recording.output().as_slice(), Some(&args.profile))?;
    let recording = args.recording.record(args.kernels)?;
    let traces = recording.traces();
    if traces.is_empty() {
        return Ok(ExitCode::from(TROUBLE));
    }
    let traces = traces.iter().map(|path| traces::open(path)).collect::<Result<Vec<_>, _>>()?;
    let interrupts = interrupt::Deferred::begin();
    let sanitize = |trace: &Trace| {
        let options = Safety::default().options(trace.path())?;
        sanitize::all_launches(trace, &options, &args.analysis.allow)
    };
    let kernels = traces.iter().filter(|_| args.kernels).map(sanitize).collect::<Result<_, _>>()?;
    drop(interrupts);
    Ok(match analyze::report(&traces, &args.analysis, plan, kernels)? {
        Verdict::Found => ExitCode::from(FOUND),
        Verdict::Clean if !recording.has_loss() => recording.status(),
        Verdict::Clean | Verdict::Incomplete => ExitCode::from(TROUBLE),
    })
}
