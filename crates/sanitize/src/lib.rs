//! Finds the faulty line inside a kernel, on any device.
//!
//! Source is the one form of code that every driver takes. So each program's source is rewritten to
//! check itself and to log its faults in a buffer, the trace is edited to build and feed those
//! kernels, and it is replayed. Where a driver stumbles over that, the program gets a plainer check
//! and the trace is replayed again.

mod catalog;
mod checks;
mod findings;
mod log;
mod programs;
mod rewrite;
mod run;
mod survey;

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use cltape_analyzer::{KernelReport, Rule};
use cltape_edit::Edited;
use cltape_format::CallId;
pub use cltape_inspect::Error;
use cltape_inspect::{Replayer, launches};
use cltape_model::Launch;
use cltape_replay::{Outcome, Problem, fetch_within};

use catalog::Catalog;
use checks::Checks;
use findings::{Results, Stop};
use log::Fault;
use programs::Method;
use run::{Activity, Added, Instrumentation, Orders};
use survey::Survey;

/// A call counts as hung after this long, and after this many times the longest recorded call. The
/// shorter time is for a recording that ended in a call itself.
const PATIENCE: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(60)];
const SLOWDOWN: u32 = 30;

/// A device that stumbles so often, each time at an earlier call, is given up.
const MOST_STOPS: u32 = 4;

/// What is to be checked.
#[derive(Default)]
pub struct Selection<'a> {
    /// Without any, all kernels are.
    pub kernels: &'a [String],
    pub launches: Option<RangeInclusive<u64>>,
    /// Whether every work-group is watched for races, and not a sample.
    pub all_groups: bool,
    /// The rules that are not applied.
    pub allowed: &'a [&'static Rule],
}

pub struct Sanitized {
    pub report: KernelReport,
    /// The trace that was run last, if any was.
    pub checked: Option<Edited>,
}

impl Selection<'_> {
    fn is_narrow(&self) -> bool {
        self.launches.is_some() || !self.kernels.is_empty()
    }

    fn contains(&self, launch: &Launch) -> bool {
        (self.kernels.is_empty() || self.kernels.iter().any(|name| **name == *launch.kernel.name))
            && self.launches.as_ref().is_none_or(|range| range.contains(&launch.number))
    }

    /// Refuses names and numbers that the trace does not have.
    fn verify(&self, replayer: Replayer<'_>) -> Result<(), Error> {
        self.kernels.iter().try_for_each(|name| {
            launches::LaunchList::of(replayer.trace, Some(name), false).map(drop)
        })?;
        self.launches
            .iter()
            .try_for_each(|range| launches::calls_of(replayer.trace, range).map(drop))
    }
}

/// The passes over one trace.
struct Passes<'a> {
    replayer: Replayer<'a>,
    selection: &'a Selection<'a>,
    survey: Survey,
    checks: Checks,
    last_call: u64,
    /// Why the passes end before the last launch.
    stop: Option<Stop>,
    /// How often they were made to end earlier.
    stops: u32,
}

pub fn sanitize(replayer: Replayer<'_>, selection: &Selection<'_>) -> Result<Sanitized, Error> {
    selection.verify(replayer)?;
    let mut survey = Survey::of(replayer.trace, selection);
    if survey.wanted == 0 {
        let gaps = Vec::from_iter(survey.refusals());
        return match gaps.is_empty()
            && selection.launches.is_some()
            && !selection.kernels.is_empty()
        {
            true => Err(Error::Request("none of these launches is of these kernels".into())),
            false => Ok(Sanitized {
                report: KernelReport { gaps, ..KernelReport::default() },
                checked: None,
            }),
        };
    }
    let macros = run::macros::ask(&survey.programs, replayer)?;
    survey.programs.read(&replayer.options.compiler, macros);
    let checks = Checks::new(selection.allowed, !survey.lacks_data);
    let mut passes = Passes {
        replayer,
        selection,
        last_call: survey.last_call,
        survey,
        checks,
        stop: None,
        stops: 0,
    };
    loop {
        if let Some(done) = passes.run()? {
            return Ok(done);
        }
    }
}

impl Passes<'_> {
    /// `None` where the device has stumbled, and the next pass asks less of it.
    fn run(&mut self) -> Result<Option<Sanitized>, Error> {
        let Replayer { options, observer, .. } = self.replayer;
        let (checked, added, catalog) = self.edit(None)?;
        let patience = options.timeout.is_none().then(|| {
            PATIENCE[usize::from(!self.survey.is_unfinished)] + SLOWDOWN * self.survey.longest_call
        });
        let run = fetch_within(&checked.trace, Some(added.reads()), patience, options, observer)?;
        if let Some((call, (outcome, problem))) = run.stopped_in().zip(run.problem.clone()) {
            // The edit is made again, since a list of all calls would grow with the trace.
            let activity = self.edit(Some(call))?.1.activity;
            let activity = activity
                .filter(|it| it.call <= self.last_call && self.stops < MOST_STOPS)
                .ok_or_else(|| Error::Request(format!("on {}, {}", run.device, problem.message)))?;
            let programs = &mut self.survey.programs;
            let refused = activity
                .family
                .filter(|&it| run.is_local_size_refused() && programs.is_replaced(it));
            if !refused.is_some_and(|it| programs.regroup(it, &options.compiler)) {
                self.ask_less(Stop { activity, outcome, problem, is_timed: false });
            }
            return Ok(None);
        }
        let Self { selection, survey, .. } = &*self;
        let records = &added.records(&run, &checked.trace)?;
        let results = Results {
            replayer: self.replayer,
            selection,
            survey,
            catalog: &catalog,
            added: &added,
            records,
            run: &run,
        };
        if let Some(Stop { activity, is_timed: true, .. }) = self.stop
            && let Some(family) = activity.family
            && records.iter().all(|record| record.fault != Fault::Endless)
        {
            (self.last_call, self.stop) = (survey.last_call, None);
            self.survey.programs.lower(
                family,
                Method::Guards,
                "with checks in it, it ran past the time limit",
            );
            return Ok(None);
        }
        Ok(Some(Sanitized { report: results.report(self.stop.as_ref()), checked: Some(checked) }))
    }

    fn edit(&mut self, sought: Option<CallId>) -> io::Result<(Edited, Added, Catalog)> {
        let timed_launch = self.stop.as_ref().and_then(Stop::timed_launch);
        let checks = Checks { loops: timed_launch.is_some(), ..self.checks };
        let mut catalog = Catalog::default();
        let code = self.survey.programs.rewrite(checks, &mut catalog);
        let Self { selection, ref survey, last_call, .. } = *self;
        let orders = Orders { survey, selection, checks, last_call, timed_launch, sought };
        let mut edit = Instrumentation::new(orders, code);
        Ok((Edited::new(self.replayer.trace, &mut edit)?, edit.added, catalog))
    }

    /// Checks the program at fault more plainly, or else ends the passes before the call.
    fn ask_less(&mut self, stop: Stop) {
        let (Activity { call, launch, family }, programs) =
            (stop.activity, &mut self.survey.programs);
        let was_timed = self.stop.take_if(|stop| stop.timed_launch().is_some()).is_some();
        let has_hung = launch.is_some() && stop.outcome == Outcome::Timeout;
        let has_failed = launch.is_some() && !has_hung;
        let method = match family.and_then(|it| programs.family(it)).map(|it| it.method) {
            _ if family.is_some_and(|it| programs.is_replaced(it)) => {
                if has_hung && !was_timed {
                    (self.last_call, self.stop) = (call, Some(Stop { is_timed: true, ..stop }));
                    return;
                }
                Method::GuardsAndTrials
            }
            Some(Method::GuardsAndTrials) if has_failed => Method::Guards,
            Some(Method::Guards) if has_failed => Method::Nothing,
            _ => {
                (self.last_call, self.stop, self.stops) = (call - 1, Some(stop), self.stops + 1);
                return;
            }
        };
        if was_timed {
            self.last_call = self.survey.last_call;
        }
        programs.lower(family.unwrap_or(0), method, why_lowered(&stop.problem));
    }
}

fn why_lowered(problem: &Problem) -> String {
    let mut lines = problem.log.iter().flat_map(|log| log.lines());
    let error = lines.find_map(|line| line.split_once("error: ")?.1.rsplit(".cl:").next());
    let error = error.map(|error| format!(": {error}")).unwrap_or_default();
    format!("with checks in it, {}{error}", problem.message)
}
