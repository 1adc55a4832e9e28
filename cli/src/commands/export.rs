//! `cltape export`: a trace as a C program, with the analyzer's findings for its bug report.

use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;

use cltape_analyzer::{Report, Severity, Sources, Style, Text};
use cltape_export::{Diagnosis, Finding};
use cltape_model::privacy::Privacy;
use cltape_model::text::{Count, Printable};

use super::footprints;
use crate::{output, traces};

/// Write a trace as a C program with a bug report, for a driver's vendor
///
/// The folder needs only a C compiler and OpenCL. Nothing from the trace is run.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape export run.cltape -o bug && make -C bug && bug/repro")]
pub struct Args {
    /// The trace to write as C
    trace: PathBuf,
    /// The folder to write, which must be new or empty
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Keep the host's name and home folders in the folder's files
    #[arg(long)]
    keep_personal: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (trace, compiler) = (traces::open(&args.trace)?, footprints::compiler()?);
    cltape_export::check_destination(&args.output)?;
    let (options, sources) = (cltape_analyzer::Options::default(), Sources::new(&compiler));
    let mut report = cltape_analyzer::analyze(slice::from_ref(&trace), &options, &sources, None)
        .map_err(|_no_calls| cltape_export::Error::NoCalls)?;
    let privacy = if args.keep_personal { Privacy::default() } else { report.hide_personal() };
    let summary =
        cltape_export::export(&trace, &diagnosis(&report), &privacy, &compiler, &args.output)?;
    summary.notes.iter().for_each(output::remark);
    let (calls, lines) = (Count(summary.calls, "call"), Count(summary.lines, "line"));
    let folder = args.output.display().to_string();
    let folder = Printable(folder.trim_end_matches('/'));
    output::print(format_args!(
        "{calls} became {lines} of C in {folder}/main.c\n\
         {folder}/README.md is the bug report, and `make` there builds ./repro\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}

fn diagnosis(report: &Report) -> Diagnosis {
    let grave = report.findings.iter().filter(|finding| finding.severity > Severity::Note);
    let findings = grave.map(|finding| Finding {
        label: format!("{}[{}]", finding.severity, finding.rule),
        message: finding.message.clone(),
        calls: finding.sites.iter().map(|site| site.call).collect(),
    });
    Diagnosis { report: Text(report, Style::Plain).to_string(), findings: findings.collect() }
}
