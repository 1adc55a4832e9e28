//! `cltape manual-pages`, for those who package cltape.

use std::path::PathBuf;

use crate::files::{self, DraftCleanup, FileKind};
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

pub fn run(args: &Args) -> anyhow::Result<()> {
    let now = humantime::format_rfc3339(std::time::SystemTime::now()).to_string();
    let date = args.date.as_deref().unwrap_or(&now[.."YYYY-MM-DD".len()]);
    let (_cleanup, pages) = (DraftCleanup::on_interrupt(), manual::pages(date)?);
    let files =
        files::plan_in(&args.folder, pages.iter().map(|(name, _)| name), FileKind::ManualPage)?;
    files.into_iter().zip(&pages).try_for_each(|(file, (_, page))| file.write(page))
}
