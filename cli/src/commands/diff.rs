//! `cltape diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use cltape_process::interrupt;
use cltape_replay::{Options, Sides};

use crate::editing::SourcesOption;
use crate::replaying::{self, Progress};
use crate::traces;

/// Find the first launch that differs between two devices or sources
///
/// Each launch gets equal inputs on both sides. With --sources and at most one device, the sides are
/// the recorded sources and the edited ones.
///
/// On Linux the trace's kernels run in a sandbox, without your files or the network.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape diff run.cltape --device cpu --device gpu
  cltape diff run.cltape --sources fix")]
pub struct Args {
    /// The trace to run on both devices
    trace: PathBuf,
    /// The two devices, one at a time: PLATFORM:INDEX, cpu, gpu, or part of a name
    #[arg(long = "device", value_name = "DEVICE", required_unless_present = "sources")]
    devices: Vec<String>,
    /// List every launch that differs, each from equal inputs
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    sources: SourcesOption,
    #[command(flatten)]
    shared: replaying::Shared,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let has_two_sides =
        args.devices.len() == 2 || (args.devices.len() < 2 && args.sources.is_given());
    ensure!(has_two_sides, "give --device twice (`cltape devices` lists them), or --sources");
    let _interrupts = interrupt::Deferred::begin();
    let (open, usual) = (args.sources.open(&args.trace)?, args.shared.terms.options(&args.trace)?);
    let options = Options { device: args.devices.first().cloned(), ..usual };
    let (trace, sides) = match &args.devices[..] {
        [a, b] => (open.trace(), Sides::Devices([a, b])),
        _ => (&open.recorded, Sides::Sources(open.trace())),
    };
    let report = cltape_replay::diff(trace, &options, sides, args.all, &Progress::default());
    traces::report_flaws(&open.recorded);
    let report = report?;
    args.shared.print(&report, report.outcome)
}
