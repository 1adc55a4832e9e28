//! `cltape redact`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use cltape_model::text::{Count, Printable, Size, list};
use cltape_redact::{Keep, Redaction};

use crate::files::{DraftCleanup, FileKind, NewFile};
use crate::output::{self, remark};
use crate::traces;

/// Write a trace without data, code or names
///
/// The new trace gives the same findings, and still replays.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape redact run.cltape -o shared.cltape")]
pub struct Args {
    /// The trace to redact, which stays as it is
    trace: PathBuf,
    /// The new trace
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep sources, headers, binaries, build options and logs, and the kernels' names
    #[arg(long)]
    keep_kernels: bool,
    /// Keep uploaded data and scalar arguments
    #[arg(long)]
    keep_data: bool,
}

const NAMES_SHOWN: usize = 20;

pub fn run(args: &Args) -> anyhow::Result<()> {
    let _cleanup = DraftCleanup::on_interrupt();
    let (trace, keep) =
        (traces::open(&args.trace)?, Keep { kernels: args.keep_kernels, data: args.keep_data });
    let new = NewFile::plan(&args.output, FileKind::Trace, &[&args.trace])?;
    let summary = cltape_redact::redact(&trace, new.draft(), keep, &super::compiler()?)
        .with_context(|| format!("cannot write {}", args.output.display()))?;
    traces::report_flaws(&trace);
    ensure!(summary.calls > 0, "{} holds no OpenCL call", args.trace.display());
    let size = Size(new.draft().metadata()?.len());
    new.finish(&args.trace)?;

    for same in summary.unsized_kernels.chunk_by(|a, b| a.1 == b.1) {
        let names = list(same.iter().map(|(name, _)| format!("`{name}`")), 4);
        remark(format_args!("the stand-ins for {names} have no private memory: {}", same[0].1));
    }
    let described = describe(&summary, keep);
    let (name, calls) = (args.output.display().to_string(), Count(summary.calls, "call"));
    output::print(format_args!("wrote {}: {calls}, {size}\n{described}", Printable(&name)))?;
    Ok(())
}

fn describe(summary: &Redaction, keep: Keep) -> String {
    let variables = list(summary.variables.iter().cloned(), NAMES_SHOWN);
    let mut items = vec![
        (true, "calls with their sizes, flags, order, times and errors; process and thread ids"),
        (true, "devices and drivers with their limits, and the memory in use"),
        (true, "each kernel's kinds of argument, and its private and local memory"),
        (keep.kernels, "sources, headers and their paths, binaries, build options and logs"),
        (keep.kernels, "the names of kernels and variables"),
        (keep.data, "uploaded data, scalar arguments and fill patterns"),
        (keep.results(), "the data that was read back, and what kernels printed"),
        (false, "symbols and source lines of the host, command lines, host and user names"),
        (false, "device serials, answers to queries, and all other variables"),
    ];
    items.extend((!variables.is_empty()).then_some((true, &*variables)));
    let mut text = String::new();
    for (heading, is_kept) in [("kept", true), ("gone", false)] {
        text += &format!("{heading}:\n");
        for (_, item) in items.iter().filter(|item| item.0 == is_kept) {
            text += &format!("  {item}\n");
        }
    }
    if !summary.kernels.is_empty() {
        let pairs = summary.kernels.iter().map(|(real, alias)| format!("{alias} for {real}"));
        let pairs = list(pairs, NAMES_SHOWN);
        text += &format!("stand-ins (this list is not in the file):\n  {}\n", Printable(&pairs));
    }
    text
}
