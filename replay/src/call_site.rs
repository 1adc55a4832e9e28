//! What the model knows when one call of a trace has been entered.

use std::rc::Rc;

use cltape_format::read::{EventKind, Trace};
use cltape_format::{Call, CallId};
use cltape_model::{Command, Effect, Model, Process};

/// Asks `question` of a call, the command that it submits, and its process.
pub fn examine<T>(
    trace: &Trace,
    id: CallId,
    question: impl FnOnce(&Call, Option<&Rc<Command>>, &Process) -> T,
) -> Option<T> {
    let (mut model, mut effects) = (Model::default(), Vec::new());
    for event in trace.events() {
        let process = model.apply(&event, &mut effects);
        if let EventKind::Enter(call) = &event.kind
            && call.id == id
        {
            return Some(question(call, submitted(&effects), process));
        }
    }
    None
}

/// The command among the effects of one event, which submits one at most.
pub fn submitted(effects: &[Effect]) -> Option<&Rc<Command>> {
    effects.iter().find_map(|effect| match effect {
        Effect::Submitted(command) => Some(command),
        _ => None,
    })
}
