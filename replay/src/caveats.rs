//! What the first line must say beside the outcome, so that nobody need read further to learn
//! what was not checked. Each is one clause.

use cltape_compare::{Difference, OrderedBy};
use cltape_format::api::names;
use cltape_format::facts::End;
use cltape_model::text::Count;
use cltape_plan::blames_the_call;

use crate::job::Retry;
use crate::judge::Verdict;
use crate::run::Run;
use crate::{Checks, Outcome, Problem, Stage};

/// What a match has let pass.
pub fn of_match(verdict: &Verdict, checks: Checks) -> impl Iterator<Item = String> {
    let needs_zeros = verdict.needs_zeros.as_ref().map(|found| {
        let writer = found.kernel.as_ref().map(|name| format!(" of kernel `{name}`"));
        format!(
            "but the result{} depends on fresh memory, which the program never initialized: unless \
             that is zeroed, {}",
            writer.unwrap_or_default(),
            found.summary()
        )
    });
    let unwritten = (verdict.unwritten > 0 && needs_zeros.is_none()).then(|| {
        let read_backs = Count(verdict.unwritten, "read-back");
        format!("fresh memory that nothing wrote was left out of {read_backs}")
    });
    let reordered = verdict.reordered_by.as_ref().map(of_reordering);
    let worst = verdict.close.difference.as_ref();
    let worst = worst.map(|found| of_tolerance(found, ["recorded", "replayed"]));
    let uncompared = checks.skipped.saturating_sub(verdict.unwritten);
    let uncompared = (uncompared > 0 && checks.exact + checks.close + verdict.unwritten > 0)
        .then(|| format!("{} could not be compared", Count(uncompared, "read-back")));
    [needs_zeros, unwritten, reordered, worst, uncompared].into_iter().flatten()
}

pub fn of_reordering(by: &OrderedBy) -> String {
    format!("the order of atomics differs ({by})")
}

pub fn of_tolerance(found: &Difference, versions: [&str; 2]) -> String {
    format!("at worst, {} {}", found.element_type, found.worst.shown(versions))
}

/// Whether the calls that had failed did so again. A lack of room says more than an invalid call.
pub fn of_failures(run: &Run) -> impl Iterator<Item = String> {
    let first = |has_failed: bool| {
        let alike = run.retries.iter().filter(|retry| (retry.replayed != 0) == has_failed);
        alike.min_by_key(|retry| (blames_the_call(retry.recorded), retry.call.1))
    };
    let back = first(true).map(|Retry { function, replayed, .. }| {
        format!("a recorded failure came back: {function} returned {}", names::status(*replayed))
    });
    let gone = first(false).map(|Retry { function, recorded, .. }| {
        let status = names::status(*recorded);
        format!("a recorded failure did not come back: {function} had returned {status}")
    });
    back.into_iter().chain(gone)
}

/// What is wrong with the trace, and whether a death in it came back.
pub fn of_trace(
    stage: &Stage<'_>,
    outcome: Outcome,
    problem: Option<&Problem>,
) -> impl Iterator<Item = String> {
    let ends = stage.survey.processes.keys().filter_map(|&it| stage.survey.model.process(it)?.end);
    let deaths = ends.filter(|end| end.timed_out || end.signal.is_some());
    let death = deaths.max_by_key(|end| (end.is_crash(), end.timed_out));
    let flaw = stage.trace.flaws().first().map(ToString::to_string);
    let flaw = flaw.filter(|flaw| problem.is_none_or(|problem| !problem.message.contains(flaw)));
    // A call that the replay has come to is its problem.
    let unrecorded = stage.survey.model.unrecorded();
    let is_told =
        problem.is_some_and(|it| unrecorded.called().any(|name| it.message.contains(name)));
    let unrecorded = if is_told { None } else { unrecorded.caveat() };
    death.map(|end| of_death(end, outcome)).into_iter().chain(flaw).chain(unrecorded)
}

fn of_death(end: End, outcome: Outcome) -> String {
    let (what, again) =
        if end.is_crash() { ("crash", Outcome::Crashed) } else { ("hang", Outcome::Timeout) };
    if outcome == again {
        format!("the recorded {what} came back: the program {end}")
    } else if end.is_crash() || end.timed_out {
        format!("the recorded {what} did not come back: the program {end}")
    } else {
        format!("the recorded program {end}, and was replayed up to there")
    }
}
