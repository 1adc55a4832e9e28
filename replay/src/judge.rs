//! Decides what the read-backs that differ from the recording amount to.

use std::collections::HashMap;
use std::ops::Range;

use cltape_format::layout::Layout;
use cltape_format::read::{EventKind, MissingData, Trace};
use cltape_format::record::Fact;
use cltape_format::{CallId, Data};
use cltape_model::{Effect, Mode, Model};

use crate::compare::{self, Comparison, Plea, Shape, Tolerance, Types, Writers};
use crate::job::{Pattern, Piece};
use crate::run::Run;
use crate::{Checks, Difference};

#[derive(Debug, Default)]
pub struct Verdict {
    pub checks: Checks,
    /// The first read-back that is different, by the call that it belongs to. It has no
    /// description where the recorded bytes are missing.
    pub first: Option<(CallId, Option<Difference>)>,
    /// Read-backs that differ only in bytes that were never written.
    pub unwritten: u64,
}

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
    types: &mut Types<'_>,
    mut visit: impl FnMut(ReadBack<'_>),
) {
    let (mut model, mut effects, mut writers) = (Model::default(), Vec::new(), Writers::default());
    let (mut shapes, mut last_calls) = (HashMap::new(), HashMap::new());
    for event in trace.events().take_while(|_| !run.kept.is_empty()) {
        model.apply(&event, &mut effects);
        let mut shape_of = |allocation: u64, layout| {
            Shape::new(allocation, layout, |range| writers.within(allocation, range), types)
        };
        for effect in &effects {
            if let Effect::Submitted(command) = effect
                && run.kept.contains_key(&Piece::Delivery(command.call.id))
            {
                let read = command.allocations().find(|(_, access)| access.mode == Mode::Read);
                let shape = read.map(|(from, access)| shape_of(from.call.number, access.layout));
                shapes.insert(command.call.id, (command.call.number, shape));
            }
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
                    let shared =
                        model.process(event.process).and_then(|p| p.shared_at(seen.address));
                    let shape = shared.and_then(|(allocation, offset)| {
                        Some(shape_of(
                            allocation.call.number,
                            Layout::linear(offset, seen.data.len())?,
                        ))
                    });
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

/// `reruns` is empty, or holds the runs with the first, the second and again the first pattern.
pub fn judge(
    trace: &Trace,
    first: &Run,
    reruns: &[Run],
    types: &mut Types<'_>,
    tolerance: Tolerance,
) -> Verdict {
    let mut verdict = Verdict::default();
    verdict.checks.exact = first.exact;
    for_each_kept(trace, first, types, |ReadBack { piece, call, recorded, shape, .. }| {
        let Some(recorded) = recorded.filter(|&recorded| *recorded != first.kept[&piece]) else {
            return;
        };
        let compared = || -> Result<Comparison, MissingData> {
            // A run that kept nothing delivered what was recorded.
            let version = |run: &Run| run.read(piece).unwrap_or_else(|| trace.read(recorded));
            let (expected, actual) = (trace.read(recorded)?, version(first)?);
            let patterned = reruns.iter().map(version).collect::<Result<Vec<_>, _>>()?;
            let plea = |bytes| plead(&actual, &patterned, bytes);
            Ok(compare::compare([&expected, &actual], &shape, tolerance, plea))
        };
        match compared() {
            Ok(Comparison { difference: None, has_excused: true, .. }) => verdict.unwritten += 1,
            Ok(Comparison { difference: None, has_close: true, .. }) => verdict.checks.close += 1,
            // Only a struct's padding differs.
            Ok(Comparison { difference: None, .. }) => verdict.unwritten += 1,
            found => {
                verdict.checks.different += 1;
                verdict.first.get_or_insert((call, found.ok().and_then(|found| found.difference)));
            }
        }
    });
    verdict
}

/// What the runs with patterns say about one number that differs.
fn plead(actual: &[u8], patterned: &[Vec<u8>], number: Range<usize>) -> Plea {
    let [first, second, again] = patterned else { return Plea::None };
    let differ = |a: &[u8], b: &[u8]| a.get(number.clone()) != b.get(number.clone());
    // Where the type is not known, a byte of a number that was computed from fresh memory can come
    // out the same under both patterns by chance. So the word around it counts too.
    let word = number.start - number.start % 4;
    let is_computed = |at: usize| match [first.get(at), second.get(at), again.get(at)] {
        [Some(&a), Some(&b), Some(&c)] => {
            a == c && a != b && [a, b] != [Pattern::First as u8, Pattern::Second as u8]
        }
        _ => false,
    };
    if differ(first, again) {
        Plea::Unstable
    } else if differ(first, second) || (word..word + 4).any(is_computed) {
        Plea::Excused
    } else if differ(first, actual) {
        Plea::Unstable
    } else {
        Plea::None
    }
}
