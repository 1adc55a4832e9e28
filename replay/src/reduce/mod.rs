//! `reduce`: cuts a trace down to the fewest calls that still show the same thing.
//!
//! A long trace first gives way to an [excerpt]. The [search] makes a [proposal] for the best trace
//! so far, guided by the [graph] of its calls. An edit makes a [candidate] of it, which the
//! [reducer] accepts if it has no new [faults] and still shows the [symptom].

mod candidate;
mod choice;
mod dependencies;
mod excerpt;
mod failure;
mod faults;
mod graph;
mod prefix;
mod proposal;
mod reducer;
mod runner;
mod search;
mod symptom;

use std::fs::File;

use cltape_edit::{Edited, Everything, Subset};
use cltape_format::notes::Reference;
use cltape_format::read::Trace;
use cltape_format::record::Note;

use crate::{Error, Observer, Options, correct};
use candidate::Candidate;
use choice::ChosenSymptom;
use reducer::Reducer;
use runner::CandidateRunner;
pub use symptom::RuleFinding;
use symptom::Symptom;

type Result<T = (), E = Error> = std::result::Result<T, E>;

const UNCONFIRMED: &str = "the result has passed only a quick test, so replay it to be sure";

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
    /// Gets what an interrupt should leave, whenever that changes. A pass over a long trace does
    /// not look for interrupts, so the caller should not wait for [`reduce`] to return.
    pub best_so_far: &'a dyn Fn(Option<Reduction>),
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
    /// The reduced trace.
    pub file: File,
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

pub fn reduce(
    trace: &Trace,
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
    let before = input.size;
    if before.calls == 0 {
        return Err(Error::NoCalls);
    }
    let ChosenSymptom { symptom, occurrence, device } = choice::choose(&input, &runner)?;
    observer.chosen(&symptom.to_string());

    let result_of = |reducer: &Reducer<'_>, trace: &Trace, cut_short: Option<Error>| {
        let mut notes = notes(&symptom, request);
        if runner.patience.is_quick.get() {
            notes.push(UNCONFIRMED);
        }
        Ok::<_, Error>(Reduction {
            file: File::open(trace.path())?,
            before,
            after: reducer.best.size,
            symptom: symptom.to_string(),
            kept: symptom.name(),
            device: device.clone(),
            reference: None,
            candidates: reducer.tried,
            cut_short,
            notes,
        })
    };
    let on_gain = |reducer: &Reducer<'_>| {
        let result = result_of(reducer, &reducer.best.trace, Some(Error::Interrupted))?;
        (request.best_so_far)(Some(result));
        Ok(())
    };
    let reducer_of = |input: Candidate| Reducer {
        allowed: input.faults.clone(),
        best: input,
        occurrence: occurrence.clone(),
        symptom: &symptom,
        runner: &runner,
        tried: 0,
        rejected: Default::default(),
        on_gain: &on_gain,
    };
    let mut reducer = reducer_of(input);
    runner.patience.is_quick.set(symptom.allows_quick_tests());
    let (mut ending, mut is_confirmed) = (search::search(&mut reducer), true);
    if runner.patience.is_quick.take() {
        match ending.and_then(|()| reducer.test(&reducer.best)) {
            Ok(Some(_)) => ending = Ok(()),
            Ok(None) => {
                (request.best_so_far)(None);
                reducer = reducer_of(Candidate::open(trace.path())?);
                ending = search::search(&mut reducer);
            }
            Err(error) => (ending, is_confirmed) = (Err(error), false),
        }
    }
    let reference = match symptom {
        Symptom::Mismatch(_, has_reference) if ending.is_ok() => {
            let found = runner.disagreement(&reducer.best.trace, has_reference);
            found.map_err(|error| ending = Err(error)).ok()
        }
        _ => None,
    };
    if let Err(Error::Interrupted) = ending {
        return Err(Error::Interrupted);
    }
    let mut copy = Subset::new(&Everything);
    copy.notes.extend(reference.clone().map(Note::Reference));
    let edited = Edited::new(&reducer.best.trace, &mut copy)?;
    let mut result = result_of(&reducer, &edited.trace, ending.err())?;
    result.notes.extend((!is_confirmed).then_some(UNCONFIRMED));
    Ok(Reduction { reference, ..result })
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
