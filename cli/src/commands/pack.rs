//! `cltape pack`

use std::path::PathBuf;

use anyhow::Context;
use cltape_model::text::{Printable, Size};
use cltape_system::create_private;

use crate::files::{DraftCleanup, FileKind, NewFile};
use crate::{output, traces};

/// Compress a trace for sending
///
/// Every command reads the result as it is.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape pack run.cltape -o small.cltape")]
pub struct Args {
    /// The trace to compress
    trace: PathBuf,
    /// The packed trace [default: NAME.packed.cltape, beside NAME.cltape]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let _cleanup = DraftCleanup::on_interrupt();
    let trace = traces::open(&args.trace)?;
    let path = args.output.clone().unwrap_or_else(|| args.trace.with_extension("packed.cltape"));
    let new = NewFile::plan(&path, FileKind::Trace, &[&args.trace])?;
    let name = path.display().to_string();
    let pack = || trace.pack(&create_private(new.draft())?);
    pack().with_context(|| format!("cannot write {name}"))?;
    traces::report_flaws(&trace);
    let (before, after) = (Size(trace.file_size()), Size(new.draft().metadata()?.len()));
    new.finish(&args.trace)?;
    output::print(format_args!("wrote {}: {after}, from {before}\n", Printable(&name)))?;
    Ok(())
}
