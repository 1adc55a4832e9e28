//! `cltape reduce`.

use std::fmt::Write;
use std::fs::File;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem, thread};

use anyhow::{Context, ensure};
use cltape_analyzer::{Finding, KERNEL_RULES, Rule, UnknownRule};
use cltape_format::notes::Reference;
use cltape_format::read::Trace;
use cltape_model::profile::{self, Profile};
use cltape_model::text::{Count, Printable};
use cltape_record::EmulatedRun;
use cltape_record::advice::quoted;
use cltape_replay::reduce::{Goal, ReduceOptions, Reduction, RuleFinding, TraceSize, reduce};
use cltape_replay::{Error, Options};
use cltape_source::Inspector;
use cltape_system::locks::lock;
use cltape_system::open_private;
use itertools::Itertools;

use super::sanitize;
use crate::emulation::Emulate;
use crate::files::{DraftCleanup, FileKind, NewFile};
use crate::replaying::{Progress, Terms};
use crate::{output, traces};

/// After an interrupt the search gets this long to end its players itself.
const GRACE: Duration = Duration::from_millis(200);

/// Shrink a trace to the fewest calls that still show its fault
///
/// Except for a finding of `analyze` this runs the trace's kernels, on Linux in a sandbox.
/// Ctrl-C keeps the best result so far.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cltape reduce run.cltape -o small.cltape")]
pub struct Args {
    /// The trace to reduce, which stays as it is
    trace: PathBuf,
    /// Where to write the reduced trace
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What it must still show: `failure` (a crash, a hang or a failed call), `mismatch`, or a
    /// rule's name [default: whatever the trace shows]
    #[arg(long, value_name = "WHAT", value_parser = parse_keep)]
    keep: Option<Goal>,
    /// Run on this device: PLATFORM:INDEX, cpu, gpu, or part of a name
    #[arg(long)]
    device: Option<String>,
    /// Where results differ, take those of this device as right, and not the recorded ones
    #[arg(long, value_name = "DEVICE", conflicts_with = "profile")]
    good: Option<String>,
    /// For what comes only sometimes: run each candidate up to this many times
    #[arg(long, value_name = "N", default_value = "1")]
    runs: NonZeroU32,
    /// Judge findings against another device, as `analyze` does
    #[arg(long, value_name = "PROFILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    emulate: Emulate,
    #[command(flatten)]
    terms: Terms,
}

fn parse_keep(text: &str) -> Result<Goal, String> {
    match text {
        "failure" => Ok(Goal::Failure),
        "mismatch" => Ok(Goal::Mismatch),
        _ => Rule::named(text)
            .map(|rule| Goal::Rule(rule.name))
            .map_err(|error: UnknownRule| format!("give failure, mismatch or a rule; {error}")),
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let keep = args.keep.unwrap_or(match (&args.profile, &args.good) {
        (Some(_), _) => Goal::Finding,
        (_, Some(_)) => Goal::Mismatch,
        _ => Goal::Any,
    });
    ensure!(args.good.is_none() || keep == Goal::Mismatch, "--good is for --keep mismatch");
    ensure!(
        args.profile.is_none() || matches!(keep, Goal::Finding | Goal::Rule(_)),
        "--profile is for findings; to run within a profile's limits, give --emulate"
    );
    let profile = args.profile.as_deref().map(profile::read).transpose()?;
    let trace = traces::open(&args.trace)?;
    let new = NewFile::plan(&args.output, FileKind::Trace, &[&args.trace])?;
    let progress = Progress::default();
    let result = Arc::new(Mutex::new(PendingResult { new: Some(new), best: None }));
    let (shared, source, erase) = (Arc::clone(&result), args.trace.clone(), progress.eraser());
    let _cleanup = DraftCleanup::after(move || {
        thread::sleep(GRACE);
        erase();
        let mut result = lock(&shared);
        result.write(&source).unwrap_or_else(|error| output::remark(format_args!("{error:#}")));
        // The search loses its files now, and must not report that.
        mem::forget(result);
    });
    let emulation = args.emulate.prepare()?;
    let environment = emulation.as_ref().map_or(Ok(Vec::new()), EmulatedRun::player_environment)?;
    let options =
        Options { environment, device: args.device.clone(), ..args.terms.options(&args.trace)? };

    let sources = Inspector::new(&options.compiler);
    let inside = KERNEL_RULES.iter().find(|rule| keep == Goal::Rule(rule.name));
    // Fewer calls can cause other faults of that rule, so the first must stay on its lines.
    let at_first = inside.map_or(Ok(Vec::new()), |rule| faults(rule, &trace, &options))?;
    let lines = at_first.first().map(lines_of).unwrap_or_default();
    let analyzer = |trace: &Trace| {
        let found = match inside {
            Some(rule) => {
                let all = faults(rule, trace, &options).unwrap_or_default();
                Vec::from_iter(all.into_iter().find(|fault| lines_of(fault) == lines))
            }
            None => findings(trace, keep, profile.as_ref(), &sources),
        };
        Vec::from_iter(found.into_iter().map(describe))
    };
    let (runs, good) = (args.runs.get(), args.good.as_deref());
    let best_so_far = |best: Option<Reduction>| {
        lock(&result).best = best.map(|best| (summary(&best, args), best.file));
    };
    let request =
        ReduceOptions { keep, runs, good, analyzer: &analyzer, best_so_far: &best_so_far };
    let reduction = reduce(&trace, &request, &options, &progress);
    progress.eraser()();
    let mut result = lock(&result);
    traces::report_flaws(&trace);
    emulation.into_iter().for_each(EmulatedRun::conclude);
    let is_complete = reduction.as_ref().is_ok_and(|it| it.cut_short.is_none());
    match reduction {
        Ok(last) => result.best = Some((summary(&last, args), last.file)),
        Err(Error::Interrupted) => {}
        Err(error) => return Err(error.into()),
    }
    result.write(&args.trace)?;
    Ok(if is_complete { ExitCode::SUCCESS } else { crate::TROUBLE.into() })
}

/// What the command leaves. The search writes it when it ends, or else the thread that sees an
/// interrupt does.
struct PendingResult {
    /// `None` once it is written.
    new: Option<NewFile>,
    /// The summary, and the trace.
    best: Option<(String, File)>,
}

impl PendingResult {
    fn write(&mut self, source: &Path) -> anyhow::Result<()> {
        let Some(new) = self.new.take() else { return Ok(()) };
        let Some((summary, mut trace)) = self.best.take() else {
            output::remark("interrupted before anything was cut, so nothing was written");
            return Ok(());
        };
        let copied =
            open_private(new.draft(), true).and_then(|mut to| io::copy(&mut trace, &mut to));
        copied.with_context(|| format!("cannot write {}", new.path().display()))?;
        new.finish(source)?;
        Ok(output::print(summary)?)
    }
}

fn findings(
    trace: &Trace,
    keep: Goal,
    profile: Option<&Profile>,
    sources: &Inspector,
) -> Vec<Finding> {
    // A process's end survives every cut, so it is kept only on request.
    let death = Rule::named("process-died").ok().filter(|rule| keep != Goal::Rule(rule.name));
    let options =
        cltape_analyzer::AnalysisOptions { allowed: death.as_slice(), profile, skips_calls: false };
    let report = cltape_analyzer::analyze(std::slice::from_ref(trace), &options, sources, None);
    report.map(|report| report.findings).unwrap_or_default()
}

/// What `sanitize` finds under one rule.
fn faults(rule: &Rule, trace: &Trace, options: &Options) -> anyhow::Result<Vec<Finding>> {
    let found = sanitize::all_launches(trace, options, &[])?.findings;
    Ok(found.into_iter().filter(|finding| finding.rule == rule.name).collect())
}

fn lines_of(finding: &Finding) -> Vec<(String, u32)> {
    finding.quotes().map(|quote| (quote.file.clone(), quote.line)).sorted().collect()
}

fn describe(finding: Finding) -> RuleFinding {
    RuleFinding {
        rule: finding.rule,
        severity: finding.severity.to_string(),
        // Of several kernels in flight none may go, as nothing shows which is at fault.
        kernel: finding.kernel.or_else(|| {
            let names: Vec<_> = finding.in_flight.kernels().iter().map(|it| &*it.kernel).collect();
            (!names.is_empty()).then(|| names.join("`, `"))
        }),
        cause: finding.cause,
        function: finding.sites.first().map(|site| site.function),
        calls: finding.sites.iter().map(|site| site.call).collect(),
        decisive: match finding.rule {
            // Its calls are only examples.
            "leak" => 0,
            _ if finding.launch.is_some() => 1,
            rule if rule.ends_with("-race") => 2,
            _ => 1,
        },
        needs_releases: finding.rule == "leak",
    }
}

fn summary(reduction: &Reduction, args: &Args) -> String {
    let Reduction {
        before,
        after,
        symptom,
        kept,
        device,
        reference,
        candidates,
        cut_short,
        notes,
        ..
    } = reduction;
    let extent = |TraceSize { calls, launches }: &TraceSize| {
        format!("{} with {}", Count(*calls, "call"), Count(*launches, "launch"))
    };
    let mut text = format!("reduced {} to {}\n", extent(before), extent(after));
    let mut line = |label: &str, value: &str| {
        writeln!(text, "  {:<8}{}", format!("{label}:"), Printable(value)).ok();
    };
    line("kept", &format!("{symptom} (--keep {kept})"));
    device.iter().for_each(|device| line("device", device));
    if let Some([headline, values @ ..]) = reference.as_ref().and_then(Reference::told) {
        line("found", &headline);
        values.iter().for_each(|value| line("value", value));
    }
    line("tried", &Count(*candidates, "candidate").to_string());
    notes.iter().for_each(|note| line("note", note));
    if let Some(reason) = cut_short {
        line("note", &format!("this is the best so far, since {reason}"));
    }
    let option = |name: &str, value: Option<&Path>| {
        value.map(|value| format!(" --{name} {}", quoted(value))).unwrap_or_default()
    };
    let file = quoted(&args.output);
    let is_inside = KERNEL_RULES.iter().any(|rule| args.keep == Some(Goal::Rule(rule.name)));
    let on = option("device", args.device.as_deref().map(Path::new));
    let check = match device {
        _ if is_inside => format!("sanitize {file}{on}"),
        Some(_) => format!("replay {file}{on}{}", option("emulate", args.emulate.profile())),
        None => format!("analyze {file}{}", option("profile", args.profile.as_deref())),
    };
    line("next", &format!("cltape {check}"));
    line("then", &format!("cltape export {file} -o repro"));
    text
}
