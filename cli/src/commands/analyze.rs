//! `cltape analyze`: the rules, applied to traces.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use cltape_analyzer::{Fit, History, Report, Rule, Severity, Sources, Style, Text};
use cltape_model::profile::{self, Profile};

use super::footprints;
use crate::{FOUND, output, traces};

/// Name what is wrong in a recorded run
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
    options: Options,
}

#[derive(Debug, clap::Args)]
#[group(id = "analysis")]
pub struct Options {
    /// Judge the run against another device: a built-in name, a file from `cltape devices`, `cltape
    /// probe` or `clinfo`, or `all` for a line on each built-in card
    #[arg(long, value_name = "PROFILE")]
    profile: Option<PathBuf>,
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
    allow: Vec<&'static Rule>,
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

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
enum FailOn {
    #[default]
    Error,
    Warning,
    Never,
}

/// What a run is judged against, besides or instead of its own devices.
pub enum Against {
    Recorded,
    One(Box<Profile>),
    All,
}

impl Options {
    /// Apart from [`analyze`], so that a bad profile is refused before a program runs.
    pub fn against(&self) -> anyhow::Result<Against> {
        Ok(match self.profile.as_deref() {
            None => Against::Recorded,
            Some(name) if name == Path::new("all") => Against::All,
            Some(name) => Against::One(profile::read(name)?.into()),
        })
    }

    fn format(&self) -> Format {
        let by_name = || Format::from_str(self.report.as_ref()?.extension()?.to_str()?, true).ok();
        self.format.or_else(by_name).unwrap_or_default()
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let failed = analyze(&args.traces, &args.options, &args.options.against()?)?;
    Ok(if failed { ExitCode::from(FOUND) } else { ExitCode::SUCCESS })
}

/// Writes the report. Returns whether it holds a finding at the `--fail-on` level.
pub fn analyze(paths: &[PathBuf], options: &Options, against: &Against) -> anyhow::Result<bool> {
    let traces = paths.iter().map(|path| traces::open(path)).collect::<Result<Vec<_>, _>>()?;
    if let Some(file) = &options.report {
        ensure!(
            !paths.iter().any(|path| traces::is_same_file(path, file)),
            "the report would overwrite the trace {}; give --report another name",
            file.display()
        );
    }
    let sources = Sources::new(&footprints::compiler()?);
    let profile = if let Against::One(profile) = against { Some(&**profile) } else { None };
    let analysis = cltape_analyzer::Options { allowed: &options.allow, profile };
    let (format, mut history) = (options.format(), History::new(&traces));
    let wanted = Some(&mut history).filter(|_| format == Format::Html);
    let mut report = cltape_analyzer::analyze(&traces, &analysis, &sources, wanted)
        .inspect_err(|_| traces.iter().for_each(traces::report_flaws))?;
    if let Against::All = against {
        for card in profile::built_in() {
            report.profiles.push(Fit::of(&traces, &card, &analysis, &sources)?);
        }
    }
    let is_for_sending = options.report.is_some() || matches!(format, Format::Html | Format::Sarif);
    if is_for_sending && !options.keep_personal {
        report.hide_personal();
    }
    match &options.report {
        Some(file) => {
            fs::write(file, render(&report, &history, format, Style::Plain)?)
                .with_context(|| format!("cannot write the report to {}", file.display()))?;
            output::remark(format_args!("wrote {}: {}", file.display(), report.summary));
        }
        None => output::print(render(&report, &history, format, style_for_stdout())?)?,
    }
    // A text on stdout has just said the same.
    if options.report.is_some() || format != Format::Text {
        traces.iter().for_each(traces::report_flaws);
    }
    Ok(match options.fail_on {
        FailOn::Error => report.worst() >= Some(Severity::Error),
        FailOn::Warning => report.worst() >= Some(Severity::Warning),
        FailOn::Never => false,
    })
}

fn render(
    report: &Report,
    history: &History,
    format: Format,
    style: Style,
) -> anyhow::Result<String> {
    Ok(match format {
        Format::Text => Text(report, style).to_string(),
        Format::Json => output::json(report)?,
        Format::Sarif => {
            let root = env::current_dir().context("cannot find the working folder")?;
            output::json(&cltape_analyzer::sarif(report, &root))?
        }
        Format::Html => cltape_analyzer::html(report, history),
    })
}

fn style_for_stdout() -> Style {
    let is_declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    if io::stdout().is_terminal() && !is_declined { Style::Coloured } else { Style::Plain }
}
