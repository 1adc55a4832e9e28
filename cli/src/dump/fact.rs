//! The lines between calls.

use std::fmt;

use cltape_format::api::Function;
use cltape_format::device::Property;
use cltape_format::facts::{self, End};
use cltape_format::record::Fact;
use cltape_format::{CallId, ObjectId};
use cltape_model::Objects;
use serde::Serialize;

use super::call::device_numbers;
use super::field::{DumpValue, Fields, fields};
use super::numbers::CallNumbers;

#[derive(Debug, Serialize)]
pub struct FactLine {
    #[serde(rename = "type")]
    kind: &'static str,
    pub time: u64,
    #[serde(flatten)]
    fields: Fields,
    /// Too much for a line of text.
    #[serde(flatten)]
    details: Fields,
}

impl FactLine {
    /// `objects` are as the fact has left them.
    pub fn new(time: u64, fact: &Fact, objects: &Objects, numbers: &CallNumbers) -> Self {
        let devices = |id| device_numbers([id], objects).into_iter().map(|number| number as u64);
        let device = |id| devices(id).next();
        let number = |id: &CallId| numbers.get(*id);
        let mut details = Fields::default();
        let (kind, fields) = match fact {
            Fact::End(end) => return Self::end(time, *end),
            Fact::Process(process) => ("process", describe_process(process)),
            Fact::Device(facts::Device { device: id, platform, parent, info }) => {
                let properties = info.properties.iter();
                let properties = properties.map(|(name, value)| (name.clone(), property(value)));
                details = fields! { properties: Fields::from_iter(properties) };
                let fields = fields! {
                    object: *id, device: device(*id), name: info.name(), platform: *platform,
                    platform_name: info.platform_name(), parent: *parent,
                    emulated: info.emulated.as_ref().map(|emulated| &emulated.profile),
                };
                ("device", fields)
            }
            Fact::Context(facts::Context { context, .. }) => (
                "context",
                fields! { object: *context, devices: DumpValue::from_iter(devices(*context)) },
            ),
            Fact::Headers(facts::Headers { program, includes }) => {
                let files = includes.files.iter();
                let files = files.map(|file| fields! { path: &file.path, data: &file.contents });
                let (files, gaps) =
                    (DumpValue::from_iter(files), DumpValue::from_iter(&includes.gaps));
                ("headers", fields! { program: *program, files: files, gaps: gaps })
            }
            Fact::Build(facts::Build { program, device: id, succeeded, log }) => (
                "build",
                fields! { program: *program, device: device(*id), succeeded: *succeeded, log: log },
            ),
            Fact::Kernel(kernel) => ("kernel", describe_kernel(kernel, device)),
            Fact::Done(facts::Done { call, data, source }) => {
                let source = source.map(DumpValue::hash);
                ("done", fields! { of_call: number(call), data: data.as_ref(), source: source })
            }
            Fact::Refill(facts::Refill { call, data }) => {
                ("refill", fields! { of_call: number(call), data: data })
            }
            Fact::Stored(snapshot) => ("stored", describe_snapshot(snapshot)),
            Fact::Seen(snapshot) => ("seen", describe_snapshot(snapshot)),
            Fact::Callback(facts::Callback { call, event, status }) => (
                "callback",
                fields! { of_call: number(call), event: *event, execution_status: *status },
            ),
            Fact::UnknownFunction(facts::UnknownFunction { name, called }) => {
                ("unknown_function", fields! { name: name, called: *called })
            }
            Fact::Repeated(facts::Repeated { call, function, count, nanoseconds, .. }) => {
                let fields = fields! {
                    of_call: number(call), function: Function(*function).name(), count: *count,
                    nanoseconds: *nanoseconds,
                };
                ("repeated", fields)
            }
            Fact::Resumed(facts::Resumed { missing }) => {
                let why = missing.map(|missing| missing.to_string());
                ("resumed", fields! { contents_missing: why.as_ref() })
            }
            Fact::Timing(timing) => {
                let facts::Timing { call, queued, submitted, started, ended } = *timing;
                let fields = fields! {
                    of_call: number(&call), queued: queued, submitted: submitted,
                    started: started, ended: ended,
                };
                ("timing", fields)
            }
        };
        Self { kind, time, fields, details }
    }

    pub fn printed(time: u64, text: &[u8]) -> Self {
        let fields = fields! { text: &*String::from_utf8_lossy(text) };
        Self { kind: "printed", time, fields, details: Fields::default() }
    }

    pub fn end(time: u64, end: End) -> Self {
        let End { exit_code, signal, windows_status, timed_out, replaced } = end;
        let fields = fields! { how: &end.to_string() };
        let details = fields! {
            exit_code: exit_code, signal: signal, windows_status: windows_status,
            timed_out: timed_out, replaced: replaced,
        };
        Self { kind: "end", time, fields, details }
    }
}

fn describe_process(process: &facts::Process) -> Fields {
    let environment = process.environment.iter().map(|(name, value)| (name.clone(), value.into()));
    fields! {
        pid: process.pid,
        parent_pid: process.parent_pid,
        host: &process.host,
        command: DumpValue::from_iter(&process.command),
        environment: Fields::from_iter(environment),
        system: &process.system,
        way_in: &process.way_in,
        loader: &process.loader,
        recorder: &process.recorder,
        no_data: process.no_data,
    }
}

fn describe_kernel(kernel: &facts::Kernel, device: impl Fn(ObjectId) -> Option<u64>) -> Fields {
    let details = kernel.details.as_ref();
    let params = details.and_then(|details| details.params.as_ref()).map(|params| {
        DumpValue::from_iter(params.iter().map(|p| fields! { name: &p.name, type: &p.type_name }))
    });
    let figures = details.map(|details| {
        DumpValue::from_iter(details.figures.iter().map(|figures| {
            fields! {
                device: device(figures.device),
                private_memory: figures.private_memory,
                local_memory: figures.local_memory,
                max_group_size: figures.max_group_size,
                group_size_multiple: figures.group_size_multiple,
                required_group_size: figures.required_group_size.clone().map(DumpValue::from_iter),
            }
        }))
    });
    let emulated = details.map(|details| details.emulated).filter(|&emulated| emulated);
    fields! {
        object: kernel.kernel, name: &kernel.name, params: params, figures: figures,
        emulated: emulated,
    }
}

fn describe_snapshot(snapshot: &facts::Snapshot) -> Fields {
    let facts::Snapshot { mem, address, data, tentative } = snapshot;
    let tentative = tentative.then_some(true);
    fields! { mem: *mem, address: DumpValue::address(*address), data: data, tentative: tentative }
}

fn property(value: &Property) -> DumpValue {
    match value {
        Property::Number(number) => (*number).into(),
        Property::Text(text) => text.into(),
        Property::Numbers(numbers) => numbers.iter().copied().collect(),
    }
}

impl fmt::Display for FactLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = self.fields.0.iter().filter(|(_, field)| *field != DumpValue::Null).cloned();
        write!(f, "  {}: {}", self.kind, Fields::from_iter(known))
    }
}
