//! A small, whole trace of some launches.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use cltape_edit::{Cut, Edited, MemoryRange, MemoryState, Upload};
use cltape_format::notes::DeviceName;
use cltape_replay::fetch;
use cltape_source::Inspector;

use crate::launches::{calls_of, each_launch};
use crate::{Error, NO_DATA, Probed, Replayer, Result, is_without_device};

#[derive(Debug)]
pub struct CutSummary {
    /// A command buffer's launches go together, so these may be more than were asked for.
    pub launches: RangeInclusive<u64>,
    pub uploads: usize,
    pub read_backs: usize,
    /// The device that computed the state and the results. `None` where the trace held them.
    pub device: Option<DeviceName>,
    /// Why the read-backs have no results to compare with.
    pub unanswered: Option<String>,
    /// Whether the launches gave other results alone than in the whole trace.
    pub departs: bool,
}

/// Writes the new trace over whatever is at `path`.
pub fn cut(
    replayer: Replayer<'_>,
    wanted: &RangeInclusive<u64>,
    path: &Path,
) -> Result<CutSummary> {
    let Replayer { trace, options, observer, .. } = replayer;
    let [calls, launches] = calls_of(trace, wanted)?;
    if each_launch(trace, |found| Some(found.process.facts.no_data)) == Some(true) {
        return Err(Error::Request(format!("{NO_DATA}; `cltape reduce` needs none")));
    }
    let inspector = Inspector::new(&options.compiler);
    let state = MemoryState::around(trace, calls.clone(), |command, access, process| {
        // An earlier write must be known, whatever its kernel declares.
        let is_asked = calls.contains(&command.call.number)
            || (!access.mode.writes() && command.call.number < *calls.start());
        if is_asked {
            inspector.may_write(trace, command, access, process)
        } else {
            access.mode.writes()
        }
    });
    let (inputs, outputs) = (state.input_ranges(), &state.outputs);
    if !inputs.iter().chain(outputs).all(MemoryRange::can_transfer) {
        return Err(Error::Request(
            "the launches use a pipe or an image with mip levels, whose contents cannot be carried"
                .into(),
        ));
    }
    let Some(after) = &state.after else {
        let why = "one of the launches never ran: it waits for a user event that is never set";
        return Err(Error::Request(why.into()));
    };
    let plan = Cut::plan(trace, &state);
    let mut summary = CutSummary {
        launches,
        uploads: inputs.len(),
        read_backs: outputs.len(),
        device: None,
        unanswered: None,
        departs: false,
    };
    let write = |uploads, results| {
        let written = cltape_edit::apply(trace, &mut plan.edit(uploads, results), path);
        written.map_err(|error| Error::File(path.into(), error))
    };
    let recorded =
        replayer.trusts_trace().then(|| state.before.known.all(&inputs, trace)).flatten();
    if let Some((uploads, results)) = recorded.clone().zip(after.known.all(outputs, trace)) {
        return write(uploads, Some(results)).map(|()| summary);
    }
    let probed = match (replayer.probe(&state, &inputs, outputs), recorded) {
        (Err(error), Some(uploads)) if is_without_device(&error) => {
            summary.unanswered = Some("there is no device here to compute them".into());
            return write(uploads, None).map(|()| summary);
        }
        (probed, _) => probed?,
    };
    let Probed { before, after, .. } = &probed;
    let Some(uploads) = before.iter().cloned().collect::<Option<Vec<_>>>() else {
        let why = probed.why_short();
        return Err(Error::Request(format!(
            "the state before the launches is out of reach: {why}"
        )));
    };
    summary.device = Some(probed.device.clone());
    if probed.problem.is_some() {
        summary.unanswered = Some(probed.why_short());
        return write(uploads, None).map(|()| summary);
    }
    // The program's own reads get this device's results too, as they follow from its state.
    let mut edit = plan.edit(uploads, None);
    let draft = Edited::new(trace, &mut edit)?;
    let alone = fetch(&draft.trace, None, options, observer)?;
    let hash = |bytes: Option<Upload>| bytes?.hash();
    let results = edit.reads().into_iter().map(|read| hash(alone.delivered(read)));
    summary.departs = alone.problem.is_some() || !results.eq(after.iter().cloned().map(hash));
    let whole = alone.into_results(&draft.trace)?;
    fs::copy(&whole.file, path).map_err(|error| Error::File(path.into(), error))?;
    Ok(summary)
}
