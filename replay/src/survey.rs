//! What the supervisor must know of a trace before anything runs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use cltape_compare::Unseen;
use cltape_format::CallId;
use cltape_format::api::{Action, Work};
use cltape_format::mappings::maps_results;
use cltape_format::notes::DeviceName;
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_model::{Command, DeviceId, Mode, Model};
use cltape_plan::Lookahead;

use crate::call_site::submitted;

#[derive(Debug, Default)]
pub struct Survey {
    pub calls: u64,
    /// With the results that the program could read without a call, in the trace or not.
    pub read_backs: u64,
    pub processes: BTreeMap<u32, Life>,
    /// The devices of each context, with the first call that made such a context.
    pub contexts: BTreeMap<Vec<DeviceId>, u64>,
    /// As it is at the trace's end.
    pub model: Model,
    reference: Option<DeviceName>,
    unanswered: HashSet<CallId>,
}

#[derive(Debug, Clone, Default)]
pub struct Life {
    pub time: Range<u64>,
    /// When it last entered a call.
    pub last_call: u64,
    pub lookahead: Lookahead,
}

impl Survey {
    pub fn of(trace: &Trace) -> Self {
        let (mut survey, mut effects) = (Self::default(), Vec::new());
        survey.reference = trace.reference().map(|reference| reference.device);
        let mut unseen = Unseen::default();
        for event in trace.events() {
            let process = survey.model.apply(&event, &mut effects);
            unseen.observe(&event, process, &effects);
            let born = || Life { time: event.time..event.time, ..Life::default() };
            let life = survey.processes.entry(event.process).or_insert_with(born);
            life.time.end = event.time;
            life.lookahead.observe(&event, process, &effects);
            match &event.kind {
                EventKind::Enter(call) => {
                    (survey.calls, life.last_call) = (call.number, event.time)
                }
                EventKind::Fact(fact) => survey.learn(event.process, fact),
                EventKind::Exit(_) | EventKind::Ended(_) => {}
            }
            if let Some(command) = submitted(&effects).filter(|command| reads_back(command)) {
                survey.read_backs += 1;
                survey.unanswered.insert(command.call.id);
            }
        }
        survey.read_backs += unseen.count();
        survey
    }

    fn learn(&mut self, process: u32, fact: &Fact) {
        match fact {
            Fact::Seen(_) => self.read_backs += 1,
            // A map for writing is a read-back only where the recording holds what it showed.
            Fact::Done(done) => {
                let is_counted = self.unanswered.remove(&done.call);
                self.read_backs += u64::from(!is_counted && done.data.is_some());
            }
            Fact::Context(facts) => {
                let Some(objects) = self.model.process(process).map(|p| &p.objects) else { return };
                let created_by = objects.get(facts.context).map_or(0, |it| it.created_by());
                let devices = objects.devices_of(facts.context).to_vec();
                self.contexts.entry(devices).or_insert(created_by);
            }
            _ => {}
        }
    }

    /// For each used device, the one that computed its results in the trace.
    pub fn sources_of_results(&self) -> impl Iterator<Item = DeviceName> {
        let recorded = |id| DeviceName::of(&self.model.devices()[id].info);
        let used = self.used_devices().into_iter();
        used.map(move |id| self.reference.clone().unwrap_or(recorded(id)))
    }

    /// The devices that were more than listed and asked about.
    pub fn used_devices(&self) -> BTreeSet<DeviceId> {
        self.contexts.keys().flatten().copied().collect()
    }
}

fn reads_back(command: &Command) -> bool {
    let to_host =
        |access: &cltape_model::Access| access.mode == Mode::Write && access.allocation().is_none();
    command.call.succeeded()
        && match command.call.action() {
            Action::Enqueue(Work::Copy(..)) => command.accesses.iter().any(to_host),
            Action::Enqueue(Work::Map(_)) => maps_results(command.call.args()),
            _ => false,
        }
}
