//! Asks the device's compiler about the macros that the sources test, with a kernel that spells
//! them.

use std::collections::{BTreeMap, HashMap};
use std::io;

use cltape_edit::{Edit, Edited, Sink};
use cltape_format::api::Action;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::{Fact, Note};
use cltape_format::{CallId, ObjectId};
use cltape_inspect::Replayer;
use cltape_replay::fetch;
use cltape_source::{DeviceMacros, MacroProbe};

use super::script::{Counters, Script};
use crate::Error;
use crate::programs::Programs;

/// The sources that one kernel asks for.
#[derive(Default)]
struct Probe {
    kernel: MacroProbe,
    sources: Vec<usize>,
    read: Option<CallId>,
}

/// The trace's contexts, and in each the probes for its sources. They are by process, context and
/// device, and options.
#[derive(Default)]
struct Probes {
    probes: BTreeMap<((u32, [ObjectId; 2]), String), Probe>,
    counters: Counters,
    /// An event of each process that has a thread.
    latest: HashMap<u32, Event>,
}

/// The macros for each source, by its index. `None` where its probe did not run.
pub fn ask(
    programs: &Programs,
    replayer: Replayer<'_>,
) -> Result<HashMap<usize, Option<DeviceMacros>>, Error> {
    let mut edit = Probes::default();
    for (index, source) in programs.wanted() {
        let names = source.unit.tested_names();
        if !names.is_empty() {
            let probe = edit.probes.entry((source.place, source.compiler_options())).or_default();
            probe.kernel.0.extend(names);
            probe.sources.push(index);
        }
    }
    if edit.probes.is_empty() {
        return Ok(HashMap::new());
    }
    let edited = Edited::new(replayer.trace, &mut edit)?;
    let run =
        fetch(&edited.trace, Some(&edit.counters.reads), replayer.options, replayer.observer)?;
    let answers = edit.probes.into_values().flat_map(|probe| {
        let bytes =
            probe.read.and_then(|read| run.delivered_anyway(read)?.read(&edited.trace).ok());
        let macros = bytes.map(|bytes| probe.kernel.read(&bytes));
        probe.sources.into_iter().map(move |index| (index, macros.clone()))
    });
    Ok(answers.collect())
}

impl Edit for Probes {
    fn event(&mut self, event: Event, out: &mut Sink<'_>) -> io::Result<()> {
        let own = || self.probes.keys().filter(|((process, _), _)| *process == event.process);
        let is_needed = |context| own().any(|((_, [own, _]), _)| Some(*own) == context);
        let stays = own().next().is_some()
            && match &event.kind {
                EventKind::Enter(call) if call.action() == Action::CreateContext => {
                    is_needed(call.result().object())
                }
                EventKind::Enter(call) => {
                    matches!(call.action(), Action::Enumerate | Action::CreateSubDevices)
                        && call.succeeded()
                }
                EventKind::Fact(fact) => match &**fact {
                    Fact::Context(facts) => is_needed(Some(facts.context)),
                    fact => matches!(fact, Fact::Process(_) | Fact::Device(_)),
                },
                EventKind::Exit(_) | EventKind::Ended(_) => true,
            };
        let counters = &mut self.counters;
        match (&event.kind, self.latest.get(&event.process)) {
            _ if !stays => Ok(()),
            (EventKind::Ended(_), Some(like)) => {
                let mut script = Script { out, counters, like };
                for (((_, place), options), probe) in
                    self.probes.iter_mut().filter(|(key, _)| key.0.0 == event.process)
                {
                    let (queue, size) =
                        (script.create_queue(place[0], place[1])?, probe.kernel.size() as u64);
                    let answer = script.create_buffer(queue, size)?;
                    let kernel = script.create_kernel(
                        *place,
                        [&probe.kernel.source(), options, MacroProbe::KERNEL],
                    )?;
                    script.set_buffer(kernel, 0, Some(answer))?;
                    script.fill(queue, answer, 0..size, 0)?;
                    script.launch_once(queue, kernel)?;
                    probe.read = Some(script.read(queue, answer, 0..size)?);
                }
                script.exit(&event)
            }
            (kind, _) => {
                if matches!(kind, EventKind::Enter(_)) {
                    self.latest.insert(event.process, event.clone());
                }
                Script { out, counters, like: &event }.emit(kind.clone())
            }
        }
    }

    fn note(&mut self, _note: Note) -> Option<Note> {
        None
    }
}
