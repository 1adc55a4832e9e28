//! `cltape diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use cltape_process::interrupt;

use crate::replaying::{self, Progress};
use crate::traces;

/// Find the first launch whose results differ between two devices, from equal inputs
///
/// On Linux the trace's kernels run in a sandbox, without your files or the network.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape diff run.cltape --device cpu --device gpu")]
pub struct Args {
    /// The trace to run on both devices
    trace: PathBuf,
    /// The two devices, one at a time: PLATFORM:INDEX, cpu, gpu, or part of a name
    #[arg(long = "device", value_name = "DEVICE", required = true)]
    devices: Vec<String>,
    /// List every launch that differs, each from equal inputs
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    shared: replaying::Shared,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let [a, b] = &args.devices[..] else {
        bail!("diff compares two devices: give --device twice (`cltape devices` lists them)");
    };
    let _interrupts = interrupt::Deferred::begin();
    let (trace, options) = (traces::open(&args.trace)?, args.shared.terms.options(&args.trace)?);
    let report = cltape_replay::diff(&trace, &options, [a, b], args.all, &Progress::default());
    traces::report_flaws(&trace);
    let report = report?;
    args.shared.print(&report, report.outcome)
}
