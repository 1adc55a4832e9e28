//! `cltape devices`.

use std::path::PathBuf;

use cltape_model::profile::{self, DeviceListing, Profile};
use cltape_replay::OpenCl;

use crate::output::Format;
use crate::profiles;

const EXAMPLES: &str = "Examples:
  cltape devices --format json > my-card.json
  cltape devices --profile their-clinfo.txt";

/// List the OpenCL devices, or show a profile
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show what cltape knows from this profile, and what it lacks
    #[arg(long)]
    profile: Option<PathBuf>,
    /// List the built-in profiles
    #[arg(long, conflicts_with = "profile")]
    profiles: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (devices, describe): (Vec<_>, fn(&[Profile]) -> String) = match &args.profile {
        Some(spec) => (vec![profile::read(spec)?], profiles::in_full),
        None if args.profiles => (profile::built_in(), profiles::table),
        None => {
            let opencl = OpenCl::load()?;
            let devices = opencl.devices().iter().map(|device| Profile::of(device.info.clone()));
            (devices.collect(), profiles::in_brief)
        }
    };
    args.format.print(describe(&devices), &DeviceListing::of(&devices))
}
