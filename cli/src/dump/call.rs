//! The line of one call.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use cltape_format::api::{Arg, Kind, Returns, names};
use cltape_format::{Args, Call, ObjectId, Outcome};
use cltape_model::callers::Caller;
use cltape_model::text::{Printable, Size};
use cltape_model::{Effect, Objects, State};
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
    /// What a transfer moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Box<Caller>>,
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
            bytes: None,
            host: host.cloned().map(Box::new),
        }
    }

    pub fn add_effects(&mut self, effects: &[Effect]) {
        if let Some(Effect::Submitted(command)) = effects.first() {
            self.bytes = command.transferred();
        }
    }
}

/// The numbers of the devices that the objects belong to.
pub fn device_numbers(owners: impl IntoIterator<Item = ObjectId>, objects: &Objects) -> Vec<usize> {
    let devices_of = |id| match objects.get(id) {
        // A command's event belongs to its queue's device, not to all of its context's.
        Some(event) if matches!(event.state, State::Event) => {
            event.parent.map_or_else(Rc::default, |parent| objects.devices_of(parent))
        }
        _ => objects.devices_of(id),
    };
    let devices = owners.into_iter().flat_map(|id| devices_of(id).to_vec());
    let mut numbers: Vec<_> = devices.map(|device| device.number()).collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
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
        Some((param.name.name(), show_output(param.kind, value)))
    });
    fields.collect()
}

impl fmt::Display for CallLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.function, self.arguments)?;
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
        let notes: Vec<_> = devices.chain(kernel).chain(size).collect();
        if !notes.is_empty() {
            write!(f, "  [{}]", notes.join(", "))?;
        }
        self.host.iter().try_for_each(|host| write!(f, "  {}", Printable(&host.to_string())))
    }
}
