//! `cltape manual-pages`, for those who package cltape.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use crate::manual;

/// Write cltape.1, and a manual page for each command
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape manual-pages ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for the pages, which is created where it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The date at the foot of each page [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let now = humantime::format_rfc3339(std::time::SystemTime::now()).to_string();
    let date = args.date.as_deref().unwrap_or(&now[.."YYYY-MM-DD".len()]);
    for (name, page) in manual::pages(date)? {
        let path = args.folder.join(name);
        let written = fs::create_dir_all(&args.folder).and_then(|()| fs::write(&path, page));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
