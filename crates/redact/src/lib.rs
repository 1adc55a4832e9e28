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

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::rc::Rc;

use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::write::Rewriter;
use cltape_format::{Call, CallId};
use cltape_source::Compiler;

use contents::Contents;
use devices::Cards;
use programs::Programs;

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
pub struct Summary {
    pub calls: u64,
    /// Each kernel's name with that of its stand-in. It is for the owner, and not in the trace.
    pub kernels: Vec<(String, String)>,
    /// The kernels whose private memory is not known, with the reason.
    pub unsized_kernels: Vec<(String, String)>,
    /// The variables that were kept, with their values.
    pub variables: std::collections::BTreeSet<String>,
}

struct Redactor<'t> {
    keep: Keep,
    out: Rewriter<'t>,
    /// `None` where the kernels are kept.
    programs: Option<Programs>,
    contents: Contents,
    cards: Cards,
    /// The calls that have been entered, as they were written.
    open: HashMap<CallId, Rc<Call>>,
    summary: Summary,
}

/// Writes the redacted trace to `output`. The compiler sizes the kernels that are replaced.
pub fn redact(
    trace: &Trace,
    output: &Path,
    keep: Keep,
    compiler: &Compiler,
) -> io::Result<Summary> {
    let mut summary = Summary::default();
    let programs = (!keep.kernels).then(|| Programs::survey(trace, compiler, &mut summary));
    let (out, (contents, cards, open)) = (Rewriter::create(output, trace)?, Default::default());
    let mut redactor = Redactor { keep, out, programs, contents, cards, open, summary };
    trace.events().try_for_each(|event| redactor.event(event))?;
    for (time, note) in trace.notes() {
        if let Some(note) = redactor.note(note) {
            redactor.out.note(time, &note)?;
        }
    }
    redactor.out.finish();
    Ok(redactor.summary)
}

impl Redactor<'_> {
    fn event(&mut self, event: Event) -> io::Result<()> {
        let Event { time, process, thread, lane, kind } = event;
        let kind = match kind {
            EventKind::Enter(call) => {
                let call = Rc::new(self.call(process, &call)?);
                self.open.insert(call.id, Rc::clone(&call));
                self.summary.calls += 1;
                Some(EventKind::Enter(call))
            }
            EventKind::Exit(call) => self.open.remove(&call.id).map(EventKind::Exit),
            EventKind::Fact(fact) => self.fact(process, *fact)?.map(|f| EventKind::Fact(f.into())),
            EventKind::Ended(end) => Some(EventKind::Ended(facts::end(end))),
        };
        kind.map_or(Ok(()), |kind| self.out.write(&Event { time, process, thread, lane, kind }))
    }
}
