//! `cltape replay`

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use cltape_process::interrupt;
use cltape_record::EmulatedRun;
use cltape_replay::{Error, Options, Outcome, Report, time_kernels};

use crate::editing::{OpenTrace, SourcesOption};
use crate::emulation::Emulate;
use crate::files::{self, FileKind};
use crate::replaying::{self, Progress};
use crate::traces;

/// Run a trace on any device, and compare the results
///
/// On Linux the trace's kernels run in a sandbox, without your files or the network.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape replay run.cltape --device gpu")]
pub struct Args {
    /// The trace to run
    trace: PathBuf,
    /// Put the whole trace on this device: PLATFORM:INDEX, cpu, gpu, or part of a name
    #[arg(long)]
    device: Option<String>,
    /// Put one recorded device, by its number in `info` or part of its name, on a device
    #[arg(long, value_name = "RECORDED=DEVICE", value_parser = parse_mapping)]
    map: Vec<(String, String)>,
    /// Print each kernel's time, recorded beside replayed
    #[arg(long)]
    timing: bool,
    /// Time so many more passes, and give the median and the spread; with --sources, of each changed
    /// kernel before and after the edit
    #[arg(long, value_name = "N", requires = "timing")]
    repeat: Option<NonZeroU32>,
    #[command(flatten)]
    sources: SourcesOption,
    /// Write the read-backs into this folder, as .npy files
    #[arg(long, value_name = "DIR")]
    save_outputs: Option<PathBuf>,
    #[command(flatten)]
    emulate: Emulate,
    #[command(flatten)]
    shared: replaying::Shared,
}

fn parse_mapping(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(from, to)| !from.is_empty() && !to.is_empty());
    pair.map(|(from, to)| (from.to_owned(), to.to_owned())).ok_or("expected RECORDED=DEVICE")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let _interrupts = interrupt::Deferred::begin();
    let emulation = args.emulate.prepare()?;
    let environment = emulation.as_ref().map_or(Ok(Vec::new()), EmulatedRun::player_environment)?;
    let open = args.sources.open(&args.trace)?;
    args.save_outputs.as_deref().map(plan_read_backs).transpose()?;
    let emulated = args.emulate.profile().map(|profile| profile.display().to_string());
    let Args { device, map, timing, repeat, save_outputs, shared, .. } = args;
    let usual = shared.terms.options(open.recorded.path())?;
    let options = Options { environment, emulated, device, map, timing, save_outputs, ..usual };
    let report = replay(&open, repeat, &options);
    traces::report_flaws(&open.recorded);
    emulation.into_iter().for_each(EmulatedRun::conclude);
    let report = report?;
    shared.print(&report, report.outcome)
}

fn replay(
    open: &OpenTrace,
    repeat: Option<NonZeroU32>,
    options: &Options,
) -> Result<Report, Error> {
    let progress = Progress::default();
    let mut report = cltape_replay::replay(open.trace(), options, &progress)?;
    let has_ended =
        matches!(report.outcome, Outcome::Match | Outcome::Mismatch | Outcome::Inconclusive);
    if options.timing && has_ended && (repeat.is_some() || open.is_edited()) {
        let edit = open.is_edited().then(|| (open.trace(), &open.changed_kernels));
        let passes = repeat.map_or(1, u32::from);
        report.tuning = Some(time_kernels(&open.recorded, edit, passes, options, &progress)?);
    }
    Ok(report)
}

/// Which names a replay will use shows only as it runs, so all that it could are tested.
fn plan_read_backs(folder: &Path) -> anyhow::Result<()> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let taken = names.filter(|name| name.to_str().is_some_and(cltape_replay::is_read_back_name));
    files::plan_in(folder, taken, FileKind::ReadBack).map(drop)
}
