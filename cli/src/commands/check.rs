//! `cltape check`

use std::process::ExitCode;

use super::analyze;
use crate::{FOUND, TROUBLE, recording};

/// Record a program, and then name what is wrong in its run
///
/// The exit status is 1 for a finding at the --fail-on level, 2 where no OpenCL call was recorded,
/// and otherwise the program's.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape check --fail-on warning -- ./my-program --its-options")]
pub struct Args {
    #[command(flatten)]
    recording: recording::Options,
    #[command(flatten)]
    analysis: analyze::Options,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let against = args.analysis.against()?;
    let recording = recording::record(&args.recording)?;
    let traces = recording.traces();
    Ok(if traces.is_empty() {
        ExitCode::from(TROUBLE)
    } else if analyze::analyze(&traces, &args.analysis, &against)? {
        ExitCode::from(FOUND)
    } else {
        recording.status()
    })
}
