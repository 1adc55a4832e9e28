//! Turns each process's calls into statements, in the order in which they were entered.
//!
//! It makes the decisions that replay's player makes, but writes them down instead of acting.

mod arguments;
mod calls;
mod devices;
mod handles;
mod host;
mod kernels;
mod maps;
mod memory;
mod printed;
mod programs;
mod read_backs;
mod transfers;
mod turns;
mod waits;
mod watches;
mod zero_copy;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use cltape_format::device::DeviceInfo;
use cltape_format::facts::{self, End};
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, Outcome};
use cltape_model::{DeviceId, Effect, Model, Objects, Process, Unrecorded};
use cltape_replay::{Types, Writers};
use cltape_source::Compiler;

use crate::code::Code;
use crate::files::Files;
use crate::loops::{Node, Script, Topic};
use crate::runtime::Module;
use crate::survey::{Life, Survey};
use crate::variables::{Families, Family, Occupancy};
use crate::{Error, Result};

/// No compiler gets through more statements than this in a time that anyone would wait.
const MAX_LENGTH: usize = 1_000_000;

/// All that `main.c` holds.
#[derive(Default)]
pub struct Program {
    /// One for each process, in the order of their starts.
    pub routines: Vec<Routine>,
    pub families: Families,
    pub devices: Vec<DeviceInfo>,
    /// The declarations of the functions that are looked up, by name.
    pub extensions: BTreeMap<&'static str, String>,
    pub modules: BTreeSet<Module>,
    /// Whether a process ends with commands pending.
    pub leaves_commands: bool,
    /// Why it does not do all that the recorded program did.
    pub departure: Option<String>,
    /// The sources and headers, each with its checksum.
    pub editable: BTreeMap<String, u64>,
    /// The number, in its process, of the first read-back over which rounding can have added up.
    pub first_iterated: Option<u64>,
    /// What a pass must say of itself.
    pub caveats: BTreeSet<&'static str>,
    pub notes: BTreeSet<String>,
}

pub struct Routine {
    pub nodes: Vec<Node>,
    /// How many variables of each family it uses.
    pub used: Vec<(Family, u64)>,
    pub first_step: u64,
}

/// What the processes have in common.
struct Common<'a, 'f> {
    trace: &'a Trace,
    survey: &'a Survey,
    files: &'a mut Files<'f>,
    program: Program,
    /// The same as the program's.
    devices: Vec<DeviceId>,
    types: Types<'a>,
    writers: Writers,
    parameters: kernels::Parameters,
    clock: turns::Clock,
    printed: printed::Printed,
}

/// One process. Each part belongs to the module of its name.
#[derive(Default)]
struct State {
    script: Script,
    occupancy: Occupancy,
    handles: handles::Handles,
    host: host::Host,
    memory: memory::Memory,
    programs: programs::Programs,
    read_backs: read_backs::ReadBacks,
    transfers: transfers::Transfers,
    turns: turns::Turns,
    waits: waits::Waits,
    zero_copy: zero_copy::Kept,
}

struct Translator<'t, 'a, 'f> {
    common: &'t mut Common<'a, 'f>,
    own: &'t mut State,
    life: &'a Life,
    process: &'t Process,
}

pub fn translate<'a>(
    trace: &'a Trace,
    survey: &'a Survey,
    compiler: &'a Compiler,
    files: &'a mut Files<'_>,
) -> Result<Program> {
    let (no_parameters, no_process) = (HashMap::new(), Process::default());
    let mut common = Common {
        trace,
        survey,
        files,
        program: Program { modules: [Module::Repro].into(), ..Program::default() },
        devices: Vec::new(),
        types: Types::new(trace, survey.model.devices(), compiler, &no_parameters),
        writers: Writers::default(),
        parameters: kernels::Parameters::default(),
        clock: turns::Clock::default(),
        printed: printed::Printed::of(trace),
    };
    common.types.read_sources();
    let (mut model, mut effects) = (Model::default(), Vec::new());
    let mut states = BTreeMap::<u32, State>::new();
    for event in trace.events() {
        let still_growing = || refusal("it is still being recorded");
        let life = survey.lives.get(&event.process).ok_or_else(still_growing)?;
        let is_new = !states.contains_key(&event.process);
        let own = states.entry(event.process).or_default();

        let process = model.process(event.process).unwrap_or(&no_process);
        let mut before = Translator { common: &mut common, own, life, process };
        if is_new {
            before.begin();
        }
        before.before(&event).map_err(|error| blame(error, &event))?;
        model.apply(&event, &mut effects);
        let process = model.process(event.process).unwrap_or(&no_process);
        let mut after = Translator { common: &mut common, own, life, process };
        after.after(&event, &effects).map_err(|error| blame(error, &event))?;
        if own.script.length() > MAX_LENGTH {
            return Err(refusal("it would be over a million lines of C; `cltape reduce` it first"));
        }
    }
    let in_order = survey.in_order_of_birth().filter_map(|number| states.remove(&number));
    common.program.routines.extend(in_order.map(|state| Routine {
        nodes: state.script.finish(),
        used: state.occupancy.used().collect(),
        first_step: state.turns.first_step,
    }));
    common.program.families.shorten();
    common.program.editable = std::mem::take(&mut common.files.editable);
    if !common.program.modules.contains(&Module::Compare) {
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
            self.need(Module::Compare);
        }
        self.capture_printed();
        self.find_devices();
    }

    /// With the model as it was before the event.
    fn before(&mut self, event: &Event) -> Result {
        match &event.kind {
            EventKind::Enter(call) => self.enter(call),
            EventKind::Exit(call) => self.exit(call),
            EventKind::Ended(end) => self.end(event.process, *end),
            EventKind::Fact(_) => Ok(()),
        }
    }

    /// With what the model has made of the event.
    fn after(&mut self, event: &Event, effects: &[Effect]) -> Result {
        for effect in effects {
            if self.life.has_results {
                self.common.writers.apply(effect, &mut self.common.types);
            }
            if let Effect::Freed(allocation) = effect {
                self.own.memory.forget(allocation);
            }
            if let Effect::Completed(command) = effect {
                self.await_end(command)?;
            }
        }
        match &event.kind {
            EventKind::Enter(call) if call.action().runs_compiler() => {
                let build = effects.iter().find_map(|effect| match effect {
                    Effect::Built(build) => Some(&**build),
                    _ => None,
                });
                self.build(call, build)
            }
            EventKind::Enter(_) => {
                self.unbind_ended();
                Ok(())
            }
            EventKind::Fact(fact) => self.learn(fact),
            EventKind::Exit(_) | EventKind::Ended(_) => Ok(()),
        }
    }

    fn enter(&mut self, call: &Rc<Call>) -> Result {
        if call.outcome == Outcome::Lost {
            let flaw = self.common.trace.flaws().first().map(ToString::to_string);
            return Err(refusal(flaw.unwrap_or("the trace is damaged".to_owned())));
        }
        if let Some(reason) = self.process.unreplayable(call) {
            return Err(refusal(reason));
        }
        if call.action().runs_compiler() || !self.is_wanted(call) {
            return Ok(());
        }
        self.limit_loaded();
        self.perform(call)
    }

    fn learn(&mut self, fact: &Fact) -> Result {
        match fact {
            Fact::Process(process) => check_machine(process),
            Fact::Context(context) => self.create_described_context(context),
            Fact::Kernel(kernel) => self.create_listed_kernel(kernel),
            Fact::Done(done) => self.compare_delivery(done),
            Fact::Seen(snapshot) => {
                self.compare_snapshot(snapshot)?;
                self.let_go_after(snapshot);
                Ok(())
            }
            Fact::Refill(refill) => self.refill(refill),
            Fact::Stored(snapshot) => self.store(snapshot),
            Fact::Callback(callback) => self.called_back(callback),
            Fact::UnknownFunction(facts) => {
                Unrecorded::obstacle(facts).map_or(Ok(()), |reason| Err(refusal(reason)))
            }
            Fact::End(_)
            | Fact::Device(_)
            | Fact::Headers(_)
            | Fact::Build(_)
            | Fact::Timing(_) => Ok(()),
        }
    }

    fn end(&mut self, process: u32, end: End) -> Result {
        if end.exit_code.is_none() && !end.replaced {
            self.wait_where_it_died(end)?;
        }
        if end.is_crash() {
            self.common.program.caveats.insert("the recorded crash did not come back");
        } else if end.timed_out {
            self.common.program.caveats.insert("the recorded hang did not come back");
        }
        self.compare_printed(process)?;
        self.leave_clock();
        if self.process.pending().next().is_some() {
            self.common.program.leaves_commands = true;
        } else if self.life.has_results {
            self.make_room_for_reruns();
        }
        Ok(())
    }

    fn emit(&mut self, topic: Topic, statement: Code) {
        self.keep_time(topic);
        self.own.script.push(topic, statement);
    }

    fn need(&mut self, module: Module) {
        self.common.program.modules.insert(module);
    }

    fn note(&mut self, note: impl Into<String>) {
        const MAX_NOTES: usize = 20;
        let notes = &mut self.common.program.notes;
        notes.extend((notes.len() < MAX_NOTES).then(|| note.into()));
    }

    fn objects(&self) -> &'t Objects {
        &self.process.objects
    }
}

fn check_machine(process: &facts::Process) -> Result {
    if process.pointer_bits == 64 && !process.big_endian {
        return Ok(());
    }
    Err(refusal(format!("it is from {}, which is not 64-bit and little-endian", process.system)))
}
