//! `reduce`: cuts a trace down to the fewest calls that still show the same thing.
//!
//! The [search] proposes an [edit] of the best trace so far, guided by the [graph] of its calls.
//! The [writer] makes a whole trace of it, which the [judge] accepts if it has no new [faults] and
//! still shows the [symptom].

mod choice;
mod dependencies;
mod draft;
mod edit;
mod failure;
mod faults;
mod graph;
mod history;
mod judge;
mod lab;
mod origins;
mod search;
mod symptom;
mod transfers;
mod writer;

use std::path::Path;

use cltape_format::notes::Reference;
use cltape_format::read::Trace;

use crate::{Error, Observer, Options, correct};
use choice::Choice;
use draft::Draft;
use edit::Edit;
use graph::Role;
use judge::Judge;
use lab::Lab;
pub use symptom::Finding;
use symptom::Symptom;

/// Gives the findings of a trace, the gravest first.
pub type Analyzer<'a> = &'a dyn Fn(&Trace) -> Vec<Finding>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Whatever the trace shows.
    Any,
    /// A crash, a hang or a failed call.
    Failure,
    Mismatch,
    /// The gravest finding.
    Finding,
    Rule(&'static str),
}

pub struct Request<'a> {
    pub keep: Keep,
    /// How often a trace may be run before it counts as showing nothing; at least 1.
    pub runs: u32,
    /// The device whose results are right, in place of the recorded ones.
    pub good: Option<&'a str>,
    pub analyzer: Analyzer<'a>,
}

pub trait Watcher: Observer {
    /// Told once the input has shown what is to be kept.
    fn chosen(&self, symptom: &str);

    /// Told before each candidate is tried, with the calls of the best one so far.
    fn reducing(&self, calls: u64, tried: u64);
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    pub calls: u64,
    pub launches: u64,
}

#[derive(Debug)]
pub struct Reduction {
    pub before: Extent,
    pub after: Extent,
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
    request: &Request<'_>,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Reduction, Error> {
    let corrected = request.good.map(|good| correct(trace, good, options, watcher)).transpose()?;
    let trace = corrected.as_ref().map_or(trace, |corrected| &corrected.trace);
    let (input, lab) = (Draft::open(trace.path())?, Lab::new(options, request.good, watcher));
    if request.good.is_some() && !lab.has_two_sides(trace)? {
        let reason = "the trace would run on the good device itself; name the other with --device";
        return Err(Error::Choice(reason.to_owned()));
    }
    let before = Extent::of(&input);
    if before.calls == 0 {
        return Err(Error::NoCalls);
    }
    let Choice { symptom, sighting, device } = choice::choose(&input, request, &lab)?;
    watcher.chosen(&symptom.to_string());

    let judge_of = |input| Judge::new((input, sighting.clone()), &symptom, request, &lab, watcher);
    let mut judge = judge_of(input);
    lab.is_hasty.set(symptom.allows_haste());
    let (mut ending, mut notes) = (search::search(&mut judge), notes(&symptom, request));
    if lab.is_hasty.take() {
        match ending.and_then(|()| judge.test(&judge.best)) {
            Ok(Some(_)) => ending = Ok(()),
            Ok(None) => {
                judge = judge_of(Draft::open(trace.path())?);
                ending = search::search(&mut judge);
            }
            Err(error) => {
                notes.push("the result has passed only a quick test, so replay it to be sure");
                ending = Err(error);
            }
        }
    }
    let reference = match symptom {
        Symptom::Mismatch(_, has_reference) if ending.is_ok() => {
            let found = lab.contrast(&judge.best.trace, has_reference, request.runs);
            found.map_err(|error| ending = Err(error)).ok()
        }
        _ => None,
    };
    let last = Edit { reference: reference.as_ref(), ..Edit::of(&judge.best.graph) };
    writer::write(&judge.best, &last, output)?;
    Ok(Reduction {
        before,
        after: Extent::of(&judge.best),
        symptom: symptom.to_string(),
        kept: symptom.name(),
        device,
        reference,
        candidates: judge.tried,
        cut_short: ending.err(),
        notes,
    })
}

fn notes(symptom: &Symptom<'_>, request: &Request<'_>) -> Vec<&'static str> {
    const NEITHER: &str = "nothing here shows which is right; if you know, name it with --good";
    match symptom {
        Symptom::Mismatch(..) if request.good.is_some() => {
            vec!["the expected bytes are those of the good device"]
        }
        Symptom::Mismatch(_, true) => {
            vec![
                NEITHER,
                "the expected bytes are those of a device that gives the recorded results",
            ]
        }
        Symptom::Mismatch(_, false) => vec![
            NEITHER,
            "all that feeds the read-back was kept, since no other device here gives the recorded \
             result; beside the recorded device more can be cut",
        ],
        Symptom::Finding(..) => vec!["the result was analyzed, and not run"],
        Symptom::Failure(_) => Vec::new(),
    }
}

impl Extent {
    fn of(draft: &Draft) -> Self {
        let launches = draft.graph.nodes.iter().filter(|node| node.role == Role::Launch);
        Self { calls: draft.graph.len() as u64, launches: launches.count() as u64 }
    }
}
