//! Prints the plan of each process as statements.

mod adaptations;
mod arguments;
mod calls;
mod data;
mod devices;
mod handles;
mod kernels;
mod printed;
mod programs;
mod read_backs;
mod regions;
mod reruns;
mod turns;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cltape_compare::{Types, Writers};
use cltape_format::device::DeviceInfo;
use cltape_format::facts::End;
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId};
use cltape_model::{DeviceId, Effect, Model, Objects, Process};
use cltape_plan::{Planner, Step};
use cltape_source::Compiler;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use crate::code::{Code, code, string};
use crate::files::Files;
use crate::loops::{Script, ScriptNode, Topic};
use crate::runtime::Runtime;
use crate::survey::{ProcessSurvey, Survey};
use crate::variables::{Families, Family, Occupancy};
use crate::{Error, Result};

/// No compiler gets through more statements than this in a time that anyone would wait.
const MAX_LENGTH: usize = 1_000_000;

/// All that `main.c` holds.
#[derive(Default)]
pub struct MainFile {
    /// One for each process, in the order of their starts.
    pub routines: Vec<Routine>,
    pub families: Families,
    /// `None` stands in where the trace has no device at all.
    pub devices: IndexMap<Option<DeviceId>, DeviceInfo>,
    /// The declarations of the functions that are looked up, by name.
    pub extensions: BTreeMap<&'static str, String>,
    pub modules: BTreeSet<Runtime>,
    /// Whether a process ends with commands pending.
    pub leaves_commands: bool,
    /// Why it does not do all that the recorded program did.
    pub departure: Option<String>,
    /// The number, in its process, of the first read-back over which rounding can have added up.
    pub first_iterated: Option<u64>,
    /// What a pass must say of itself.
    pub caveats: BTreeSet<&'static str>,
    pub notes: BTreeSet<String>,
}

pub struct Routine {
    pub nodes: Vec<ScriptNode>,
    /// How many variables of each family it uses.
    pub used: Vec<(Family, u64)>,
    pub first_step: u64,
}

/// What the processes share.
struct TranslationState<'a, 'f> {
    trace: &'a Trace,
    survey: &'a Survey,
    files: &'a mut Files<'f>,
    program: MainFile,
    types: Types<'a>,
    writers: Writers,
    clock: turns::Clock,
    printed: Option<printed::KernelOutput>,
    regrouping: adaptations::Regrouping,
}

/// One process.
#[derive(Default)]
struct Own {
    script: Script,
    occupancy: Occupancy,
    handles: handles::Bindings,
    regions: regions::Regions,
    loaded: data::Loaded,
    read_backs: read_backs::Comparisons,
    turns: turns::Turns,
    has_departed: bool,
    unused_kernels: FxHashSet<ObjectId>,
}

struct Translator<'t, 'a, 'f> {
    shared: &'t mut TranslationState<'a, 'f>,
    own: &'t mut Own,
    life: &'a ProcessSurvey,
    process: &'t Process,
    /// What the statements for the event at hand are about.
    topic: Topic,
    /// What its bytes are named after, if it is a call that carries any.
    subject: Option<data::Subject>,
}

pub fn translate<'a>(
    trace: &'a Trace,
    survey: &'a Survey,
    compiler: &'a Compiler,
    files: &'a mut Files<'_>,
) -> Result<MainFile> {
    let (no_parameters, is_wanted) =
        (HashMap::new(), |call: &Call, how| survey.is_wanted(call, how));
    let mut planning = cltape_plan::Common::new(trace, &is_wanted);
    (planning.first_builds, planning.privacy) = (Some(&survey.first_builds), Some(files.privacy));
    let mut common = TranslationState {
        trace,
        survey,
        files,
        program: MainFile { modules: [Runtime::Repro].into(), ..MainFile::default() },
        types: Types::new(trace, survey.model.devices(), compiler, &no_parameters),
        writers: Writers::default(),
        clock: turns::Clock::default(),
        printed: printed::KernelOutput::of(trace),
        regrouping: adaptations::Regrouping::new(compiler),
    };
    common.types.read_sources();
    let (mut model, mut effects) = (Model::default(), Vec::new());
    let mut states = BTreeMap::<u32, (Own, Planner<'_>)>::new();
    for event in trace.events() {
        let still_growing = || refusal("it is still being recorded");
        let life = survey.lives.get(&event.process).ok_or_else(still_growing)?;
        let is_new = !states.contains_key(&event.process);
        let new = || (Own::default(), Planner::new(&planning, &life.lookahead));
        let (own, planner) = states.entry(event.process).or_insert_with(new);
        let steps = planner.lower(&event, &mut model, &mut effects).collect();
        let (process, topic) = (model.process_or_new(event.process), Topic::Sequel);
        let mut translator =
            Translator { shared: &mut common, own, life, process, topic, subject: None };
        if is_new {
            translator.begin();
        }
        translator.translate(&event, steps, &effects).map_err(|error| blame(error, &event))?;
        if own.script.length() > MAX_LENGTH {
            return Err(refusal("it would be over a million lines of C; `cltape reduce` it first"));
        }
    }
    let in_order = survey.lives.keys().filter_map(|number| states.remove(number));
    common.program.routines.extend(in_order.map(|(state, _)| Routine {
        nodes: state.script.finish(),
        used: state.occupancy.used().collect(),
        first_step: state.turns.first_step,
    }));
    common.program.families.shorten();
    if !common.program.modules.contains(&Runtime::Compare) {
        common.program.caveats.insert("there was no result to compare");
    }
    if survey.unseen.count() > 0 {
        common.program.caveats.insert(read_backs::UNCOMPARED);
    }
    if let Some(caveat) = model.unrecorded().caveat() {
        common.program.caveats.insert("calls may be missing from the trace");
        common.program.notes.insert(caveat);
    }
    Ok(common.program)
}

fn refusal(reason: impl Into<String>) -> Error {
    Error::Trace(reason.into())
}

fn blame(error: Error, event: &Event) -> Error {
    match (error, &event.kind) {
        (Error::Trace(reason), EventKind::Enter(call)) => {
            Error::Call { call: call.number, function: call.function, reason }
        }
        (other, _) => other,
    }
}

impl<'t> Translator<'t, '_, '_> {
    fn begin(&mut self) {
        self.join_clock();
        if self.life.has_results {
            self.need(Runtime::Compare);
        }
        self.capture_printed();
        self.find_devices();
    }

    fn translate(&mut self, event: &Event, steps: Vec<Step>, effects: &[Effect]) -> Result {
        if let (EventKind::Enter(call), [_, ..]) = (&event.kind, &steps[..]) {
            self.limit_loaded();
            (self.topic, self.subject) =
                (calls::topic_of(call.function), self.subject_of(call, effects));
        }
        steps.into_iter().try_for_each(|step| self.take(step))?;
        for effect in effects.iter().filter(|_| self.life.has_results) {
            self.shared.writers.apply(effect, &self.shared.types);
        }
        match &event.kind {
            EventKind::Ended(end) => self.end(event.process, *end)?,
            EventKind::Fact(fact) => {
                if let Fact::Done(done) = &**fact {
                    self.own.read_backs.forget(done.call, self.process);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take(&mut self, step: Step) -> Result {
        match step {
            Step::Call(invocation) => self.call(*invocation)?,
            Step::Forget(object) => self.unbind(object),
            Step::Reserve(region, range, _) => self.reserve(region, range),
            Step::Attach(region, object) => self.attach(region, object),
            Step::Discard(region) => self.discard(region),
            Step::Put(put) => self.put(&put)?,
            Step::HandOver(exposed, region) => self.hand_over(&exposed, region),
            Step::FirstUse { access, queue, fills: true } => self.fill_in_rerun(&access, queue)?,
            Step::CompareDelivery { call, region, layout, data: Some(data) } => {
                self.compare_delivery(call, (region, layout), &data)?;
            }
            Step::CompareSnapshot { snapshot, region, exposed } if !snapshot.tentative => {
                self.compare_snapshot(&snapshot, region, exposed.as_deref())?;
            }
            // No difference in a tentative one could count.
            Step::CompareSnapshot { .. } | Step::SkipSnapshot => {
                self.shared.program.caveats.insert(read_backs::UNCOMPARED);
            }
            Step::MapSvm(access) => self.map_svm(access),
            Step::UnmapSvm => self.emit(Topic::Sequel, code!("unmap_svm();")),
            Step::NeedFineGrain(reason) => {
                self.emit(Topic::Sequel, code!("need_fine_grain($);", string(reason.as_bytes())));
            }
            Step::TakeTurn => self.wait_for_other_processes(),
            Step::LeftOut(text) | Step::Note(text) => self.note(text),
            Step::Depart(reason) => self.depart(reason),
            Step::Refuse(refused) => return Err(refusal(refused.reason)),
            // The program finds its devices at its start, and has no time limit.
            Step::Platforms(_) | Step::Device(_) | Step::LastWait => {}
            Step::FirstUse { .. } | Step::CompareDelivery { .. } | Step::Adapted(_) => {}
        }
        Ok(())
    }

    /// The program will not do what the recorded one did, so it can no longer pass.
    fn depart(&mut self, reason: String) {
        self.note(reason.clone());
        self.shared.program.departure.get_or_insert(reason);
        if self.life.has_results && !std::mem::replace(&mut self.own.has_departed, true) {
            self.emit(Topic::Program, code!("stop_comparing();"));
        }
    }

    fn end(&mut self, process: u32, end: End) -> Result {
        if end.is_crash() {
            self.shared.program.caveats.insert("the recorded crash did not come back");
        } else if end.timed_out {
            self.shared.program.caveats.insert("the recorded hang did not come back");
        }
        self.compare_printed(process)?;
        self.leave_clock();
        if self.process.pending().next().is_some() {
            self.shared.program.leaves_commands = true;
        } else if self.life.has_results {
            self.make_room_for_reruns();
        }
        Ok(())
    }

    fn emit(&mut self, topic: Topic, statement: Code) {
        self.keep_time(topic);
        self.own.script.push(topic, statement);
    }

    fn need(&mut self, module: Runtime) {
        self.shared.program.modules.insert(module);
    }

    fn note(&mut self, note: impl Into<String>) {
        const MAX_NOTES: usize = 20;
        let notes = &mut self.shared.program.notes;
        notes.extend((notes.len() < MAX_NOTES).then(|| note.into()));
    }

    fn objects(&self) -> &'t Objects {
        &self.process.objects
    }
}
