//! Finds the read-backs that a run has kept, with the numbers that each is made of.

use std::collections::HashMap;

use cltape_compare::{Shape, Types, Writers};
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{CallId, Data};
use cltape_model::{Mode, Model};

use crate::call_site::submitted;
use crate::job::Piece;
use crate::run::Run;

/// A read-back whose bytes a run has kept.
pub struct ReadBack<'a> {
    pub piece: Piece,
    /// The read or map, or for a snapshot the call that showed it.
    pub call: CallId,
    pub number: u64,
    pub recorded: Option<&'a Data>,
    pub shape: Shape,
}

/// Calls `visit` for each read-back that `run` has kept, in the order in which they were learnt.
pub fn for_each_kept(
    trace: &Trace,
    run: &Run,
    types: &Types<'_>,
    mut visit: impl FnMut(ReadBack<'_>),
) {
    let (mut model, mut effects, mut writers) = (Model::default(), Vec::new(), Writers::default());
    let (mut shapes, mut last_calls) = (HashMap::new(), HashMap::new());
    for event in trace.events().take_while(|_| !run.kept.is_empty()) {
        let process = model.apply(&event, &mut effects);
        let shape_of = |allocation, layout| writers.shape(allocation, layout, types);
        if let Some(command) = submitted(&effects)
            && run.kept.contains_key(&Piece::Delivery(command.call.id))
        {
            let read = command.allocations().find(|(_, access)| access.mode == Mode::Read);
            let shape = read.map(|(from, access)| shape_of(from.call.number, access.layout));
            shapes.insert(command.call.id, (command.call.number, shape));
        }
        let found = match &event.kind {
            EventKind::Enter(call) => {
                last_calls.insert(event.thread, (call.id, call.number));
                None
            }
            EventKind::Fact(fact) => match &**fact {
                Fact::Done(done) => shapes.remove(&done.call).map(|(number, shape)| {
                    (Piece::Delivery(done.call), (done.call, number), done.data.as_ref(), shape)
                }),
                Fact::Seen(seen) if run.kept.contains_key(&Piece::Snapshot(event.time)) => {
                    let shown = process.shown_by(seen);
                    let shape = shown.map(|(from, layout)| shape_of(from.call.number, layout));
                    let call = last_calls.get(&event.thread).copied().unwrap_or((CallId(0, 0), 0));
                    Some((Piece::Snapshot(event.time), call, Some(&seen.data), shape))
                }
                _ => None,
            },
            _ => None,
        };
        if let Some((piece, (call, number), recorded, shape)) = found {
            let shape = shape.unwrap_or_else(|| Shape::plain(run.kept[&piece].len() as usize));
            visit(ReadBack { piece, call, number, recorded, shape });
        }
        effects.iter().for_each(|effect| writers.apply(effect, types));
    }
}
