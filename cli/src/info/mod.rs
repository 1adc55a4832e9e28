//! A trace in figures. The fields are the keys of `info --format json`.

mod memory;
mod text;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use cltape_format::Call;
use cltape_format::api::{Action, Arg, Function};
use cltape_format::device::DeviceInfo;
use cltape_format::facts::{self, End};
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_model::measured::{Measured, Series};
use cltape_model::{Effect, Model};
use serde::Serialize;

use memory::CardMemory;

const MOST_REPEATS: u64 = u64::MAX / 2;

#[derive(Debug, Default, Serialize)]
pub struct TraceSummary {
    file: String,
    file_bytes: u64,
    /// In UTC, as RFC 3339 writes it.
    started: String,
    seconds: f64,
    calls: u64,
    /// The polls among them that are only counted, and have no numbers.
    repeated_calls: u64,
    failed_calls: u64,
    launches: u64,
    /// How many called OpenCL.
    processes: usize,
    functions: BTreeMap<&'static str, u64>,
    unfinished: Vec<UnfinishedCall>,
    /// What copies, fills and maps moved.
    transferred_bytes: u64,
    /// The bulk data in the trace, where each block is stored once.
    stored_bytes: u64,
    process_list: Vec<ProcessSummary>,
    devices: Vec<DeviceSummary>,
    cards: Vec<CardMemory>,
    unreplayable: BTreeMap<&'static str, Unreplayable>,
    /// Extension functions that were looked up and are not recorded, with whether a driver had
    /// them.
    unknown_extensions: BTreeMap<String, bool>,
    /// Whether `--keep-last` has dropped the start of the run.
    lacks_start: bool,
    flaws: Vec<String>,
}

#[derive(Debug, Serialize)]
struct UnfinishedCall {
    call: u64,
    function: &'static str,
    process: u32,
}

#[derive(Debug, Serialize)]
struct ProcessSummary {
    process: u32,
    calls: u64,
    #[serde(flatten)]
    facts: facts::Process,
    end: End,
    /// The most host memory that it was measured to hold.
    resident_peak: Option<u64>,
}

#[derive(Debug, Serialize)]
struct DeviceSummary {
    device: usize,
    name: String,
    platform: String,
    identity: String,
    #[serde(flatten)]
    info: DeviceInfo,
}

#[derive(Debug, Serialize)]
struct Unreplayable {
    reason: &'static str,
    first_call: u64,
    calls: u64,
}

impl TraceSummary {
    /// Reads all of the trace, and so tests every checksum.
    pub fn of(trace: &Trace) -> Self {
        let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(trace.started());
        let mut summary = Self {
            file: trace.path().display().to_string(),
            file_bytes: trace.file_size(),
            started: humantime::format_rfc3339_seconds(started).to_string(),
            stored_bytes: trace.check_data(),
            lacks_start: trace.lacks_start(),
            ..Self::default()
        };
        let (mut model, mut effects) = (Model::bounded(), Vec::new());
        let (mut by_process, mut by_function) = (BTreeMap::new(), BTreeMap::<Function, u64>::new());
        let mut count = |process: u32, function, calls: u64| {
            *by_process.entry(process).or_default() += calls;
            *by_function.entry(function).or_default() += calls;
        };
        let mut last = 0;
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            last = event.time;
            if let EventKind::Enter(call) = &event.kind {
                count(event.process, call.function, 1);
                summary.add_call(call, process.unreplayable(call), &effects);
            } else if let EventKind::Fact(fact) = &event.kind
                && let Fact::Repeated(repeated) = &**fact
            {
                // A forged count must not overflow the sums.
                let calls = repeated.count.min(MOST_REPEATS - summary.repeated_calls);
                count(event.process, Function(repeated.function), calls);
                summary.calls += calls;
                summary.repeated_calls += calls;
                summary.failed_calls += if repeated.status == 0 { 0 } else { calls };
            }
        }
        for (function, calls) in by_function {
            *summary.functions.entry(function.name()).or_default() += calls;
        }
        summary.seconds = Duration::from_nanos(last).as_secs_f64();
        let measured = Measured::of(trace);
        summary.cards = CardMemory::all(&measured, model.devices());
        summary.add_processes(&model, &by_process, &measured);
        summary.add_devices(&model);
        summary.flaws = trace.flaws().iter().map(ToString::to_string).collect();
        summary
    }

    fn add_call(&mut self, call: &Call, unreplayable: Option<&'static str>, effects: &[Effect]) {
        self.calls += 1;
        if call.error().is_some() {
            self.failed_calls += 1;
            return;
        }
        if let Some(Effect::Submitted(command)) = effects.first() {
            let bytes = command.transferred().unwrap_or(0);
            self.transferred_bytes = self.transferred_bytes.saturating_add(bytes);
            self.launches += command.launches.len() as u64;
        }
        if let Some(reason) = unreplayable {
            let first = Unreplayable { reason, first_call: call.number, calls: 0 };
            self.unreplayable.entry(call.function.name()).or_insert(first).calls += 1;
        }
        if call.action() == Action::Lookup
            && let name = call.args().get(Arg::func_name).text()
            && Function::named(&name, || Some(u32::MAX)).is_none()
        {
            *self.unknown_extensions.entry(name.into()).or_default() |= call.result().int() != 0;
        }
    }

    fn add_processes(&mut self, model: &Model, calls: &BTreeMap<u32, u64>, measured: &Measured) {
        self.processes = calls.len();
        for (number, process) in model.processes() {
            self.process_list.push(ProcessSummary {
                process: number,
                calls: calls.get(&number).copied().unwrap_or(0),
                facts: process.facts.clone(),
                end: process.end.unwrap_or_default(),
                resident_peak: measured.resident.get(&number).map(Series::peak),
            });
            self.unfinished.extend(process.unfinished.iter().map(|call| UnfinishedCall {
                call: call.number,
                function: call.function.name(),
                process: number,
            }));
        }
        self.unfinished.sort_by_key(|unfinished| unfinished.call);
    }

    fn add_devices(&mut self, model: &Model) {
        self.devices.extend(model.devices().iter().map(|(id, device)| DeviceSummary {
            device: id.number(),
            name: device.info.name().to_owned(),
            platform: device.info.platform_name().to_owned(),
            identity: device.identity.clone(),
            info: device.info.clone(),
        }));
    }
}
