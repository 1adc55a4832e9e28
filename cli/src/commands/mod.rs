//! One module for each command.

mod includes;

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    #[command(hide = true)]
    ListIncludes(includes::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::ListIncludes(args) => includes::run(&args),
        }
    }
}
