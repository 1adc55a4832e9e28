//! Memory that a launch is given, and what the kernel's source does with it.

use std::rc::Rc;

use cltape_format::ObjectId;
use cltape_format::api::Arg;
use cltape_format::facts::KernelParam;
use cltape_model::text::argument_label;
use cltape_model::{Access, Command, Launch, Mem, Number};
use cltape_source::{Direction, KernelFootprint, Switch, Touch};

use super::{Offence, RULE};
use crate::accesses::{NO_SUCH_PARAMETER, TOO_INDIRECT};
use crate::run::TraceStep;
use crate::{Finding, Quote, Severity};

#[derive(Clone, Copy)]
pub(super) struct KernelArgument<'a> {
    pub step: &'a TraceStep<'a>,
    pub command: &'a Command,
    pub access: &'a Access,
    pub launch: &'a Launch,
    pub index: u64,
}

impl<'a> KernelArgument<'a> {
    /// `None` for any other access, and for a launch without work-items.
    pub fn of(step: &'a TraceStep<'a>, command: &'a Command, access: &'a Access) -> Option<Self> {
        let (launch, index) = command.argument_of(access)?;
        (launch.items().1 > 0).then_some(Self { step, command, access, launch, index })
    }

    /// `None` for a pointer to shared memory.
    pub fn object(&self) -> Option<ObjectId> {
        self.launch.kernel.arguments.get(&self.index)?.object
    }

    pub fn mem(&self) -> Option<&'a Mem> {
        self.step.process.objects.mem(self.object()?)
    }

    /// As the driver describes it, or else as the source does.
    pub fn param(&self) -> Option<KernelParam> {
        let from_source = || self.source().ok()?.params.get(self.index as usize).cloned();
        self.launch.kernel.param(self.index).cloned().or_else(from_source)
    }

    /// ``argument 1 (`next`)``
    pub fn describe(&self) -> String {
        format!("argument {}", argument_label(self.index, self.param().as_ref()))
    }

    /// The surest touch that this launch can reach, or why the source does not say.
    pub fn touch(&self, direction: Direction) -> Result<Option<Touch>, Rc<str>> {
        let is_store = direction == Direction::Store;
        let source = match self.source() {
            Err(_) if is_store && self.param().is_some_and(|it| it.only_reads()) => {
                return Ok(None);
            }
            source => source?,
        };
        let index = self.index as usize;
        let reached = source.touches.iter().filter(|touch| {
            (touch.parameter, touch.direction) == (index, direction)
                && touch.switches.iter().all(|switch| self.may_hold(switch, &source))
        });
        if let Some(touch) = reached.min_by_key(|touch| !touch.is_certain) {
            // An error elsewhere in the source may have changed a macro.
            let is_certain = touch.is_certain && source.unknowns.is_empty();
            return Ok(Some(Touch { is_certain, ..touch.clone() }));
        }
        let (usage, param) =
            source.usages.get(index).zip(source.params.get(index)).ok_or(NO_SUCH_PARAMETER)?;
        let is_pointer = param.takes_memory() && !self.is_image();
        if is_pointer && usage.is_open && !(is_store && usage.is_const) {
            return Err(TOO_INDIRECT.into());
        }
        Ok(None)
    }

    pub fn is_image(&self) -> bool {
        self.access.through.is_some_and(|through| through.image.is_some())
    }

    pub fn offence(&self, against: &'static str, severity: Severity) -> Offence {
        let by = Rc::clone(&self.launch.kernel.name);
        Offence { by, argument: Some(self.index), against, severity }
    }

    /// A finding that the kernel makes this touch in `memory`, or may make some.
    pub fn finding(&self, touch: Option<&Touch>, memory: &str, severity: Severity) -> Finding {
        let verb = match touch.map(|touch| (touch.direction, touch.is_certain)) {
            Some((Direction::Load, true)) => "loads from",
            Some((Direction::Load, false)) => "may load from",
            Some((Direction::Store, true)) => "stores to",
            Some((Direction::Store, false)) => "may store to",
            None => "is given",
        };
        let (name, argument) = (&self.launch.kernel.name, self.describe());
        let message = format!("kernel `{name}` {verb} {argument}, {memory}");
        let mut finding = Finding::new(&RULE, severity, message);
        finding.kernel = Some(name.to_string());
        finding.source = touch.and_then(quote);
        finding.cite(self.step.site(&self.command.call), "launches it");
        finding
    }

    pub fn source(&self) -> Result<Rc<KernelFootprint>, Rc<str>> {
        let device = self.step.device_of(self.command);
        let device = device.ok_or("the trace does not describe its device")?;
        self.step.sources.footprint(self.step.trace, &self.launch.kernel, device)
    }

    fn may_hold(&self, switch: &Switch, source: &KernelFootprint) -> bool {
        let value = || {
            let argument = self.launch.kernel.arguments.get(&(switch.parameter as u64))?;
            let bytes = argument.set_by.args().get(Arg::arg_value).as_bytes()?;
            let (_, scalar) = source.values.get(switch.parameter)?.as_ref()?.numbers().next()?;
            (scalar.size() == bytes.len() as u64).then(|| Number::at(bytes, 0, scalar).value())
        };
        value().is_none_or(|value| switch.admits(value))
    }
}

pub(super) fn quote(touch: &Touch) -> Option<Quote> {
    let what = match touch.direction {
        Direction::Load => "a load",
        Direction::Store => "a store",
    };
    let doubt = if touch.is_certain { "" } else { ", if a work-item gets here" };
    Some(Quote::of(touch.location.as_ref()?, format!("{what}{doubt}")))
}
