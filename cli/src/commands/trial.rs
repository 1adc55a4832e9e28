//! `cltape try-library`, which `doctor` runs so that a broken library cannot take it down.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::doctor::trial::Trial;

/// Load a library, ask it something, and write the answer to a file
#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_enum)]
    trial: Trial,
    library: PathBuf,
    /// Not stdout, which drivers write to as they please
    answer: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    fs::write(&args.answer, serde_json::to_vec(&args.trial.perform(&args.library))?)?;
    Ok(ExitCode::SUCCESS)
}
