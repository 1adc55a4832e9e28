//! Finds the launches at which two devices part ways.
//!
//! The first device plays the trace and keeps what each launch leaves in the memory that it may
//! write. The second plays it too, keeps what differs, and after each launch takes over the first
//! one's results. So every launch has equal inputs on both, and rounding never adds up. Two
//! versions of the kernels on one device are compared in the same way.

use std::collections::HashSet;
use std::fmt;
use std::rc::Rc;

use cltape_compare::{self as compare, Author, Reordering, Shape, Tally, Tolerance, Types, Writer};
use cltape_format::read::Trace;
use cltape_model::text::{Count, Grouped, Printable};
use cltape_model::{Command, Effect, Launch, Launched, Model};
use cltape_source::Inspector;
use serde::Serialize;

use crate::call_site::submitted;
use crate::job::{Pattern, Piece, Task};
use crate::judge::{Cause, Discrepancy};
use crate::printed::Printed;
use crate::report::{Problem, Remarks, write_output};
use crate::run::Run;
use crate::{Difference, Error, Observer, Options, Outcome, Stage, caveats};

const DRIVERS: [&str; 2] = ["A's driver", "B's driver"];

/// What is compared.
#[derive(Debug, Clone, Copy)]
pub enum Sides<'a> {
    Devices([&'a str; 2]),
    /// The trace and this one with edited sources, on the device of the options.
    Sources(&'a Trace),
}

fn versions(compares_sources: bool) -> [&'static str; 2] {
    if compares_sources { ["before", "after"] } else { ["on A", "on B"] }
}

#[derive(Debug, Clone, Serialize)]
pub struct DiffReport {
    pub outcome: Outcome,
    /// The two devices, each as `PLATFORM:INDEX NAME (PLATFORM)`.
    pub devices: [String; 2],
    /// How many launches were compared, how many of them left the same bits, and how many differ
    /// only within the tolerance.
    pub launches: u64,
    pub identical: u64,
    pub close: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub printed: Option<Printed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// The output with the worst difference that the tolerance let pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_tolerance: Option<Difference>,
    /// The launches that differ between the devices: the first, or all if that was asked for.
    pub differences: Vec<Problem>,
    /// The launches that differ between two runs on one device, likewise.
    pub unstable: Vec<Problem>,
    #[serde(flatten)]
    pub remarks: Remarks,
    /// What each device's driver printed on stderr.
    pub driver_outputs: [Option<String>; 2],
    #[serde(skip)]
    compares_sources: bool,
}

/// Compares two sides launch by launch.
pub fn diff(
    trace: &Trace,
    options: &Options,
    sides: Sides<'_>,
    list_all: bool,
    observer: &dyn Observer,
) -> Result<DiffReport, Error> {
    let stage = Stage::new(trace, options, observer)?;
    let (devices, edited) = match sides {
        Sides::Devices(devices) => (devices.map(Some), None),
        Sides::Sources(edited) => ([options.device.as_deref(); 2], Some(stage.beside(edited)?)),
    };
    let (stages, compares_sources) =
        ([&stage, edited.as_ref().unwrap_or(&stage)], edited.is_some());
    let sides = [stage.cast(devices[0], &[])?, stage.cast(devices[1], &[])?];
    let mut names = sides.each_ref().map(|side| stage.device_of(side).describe());
    let mut remarks = Remarks::default();
    for side in &sides[usize::from(compares_sources)..] {
        remarks.obstacles.extend(stage.announce_obstacles(side));
    }
    if compares_sources {
        names[1] += ", with the edited sources";
    }
    let inspector = Inspector::new(&options.compiler);
    let undeclared: HashSet<_> =
        stages.iter().flat_map(|it| undeclared_outputs(it.trace, &inspector)).collect();
    // Fresh memory must be the same on both, and zeros are what programs rely on by mistake.
    let run = |side: usize, follow: Option<&Run>| {
        let task = Task::Inspect {
            follow: follow.map(|run| run.folder.clone()),
            undeclared: undeclared.clone(),
        };
        stages[side].run(&sides[side], task, Some(Pattern::Zero))
    };
    let first = run(0, None)?;
    let second = run(1, Some(&first))?;
    let mut parameters = first.parameters.clone();
    parameters.extend(second.parameters.clone());
    let mut judge = Judge {
        trace,
        names: &names,
        runs: [&first, &second],
        again: Vec::new(),
        tolerance: options.tolerance,
        types: Types::new(trace, stage.survey.model.devices(), &options.compiler, &parameters),
        close: Tally::default(),
        reordered_by: None,
    };
    let (mut found, mut close) = judge.launches();
    if !found.is_empty() {
        judge.types.read_sources();
        judge.again = vec![run(0, Some(&first))?, run(1, Some(&first))?];
        (found, close) = judge.launches();
    }
    let launches = first.launches.min(second.launches);
    let identical = launches.saturating_sub(close + found.len() as u64);
    let is_unstable = |problem: &Problem| problem.difference.as_ref().is_some_and(|d| d.unstable);
    let (mut unstable, mut differences): (Vec<_>, Vec<_>) =
        found.into_iter().partition(is_unstable);
    for (list, what) in [(&mut differences, "differ"), (&mut unstable, "are unstable")] {
        list.sort_by_key(|problem| problem.cause.is_some());
        if !list_all && list.len() > 1 {
            let launches = Count(list.len() as u64, "launch");
            remarks.notes.push(format!("{launches} {what}; --all lists them"));
            list.truncate(1);
        }
    }
    let halts = (0..2).filter_map(|side| {
        let (outcome, problem) = judge.runs[side].problem(stages[side].trace)?;
        let message = format!("on {}: {}", names[side], problem.message);
        Some((outcome, Problem { message, ..problem }))
    });
    let differing = differences.iter().chain(&unstable).map(|problem| {
        let outcome =
            if problem.cause.is_some() { Outcome::Inconclusive } else { Outcome::Mismatch };
        (outcome, problem.clone())
    });
    let printed = Printed::between(&stage, judge.runs, versions(compares_sources));
    let differing = differing.chain(printed.as_ref().and_then(Printed::problem));
    let (outcome, problem) = Outcome::gravest(trace, halts.chain(differing));
    let Judge { close: Tally { difference: within_tolerance, .. }, reordered_by, .. } = judge;
    if outcome == Outcome::Match {
        remarks.caveats.extend(reordered_by.as_ref().map(caveats::of_reordering));
        remarks.caveats.extend(printed.as_ref().and_then(Printed::caveat));
        let worst = |it| caveats::of_tolerance(it, versions(compares_sources));
        remarks.caveats.extend(within_tolerance.iter().map(worst));
    }
    remarks.caveats.extend(caveats::of_trace(&stage, outcome, problem.as_ref()));
    let outputs = [&first.driver_output, &second.driver_output];
    remarks.caveats.extend(outputs.iter().zip(DRIVERS).filter_map(|(it, who)| it.caveat(who)));
    [&first, &second].into_iter().for_each(|run| remarks.add(run));
    Ok(DiffReport {
        outcome,
        devices: names,
        launches,
        identical,
        close,
        printed,
        problem,
        within_tolerance,
        differences,
        unstable,
        remarks,
        driver_outputs: outputs.map(|output| output.text()),
        compares_sources,
    })
}

struct Judge<'a> {
    trace: &'a Trace,
    names: &'a [String; 2],
    runs: [&'a Run; 2],
    /// None, or a second run of each side.
    again: Vec<Run>,
    tolerance: Tolerance,
    types: Types<'a>,
    /// The worst of the pairs that are close.
    close: Tally,
    reordered_by: Option<compare::OrderedBy>,
}

impl Judge<'_> {
    /// The launches that differ, and the number of those that are only close.
    fn launches(&mut self) -> (Vec<Problem>, u64) {
        let (mut model, mut effects) = (Model::default(), Vec::new());
        let (mut found, mut close, [_, second]) = (Vec::new(), 0, self.runs);
        for event in self.trace.events().take_while(|_| !second.kept.is_empty()) {
            let objects = &model.apply(&event, &mut effects).objects;
            let Some(command) = submitted(&effects) else { continue };
            let outputs = (0..command.accesses.len()).filter_map(|at| self.output(command, at));
            let outputs: Vec<_> = outputs.collect();
            let is_close = !outputs.is_empty();
            // A steady difference says more than an unsteady one beside it.
            let doubt = |it: &Problem| (it.cause, it.difference.as_ref().map(|d| d.unstable));
            let Some(problem) = outputs.into_iter().flatten().min_by_key(doubt) else {
                close += u64::from(is_close);
                continue;
            };
            let is_blamed = |it: &&Launch| problem.kernel.as_deref() == Some(&it.kernel.name);
            let launch = command.launches.iter().find(is_blamed).map(|launch| {
                Launched::with_params(launch, &self.types.params(&launch.kernel), objects)
            });
            found.push(Problem { launch, ..problem });
        }
        (found, close)
    }

    /// `None` where one access of a command left the same bits, and `Some(None)` where close ones.
    fn output(&mut self, command: &Rc<Command>, at: usize) -> Option<Option<Problem>> {
        let [first, second] = self.runs;
        let (piece, access) = (Piece::Output(command.call.id, at), &command.accesses[at]);
        let actual = second.read(piece)?.ok()?;
        let expected = first.read(piece)?.ok()?;
        let source = Writer::of(command, at, &self.types).map(Author::Argument);
        let written = |range| source.clone().map(|source| (range, source)).into_iter().collect();
        let shape =
            Shape::new(access.allocation()?.call.number, access.layout, written, &self.types);
        // A run that kept nothing left what the first one had.
        let version = |run: &Run| run.read(piece).and_then(Result::ok).unwrap_or(expected.clone());
        let reruns: Vec<_> = self.again.iter().map(version).collect();
        let (both, mut tally) = ([&expected[..], &actual], Tally::default());
        let ordered_by = source.as_ref().and_then(|source| source.writer()?.ordered_by.clone());
        let mut reordering = Reordering::new(both, reruns.get(1..).unwrap_or(&[]), self.tolerance);
        let close = compare::compare(both, &shape, self.tolerance, |pair| {
            match reordering.explains(&pair, |_| false) {
                true => self.reordered_by = ordered_by.clone(),
                false => tally.add(&pair, &shape),
            }
        });
        self.close.keep_worse(close);
        let Some(mut difference) = tally.difference else { return Some(None) };
        let is_unsteady = |&side: &usize| {
            let marks =
                |rerun: &Vec<u8>| compare::marks([both[side], rerun], &shape, self.tolerance);
            reruns.get(side).is_some_and(|rerun| marks(rerun).contains(&true))
        };
        let message = match (0..2).find(is_unsteady) {
            Some(side) => {
                difference.unstable = true;
                format!("a launch is unstable: it differs between two runs on {}", self.names[side])
            }
            None => match second.together.get(&command.call.id) {
                Some(count) => format!(
                    "after {count} launches that waited for a user event together, of which this \
                     is the last to write it, {}",
                    difference.summary()
                ),
                None => format!("from equal inputs, {}", difference.summary()),
            },
        };
        let launch = command.launches.first();
        let problem = Problem {
            call: command.call.number,
            function: command.call.function.to_string(),
            launch_number: difference.launch_number.or(launch.map(|it| it.number)),
            kernel: difference.kernel.clone().or(launch.map(|it| it.kernel.name.to_string())),
            message,
            ..Problem::default()
        };
        let difference = Some(difference);
        Some(Some(match ordered_by.map(Cause::Atomics) {
            None => Problem { difference, ..problem },
            cause => problem.with(&Discrepancy { difference, cause }),
        }))
    }
}

impl fmt::Display for DiffReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headline = match &self.problem {
            Some(problem) => &problem.message,
            None if self.launches == 0 => "there was no launch to compare",
            None if self.compares_sources => "the edited sources change no launch's results",
            None => "the two devices agree on every launch",
        };
        writeln!(f, "{}", self.remarks.first_line(self.outcome, headline))?;
        let versions = versions(self.compares_sources);
        if let Some(problem) = &self.problem {
            write!(f, "{}", problem.details(versions))?;
        }
        let is_headline = |other: &Problem| {
            self.problem.as_ref().is_some_and(|p| p.call == other.call && p.difference.is_some())
        };
        for other in self.differences.iter().chain(&self.unstable).filter(|it| !is_headline(it)) {
            write!(f, "also: {}\n{}", Printable(&other.message), other.details(versions))?;
        }
        writeln!(f, "  A:          {}", Printable(&self.devices[0]))?;
        writeln!(f, "  B:          {}", Printable(&self.devices[1]))?;
        let all = Count(self.launches, "launch");
        let [same, close] = [self.identical, self.close].map(Grouped);
        writeln!(f, "  compared:   {all}: {same} identical, {close} within tolerance")?;
        self.printed.iter().try_for_each(|printed| write!(f, "{printed}"))?;
        write!(f, "{}", self.remarks)?;
        let mut outputs = DRIVERS.iter().zip(&self.driver_outputs);
        outputs.try_for_each(|(driver, output)| write_output(f, driver, output.as_deref()))
    }
}

/// As in [`Task::Inspect`].
fn undeclared_outputs(trace: &Trace, inspector: &Inspector) -> HashSet<(String, u64)> {
    let (mut model, mut effects, mut found) = (Model::bounded(), Vec::new(), HashSet::new());
    for event in trace.events() {
        let process = model.apply(&event, &mut effects);
        let Some(Effect::Submitted(command)) = effects.first() else { continue };
        for access in command.accesses.iter().filter(|access| !access.mode.writes()) {
            if let Some((launch, index)) = command.argument_of(access)
                && inspector.may_write(trace, command, access, process)
            {
                found.insert((launch.kernel.name.to_string(), index));
            }
        }
    }
    found
}
