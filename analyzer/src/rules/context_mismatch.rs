//! An object is used in another context than its own.

use cltape_format::api::{Action, Arg, ObjectType};
use cltape_format::{Call, ObjectId};
use cltape_model::Object;
use cltape_model::text::indefinite;

use super::{Check, Rule};
use crate::handles::{Lookalike, lookalikes, parameters};
use crate::misuse::{Misuse, Misuses, role_with_outcome};
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Site};

pub(super) const RULE: Rule =
    Rule { name: "context-mismatch", explanation: include_str!("context_mismatch.md") };

#[derive(Default)]
pub(super) struct ContextMismatch(Misuses);

/// A live object whose context is known.
#[derive(Clone, Copy)]
struct Member<'a> {
    id: ObjectId,
    object: &'a Object,
    context: ObjectId,
}

impl Check for ContextMismatch {
    fn follows_arguments(&self) -> bool {
        true
    }

    fn observe(&mut self, step: &TraceStep) {
        let Some(call) = step.entered() else { return };
        // Most programs have one context, and pay nothing.
        let objects = &step.process.objects;
        if objects.held(ObjectType::Context) + objects.released_contexts() < 2 {
            return;
        }
        // The specification asks nothing of the context of a header.
        let handles = parameters(call).filter(|handle| handle.name != Arg::headers);
        let mut members = handles.filter_map(|handle| {
            let member = Member::of(step, handle.value.object()?)?;
            (member.object.state.kind() == handle.kind).then_some(member)
        });
        let Some(host) = members.next() else { return };
        let foreign = match members.find(|member| member.context != host.context) {
            Some(guest) => Some((guest, None)),
            // A launch that runs only repeats what was found when its arguments were set.
            None if call.action() != Action::SetArg && call.succeeded() => None,
            None => lookalikes(call, objects).find_map(|argument| {
                let guest = Member::of(step, argument.id)?;
                let is_foreign = guest.context != host.context
                    && argument.takes(guest.object.state.kind()) != Some(false);
                is_foreign.then_some((guest, Some(argument)))
            }),
        };
        let Some((guest, argument)) = foreign else { return };
        let [manner, noun] = [host, guest].map(|member| member.object.state.noun());
        let guess = argument.filter(|it| it.takes(guest.object.state.kind()).is_none());
        let misuse = Misuse { rule: &RULE, call, culprit: guest.id, noun, manner, guess };
        self.0.add(step, &misuse, || finding(step, call, [host, guest], argument));
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        self.0.conclude(&RULE, run, report);
    }
}

impl<'a> Member<'a> {
    fn of(step: &TraceStep<'a>, id: ObjectId) -> Option<Self> {
        let object = step.process.objects.get(id)?;
        Some(Self { id, object, context: object.context? })
    }

    fn describe(&self, step: &TraceStep) -> String {
        match step.process.objects.kernel(self.id) {
            Some(kernel) => format!("kernel `{}`", kernel.name),
            None => indefinite(self.object.state.noun()),
        }
    }
}

/// For a call that brings a guest from another context to its host.
fn finding(step: &TraceStep, call: &Call, pair: [Member; 2], by: Option<Lookalike>) -> Finding {
    let ([host, guest], objects) = (pair, &step.process.objects);
    let (noun, released) = (guest.object.state.noun(), objects.get(guest.context));
    let released = released.and_then(|context| context.released);
    let whose = if released.is_some() { "a released" } else { "one" };
    let with = match by {
        Some(argument) => format!("as {}, which is of another", argument.describe()),
        None if host.id == host.context => "in another".to_owned(),
        None => format!("with {} of another", host.describe(step)),
    };
    let message = format!("{} of {whose} context is used {with}", guest.describe(step));
    let mut finding = Finding::new(&RULE, Severity::Error, message);
    finding.kernel = step.kernel_of(call).map(|kernel| kernel.name.to_string());

    finding.cite(step.site(call), role_with_outcome(call, "mixes the two contexts"));
    for Member { id, object, context } in [guest, host] {
        let Some(created) = object.created else { continue };
        let role = match objects.get(context).filter(|_| id != context) {
            Some(context) => {
                let (noun, number) = (object.state.noun(), context.created_by());
                format!("makes the {noun} in the context of call {number}")
            }
            None => "makes the other context".to_owned(),
        };
        finding.cite(Site::stamped(step.id, created), role);
    }
    if let Some(released) = released {
        let role = format!("releases the {noun}'s context, which lives on through its children");
        finding.cite(Site::stamped(step.id, released), role);
    }
    if call.succeeded() {
        finding
            .note("this driver let it pass, but the specification forbids it even on one device");
    }
    finding.with_help(match guest.object.state.kind() {
        ObjectType::Event => "wait for the event on the host, or put both queues in one context",
        ObjectType::Mem => "use one context for both, or copy the data through the host",
        ObjectType::Kernel | ObjectType::Program => {
            "build the program in each context; a cache of kernels needs the context in its key"
        }
        _ => "create both in the same context",
    })
}
