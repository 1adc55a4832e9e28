//! One module for each command.

mod analyze;
mod check;
mod completions;
mod confine;
mod cut;
mod devices;
mod diff;
mod doctor;
mod dump;
mod explain;
mod export;
mod info;
mod manual_pages;
mod pack;
mod probe;
mod record;
mod redact;
mod reduce;
mod replay;
mod sanitize;
mod shim_path;
mod show;
mod sources;
mod stats;

use std::io;
use std::process::ExitCode;

use cltape_process::child::own_command;
use cltape_source::{Compiler, serve_footprints, serve_includes};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Record(record::Args),
    Check(check::Args),
    Analyze(analyze::Args),
    Sanitize(sanitize::Args),
    Stats(stats::Args),
    Show(show::Args),
    Replay(replay::Args),
    Diff(diff::Args),
    Sources(sources::Args),
    Cut(cut::Args),
    Reduce(reduce::Args),
    Redact(redact::Args),
    Export(export::Args),
    Pack(pack::Args),
    Info(info::Args),
    Dump(dump::Args),
    Devices(devices::Args),
    Explain(explain::Args),
    Probe(probe::Args),
    Doctor(doctor::Args),
    ShimPath(shim_path::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    ManualPages(manual_pages::Args),
    #[command(hide = true)]
    ListIncludes,
    #[command(hide = true)]
    SizeKernels,
    #[command(hide = true, name = crate::replaying::PLAYER)]
    Play,
    #[command(hide = true, name = crate::replaying::CONFINE)]
    Confine(confine::Args),
    #[command(hide = true, name = crate::doctor::trial::COMMAND)]
    TryLibrary,
    #[command(hide = true, name = cltape_probe::COMMAND)]
    TryDevice,
}

/// libclang, in a child that runs [`Command::SizeKernels`].
pub fn compiler() -> io::Result<Compiler> {
    own_command("size-kernels").map(Compiler::new)
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => return record::run(&args),
            Self::Check(args) => return check::run(&args),
            Self::Analyze(args) => return analyze::run(&args),
            Self::Sanitize(args) => return sanitize::run(&args),
            Self::Replay(args) => return replay::run(args),
            Self::Diff(args) => return diff::run(&args),
            Self::Show(args) => return show::run(&args),
            Self::Cut(args) => return cut::run(&args),
            Self::Reduce(args) => return reduce::run(&args),
            Self::Confine(args) => return confine::run(&args),
            Self::Play => match cltape_replay::play()? {},
            Self::Devices(args) => devices::run(&args)?,
            Self::Probe(args) => probe::run(&args)?,
            Self::Sources(args) => sources::run(&args)?,
            Self::Redact(args) => redact::run(&args)?,
            Self::Export(args) => export::run(&args)?,
            Self::Pack(args) => pack::run(&args)?,
            Self::Info(args) => info::run(&args)?,
            Self::Stats(args) => stats::run(&args)?,
            Self::Dump(args) => dump::run(&args)?,
            Self::Explain(args) => explain::run(&args)?,
            Self::Doctor(_) => doctor::run()?,
            Self::ShimPath(_) => shim_path::run()?,
            Self::Completions(args) => completions::run(&args)?,
            Self::ManualPages(args) => manual_pages::run(&args)?,
            // The shim runs this before a build.
            Self::ListIncludes => serve_includes(io::stdin().lock(), io::stdout().lock())?,
            Self::SizeKernels => serve_footprints()?,
            Self::TryLibrary => crate::doctor::trial::perform()?,
            Self::TryDevice => cltape_probe::perform()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
