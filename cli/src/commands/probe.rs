//! `cltape probe`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use cltape_model::profile::DeviceListing;
use cltape_probe::TrialRunner;
use cltape_record::EmulatedRun;

use crate::emulation::Emulate;
use crate::files::{DraftCleanup, FileKind, NewFile};
use crate::{output, profiles};

/// Measure a device's real limits, and write its profile
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape probe --device gpu -o my-card.json")]
pub struct Args {
    /// PLATFORM:INDEX, cpu, gpu, or part of a name [default: the first GPU, or the first device]
    #[arg(long)]
    device: Option<String>,
    /// Write the profile here, and not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also run the trials that exhaust memory or may hang the card
    #[arg(long)]
    exhaust: bool,
    /// The time limit of each trial
    #[arg(long, value_name = "SECS", default_value_t = 120)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    #[command(flatten)]
    emulate: Emulate,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let _cleanup = DraftCleanup::on_interrupt();
    let inputs = Vec::from_iter(args.emulate.profile());
    let file = args.output.as_deref().map(|path| NewFile::plan(path, FileKind::Profile, &inputs));
    let file = file.transpose()?;
    let emulation = args.emulate.prepare()?;
    let mut runner = TrialRunner {
        device: args.device.clone(),
        time_limit: Duration::from_secs(args.timeout),
        environment: emulation.as_ref().map_or(Ok(Vec::new()), EmulatedRun::player_environment)?,
    };
    let profile = [cltape_probe::probe(&mut runner, args.exhaust, announce)?];
    emulation.into_iter().for_each(EmulatedRun::conclude);

    let summary = profiles::in_brief(&profile) + "\n" + &profiles::measurements(&profile[0].probed);
    // With stderr gone there is nobody left to tell.
    write!(io::stderr(), "{summary}").ok();
    let json = output::json(&DeviceListing::of(&profile))?;
    match file {
        Some(file) => file.write(json.as_bytes()),
        None => Ok(output::print(json)?),
    }
}

fn announce(subject: &str) {
    if io::stderr().is_terminal() {
        output::remark(format_args!("trying {subject}"));
    }
}
