//! A trace on its way to being small, with what one pass through the model says of it.

use std::io;
use std::path::Path;

use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_model::Model;
use tempfile::{NamedTempFile, TempPath};

use super::dependencies::Dependencies;
use super::edit::Edit;
use super::faults::{Faults, Inspection};
use super::graph::Graph;
use super::writer;

pub struct Draft {
    pub trace: Trace,
    pub graph: Graph,
    pub faults: Faults,
    /// `None` for the input, which stays.
    file: Option<TempPath>,
}

impl Draft {
    pub fn open(path: &Path) -> io::Result<Self> {
        let trace = Trace::open(path).map_err(io::Error::other)?;
        let (mut model, mut effects) = (Model::default(), Vec::new());
        let (mut dependencies, mut inspection) = (Dependencies::default(), Inspection::default());
        for event in trace.events() {
            if let EventKind::Enter(call) = &event.kind {
                dependencies.enter(&event, call, model.process(event.process));
                inspection.enter(event.process, call, model.process(event.process));
            }
            model.apply(&event, &mut effects);
            if let Some(process) = model.process(event.process) {
                dependencies.observe(&event, &effects, process);
                inspection.observe(event.process, &effects, process);
                if let EventKind::Fact(fact) = &event.kind
                    && let Fact::Stored(snapshot) = &**fact
                {
                    inspection.store(event.process, snapshot, process);
                }
            }
        }
        Ok(Self { trace, graph: dependencies.finish(), faults: inspection.finish(), file: None })
    }

    /// What the edit makes of it, in a file that lasts as long as the result does.
    pub fn edited(&self, edit: &Edit<'_>) -> io::Result<Self> {
        let file = NamedTempFile::with_prefix("cltape-reduce-")?.into_temp_path();
        writer::write(self, edit, &file)?;
        let mut draft = Self::open(&file)?;
        draft.file = Some(file);
        Ok(draft)
    }
}
