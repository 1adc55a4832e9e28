//! Finds what a trace shows, before anything is cut.

use std::time::{Duration, Instant};

use cltape_format::Outcome as Ending;
use cltape_format::read::{EventKind, Trace};

use super::draft::Draft;
use super::failure::Failure;
use super::lab::{Lab, Side};
use super::symptom::{Mismatch, Sighting, Symptom};
use super::{Keep, Request};
use crate::player::is_probe;
use crate::{Error, Outcome};

/// A run that is to end by itself may be stuck in one call for this long, and for three times as
/// long as all of the first run took.
const SLACK: Duration = Duration::from_secs(10);
/// A candidate counts as hanging after this long, and twice what the first run took to get stuck.
const SHORT_WAIT: Duration = Duration::from_secs(1);

pub struct Choice<'a> {
    pub symptom: Symptom<'a>,
    pub sighting: Sighting,
    /// The name of the device that shows it.
    pub device: Option<String>,
    /// For a hang, a time limit that is quicker than the lab's, and less sure.
    pub haste: Option<Duration>,
}

pub fn choose<'a>(
    input: &Draft,
    request: &Request<'a>,
    lab: &Lab<'_>,
) -> Result<Choice<'a>, Error> {
    let rules = |text: &str| {
        let mut rules: Vec<_> = (request.analyzer)(&input.trace).iter().map(|f| f.rule).collect();
        rules.dedup();
        match &rules[..] {
            [] => Error::Choice(text.to_owned()),
            _ => Error::Choice(format!("{text}; it has findings to --keep: {}", rules.join(", "))),
        }
    };
    let wanted = match request.keep {
        Keep::Rule(rule) => {
            let found = finding(input, request, Some(rule));
            return found.ok_or_else(|| rules(&format!("the trace has no finding of {rule}")));
        }
        Keep::Finding => {
            return finding(input, request, None).ok_or_else(|| rules("the trace has no finding"));
        }
        Keep::Failure => "fail",
        Keep::Mismatch => "give a wrong result",
        Keep::Any => "fail or give a wrong result",
    };
    let absence = match lab.introduce(&input.trace) {
        Ok(device) => match reproduce(input, request, lab)? {
            Ok(choice) => return Ok(Choice { device: Some(device), ..choice }),
            Err(remark) => {
                format!("the trace does not reproduce on {device}: it does not {wanted}{remark}")
            }
        },
        Err(error @ (Error::NoLoader(_) | Error::NoDevice)) => error.to_string(),
        Err(error) => return Err(error),
    };
    // A finding must not pass for the failure that the trace was recorded for.
    let may_be_finding = request.keep == Keep::Any && !records_failure(&input.trace);
    let found = may_be_finding.then(|| finding(input, request, None)).flatten();
    found.ok_or_else(|| rules(&absence))
}

/// The gravest finding of a rule, or else the gravest of all that is more than a note.
fn finding<'a>(input: &Draft, request: &Request<'a>, rule: Option<&str>) -> Option<Choice<'a>> {
    let mut findings = (request.analyzer)(&input.trace).into_iter();
    let found =
        findings.find(|found| rule.map_or(found.severity != "note", |rule| rule == found.rule))?;
    let sighting = found.sighting(input);
    let symptom = Symptom::Finding(found, sighting.anchors.clone(), request.analyzer);
    Some(Choice { symptom, sighting, device: None, haste: None })
}

/// What the device shows, or else a remark on why it may show nothing.
fn reproduce<'a>(
    input: &Draft,
    request: &Request<'a>,
    lab: &Lab<'_>,
) -> Result<Result<Choice<'a>, String>, Error> {
    let (trace, mut remark) = (&input.trace, String::new());
    let choice = |symptom, call, haste| Choice {
        symptom,
        sighting: Sighting::at(call),
        device: None,
        haste,
    };
    for _ in 0..request.runs {
        lab.patience.set(None);
        let began = Instant::now();
        let run = lab.run(trace, false)?;
        let took = began.elapsed();
        lab.patience.set(Some(if run.is_overdue {
            SLACK + 3 * run.busy
        } else {
            SLACK + 3 * took
        }));
        if request.keep != Keep::Mismatch
            && let Some((failure, call)) = Failure::of(&run, trace, lab)?
        {
            let haste = failure.is_hang().then(|| SHORT_WAIT + 2 * lab.longest_busy.get());
            return Ok(Ok(choice(Symptom::Failure(failure), call, haste)));
        }
        if request.keep != Keep::Failure
            && !run.kept.is_empty()
            && let Some(problem) = lab.compare(trace, Side::Suspect)?.mismatch
            && let Some(call) = input.graph.id_of(problem.call)
        {
            let symptom = Symptom::Mismatch(Mismatch::of(&problem), has_reference(trace, lab)?);
            return Ok(Ok(choice(symptom, call, None)));
        }
        if request.keep != Keep::Mismatch
            && let Some((failure, call)) = Failure::refusal(&run, trace)
        {
            return Ok(Ok(choice(Symptom::Failure(failure), call, None)));
        }
        remark = match run.problem(trace) {
            Some((outcome, problem)) => {
                let how = if outcome == Outcome::Incomplete { "stops" } else { "fails" };
                format!(" before it {how} at call {}: {}", problem.call, problem.message)
            }
            None if request.runs == 1 => " (for what comes only sometimes, give --runs)".to_owned(),
            None => format!(" in {} runs", request.runs),
        };
    }
    Ok(Err(remark))
}

fn has_reference(trace: &Trace, lab: &Lab<'_>) -> Result<bool, Error> {
    match lab.has_two_sides(trace) {
        Ok(true) => lab.reference_agrees(trace),
        Ok(false) | Err(Error::Choice(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Whether the recorded program crashed or hung, or had a call refused that did more than ask.
fn records_failure(trace: &Trace) -> bool {
    let mut in_call = std::collections::BTreeSet::new();
    trace.events().any(|event| match &event.kind {
        EventKind::Enter(call) => {
            in_call.extend((call.outcome == Ending::Unfinished).then_some(event.process));
            call.error().is_some() && !is_probe(call)
        }
        EventKind::Ended(end) => {
            end.is_crash()
                || end.timed_out
                || (in_call.contains(&event.process) && end.exit_code != Some(0))
        }
        _ => false,
    })
}
