//! A trace that is being reduced, with what one pass through the model says of it.

use std::cell::OnceCell;
use std::io;
use std::path::Path;
use std::rc::Rc;

use cltape_edit::Edited;
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, CallId};
use cltape_model::Model;
use rustc_hash::FxHashMap;
use tempfile::TempPath;

use super::TraceSize;
use super::dependencies::{Dependencies, role_of};
use super::faults::{FaultFinder, Faults};
use super::graph::{CallRole, Graph};

/// A graph grows with its trace. So one of more calls than this gets none until that is asked for.
pub const LONG: u64 = 10_000;

pub struct Candidate {
    pub trace: Trace,
    pub size: TraceSize,
    pub faults: Faults,
    graph: OnceCell<Graph>,
    /// `None` for the input, which stays.
    _file: Option<TempPath>,
}

impl Candidate {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self::of(Trace::open(path).map_err(io::Error::other)?, None, LONG))
    }

    /// What an edit makes of it, in a file that lasts as long as the result does.
    pub fn edited(&self, edit: &mut dyn cltape_edit::Edit) -> io::Result<Self> {
        let Edited { trace, file } = Edited::new(&self.trace, edit)?;
        let most_nodes = if self.graph.get().is_some() { u64::MAX } else { LONG };
        Ok(Self::of(trace, Some(file), most_nodes))
    }

    fn of(trace: Trace, file: Option<TempPath>, most_nodes: u64) -> Self {
        let (size, faults, graph) = survey(&trace, most_nodes);
        Self {
            trace,
            size,
            faults,
            graph: graph.map(OnceCell::from).unwrap_or_default(),
            _file: file,
        }
    }

    pub fn graph(&self) -> &Graph {
        self.graph.get_or_init(|| survey(&self.trace, u64::MAX).2.unwrap_or_default())
    }

    pub fn calls(&self) -> impl Iterator<Item = Rc<Call>> {
        self.trace.events().filter_map(|event| match event.kind {
            EventKind::Enter(call) => Some(call),
            _ => None,
        })
    }

    pub fn number_of(&self, id: CallId) -> Option<u64> {
        self.calls().find(|call| call.id == id).map(|call| call.number)
    }

    pub fn id_of(&self, number: u64) -> Option<CallId> {
        self.ids_of(&[number]).pop()
    }

    /// Numbers that no call has are left out.
    pub fn ids_of(&self, numbers: &[u64]) -> Vec<CallId> {
        if let Some(graph) = self.graph.get() {
            return numbers.iter().filter_map(|&number| graph.id_of(number)).collect();
        }
        let mut ids: FxHashMap<_, _> = numbers.iter().map(|&number| (number, None)).collect();
        let last = numbers.iter().copied().max().unwrap_or(0);
        for call in self.calls().take_while(|call| call.number <= last) {
            ids.entry(call.number).and_modify(|id| *id = Some(call.id));
        }
        numbers.iter().filter_map(|number| ids[number]).collect()
    }
}

/// It gives up the graph after `most_nodes` calls.
fn survey(trace: &Trace, most_nodes: u64) -> (TraceSize, Faults, Option<Graph>) {
    let (mut model, mut effects, mut size) = (Model::default(), Vec::new(), TraceSize::default());
    let (mut dependencies, mut finder) = (Some(Dependencies::default()), FaultFinder::default());
    for event in trace.events() {
        if let EventKind::Enter(call) = &event.kind {
            size.calls += 1;
            size.launches += u64::from(role_of(call) == CallRole::Launch);
            dependencies.take_if(|_| size.calls > most_nodes);
            let before = model.process(event.process);
            dependencies.iter_mut().for_each(|it| it.enter(&event, call, before));
            finder.enter(event.process, call, before);
        }
        let process = model.apply(&event, &mut effects);
        dependencies.iter_mut().for_each(|it| it.observe(&event, &effects, process));
        finder.observe(event.process, &effects, process);
        if let EventKind::Fact(fact) = &event.kind
            && let Fact::Stored(snapshot) = &**fact
        {
            finder.store(event.process, snapshot, process);
        }
    }
    (size, finder.faults, dependencies.map(|it| it.graph))
}
