//! What must be known of a trace before its first call is written down.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_compare::Unseen;
use cltape_format::api::{Action, Arg, Function};
use cltape_format::layout::Layout;
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, Value};
use cltape_model::{Build, DeviceId, Effect, Kernel, Model, Process};
use cltape_plan::{Expected, Lookahead};
use indexmap::{IndexMap, IndexSet};
use opencl_sys as cl;
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::identifier;
use crate::files::Bytes;
use crate::pruning::KeptKernels;
use crate::{Diagnosis, Error, Result};

/// Objects beyond this many get plain names.
const MAX_NAMED: usize = 200_000;

#[derive(Default)]
pub struct Survey {
    pub calls: u64,
    /// As it is at the trace's end.
    pub model: Model,
    /// In the order of their starts.
    pub lives: IndexMap<u32, ProcessSurvey>,
    /// The failures that are the bug, by function and code, with how often each happened.
    pub failures: BTreeMap<(Function, i32), u64>,
    /// The labels of the findings that cite each call.
    pub citations: FxHashMap<u64, IndexSet<String>>,
    /// The first kernel argument that each object was, by the call that created it.
    pub uses: FxHashMap<u64, (Kernel, u64)>,
    /// For each program, by the call that created it: its first kernel's name, and its first build.
    pub program_names: FxHashMap<u64, Rc<str>>,
    pub first_builds: FxHashMap<u64, Rc<Build>>,
    pub unseen: Unseen,
    pub kept_kernels: KeptKernels,
}

/// What is known of one process.
#[derive(Default)]
pub struct ProcessSurvey {
    /// Those of its contexts, or else the first that it saw.
    pub devices: IndexSet<DeviceId>,
    /// Whether the trace holds anything that it read back.
    pub has_results: bool,
    /// Whether any data points into its shared allocations.
    pub stores_pointers: bool,
    pub lookahead: Lookahead,
    shared: RangeSet<u64>,
}

/// Whether an aligned word of the bytes points into one of the ranges, or just past it.
pub fn points_into(trace: &Trace, bytes: Bytes<'_>, ranges: &RangeSet<u64>) -> bool {
    let is_pointer = |word: &[u8; 8]| {
        let address = u64::from_le_bytes(*word);
        address != 0 && (ranges.contains(&address) || ranges.contains(&(address - 1)))
    };
    let mut blocks = bytes.blocks(trace).map_while(Result::ok);
    !ranges.is_empty() && blocks.any(|block| block.as_chunks().0.iter().any(is_pointer))
}

impl Survey {
    pub fn of(trace: &Trace, diagnosis: &Diagnosis) -> Result<Self> {
        let (mut survey, mut effects) = (Self::default(), Vec::new());
        for finding in &diagnosis.findings {
            for &call in &finding.calls {
                survey.citations.entry(call).or_default().insert(finding.label.clone());
            }
        }
        let (mut model, mut cited) = (Model::default(), FxHashMap::default());
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            survey.observe(trace, &event, process, &effects);
            let EventKind::Enter(call) = &event.kind else { continue };
            survey.calls = call.number;
            if let Some(kind) = call.failure().map(|code| (call.function, code)) {
                *survey.failures.entry(kind).or_default() += 1;
                cited.extend(survey.citations.get(&call.number).map(|_| (call.number, kind)));
            }
        }
        // The other failed calls of a finding follow from its first, and would fail anywhere.
        let first_failures = diagnosis.findings.iter().filter_map(|finding| {
            finding.calls.iter().filter(|call| cited.contains_key(call)).min().map(|n| cited[n])
        });
        let bugs: FxHashSet<_> = first_failures.collect();
        survey.failures.retain(|kind, _| bugs.contains(kind));
        for (number, process) in model.processes() {
            let devices = &mut survey.lives.entry(number).or_default().devices;
            let first = process.devices().map(|device| device.id).min();
            devices.extend(first.filter(|_| devices.is_empty()));
        }
        survey.model = model;
        if survey.calls == 0 { Err(Error::NoCalls) } else { Ok(survey) }
    }

    /// Whether a call is more than a question, or a failure that the program took in its stride.
    pub fn is_wanted(&self, call: &Call, expected: Expected) -> bool {
        match (call.failure(), expected) {
            (Some(code), _) => self.failures.contains_key(&(call.function, code)),
            // A build failed in the background. The analyzer blames the first call that missed it.
            (None, Expected::Failure(_)) => {
                self.failures.keys().any(|&(_, code)| code == cl::CL_INVALID_PROGRAM_EXECUTABLE)
            }
            (None, _) => !call.action().only_asks() || expected == Expected::Unfinished,
        }
    }

    fn observe(&mut self, trace: &Trace, event: &Event, process: &Process, effects: &[Effect]) {
        let (life, objects) = (self.lives.entry(event.process).or_default(), &process.objects);
        life.look_for_pointers(trace, event);
        life.lookahead.observe(event, process, effects);
        self.unseen.observe(event, process, effects);
        for effect in effects {
            if let Effect::Built(build) = effect {
                let program = build.call.args().object(Arg::program).and_then(|id| objects.get(id));
                if let Some(program) = program.filter(|_| self.first_builds.len() < MAX_NAMED) {
                    self.first_builds.entry(program.created_by()).or_insert(Rc::clone(build));
                }
            }
        }
        match &event.kind {
            EventKind::Enter(call) => match call.action() {
                Action::Allocate(_) if call.failure().is_none() => {
                    let granted = Layout::linear(call.result().int(), call.args().int(Arg::size));
                    life.shared.extend(granted.map(|granted| granted.extent()));
                }
                Action::Query => {
                    let size = || Some(objects.mem(call.args().subject()?)?.size);
                    let buffer = call.device_address().and_then(|at| Layout::linear(at, size()?));
                    life.shared.extend(buffer.map(|buffer| buffer.extent()));
                }
                Action::SetArg if self.uses.len() < MAX_NAMED => self.note_use(call, process),
                _ => {}
            },
            EventKind::Fact(fact) => match &**fact {
                Fact::Context(facts) => life.devices.extend(objects.devices_of(facts.context)),
                Fact::Kernel(facts) if self.program_names.len() < MAX_NAMED => {
                    let program = objects.get(facts.kernel).and_then(|k| objects.get(k.parent?));
                    if let Some((program, name)) = program.zip(identifier(&facts.name)) {
                        self.program_names.entry(program.created_by()).or_insert(name.into());
                    }
                }
                Fact::Done(done) => life.has_results |= done.data.is_some(),
                Fact::Seen(seen) => life.has_results |= !seen.tentative,
                _ => {}
            },
            EventKind::Exit(_) | EventKind::Ended(_) => {}
        }
    }

    fn note_use(&mut self, call: &Call, process: &Process) {
        let (args, objects) = (call.args(), &process.objects);
        let Some(kernel) = args.subject().and_then(|id| objects.kernel(id)) else { return };
        let object = kernel.object_named_by(call, objects).and_then(|id| objects.get(id));
        let shared = || Some(process.shared_at(args.int(Arg::arg_value))?.0.call.number);
        if let Some(creation) = object.map(|object| object.created_by()).or_else(shared) {
            self.uses.entry(creation).or_insert_with(|| {
                let mut kernel = kernel.clone();
                kernel.arguments = Default::default();
                (kernel, args.int(Arg::arg_index))
            });
        }
    }
}

impl ProcessSurvey {
    fn look_for_pointers(&mut self, trace: &Trace, event: &Event) {
        if self.stores_pointers || self.shared.is_empty() {
            return;
        }
        let carried: Vec<_> = match &event.kind {
            EventKind::Enter(call) => {
                let values = call.values.iter().chain([call.output(Arg::host_ptr)]);
                let small = [Arg::arg_value, Arg::pattern].map(|arg| call.args().get(arg));
                let small = small.into_iter().filter_map(Value::as_bytes).map(Bytes::Made);
                values.filter_map(Value::data).map(Bytes::Recorded).chain(small).collect()
            }
            EventKind::Fact(fact) if !matches!(**fact, Fact::Headers(_)) => {
                fact.data().into_iter().map(Bytes::Recorded).collect()
            }
            _ => return,
        };
        self.stores_pointers =
            carried.into_iter().any(|bytes| points_into(trace, bytes, &self.shared));
    }
}
