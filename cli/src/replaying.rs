//! What the commands that run a trace have in common: options, progress and the way to end.

use std::cell::Cell;
use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use cltape_model::text::{Count, Grouped};
use cltape_process::child::own_command;
use cltape_process::interrupt;
use cltape_record::provenance::Provenance;
use cltape_replay::reduce::ReduceObserver;
use cltape_replay::{Observer, Obstacle, Options, Outcome, Sandbox, Tolerance};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::output::{self, Format};

/// The hidden command that plays one recorded process.
pub const PLAYER: &str = "play";
/// The hidden command that runs it in the sandbox.
pub const CONFINE: &str = "confine";

#[derive(Debug, clap::Args)]
pub struct Shared {
    #[command(flatten)]
    pub terms: Terms,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

// What counts as a difference, and what as a hang. Clap would print a doc comment as help.
#[derive(Debug, clap::Args)]
pub struct Terms {
    /// Let floating-point numbers differ by this share of their magnitude
    ///
    /// --rtol, --atol and --ulps replace the usual tolerance; those that are not given are 0.
    #[arg(long, value_name = "SHARE", value_parser = parse_bound)]
    rtol: Option<f64>,
    /// Let floating-point numbers differ by this much
    #[arg(long, value_name = "AMOUNT", value_parser = parse_bound)]
    atol: Option<f64>,
    /// Let floating-point numbers differ by this many steps of their type
    #[arg(long, value_name = "N")]
    ulps: Option<u64>,
    /// Accept only the same bits
    #[arg(long, conflicts_with_all = ["rtol", "atol", "ulps"])]
    exact: bool,
    #[command(flatten)]
    safety: Safety,
}

#[derive(Debug, Default, clap::Args)]
pub struct Safety {
    /// Give up on a pass over the trace after this many seconds
    #[arg(long, value_name = "SECS", value_parser = crate::recording::parse_seconds)]
    timeout: Option<Duration>,
    /// Run the trace's kernels with all your rights: only for a trace that you trust
    #[arg(long)]
    no_sandbox: bool,
}

#[derive(Debug, clap::Args)]
pub struct OneDevice {
    /// Run on this device: PLATFORM:INDEX, cpu, gpu, or part of a name
    #[arg(long)]
    device: Option<String>,
    #[command(flatten)]
    safety: Safety,
}

impl OneDevice {
    pub fn options(&self, trace: &Path) -> anyhow::Result<Options> {
        Ok(Options { device: self.device.clone(), ..self.safety.options(trace)? })
    }
}

fn parse_bound(text: &str) -> Result<f64, &'static str> {
    let bound = text.parse().ok().filter(|bound: &f64| bound.is_finite() && *bound >= 0.0);
    bound.ok_or("give a number that is not negative, such as 1e-5")
}

impl Safety {
    pub fn options(&self, trace: &Path) -> anyhow::Result<Options> {
        let (command, provenance) = (own_command(CONFINE)?, Provenance::of(trace));
        provenance.mark_recording_of_replay();
        let sandbox = (!self.no_sandbox).then(|| Sandbox {
            command,
            trace: trace.into(),
            is_own: provenance.is_own,
            cache: provenance.kernel_cache(),
        });
        Ok(Options {
            sandbox,
            player: own_command(PLAYER)?,
            environment: Vec::new(),
            emulated: None,
            compiler: crate::commands::compiler()?,
            device: None,
            map: Vec::new(),
            timeout: self.timeout,
            tolerance: Tolerance::Usual,
            timing: false,
            save_outputs: None,
        })
    }
}

impl Terms {
    pub fn options(&self, trace: &Path) -> anyhow::Result<Options> {
        Ok(Options { tolerance: self.tolerance(), ..self.safety.options(trace)? })
    }

    fn tolerance(&self) -> Tolerance {
        match (self.rtol, self.atol, self.ulps) {
            _ if self.exact => Tolerance::Exact,
            (None, None, None) => Tolerance::Usual,
            (relative, absolute, ulps) => Tolerance::Given {
                relative: relative.unwrap_or(0.0),
                absolute: absolute.unwrap_or(0.0),
                ulps: ulps.unwrap_or(0),
            },
        }
    }
}

impl Shared {
    pub fn print(
        &self,
        report: &(impl Display + serde::Serialize),
        outcome: Outcome,
    ) -> anyhow::Result<ExitCode> {
        self.format.print(report, report)?;
        Ok(if outcome == Outcome::Match { ExitCode::SUCCESS } else { crate::FOUND.into() })
    }
}

/// One line on a terminal, from the second second on. Dropping it takes the line away.
pub struct Progress {
    bar: ProgressBar,
    /// The calls of the best trace and the number of the candidate, once `reduce` is searching.
    search: Cell<Option<(u64, u64)>>,
}

impl Default for Progress {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let target = ProgressDrawTarget::stderr_with_hz(5);
        let bar = ProgressBar::with_draw_target(None, target).with_style(style);
        Self { bar, search: Cell::default() }
    }
}

impl Observer for Progress {
    fn obstacle(&self, obstacle: &Obstacle) {
        self.remark(format_args!("warning: {obstacle}"));
    }

    fn progress(&self, pass: u32, played: u64, calls: u64) {
        if let Some((best, tried)) = self.search.get() {
            return self.reducing(best, tried);
        }
        let percent = played * 100 / calls.max(1);
        let pass = if pass > 1 { format!(", pass {pass}") } else { String::new() };
        let (played, calls) = (Grouped(played), Grouped(calls));
        self.show(format_args!("replaying, {percent}%: {played} of {calls} calls{pass}"));
    }

    fn is_interrupted(&self) -> bool {
        interrupt::is_requested()
    }
}

impl ReduceObserver for Progress {
    fn chosen(&self, symptom: &str) {
        self.remark(format_args!("keeping {symptom}"));
    }

    fn reducing(&self, calls: u64, tried: u64) {
        self.search.set(Some((calls, tried)));
        self.show(format_args!("reducing: {} left, candidate {tried}", Count(calls, "call")));
    }
}

impl Progress {
    /// It may be called at any rate.
    pub fn show(&self, line: impl Display) {
        if !self.bar.is_hidden() && self.bar.elapsed() >= Duration::from_secs(1) {
            self.bar.set_message(format!("cltape: {line}"));
        }
    }

    /// Lets another thread take the line away for good.
    pub fn eraser(&self) -> impl FnOnce() + Send + use<> {
        let bar = self.bar.clone();
        move || bar.finish_and_clear()
    }

    /// Prints a remark above the line.
    fn remark(&self, remark: impl Display) {
        self.bar.suspend(|| output::remark(remark));
    }
}
