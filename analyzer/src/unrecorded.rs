//! The functions that a program has called, or may have, without a record of their arguments.

use crate::Report;
use crate::run::Run;
use crate::text::list;

pub(crate) fn add_gaps(run: &Run, report: &mut Report) {
    for recording in &run.recordings {
        let unrecorded = recording.model.unrecorded();
        if let Some(message) = unrecorded.caveat() {
            let names = unrecorded.called().chain(unrecorded.perhaps_called());
            report.unseen(format!("calls of {}", list(names.map(str::to_owned), 1)), message);
        }
    }
}
