//! `cltape analyze`: the rules, applied to traces.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Context;
use clap::ValueEnum;
use cltape_analyzer::{KernelReport, Rule, RunHistory, Severity, Style, TextReport};
use cltape_format::read::Trace;
use cltape_model::profile::{self, Profile};

use crate::analysis_progress::AnalysisProgress;
use crate::files::{DraftCleanup, FileKind, NewFile};
use crate::{FOUND, TROUBLE, output, traces};

/// Name what is wrong in the calls of a trace
///
/// It needs no OpenCL, and runs nothing from the trace. `cltape explain` lists the rules.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cltape analyze run.cltape --fail-on warning
  cltape analyze run.cltape --profile their-clinfo.txt
  cltape analyze run.cltape --report run.html")]
pub struct Args {
    /// Traces that were recorded at the same time count together, as one run
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    profile: ProfileOption,
    #[command(flatten)]
    options: ReportArgs,
}

#[derive(Debug, clap::Args)]
pub struct ProfileOption {
    /// Judge the run against another device: a built-in name, a file from `cltape devices`, `cltape
    /// probe` or `clinfo`, or `all` for a line on each built-in card
    #[arg(long, value_name = "PROFILE")]
    profile: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[group(id = "analysis")]
pub struct ReportArgs {
    /// The form of the report [default: that of --report's extension, or else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the report to this file instead of stdout
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The least severity that makes the exit status 1
    #[arg(long, value_enum, value_name = "LEVEL", default_value_t)]
    fail_on: FailOn,
    /// Do not apply this rule; may be repeated
    #[arg(long, value_name = "RULE", value_parser = Rule::named)]
    pub allow: Vec<&'static Rule>,
    /// Keep the host's name, home folders and the program's arguments in a report that is meant to
    /// be sent: HTML, SARIF, or any --report
    #[arg(long)]
    keep_personal: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Html,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum FailOn {
    #[default]
    Error,
    Warning,
    Never,
}

/// The options, once they are known to be usable.
pub struct Plan {
    skips_calls: bool,
    /// What the run is judged against instead of its own devices, and what besides them.
    profile: Option<Profile>,
    cards: Vec<Profile>,
    report: Option<NewFile>,
}

#[derive(Debug, Clone, Copy)]
pub enum Verdict {
    /// There is a finding at the `--fail-on` level.
    Found,
    /// There is none, but a trace is partial or damaged, or some of its launches did not run.
    Incomplete,
    Clean,
}

impl ReportArgs {
    /// Apart from [`report`], so that a bad profile or report is refused before a program runs.
    /// Without a `profile` option, the report is on the kernels alone.
    pub fn plan(&self, traces: &[&Path], profile: Option<&ProfileOption>) -> anyhow::Result<Plan> {
        let skips_calls = profile.is_none();
        let (profile, cards) = match profile.and_then(|option| option.profile.as_deref()) {
            Some(name) if name == Path::new("all") => (None, profile::built_in()),
            name => (name.map(profile::read).transpose()?, Vec::new()),
        };
        let plan = |path| NewFile::plan(path, FileKind::Report, traces);
        let report = self.report.as_deref().map(plan).transpose()?;
        Ok(Plan { skips_calls, profile, cards, report })
    }

    fn format(&self) -> Format {
        let by_name = || Format::from_str(self.report.as_ref()?.extension()?.to_str()?, true).ok();
        self.format.or_else(by_name).unwrap_or_default()
    }

    pub fn status(&self, verdict: Verdict) -> ExitCode {
        match verdict {
            Verdict::Found => ExitCode::from(FOUND),
            Verdict::Incomplete if self.fail_on != FailOn::Never => ExitCode::from(TROUBLE),
            Verdict::Incomplete | Verdict::Clean => ExitCode::SUCCESS,
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let paths = Vec::from_iter(args.traces.iter().map(PathBuf::as_path));
    let plan = args.options.plan(&paths, Some(&args.profile))?;
    let traces = paths.into_iter().map(traces::open).collect::<Result<Vec<_>, _>>()?;
    Ok(args.options.status(report(&traces, &args.options, plan, Vec::new())?))
}

/// Analyzes the traces and writes the report. `kernels` has what was found inside each, if that was
/// looked for.
pub fn report(
    traces: &[Trace],
    options: &ReportArgs,
    plan: Plan,
    kernels: Vec<KernelReport>,
) -> anyhow::Result<Verdict> {
    let _cleanup = DraftCleanup::on_interrupt();
    // The rules read few of the blocks, so nothing else would notice damage there.
    traces.iter().for_each(|trace| _ = trace.check_data());
    let progress = Rc::new(AnalysisProgress::default());
    let sources = progress.inspector(&super::compiler()?);
    let (profile, cards, skips_calls) = (plan.profile.as_ref(), &plan.cards, plan.skips_calls);
    let analysis =
        cltape_analyzer::AnalysisOptions { allowed: &options.allow, profile, skips_calls };
    let (format, mut history) = (options.format(), RunHistory::new(traces));
    let wanted = Some(&mut history).filter(|_| format == Format::Html);
    let on_read = |percent| progress.read(percent);
    let analyzed =
        cltape_analyzer::analyze_with_cards(traces, &analysis, cards, &sources, wanted, &on_read);
    progress.finish();
    let mut report = analyzed.inspect_err(|_| traces.iter().for_each(traces::report_flaws))?;
    report.name_sites(traces, &sources);
    let is_cut_short = kernels.iter().any(|kernels| kernels.is_cut_short);
    if !kernels.is_empty() {
        report.add_kernel_reports(traces, kernels, &options.allow);
    }
    let is_for_sending = options.report.is_some() || matches!(format, Format::Html | Format::Sarif);
    if is_for_sending && !options.keep_personal {
        report.hide_personal();
    }
    let text = match format {
        Format::Text if plan.report.is_some() => TextReport(&report, Style::Plain).to_string(),
        Format::Text => TextReport(&report, style_for_stdout()).to_string(),
        Format::Json => output::json(&report)?,
        Format::Sarif => {
            let root = env::current_dir().context("cannot find the working folder")?;
            output::json(&cltape_analyzer::sarif(&report, &root))?
        }
        Format::Html => cltape_analyzer::html(&report, &history),
    };
    match plan.report {
        Some(file) => {
            let remark = format!("wrote {}: {}", file.path().display(), report.summary);
            file.write(text.as_bytes())?;
            output::remark(remark);
        }
        None => output::print(text)?,
    }
    // A text on stdout has just said the same.
    if options.report.is_some() || format != Format::Text {
        traces.iter().for_each(traces::report_flaws);
    }
    let has_found = match options.fail_on {
        FailOn::Error => report.worst() >= Some(Severity::Error),
        FailOn::Warning => report.worst() >= Some(Severity::Warning),
        FailOn::Never => false,
    };
    Ok(if has_found {
        Verdict::Found
    } else if report.traces.iter().all(|trace| trace.whole) && !is_cut_short {
        Verdict::Clean
    } else {
        Verdict::Incomplete
    })
}

fn style_for_stdout() -> Style {
    let is_declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    if io::stdout().is_terminal() && !is_declined { Style::Coloured } else { Style::Plain }
}
