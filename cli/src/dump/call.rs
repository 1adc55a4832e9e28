//! The line of one call.

use std::borrow::Cow;
use std::fmt;

use cltape_format::api::{Arg, Kind, Returns, names};
use cltape_format::{Args, Call, ObjectId, Outcome, Value};
use cltape_model::callers::Caller;
use cltape_model::text::{Printable, Size};
use cltape_model::{Effect, Objects, State, TypedParam};
use itertools::Itertools;
use serde::Serialize;

use super::field::{DumpValue, Fields};
use super::value::{show, show_output};

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename = "call")]
pub struct CallLine {
    pub call: u64,
    function: &'static str,
    pub entered: u64,
    pub exited: Option<u64>,
    arguments: Fields,
    outcome: &'static str,
    status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Cow<'static, str>>,
    result: DumpValue,
    outputs: Fields,
    devices: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel: Option<String>,
    /// The number of the first launch that it makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<u64>,
    /// The kernel's parameter that it sets, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    argument: Option<Box<NamedArgument>>,
    /// What a transfer moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Box<Caller>>,
}

#[derive(Debug, Serialize)]
struct NamedArgument {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    /// For one that is passed by value, in JSON and as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<serde_json::Value>,
    #[serde(skip)]
    text: Option<String>,
}

impl CallLine {
    /// `objects` are as they were before the call.
    pub fn new(call: &Call, objects: &Objects, host: Option<&Caller>) -> Self {
        let args = call.args();
        let (outcome, exited) = match call.outcome {
            Outcome::Returned { time, .. } => ("returned", Some(time)),
            Outcome::Unfinished => ("unfinished", None),
            Outcome::Lost => ("lost", None),
        };
        let kernel = args.object(Arg::kernel).and_then(|id| objects.kernel(id));
        let asked_for = args.get(Arg::kernel_name).as_bytes().map(String::from_utf8_lossy);
        Self {
            call: call.number,
            function: call.function.name(),
            entered: call.entered(),
            exited,
            arguments: arguments(call, kernel.and_then(|k| k.object_named_by(call, objects))),
            outcome,
            status: call.returned().map(|returned| returned.status),
            error: call.error().map(names::status),
            result: result(call),
            outputs: outputs(call),
            devices: device_numbers(owners(args, objects), objects),
            kernel: kernel.map(|kernel| kernel.name.to_string()).or(asked_for.map(Cow::into_owned)),
            launch: None,
            argument: None,
            bytes: None,
            host: host.cloned().map(Box::new),
        }
    }

    pub fn add_effects(&mut self, effects: &[Effect]) {
        if let Some(Effect::Submitted(command)) = effects.first() {
            self.bytes = command.transferred();
            self.launch = command.launches.first().map(|launch| launch.number);
        }
    }

    /// For a call that sets this parameter.
    pub fn name_argument(&mut self, call: &Call, param: &TypedParam) {
        let bytes = match call.args().get(Arg::arg_value) {
            _ if param.info.takes_memory() => None,
            Value::Lookalike(bits, _) => Some(bits.to_le_bytes().to_vec()),
            value => value.as_bytes().map(Vec::from),
        };
        let typed =
            param.element.as_ref().zip(bytes).filter(|(it, bytes)| it.size == bytes.len() as u64);
        let (value, text) = typed.map(|(it, bytes)| (it.to_json(&bytes), it.show(&bytes))).unzip();
        let pointer = if param.info.type_name.contains('*') { "*" } else { "" };
        let (name, type_name) = (param.info.name.clone(), param.type_name() + pointer);
        self.argument = Some(Box::new(NamedArgument { name, type_name, value, text }));
    }
}

/// The numbers of the devices that the objects belong to.
pub fn device_numbers(owners: impl IntoIterator<Item = ObjectId>, objects: &Objects) -> Vec<usize> {
    let devices_of = |id| match objects.get(id) {
        // A command's event belongs to its queue's device, not to all of its context's.
        Some(event) if matches!(event.state, State::Event) => {
            event.parent.map(|parent| objects.devices_of(parent)).unwrap_or_default()
        }
        _ => objects.devices_of(id),
    };
    let devices = owners.into_iter().flat_map(devices_of);
    devices.map(|device| device.number()).sorted_unstable().dedup().collect()
}

/// The objects that tie a call to its devices most closely.
fn owners(args: Args<'_>, objects: &Objects) -> Vec<ObjectId> {
    let recorded = || objects.command_buffer(args.object(Arg::command_buffer)?)?.queue;
    let listed: Vec<_> = args.get(Arg::devices).objects().collect();
    match args.queue().or_else(recorded).or(args.object(Arg::device)) {
        Some(owner) => vec![owner],
        None if !listed.is_empty() => listed,
        None => {
            args.subject().into_iter().chain(args.get(Arg::event_wait_list).objects()).collect()
        }
    }
}

/// `named` is the object that a kernel argument stands for.
fn arguments(call: &Call, named: Option<ObjectId>) -> Fields {
    let params = call.function.spec().params.iter().zip(&call.values);
    let fields = params.map(|(param, value)| match (param.kind, named) {
        (Kind::KernelArg, Some(object)) => (param.name.name(), object.into()),
        _ => (param.name.name(), show(param.kind, value)),
    });
    fields.collect()
}

fn result(call: &Call) -> DumpValue {
    match call.function.spec().returns {
        // The trace holds only whether there was one.
        Returns::EntryPoint if call.result().int() != 0 => DumpValue::Symbol("found".into()),
        _ => show(Kind::Address, call.result()),
    }
}

fn outputs(call: &Call) -> Fields {
    let outputs = call.returned().into_iter().flat_map(|returned| &returned.outputs);
    let fields = outputs.filter_map(|(position, value)| {
        let param = call.function.spec().params.get(usize::from(*position))?;
        let name = if param.kind == Kind::OutStatus { "imported" } else { param.name.name() };
        Some((name, show_output(param.kind, value)))
    });
    fields.collect()
}

impl fmt::Display for CallLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut arguments = Cow::Borrowed(&self.arguments);
        if let Some(text) = self.argument.as_ref().and_then(|argument| argument.text.as_ref())
            && let Some((_, value)) = arguments.to_mut().0.last_mut()
        {
            *value = DumpValue::Symbol(Printable(text).to_string().into());
        }
        write!(f, "{}({arguments})", self.function)?;
        match (self.status, &self.result) {
            (None, _) => write!(f, " <{}>", self.outcome)?,
            (Some(status), DumpValue::Null) => write!(f, " = {}", names::status(status))?,
            (Some(0), result) => write!(f, " = {result}")?,
            (Some(status), result) => write!(f, " = {result}, {}", names::status(status))?,
        }
        if !self.outputs.0.is_empty() {
            write!(f, " -> {}", self.outputs)?;
        }
        let devices = self.devices.iter().map(|device| format!("device {device}"));
        let kernel = self.kernel.iter().map(|name| format!("kernel {}", Printable(name)));
        let size = self.bytes.map(|bytes| Size(bytes).to_string());
        let launch = self.launch.map(|number| format!("launch {number}"));
        let argument = self
            .argument
            .iter()
            .map(|it| Printable(&format!("argument {} {}", it.type_name, it.name)).to_string());
        let notes = devices.chain(launch).chain(kernel).chain(argument).chain(size).join(", ");
        if !notes.is_empty() {
            write!(f, "  [{notes}]")?;
        }
        self.host.iter().try_for_each(|host| write!(f, "  {}", Printable(&host.to_string())))
    }
}
