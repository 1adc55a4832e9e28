//! `cltape export`: a trace as a C program, with the analyzer's findings for its bug report.

use std::path::PathBuf;
use std::slice;

use cltape_analyzer::{AnalysisReport, Severity, Style, TextReport};
use cltape_export::{Diagnosis, ExportOptions, Finding};
use cltape_format::notes::Reference;
use cltape_model::privacy::Privacy;
use cltape_model::text::{Count, Printable};
use cltape_replay::{Options, contrast, correct};
use cltape_source::Inspector;

use super::sanitize;
use crate::editing::SourcesOption;
use crate::files::{DraftCleanup, NewFolder};
use crate::output;
use crate::replaying::{Progress, Safety};

/// Write a trace as a C program with a bug report
///
/// The folder needs only a C compiler and OpenCL. Nothing from the trace is run, unless you give
/// --sanitize, --good or --device.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape export run.cltape -o bug && make -C bug && bug/repro")]
pub struct Args {
    /// The trace to write as C
    trace: PathBuf,
    /// The folder to write, which must be new or empty
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Run the trace on this device, and expect its results instead of the recorded ones
    #[arg(long, value_name = "DEVICE")]
    good: Option<String>,
    /// Run the trace on this device, and say in the report where its results differ
    #[arg(long)]
    device: Option<String>,
    /// Run `cltape sanitize` on it, and say in the report whether the kernels are clean; --good and
    /// --device do that too
    #[arg(long)]
    sanitize: bool,
    #[command(flatten)]
    sources: SourcesOption,
    #[command(flatten)]
    safety: Safety,
    /// Keep the kernels and functions that nothing launches, as for a compiler's bug
    #[arg(long)]
    keep_unused: bool,
    /// Keep the host's name and home folders in the folder's files
    #[arg(long)]
    keep_personal: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let _cleanup = DraftCleanup::on_interrupt();
    let (open, compiler) = (args.sources.open_for_output(&args.trace)?, super::compiler()?);
    let new = NewFolder::begin(&args.output)?;
    let on = |device| args.safety.options(&args.trace).map(|usual| Options { device, ..usual });
    let corrected = match &args.good {
        Some(good) => Some(correct(open.trace(), good, &on(None)?, &Progress::default())?),
        None => None,
    };
    let trace = corrected.as_ref().map_or(open.trace(), |corrected| &corrected.trace);
    let reference = match args.device.clone() {
        Some(device) => Some(contrast(trace, &on(Some(device))?, &Progress::default())?),
        None => None,
    };
    let (options, sources) =
        (cltape_analyzer::AnalysisOptions::default(), Inspector::new(&compiler));
    let mut report = cltape_analyzer::analyze(slice::from_ref(trace), &options, &sources, None)
        .map_err(|_no_calls| cltape_export::Error::NoCalls)?;
    report.name_sites(slice::from_ref(trace), &sources);
    let device = args.good.clone().or(args.device.clone());
    if args.sanitize || device.is_some() {
        let found = sanitize::all_launches(trace, &on(device)?, &[])?;
        report.add_kernel_reports(slice::from_ref(trace), vec![found], &[]);
    }
    report.traces[0].path = args.trace.display().to_string();
    let privacy = if args.keep_personal { Privacy::default() } else { report.hide_personal() };
    let diagnosis = diagnosis(&report, reference.or_else(|| trace.reference()));
    let options =
        ExportOptions { privacy: &privacy, compiler: &compiler, keeps_unused: args.keep_unused };
    let summary = cltape_export::export(trace, &diagnosis, &options, new.draft())?;
    new.finish()?;
    if open.is_edited() && args.good.is_none() {
        output::remark("the program expects the recorded results; --good DEVICE takes the edit's");
    }
    summary.notes.iter().for_each(output::remark);
    let (calls, lines) = (Count(summary.calls, "call"), Count(summary.lines, "line"));
    let folder = args.output.display().to_string();
    let folder = Printable(folder.trim_end_matches('/'));
    output::print(format_args!(
        "{calls} became {lines} of C in {folder}/main.c\n\
         {folder}/README.md is the bug report, and `make` there builds ./repro\n"
    ))?;
    Ok(())
}

fn diagnosis(report: &AnalysisReport, reference: Option<Reference>) -> Diagnosis {
    let grave = report.findings.iter().filter(|finding| finding.severity > Severity::Note);
    let findings = grave.map(|finding| Finding {
        label: format!("{}[{}]", finding.severity, finding.rule),
        message: finding.message.clone(),
        calls: finding.sites.iter().map(|site| site.call).collect(),
    });
    let has_fault_inside = report.findings.iter().any(|finding| finding.launch.is_some());
    let clean = report
        .launches
        .as_ref()
        .filter(|it| it.unchecked == 0 && report.complete && !has_fault_inside);
    Diagnosis {
        clean_on: clean.and_then(|launches| launches.device.clone()),
        report: TextReport(report, Style::Plain).to_string(),
        findings: findings.collect(),
        reference,
    }
}
