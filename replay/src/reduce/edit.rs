//! How a candidate differs from the trace that it is made of.

use cltape_format::api::{Action, Function};
use cltape_format::notes::Reference;

use super::graph::{Graph, Link, Role};
use super::transfers::Step;
use crate::run::Run;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Treatment {
    Keep,
    Drop,
    /// It uploads zeros.
    Zero,
    /// It loses its wait list.
    Unlist,
    /// It asks for no event.
    Silence,
}

/// A change to the trace as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Polish {
    /// Each process makes all of its calls from one thread, where none of them overlap.
    OneThread,
    /// A process that died exits instead, where the calls that it died in are gone.
    CalmEnds,
    /// The samples of memory in use are left out: they are of the whole program.
    NoSamples,
}

#[derive(Default)]
pub struct Edit<'a> {
    /// One for each call.
    pub treatments: Vec<Treatment>,
    /// New calls, in the place of a dropped one.
    pub insertion: Option<(usize, Vec<Step>)>,
    /// Whether those calls leave in memory what the recorded device had there.
    pub restores: bool,
    /// A run of the same trace, whose read-backs take the place of the missing ones.
    pub deliveries: Option<&'a Run>,
    /// The process that dies of a command, and so must wait for it.
    pub doomed: Option<u32>,
    pub polish: Option<Polish>,
    /// Whose results the trace now holds, and where another device differs.
    pub reference: Option<&'a Reference>,
}

impl Edit<'_> {
    /// Changes nothing.
    pub fn of(graph: &Graph) -> Self {
        Self { treatments: vec![Treatment::Keep; graph.len()], ..Self::default() }
    }

    /// Treats some calls, and drops what cannot do without those that are dropped.
    pub fn treating(graph: &Graph, calls: &[usize], treatment: Treatment) -> Self {
        let mut edit = Self::of(graph);
        calls.iter().for_each(|&call| edit.treatments[call] = treatment);
        edit.settle(graph);
        edit
    }

    /// Keeps the calls that `wanted` marks, and the waits where `with_waits` is set.
    pub fn keeping(graph: &Graph, wanted: &[bool], with_waits: bool) -> Self {
        let is_spare =
            |&call: &usize| !(wanted[call] || (with_waits && graph.nodes[call].role == Role::Wait));
        let spare: Vec<_> = (0..graph.len()).filter(is_spare).collect();
        Self::treating(graph, &spare, Treatment::Drop)
    }

    /// Ends the trace with this call, but for the user events that are still to be set.
    pub fn until(graph: &Graph, last: usize) -> Self {
        let later: Vec<_> = (last + 1..graph.len()).collect();
        let mut edit = Self::treating(graph, &later, Treatment::Drop);
        for call in later.into_iter().filter(|&call| graph.nodes[call].role == Role::Undo) {
            edit.treatments[call] = Treatment::Drop;
        }
        edit
    }

    pub fn keeps(&self, call: usize) -> bool {
        self.treatments[call] != Treatment::Drop
    }

    /// Whether an object that stays loses a release before the last call.
    pub fn drops_release(&self, graph: &Graph) -> bool {
        let end = (0..graph.len()).rfind(|&call| self.keeps(call)).unwrap_or(0);
        (0..end).any(|call| {
            matches!(graph.nodes[call].function.spec().action, Action::Release | Action::Free)
                && !self.keeps(call)
                && graph.linked(call, Link::Needs).all(|needed| self.keeps(needed))
        })
    }

    fn settle(&mut self, graph: &Graph) {
        let mut is_argument_used = vec![None; graph.len()];
        for (call, node) in graph.nodes.iter().enumerate() {
            let only_waits = matches!(
                node.function,
                Function::clWaitForEvents | Function::clEnqueueWaitForEvents
            );
            let awaited = || graph.linked(call, Link::Awaits);
            let is_idle = only_waits && awaited().count() > 0 && !awaited().any(|c| self.keeps(c));
            if is_idle || !graph.linked(call, Link::Needs).all(|needed| self.keeps(needed)) {
                self.treatments[call] = Treatment::Drop;
            } else if node.role.follows() && !self.keeps(call) {
                self.treatments[call] = Treatment::Keep;
            }
            for needed in graph.linked(call, Link::Needs) {
                if graph.nodes[needed].function.spec().action == Action::SetArg {
                    *is_argument_used[needed].get_or_insert(false) |= self.keeps(call);
                }
            }
        }
        // An argument goes with the last of its launches.
        for (treatment, is_used) in self.treatments.iter_mut().zip(is_argument_used) {
            if is_used == Some(false) {
                *treatment = Treatment::Drop;
            }
        }
    }

    /// For each call, whether it now works on other bytes than it did, or on none.
    pub fn altered(&self, graph: &Graph) -> Vec<bool> {
        let restored = self.insertion.as_ref().filter(|_| self.restores).map(|(at, _)| *at);
        let mut altered = Vec::with_capacity(graph.len());
        for call in 0..graph.len() {
            let is_restored = |source: usize| {
                restored.is_some_and(|at| source <= at && at < call) && !self.keeps(source)
            };
            let mut sources = graph.linked(call, Link::Reads);
            altered.push(
                matches!(self.treatments[call], Treatment::Drop | Treatment::Zero)
                    || sources.any(|source| altered[source] && !is_restored(source)),
            );
        }
        altered
    }
}
