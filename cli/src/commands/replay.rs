//! `cltape replay`, and the child that it runs for each recorded process.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use anyhow::Context;
use cltape_replay::{Options, Outcome};

use crate::emulation::{Emulate, Emulation};
use crate::output::{self, Format};
use crate::traces;

pub const PLAYER: &str = "play";

/// Run a trace again, on any device, and compare its results with the recording
///
/// This runs the trace's kernels, which on a CPU driver is running its code.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape replay run.cltape --device gpu")]
pub struct Args {
    trace: PathBuf,
    /// Put the whole trace on this device: PLATFORM:INDEX, cpu, gpu, or part of a name
    #[arg(long)]
    device: Option<String>,
    /// Put one recorded device, by its number in `info` or part of its name, on a device
    #[arg(long, value_name = "RECORDED=DEVICE", value_parser = parse_mapping)]
    map: Vec<(String, String)>,
    /// Give up after this many seconds
    #[arg(long, value_name = "SECS", value_parser = crate::recording::parse_seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    emulate: Emulate,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn parse_mapping(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(from, to)| !from.is_empty() && !to.is_empty());
    pair.map(|(from, to)| (from.to_owned(), to.to_owned())).ok_or("expected RECORDED=DEVICE")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let emulation = args.emulate.prepare()?;
    let trace = traces::open(&args.trace)?;
    let player = env::current_exe().context("cannot find cltape's own executable")?;
    let options = Options {
        player: vec![player.into(), PLAYER.into()],
        environment: emulation.as_ref().map_or(Ok(Vec::new()), Emulation::player_environment)?,
        device: args.device,
        map: args.map,
        timeout: args.timeout,
    };
    let report = cltape_replay::replay(&trace, &options);
    traces::report_flaws(&trace);
    if let Some(emulation) = emulation {
        emulation.conclude();
    }
    let report = report?;
    match args.format {
        Format::Text => output::print(&report)?,
        Format::Json => output::print_json(&report)?,
    }
    Ok(if report.outcome == Outcome::Match { ExitCode::SUCCESS } else { crate::FOUND.into() })
}

pub fn play() -> anyhow::Result<ExitCode> {
    Err(cltape_replay::play(io::stdin()).into())
}
