//! A trace that is being reduced, with what one pass through the model says of it.

use std::io;
use std::path::Path;

use cltape_edit::Edited;
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_model::Model;
use tempfile::TempPath;

use super::dependencies::Dependencies;
use super::faults::{FaultFinder, Faults};
use super::graph::Graph;

pub struct Candidate {
    pub trace: Trace,
    pub graph: Graph,
    pub faults: Faults,
    /// `None` for the input, which stays.
    _file: Option<TempPath>,
}

impl Candidate {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self::of(Trace::open(path).map_err(io::Error::other)?, None))
    }

    fn of(trace: Trace, file: Option<TempPath>) -> Self {
        let (mut model, mut effects) = (Model::default(), Vec::new());
        let (mut dependencies, mut finder) = (Dependencies::default(), FaultFinder::default());
        for event in trace.events() {
            if let EventKind::Enter(call) = &event.kind {
                dependencies.enter(&event, call, model.process(event.process));
                finder.enter(event.process, call, model.process(event.process));
            }
            let process = model.apply(&event, &mut effects);
            dependencies.observe(&event, &effects, process);
            finder.observe(event.process, &effects, process);
            if let EventKind::Fact(fact) = &event.kind
                && let Fact::Stored(snapshot) = &**fact
            {
                finder.store(event.process, snapshot, process);
            }
        }
        Self { trace, graph: dependencies.graph, faults: finder.faults, _file: file }
    }

    /// What an edit makes of it, in a file that lasts as long as the result does.
    pub fn edited(&self, edit: &mut dyn cltape_edit::Edit) -> io::Result<Self> {
        let Edited { trace, file } = Edited::new(&self.trace, edit)?;
        Ok(Self::of(trace, Some(file)))
    }
}
