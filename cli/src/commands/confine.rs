//! `cltape confine`, through which each player is started.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

/// Run a command in the sandbox
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file that says what it may read and write
    policy: PathBuf,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match cltape_replay::confine(&args.policy, &args.command).context("cannot confine a player")? {}
}
