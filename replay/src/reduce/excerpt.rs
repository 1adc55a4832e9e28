//! The first step on a long trace: keeps only the calls near the symptom, with the state before
//! them. It reads the trace as a stream, and leaves the search a short one.

use std::ops::RangeInclusive;

use cltape_edit::{Cut, MemoryState, ProcessEnd, Selection, Treatment};
use cltape_format::api::{Action, Function};
use cltape_format::{Call, CallId};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Result;
use super::candidate::{Candidate, LONG};
use super::prefix::{self, Contents};
use super::reducer::Reducer;
use super::symptom::Symptom;

/// How many calls stay on either side of the symptom, in each attempt.
const MARGINS: [u64; 3] = [1 << 10, 1 << 15, 1 << 20];

/// Leaves the trace as it is where no excerpt shows the symptom.
pub fn shorten(reducer: &mut Reducer<'_>) -> Result {
    let Reducer { best, occurrence, symptom, .. } = &*reducer;
    let calls = best.size.calls;
    if calls <= LONG || matches!(symptom, Symptom::Finding(found, _) if found.needs_releases) {
        return Ok(());
    }
    reducer.runner.observer.reducing(calls, reducer.tried + 1);
    let anchors = occurrence.anchors.iter().filter_map(|&id| best.number_of(id));
    let Some((first, last)) = anchors.minmax().into_option() else { return Ok(()) };
    for margin in MARGINS {
        let (start, end) = (first.saturating_sub(margin).max(1), calls.min(last + margin));
        if end - start > calls / 2 || try_range(reducer, start..=end)? {
            break;
        }
    }
    Ok(())
}

/// The cheap attempts come first: bytes from a device take a run of all earlier calls.
fn try_range(reducer: &mut Reducer<'_>, calls: RangeInclusive<u64>) -> Result<bool> {
    let trace = &reducer.best.trace;
    let mut state = MemoryState::around(trace, calls.clone(), |_, access, _| access.mode.writes());
    state.outputs.clear();
    if !state.inputs.iter().all(|memory| memory.range.can_transfer()) {
        return Ok(false);
    }
    let cut = Cut::plan(trace, &state);
    let attempt = |reducer: &mut Reducer<'_>, contents: Option<&Contents>, objects: &_| {
        let Some(contents) = contents.filter(|it| it.is_recorded || !reducer.pins_data()) else {
            return Ok(false);
        };
        let is_mismatch = matches!(reducer.symptom, Symptom::Mismatch(..));
        let selection = Excerpt {
            cut: &cut,
            objects,
            drops_results: !contents.is_recorded && !is_mismatch,
            dies_in_wait: reducer.symptom.is_of_command(),
        };
        let mut edit = cut.edit_with(&selection, contents.uploads.clone(), None);
        let candidate = reducer.best.edited(&mut edit)?;
        reducer.consider(candidate, !contents.is_recorded && is_mismatch)
    };

    let no_objects = FxHashSet::default();
    let recorded = prefix::recorded(&state, &reducer.best);
    let is_recorded = recorded.is_some();
    let at_hand = recorded.or_else(|| prefix::zeros(&state));
    if attempt(reducer, at_hand.as_ref(), &no_objects)? {
        return Ok(true);
    }
    let fetched = if is_recorded { None } else { prefix::fetched(&state, reducer)? };
    if attempt(reducer, fetched.as_ref(), &no_objects)? {
        return Ok(true);
    }
    // Objects that the range does not use may still matter, by their memory or by their end.
    let Some(objects) = object_calls(&reducer.best, *calls.end()) else { return Ok(false) };
    attempt(reducer, fetched.or(at_hand).as_ref(), &objects)
}

/// The calls up to a number that create, build, retain or release anything but events. `None` where
/// they are too many for a gain.
fn object_calls(candidate: &Candidate, last: u64) -> Option<FxHashSet<CallId>> {
    let most = (candidate.size.calls / 4) as usize;
    let calls = candidate.calls().take_while(|call| call.number <= last);
    let ids = calls.filter(|call| is_about_objects(call)).map(|call| call.id);
    Some(ids.take(most).collect::<FxHashSet<_>>()).filter(|ids| ids.len() < most)
}

fn is_about_objects(call: &Call) -> bool {
    match call.action() {
        Action::Retain | Action::Release => {
            !matches!(call.function, Function::clRetainEvent | Function::clReleaseEvent)
        }
        Action::Enumerate | Action::CreateKernels | Action::Allocate(_) | Action::Free => true,
        Action::CreateUserEvent => false,
        action => action.runs_compiler() || call.result().object().is_some(),
    }
}

/// A cut that ends as the recording did, and may keep more objects.
struct Excerpt<'a> {
    cut: &'a Cut<'a>,
    objects: &'a FxHashSet<CallId>,
    drops_results: bool,
    dies_in_wait: bool,
}

impl Selection for Excerpt<'_> {
    fn treatment(&self, call: CallId) -> Treatment {
        match self.cut.treatment(call) {
            Treatment::Drop if self.objects.contains(&call) => Treatment::Keep,
            treatment => treatment,
        }
    }

    fn is_stale(&self, call: CallId) -> bool {
        self.drops_results || self.cut.is_stale(call)
    }

    fn last_call(&self, process: u32) -> Option<u64> {
        // Another process may hold the memory.
        self.cut.last_call(process).or((!self.objects.is_empty()).then_some(0))
    }

    fn end(&self, _process: u32) -> ProcessEnd {
        if self.dies_in_wait { ProcessEnd::InWait } else { ProcessEnd::AsRecorded }
    }
}
