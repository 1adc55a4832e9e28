//! Gives arguments their contents: the trace's where it holds them, and otherwise a device's.

use cltape_edit::{MemoryState, Moment, Upload};
use cltape_format::notes::DeviceName;
use cltape_format::read::Trace;
use cltape_model::text::list;

use super::argument::ArgumentMemory;
use super::statistics::{Change, Contents};
use super::{ArgumentView, LaunchView, ShowOptions};
use crate::{Probed, Replayer, Result, is_without_device};

const BEFORE: usize = 0;
const AFTER: usize = 1;

/// An argument whose contents are to be shown.
struct Wanted<'v> {
    view: &'v mut ArgumentView,
    memory: ArgumentMemory,
    /// The side that is shown.
    side: usize,
    is_written: bool,
    /// Whether there is a state before to compare the shown one with.
    compares: bool,
    /// Its bytes on each side.
    recorded: [Option<Upload>; 2],
    replayed: [Option<Upload>; 2],
}

impl LaunchView {
    pub(super) fn fill(
        &mut self,
        replayer: Replayer<'_>,
        state: &MemoryState,
        recorded_on: &DeviceName,
        options: &ShowOptions<'_>,
    ) -> Result {
        let side = if self.before { BEFORE } else { AFTER };
        let wanted = self.arguments.iter_mut().map(|view| Wanted::of(view, side, replayer, state));
        let mut wanted = wanted.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
        let (replayed_on, why_short) = match replay(&mut wanted, replayer, state) {
            Ok(Some(run)) => (run.device.clone(), run.why_short()),
            Ok(None) => Default::default(),
            Err(error) if is_without_device(&error) => {
                (DeviceName::default(), format!("a device must compute them: {error}"))
            }
            Err(error) => return Err(error),
        };
        let mut missing = Vec::new();
        for mut argument in wanted {
            let (origin, bytes) = match (&argument.recorded[side], &argument.replayed[side]) {
                (Some(bytes), _) => (format!("from the trace, recorded on {recorded_on}"), bytes),
                (_, Some(bytes)) => (format!("computed here by {replayed_on}"), bytes),
                (None, None) => {
                    missing.push(format!("`{}`", argument.view.name));
                    continue;
                }
            };
            argument.view.origin = Some(origin);
            argument.show(&bytes.clone(), replayer.trace, options)?;
        }
        if !missing.is_empty() {
            let names = list(missing, 8);
            self.missing = Some(match replayer.trusts_trace() {
                true => format!("the trace lacks the bytes of {names}, and {why_short}"),
                false => format!("{names} could not be computed: {why_short}"),
            });
        }
        Ok(())
    }
}

/// One run reads all that is lacking, if anything is.
fn replay(
    wanted: &mut [Wanted<'_>],
    replayer: Replayer<'_>,
    state: &MemoryState,
) -> Result<Option<Probed>> {
    let [before, after] = [BEFORE, AFTER].map(|side| {
        Vec::from_iter(wanted.iter().filter(|it| it.lacks(side)).map(|it| it.memory.range.clone()))
    });
    if before.is_empty() && after.is_empty() {
        return Ok(None);
    }
    let run = replayer.probe(state, &before, &after)?;
    for (side, read) in [(BEFORE, &run.before), (AFTER, &run.after)] {
        for (argument, bytes) in wanted.iter_mut().filter(|it| it.lacks(side)).zip(read) {
            argument.replayed[side].clone_from(bytes);
        }
    }
    Ok(Some(run))
}

impl<'v> Wanted<'v> {
    /// `None` where it has no contents.
    fn of(
        view: &'v mut ArgumentView,
        side: usize,
        replayer: Replayer<'_>,
        state: &MemoryState,
    ) -> Result<Option<Self>> {
        let Some(memory) = view.memory.take() else { return Ok(None) };
        let allocation = &memory.range.allocation;
        let is_written = state.outputs.iter().any(|it| it.allocation.call.id == allocation.call.id);
        let is_fresh = state.before.known.is_fresh(allocation);
        view.uninitialized = is_fresh && (side == BEFORE || !is_written);
        if view.uninitialized {
            return Ok(None);
        }
        let held = |moment: Option<&Moment>| match moment {
            Some(it) if replayer.trusts_trace() => it.known.get(&memory.range, replayer.trace),
            _ => Ok(None),
        };
        let recorded = match (held(Some(&state.before))?, held(state.after.as_ref())?) {
            (before, after) if is_written => [before, after],
            (before, after) => [before.clone().or(after.clone()), after.or(before)],
        };
        let (compares, replayed) = (is_written && side == AFTER && !is_fresh, [None, None]);
        Ok(Some(Self { view, memory, side, is_written, compares, recorded, replayed }))
    }

    /// Whether a device must read it on a side. Two sides that are compared come from one device.
    fn lacks(&self, side: usize) -> bool {
        match self.compares {
            true => self.recorded.iter().any(Option::is_none),
            false => side == self.side && self.recorded[side].is_none(),
        }
    }

    fn show(&mut self, bytes: &Upload, trace: &Trace, options: &ShowOptions<'_>) -> Result {
        let select =
            |bytes: &Upload| self.memory.select(&bytes.read(trace)?, options.elements.as_ref());
        let change = match (&self.recorded, &self.replayed) {
            ([Some(before), Some(after)], _) | (_, [Some(before), Some(after)])
                if self.compares =>
            {
                Some(Change::between(&select(before)?, &select(after)?))
            }
            _ => (self.side == AFTER && !self.is_written).then(Change::default),
        };
        let array = select(bytes)?;
        self.view.contents = Some(Contents::of(&array, change, options.elements.is_some()));
        self.view.array = options.argument.map(|_| array);
        Ok(())
    }
}
