//! One module for each command.

mod analyze;
mod footprints;
mod includes;

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Analyze(analyze::Args),
    #[command(hide = true)]
    ListIncludes(includes::Args),
    #[command(hide = true)]
    SizeKernels,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Analyze(args) => analyze::run(&args),
            Self::ListIncludes(args) => includes::run(&args),
            Self::SizeKernels => footprints::run(),
        }
    }
}
