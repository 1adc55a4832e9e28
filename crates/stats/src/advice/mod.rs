//! What would make the run faster. Each kind adds up what following it would gain, as a share of
//! the wall time, and speaks only if that is a twentieth of the run.

mod allocations;
mod builds;
mod idle;
mod launches;
mod small_transfers;
mod turns;
mod uploads;

use std::cmp::Reverse;

use cltape_format::read::Trace;
use cltape_format::record::Fact;
use cltape_format::{Call, facts};
use cltape_model::Command;
use cltape_model::callers::Callers;
use cltape_model::text::Count;
use cltape_source::Inspector;
use itertools::Itertools;

use crate::collector::Step;
use crate::commands::{Commands, Tracked};
use crate::durations::MILLISECOND;
use crate::kernels::Kernels;
use crate::lines::{Lines, Site};
use crate::polls::PollLoop;
use crate::{Advice, Nanos};

/// Less is not worth a reader's time, however short the run.
const LEAST_GAIN: f64 = 20.0 * MILLISECOND;

/// What the kinds of advice have noted of a command, until its cost is known.
#[derive(Debug, Default)]
pub(crate) struct Marks {
    /// Its group of repeated transfers.
    repeat: Option<u16>,
    follows_small_transfer: bool,
    follows_same_kernel: bool,
    is_rebuilt: bool,
    uses_fresh_memory: bool,
    /// The part of the device's compute units that a launch has no group for.
    unused_units: f32,
    /// The wait after a launch, if the next launch followed without a look at the results.
    needless_wait: Option<Site>,
}

/// The cases of one kind of advice.
#[derive(Debug, Default, Clone)]
struct Tally {
    count: u64,
    time: f64,
    first_call: Option<u64>,
    lines: Lines,
}

impl Tally {
    fn add(&mut self, site: Site, time: f64) {
        self.count += 1;
        self.time += time;
        self.first_call.get_or_insert(site.call);
        self.lines.add(site, time);
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.time += other.time;
        self.first_call = self.first_call.into_iter().chain(other.first_call).min();
        self.lines.merge(&other.lines);
    }
}

/// What it takes to put advice into words.
pub(crate) struct Conclusion<'a> {
    pub trace: &'a Trace,
    pub sources: &'a Inspector,
    pub callers: &'a Callers,
    pub kernels: &'a Kernels,
    pub seconds: Nanos,
}

struct Kind {
    rule: &'static str,
    /// Fewer cases are no habit of the program.
    least_count: u64,
    help: &'static str,
}

impl Conclusion<'_> {
    fn is_worthwhile(&self, time: f64) -> bool {
        time >= LEAST_GAIN.max(self.seconds.0 as f64 / 20.0)
    }

    /// `what` says what happens.
    fn advise(&self, kind: &Kind, tally: &Tally, what: String) -> Option<Advice> {
        if tally.count < kind.least_count || !self.is_worthwhile(tally.time) {
            return None;
        }
        let (lines, call) = (tally.lines.named(self.callers), tally.first_call?);
        let seconds = Nanos(tally.time as u64).min(self.seconds);
        let notable = lines.iter().filter(|line| line.seconds.0 >= lines[0].seconds.0 / 4);
        let place = match notable.map(|line| line.describe()).join(" and ") {
            hosts if hosts.is_empty() => format!("from call {call} on"),
            hosts => hosts,
        };
        let percent = seconds.percent_of(self.seconds);
        let message = format!("{what}, {place}: about {seconds} at stake, {percent} of the run");
        let Kind { rule, help, .. } = *kind;
        Some(Advice { rule, message, help, seconds, count: tally.count, call, lines })
    }
}

/// `redact` leaves no command line. It replaces sources, so that different ones may look equal.
fn is_redacted(process: &facts::Process) -> bool {
    process.command.is_empty()
}

const POLLING: Kind = Kind {
    rule: "polling",
    least_count: 1,
    help: "Use clWaitForEvents or a callback. That frees a processor for this time, and shortens \
           the run only where the device or other work needs one.",
};

#[derive(Default)]
pub(crate) struct Advisor {
    builds: builds::RepeatedBuilds,
    uploads: uploads::RepeatedUploads,
    small_transfers: small_transfers::SmallTransfers,
    launches: launches::Launches,
    allocations: allocations::RepeatedAllocations,
    idle: idle::IdleDevice,
    turns: turns::DeviceTurns,
    spins: Tally,
    polls: u64,
    lacks_data: bool,
    is_redacted: bool,
}

impl Advisor {
    /// `outside` is all time so far that the program has spent outside of calls.
    pub fn enter(&mut self, step: &Step, call: &Call, outside: f64) {
        self.builds.enter(step, call);
        self.uploads.follow_memory(step);
        self.allocations.enter(step, call);
        self.launches.enter(step, call);
        self.idle.enter(step, call, outside);
    }

    /// `earlier` has the commands before it.
    pub fn submit(
        &mut self,
        step: &Step,
        command: &Command,
        new: &mut Tracked,
        earlier: &mut Commands,
    ) {
        self.lacks_data |= step.process.facts.no_data && new.is_transfer();
        new.marks.is_rebuilt = new.is_first && self.builds.is_repeated(command);
        new.marks.uses_fresh_memory = self.allocations.is_first_use(command);
        self.uploads.submit(step, command, new, earlier);
        self.small_transfers.submit(step, command, new);
        self.launches.submit(step, command, new, earlier);
        self.idle.submit(new);
        self.turns.submit(step, command, new, self.idle.running());
    }

    /// A call returns that does not block.
    pub fn exit(&mut self, step: &Step, call: &Call, share: f64) {
        self.builds.exit(step, call, share);
        self.allocations.exit(step, call, share);
        self.idle.follow_completions(step);
    }

    /// A call returns that blocks.
    pub fn wait(&mut self, step: &Step, call: &Call, share: f64) {
        self.launches.wait(step, call);
        self.idle.wait(step, call, share);
        self.turns.wait(step, call, share);
    }

    pub fn follow_completions(&mut self, step: &Step) {
        self.idle.follow_completions(step);
    }

    pub fn spin(&mut self, polling: &PollLoop, site: Site, share: f64) {
        self.polls = self.polls.saturating_add(polling.polls);
        self.spins.add(site, share);
    }

    pub fn learn(&mut self, step: &Step, fact: &Fact) {
        self.uploads.learn(fact);
        self.idle.follow_completions(step);
    }

    /// All is known of a command. `compilation` is what it took as a first launch.
    pub fn finish(&mut self, command: &Tracked, compilation: f64) {
        self.builds.finish(command, compilation);
        self.uploads.finish(command);
        self.small_transfers.finish(command);
        self.launches.finish(command);
        self.allocations.finish(command);
    }

    pub fn end(&mut self, step: &Step) {
        self.is_redacted |= is_redacted(&step.process.facts);
        self.uploads.follow_memory(step);
        self.idle.end(step);
    }

    /// Returns the advice, and what could not be looked for.
    pub fn conclude(self, run: &Conclusion) -> (Vec<Advice>, Vec<String>) {
        let mut gaps = Vec::new();
        if self.lacks_data {
            gaps.push("whether uploads repeat, since the trace has no buffer contents".to_owned());
        }
        if self.is_redacted {
            gaps.push("whether builds repeat, since the trace is redacted".to_owned());
        }
        let polls = Count(self.polls, "poll");
        let polling = format!("the program spins on {polls} for commands that it has enqueued");
        let single = [
            self.builds.conclude(run),
            self.small_transfers.conclude(run),
            self.allocations.conclude(run),
            self.idle.conclude(run),
            self.turns.conclude(run),
            run.advise(&POLLING, &self.spins, polling),
        ];
        let all = single.into_iter().chain(self.launches.conclude(run));
        let mut advice: Vec<_> =
            all.chain(self.uploads.conclude(run, &mut gaps)).flatten().collect();
        advice.sort_by_key(|advice| Reverse(advice.seconds));
        (advice, gaps)
    }
}
