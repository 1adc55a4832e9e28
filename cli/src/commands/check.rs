//! `cltape check`

use std::process::ExitCode;

use super::analyze::{self, Verdict};
use crate::{FOUND, TROUBLE, recording};

/// Record a program, and then name what is wrong in its run
///
/// The exit status is 1 for a finding at the --fail-on level, 2 where the trace is partial or holds
/// no OpenCL call, and otherwise the program's.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape check --fail-on warning -- ./my-program --its-options")]
pub struct Args {
    #[command(flatten)]
    recording: recording::RecordArgs,
    #[command(flatten)]
    analysis: analyze::ReportArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let plan = args.analysis.plan(args.recording.output().as_slice())?;
    let recording = args.recording.record()?;
    let traces = recording.traces();
    if traces.is_empty() {
        return Ok(ExitCode::from(TROUBLE));
    }
    Ok(match analyze::analyze(&traces, &args.analysis, plan)? {
        Verdict::Found => ExitCode::from(FOUND),
        Verdict::Clean if !recording.has_loss() => recording.status(),
        Verdict::Clean | Verdict::Incomplete => ExitCode::from(TROUBLE),
    })
}
