//! Makes a trace that can leave the building.
//!
//! The new trace is built from what is kept; nothing is copied and then cleaned. Every match in
//! this crate over a kind of argument, a record or its fields is exhaustive, and has no `..`. So a
//! field that is added to the format does not compile until there is a decision about it.

mod calls;
mod contents;
mod devices;
mod facts;
mod programs;
mod signature;
mod stand_in;

use std::io;
use std::path::Path;
use std::rc::Rc;

use cltape_edit::{Edit, Sink};
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Note;
use cltape_source::Compiler;

use calls::CallRedactor;
use contents::Blanks;
use devices::Cards;
use programs::StandIns;

/// What the owner chooses to share besides.
#[derive(Debug, Clone, Copy, Default)]
pub struct Keep {
    /// Sources, headers, binaries, build options and logs, and the names of kernels and arguments.
    pub kernels: bool,
    /// What the program uploads, and its scalar arguments.
    pub data: bool,
}

impl Keep {
    /// Results can be compared only where both the code and its inputs are real.
    pub fn results(self) -> bool {
        self.kernels && self.data
    }
}

#[derive(Debug, Default)]
pub struct Redaction {
    pub calls: u64,
    /// Each kernel's name with that of its stand-in. It is for the owner, and not in the trace.
    pub kernels: Vec<(String, String)>,
    /// The kernels whose private memory is not known, with the reason.
    pub unsized_kernels: Vec<(String, String)>,
    /// The variables that were kept, with their values.
    pub variables: std::collections::BTreeSet<String>,
}

struct Redactor {
    keep: Keep,
    /// `None` where the kernels are kept.
    programs: Option<StandIns>,
    contents: Blanks,
    cards: Cards,
    summary: Redaction,
}

/// Writes the redacted trace to `output`. The compiler sizes the kernels that are replaced.
pub fn redact(
    trace: &Trace,
    output: &Path,
    keep: Keep,
    compiler: &Compiler,
) -> io::Result<Redaction> {
    let mut summary = Redaction::default();
    let programs = (!keep.kernels).then(|| StandIns::survey(trace, compiler, &mut summary));
    let (contents, cards) = Default::default();
    let mut redactor = Redactor { keep, programs, contents, cards, summary };
    cltape_edit::apply(trace, &mut redactor, output)?;
    Ok(redactor.summary)
}

impl Edit for Redactor {
    fn event(&mut self, event: Event, out: &mut Sink<'_>) -> io::Result<()> {
        let Event { time, process, thread, lane, kind } = event;
        let kind = match kind {
            EventKind::Enter(call) => {
                self.summary.calls += 1;
                let call = CallRedactor { redactor: self, call: &call, out }.redact(process)?;
                EventKind::Enter(Rc::new(call))
            }
            // What is written is the outcome of the redacted entry.
            EventKind::Exit(call) => EventKind::Exit(call),
            EventKind::Fact(fact) => match self.fact(process, *fact, out)? {
                Some(fact) => EventKind::Fact(fact.into()),
                None => return Ok(()),
            },
            EventKind::Ended(end) => EventKind::Ended(facts::end(end)),
        };
        out.write(Event { time, process, thread, lane, kind }).map(drop)
    }

    fn note(&mut self, note: Note) -> Option<Note> {
        self.kept_note(note)
    }
}
