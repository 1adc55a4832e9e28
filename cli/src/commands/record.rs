//! `cltape record`

use std::process::ExitCode;

use crate::recording;

/// Run a program, and record its OpenCL calls in a trace
///
/// The program keeps its input and output, and its exit status becomes cltape's: 128 + N after
/// signal N, and 124 after --timeout. Child processes and threads go into the same trace.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape record -o run.cltape -- ./my-program --its-options")]
pub struct Args {
    #[command(flatten)]
    options: recording::RecordArgs,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    Ok(args.options.record(false)?.status())
}
