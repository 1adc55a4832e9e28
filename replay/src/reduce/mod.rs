//! `reduce`: cuts a trace down to the fewest calls that still show the same thing.
//!
//! The [search] makes a [proposal] for the best trace so far, guided by the [graph] of its calls.
//! An edit makes a [candidate] of it, which the [reducer] accepts if it has no new [faults] and
//! still shows the [symptom].

mod candidate;
mod choice;
mod dependencies;
mod failure;
mod faults;
mod graph;
mod prefix;
mod proposal;
mod reducer;
mod runner;
mod search;
mod symptom;

use std::path::Path;

use cltape_edit::{Everything, Subset};
use cltape_format::notes::Reference;
use cltape_format::read::Trace;
use cltape_format::record::Note;

use crate::{Error, Observer, Options, correct};
use candidate::Candidate;
use choice::ChosenSymptom;
use graph::CallRole;
use reducer::Reducer;
use runner::CandidateRunner;
pub use symptom::RuleFinding;
use symptom::Symptom;

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Gives the findings of a trace, the gravest first.
pub type Analyzer<'a> = &'a dyn Fn(&Trace) -> Vec<RuleFinding>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Whatever the trace shows.
    Any,
    /// A crash, a hang or a failed call.
    Failure,
    Mismatch,
    /// The gravest finding.
    Finding,
    Rule(&'static str),
}

pub struct ReduceOptions<'a> {
    pub keep: Goal,
    /// How often a trace may be run before it counts as showing nothing; at least 1.
    pub runs: u32,
    /// The device whose results are right, in place of the recorded ones.
    pub good: Option<&'a str>,
    pub analyzer: Analyzer<'a>,
}

pub trait ReduceObserver: Observer {
    /// Told once the input has shown what is to be kept.
    fn chosen(&self, symptom: &str);

    /// Told before each candidate is tried, with the calls of the best one so far.
    fn reducing(&self, calls: u64, tried: u64);
}

#[derive(Debug, Clone, Copy, Default)]
pub struct TraceSize {
    pub calls: u64,
    pub launches: u64,
}

#[derive(Debug)]
pub struct Reduction {
    pub before: TraceSize,
    pub after: TraceSize,
    /// What the result shows, fit for a terminal.
    pub symptom: String,
    /// The same as a value of `--keep`.
    pub kept: &'static str,
    /// The device that shows it; none for a finding.
    pub device: Option<String>,
    /// For a result that differs: between which devices, and by what.
    pub reference: Option<Reference>,
    pub candidates: u64,
    /// Why the search ended early, if it did. The result is then the best up to there.
    pub cut_short: Option<Error>,
    pub notes: Vec<&'static str>,
}

/// Writes the reduced trace over whatever is at `output`. After an error, that is of no use.
pub fn reduce(
    trace: &Trace,
    output: &Path,
    request: &ReduceOptions<'_>,
    options: &Options,
    observer: &dyn ReduceObserver,
) -> Result<Reduction> {
    let corrected = request.good.map(|good| correct(trace, good, options, observer)).transpose()?;
    let trace = corrected.as_ref().map_or(trace, |corrected| &corrected.trace);
    let input = Candidate::open(trace.path())?;
    let runner = CandidateRunner::new(options, request, observer);
    if request.good.is_some() && !runner.has_two_sides(trace)? {
        let reason = "the trace would run on the good device itself; name the other with --device";
        return Err(Error::Choice(reason.to_owned()));
    }
    let before = TraceSize::of(&input);
    if before.calls == 0 {
        return Err(Error::NoCalls);
    }
    let ChosenSymptom { symptom, occurrence, device } = choice::choose(&input, &runner)?;
    observer.chosen(&symptom.to_string());

    let reducer_of = |input: Candidate| Reducer {
        allowed: input.faults.clone(),
        best: input,
        occurrence: occurrence.clone(),
        symptom: &symptom,
        runner: &runner,
        tried: 0,
        rejected: Default::default(),
    };
    let mut reducer = reducer_of(input);
    runner.patience.is_quick.set(symptom.allows_quick_tests());
    let (mut ending, mut notes) = (search::search(&mut reducer), notes(&symptom, request));
    if runner.patience.is_quick.take() {
        match ending.and_then(|()| reducer.test(&reducer.best)) {
            Ok(Some(_)) => ending = Ok(()),
            Ok(None) => {
                reducer = reducer_of(Candidate::open(trace.path())?);
                ending = search::search(&mut reducer);
            }
            Err(error) => {
                notes.push("the result has passed only a quick test, so replay it to be sure");
                ending = Err(error);
            }
        }
    }
    let reference = match symptom {
        Symptom::Mismatch(_, has_reference) if ending.is_ok() => {
            let found = runner.disagreement(&reducer.best.trace, has_reference);
            found.map_err(|error| ending = Err(error)).ok()
        }
        _ => None,
    };
    let mut copy = Subset::new(&Everything);
    copy.notes.extend(reference.clone().map(Note::Reference));
    cltape_edit::apply(&reducer.best.trace, &mut copy, output)?;
    Ok(Reduction {
        before,
        after: TraceSize::of(&reducer.best),
        symptom: symptom.to_string(),
        kept: symptom.name(),
        device,
        reference,
        candidates: reducer.tried,
        cut_short: ending.err(),
        notes,
    })
}

fn notes(symptom: &Symptom, request: &ReduceOptions<'_>) -> Vec<&'static str> {
    const NEITHER: &str = "nothing here shows which is right; if you know, name it with --good";
    match symptom {
        Symptom::Mismatch(..) if request.good.is_some() => {
            vec!["the expected bytes are those of the good device"]
        }
        Symptom::Mismatch(_, true) => vec![
            NEITHER,
            "the expected bytes are those of a device that gives the recorded results",
        ],
        Symptom::Mismatch(_, false) => vec![
            NEITHER,
            "all that feeds the read-back was kept, since no other device here gives the recorded \
             result; beside the recorded device more can be cut",
        ],
        Symptom::Finding(..) => vec!["the result was analyzed, and not run"],
        Symptom::Failure(_) => Vec::new(),
    }
}

impl TraceSize {
    fn of(candidate: &Candidate) -> Self {
        let launches = candidate.graph.nodes.iter().filter(|node| node.role == CallRole::Launch);
        Self { calls: candidate.graph.len() as u64, launches: launches.count() as u64 }
    }
}
