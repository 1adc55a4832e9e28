//! The one remark with which a recording ends.

use std::env;
use std::path::{Path, PathBuf};

use cltape_format::facts::End;
use cltape_model::text::{Count, Size, list};

use crate::sys::RunEnd;
use crate::sys::advice::WHY_NO_CALL;
use crate::{Recording, Written};

const NAMES_SHOWN: usize = 8;

const OCLGRIND: &str = "the `oclgrind` command replaces the OpenCL library, and so takes the calls \
    first; record without it, and then run `oclgrind cltape replay TRACE`";

/// `older` is the trace that the recording would have replaced, had it held a call.
pub fn of(recording: &Recording, program: &Path, older: Option<PathBuf>) -> String {
    let (name, traces) = (program.display(), &recording.traces);
    let RunEnd { end, survivors, has_loss } = recording.ending;
    let processes = traces.iter().map(|trace| trace.overview.processes).sum();
    let mut clauses = Vec::new();
    // A shell says nothing of an exit either, but would have told of the rest.
    if matches!(end, End { timed_out: true, .. } | End { signal: Some(_), .. }) {
        clauses.push(format!("{name} {end}"));
    }
    clauses.push(match processes {
        0 if has_loss => "nothing was recorded".to_owned(),
        0 if is_under_oclgrind(program) => {
            format!("{name} made no OpenCL call that cltape could see: {OCLGRIND}")
        }
        0 => format!("{name} made no OpenCL call: {WHY_NO_CALL}"),
        _ if has_loss => {
            format!("partial trace of {} in {}", Count(processes, "process"), files(traces))
        }
        _ if traces.iter().any(|trace| trace.overview.lacks_start) => {
            format!("kept the end of the run in {}", files(traces))
        }
        _ => format!("recorded {} in {}", Count(processes, "process"), files(traces)),
    });
    clauses.extend(older.map(|older| format!("{} still holds an earlier run", older.display())));
    let survivors = Count(survivors as u64, "process");
    match (survivors.0, end.timed_out) {
        (0, _) => {}
        (_, true) => clauses.push(format!("{survivors} could not be killed")),
        (_, false) => clauses.push(format!("{survivors} still running will add to the trace")),
    }
    clauses.join("; ")
}

/// Whether that command has started cltape, or is the program.
fn is_under_oclgrind(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name == "oclgrind")
        || env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("liboclgrind-rt.so"))
}

fn files(traces: &[Written]) -> String {
    let size = Size(traces.iter().map(|trace| trace.overview.file_size).sum());
    let names = list(traces.iter().map(|trace| trace.path.display().to_string()), NAMES_SHOWN);
    format!("{names} ({size})")
}
