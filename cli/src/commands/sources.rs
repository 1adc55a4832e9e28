//! `cltape sources`

use std::path::PathBuf;

use cltape_inspect::sources;
use cltape_model::text::{Count, Printable, list};

use crate::files::{DraftCleanup, NewFolder};
use crate::{output, traces};

/// Write the kernels as files, to edit and try with --sources
///
/// Each program gets a .cl file and an .options file, named after its kernels. Headers go into
/// include/.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  cltape sources run.cltape -o fix && cltape diff run.cltape --sources fix")]
pub struct Args {
    /// The trace whose programs to write
    trace: PathBuf,
    /// The folder to write, which must be new or empty
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let _cleanup = DraftCleanup::on_interrupt();
    let (trace, new) = (traces::open(&args.trace)?, NewFolder::begin(&args.output)?);
    let written = sources::write(&trace, new.draft());
    traces::report_flaws(&trace);
    let written = written?;
    new.finish()?;
    written.remarks.iter().for_each(output::remark);
    let describe = |(file, kernels): &(String, Vec<String>)| {
        let path = args.output.join(file).display().to_string();
        let kernels =
            if kernels.is_empty() { "no kernel is used".into() } else { list(kernels.clone(), 6) };
        format!("{}\n", Printable(&format!("{path}: {kernels}")))
    };
    let files: String = written.programs.iter().map(describe).collect();
    let programs = Count(written.programs.len() as u64, "program");
    let headers = Count(written.headers as u64, "header");
    Ok(output::print(format_args!("{files}wrote {programs} and {headers}\n"))?)
}
