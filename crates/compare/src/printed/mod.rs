//! What kernels print, as a result.
//!
//! Work-items and launches print in no fixed order, so all that one process has printed is
//! compared at once, as a collection of lines.

mod comparison;
mod formats;
mod items;

use std::collections::BTreeMap;

use cltape_format::limits;
use cltape_format::read::Trace;
use cltape_format::record::Note;
use cltape_model::Process;
use serde::Serialize;

pub use comparison::{Comparison, Lines, have_same_lines, lines};
pub use formats::Formats;

/// The best comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Exact,
    /// Numbers differ by rounding or in their spelling.
    Close,
    /// Lines are made of several calls' output, and hold the same pieces in another order.
    Reordered,
    NotCompared,
    /// Another order of the work-items may explain the difference.
    Undecided,
    Different,
}

/// The text of each process whose kernels were listened to.
pub fn recorded(trace: &Trace) -> BTreeMap<u32, Vec<u8>> {
    let mut texts = BTreeMap::<_, Vec<_>>::new();
    for (_, note) in trace.notes() {
        if let Note::Printed(printed) = note {
            let text = texts.entry(printed.process).or_default();
            if text.len() <= limits::PRINTED {
                text.extend(printed.text);
            }
        }
    }
    texts
}

/// Whether a process has ended with kernels that may not have printed yet.
pub fn is_cut_short(process: &Process) -> bool {
    !process.in_flight().is_empty()
}
