//! An object is used after its end, or released once too often.

mod shared;

use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::{Call, ObjectId, Value};
use cltape_model::residency::ProcessId;
use cltape_model::text::indefinite;
use cltape_model::{Ended, Kernel, Objects};

use super::{Check, Rule};
use crate::handles::{Lookalike, is_launch, kernel_of, lookalikes, parameters};
use crate::misuse::{Misuse, Misuses, role_with_outcome};
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Site};
use shared::FreedMemory;

pub(super) const RULE: Rule =
    Rule { name: "use-after-release", explanation: include_str!("explanation.md") };

#[derive(Default)]
pub(super) struct UseAfterRelease {
    misuses: Misuses,
    freed: FreedMemory,
}

#[derive(Clone, Copy)]
enum StaleUse<'a> {
    Release,
    Parameter(Arg),
    Argument(Lookalike<'a>),
}

impl Check for UseAfterRelease {
    fn follows_arguments(&self) -> bool {
        true
    }

    fn observe(&mut self, step: &TraceStep) {
        let Some(call) = step.entered() else { return };
        self.freed.observe(step, call);
        let objects = &step.process.objects;
        if is_suspect(call, objects)
            && let Some((id, ended, how)) = stale_handle(call, objects)
        {
            let (manner, guess) = match how {
                StaleUse::Release => ("release", None),
                StaleUse::Parameter(_) => ("parameter", None),
                StaleUse::Argument(it) => {
                    ("argument", it.takes(ended.kind).is_none().then_some(it))
                }
            };
            let misuse = Misuse { rule: &RULE, call, culprit: id, noun: ended.noun, manner, guess };
            self.misuses.add(step, &misuse, || finding(step, call, &ended, how));
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let first = report.findings.len();
        self.misuses.conclude(&RULE, run, report);
        report.findings.extend(self.freed.found.findings());
        for finding in &mut report.findings[first..] {
            let process = finding.sites[0].process_id();
            let doubt = match unrecorded_maker(run, process) {
                _ if finding.sites[0].error.is_some() => None,
                _ if !run.is_whole(process) => Some("the trace is incomplete".to_owned()),
                function => function.map(|name| format!("calls to {name} are not recorded")),
            };
            if let Some(doubt) = doubt {
                finding.severity = Severity::Warning;
                finding.note(format!("{doubt}, so a retain or a new object may be missing"));
            }
        }
    }
}

/// Whether the call may name an object that has ended. This quick look clears nearly all.
fn is_suspect(call: &Call, objects: &Objects) -> bool {
    let is_gone = |id| objects.get(id).is_none();
    let names_gone = |value: &Value| match *value {
        Value::Object(id) | Value::Lookalike(_, id) => is_gone(id),
        Value::List(_) => value.objects().any(is_gone),
        _ => false,
    };
    let has_gone_argument = |kernel: &Kernel| {
        kernel.arguments.values().filter_map(|it| it.set_by.values.last()).any(names_gone)
    };
    call.action() == Action::Release
        || call.values.iter().any(names_gone)
        || (is_launch(call) && kernel_of(call, objects).is_some_and(has_gone_argument))
}

#[cold]
fn stale_handle<'a>(
    call: &'a Rc<Call>,
    objects: &'a Objects,
) -> Option<(ObjectId, Ended, StaleUse<'a>)> {
    let is_release = call.action() == Action::Release;
    for handle in parameters(call) {
        let Some(id) = handle.value.object() else { continue };
        let ended = match objects.get(id) {
            // Its children keep it fit for any use but one more release.
            Some(object) if is_release => object.as_ended(),
            Some(_) => None,
            None => objects.ended(id).copied(),
        };
        // The model has already followed this call, so it may be the very one that ends it.
        let ended = ended.filter(|it| it.kind == handle.kind && it.released.number != call.number);
        let how = if is_release { StaleUse::Release } else { StaleUse::Parameter(handle.name) };
        if let Some(ended) = ended {
            return Some((id, ended, how));
        }
    }
    lookalikes(call, objects).filter(|it| objects.get(it.id).is_none()).find_map(|argument| {
        let ended = objects.ended(argument.id).filter(|it| argument.takes(it.kind) != Some(false));
        Some((argument.id, *ended?, StaleUse::Argument(argument)))
    })
}

/// The name of an extension function that cltape does not know, and that may have returned an
/// object.
fn unrecorded_maker<'r>(run: &'r MergedRun, process: ProcessId) -> Option<&'r str> {
    let unrecorded = &run.process(process)?.unrecorded;
    let may_make =
        |name: &&str| ["Create", "Enqueue", "Import", "Retain"].iter().any(|it| name.contains(it));
    unrecorded.called().chain(unrecorded.perhaps_called()).find(may_make)
}

fn finding(step: &TraceStep, call: &Call, ended: &Ended, how: StaleUse) -> Finding {
    const RELEASE_LATER: &str = "release it after its last use, or retain it for each owner";
    let (noun, one) = (ended.noun, indefinite(ended.noun));
    let (message, role, help) = match how {
        StaleUse::Release => (
            format!("{one} is released once too often"),
            "releases it again".to_owned(),
            "release once for the creation and once for each retain; a handle from a query, or a \
             copy of one, is no reference",
        ),
        StaleUse::Parameter(name) => (
            format!("{one} is used after its release"),
            format!("is given it in `{}`", name.name()),
            RELEASE_LATER,
        ),
        StaleUse::Argument(argument) => (
            format!("{} is {one} that has been released", argument.describe()),
            if is_launch(call) { "launches the kernel" } else { "sets the argument" }.to_owned(),
            "a kernel does not retain its arguments: keep the object until the last launch that \
             uses it is enqueued, or set the argument again",
        ),
    };
    let mut finding = Finding::new(&RULE, Severity::Error, message);
    finding.kernel = step.kernel_of(call).map(|kernel| kernel.name.to_string());
    finding.cite(step.site(call), role_with_outcome(call, &role));
    finding.cite(Site::stamped(step.id, ended.released), "drops the program's last reference");
    if let StaleUse::Argument(argument) = how {
        finding.cite(step.site(argument.set_by), "sets the argument");
    }
    finding.cite(Site::stamped(step.id, ended.created), format!("makes the {noun}"));
    if call.succeeded() {
        finding.note("this driver let it pass, but the behaviour is undefined");
    }
    finding.with_help(help)
}
