//! A sub-buffer starts at an offset that the device cannot address.

use std::rc::Rc;

use cltape_format::api::{Action, Arg};
use cltape_format::{Call, Value};
use cltape_model::text::{Count, Grouped};
use cltape_model::{Command, Device, Effect};
use opencl_sys::CL_MISALIGNED_SUB_BUFFER_OFFSET;

use super::{Check, Rule};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Standing};

pub(super) const RULE: Rule =
    Rule { name: "misaligned-sub-buffer", explanation: include_str!("misaligned_sub_buffer.md") };

#[derive(Default)]
pub(super) struct Misaligned {
    /// By the device's identity.
    found: Repeats<String>,
}

impl Check for Misaligned {
    fn observe(&mut self, step: &TraceStep) {
        let Some(call) = step.entered() else { return };
        let is_refused = call.error() == Some(CL_MISALIGNED_SUB_BUFFER_OFFSET);
        let fault = match step.effects {
            _ if call.error().is_some() && !is_refused => None,
            _ if call.action() == Action::CreateSubBuffer => at_creation(step, call),
            [Effect::Submitted(command), ..] if is_refused => at_use(step, command),
            _ => None,
        };
        let Some((origin, device)) = fault else { return };
        if is_refused {
            step.claim(&RULE);
        }
        self.found.keep_gravest(device.identity.clone(), finding(step, call, origin, device));
    }

    fn conclude(self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        report.findings.extend(self.found.findings());
    }
}

/// The creation is at fault only if no device of the context can take the origin.
fn at_creation<'a>(step: &TraceStep<'a>, call: &Call) -> Option<(u64, &'a Rc<Device>)> {
    let [origin, _] = call.args().get(Arg::buffer_create_info).ints()?;
    let ids = step.process.objects.devices_of(call.args().subject()?);
    let devices = ids.iter().filter_map(|&id| step.process.device(id));
    let laxest = devices.min_by_key(|device| device.limits.alignment())?;
    laxest.limits.check_origin(origin).is_err().then_some((origin, laxest))
}

fn at_use<'a>(step: &TraceStep<'a>, command: &Command) -> Option<(u64, &'a Rc<Device>)> {
    let device = step.device_of(command)?;
    let arguments = command.launches.iter().flat_map(|launch| launch.kernel.arguments.values());
    let named = command.call.values.iter().filter_map(Value::object);
    let mems = named.chain(arguments.filter_map(|argument| argument.object));
    let mut origins = mems.filter_map(|id| Some(step.process.objects.mem(id)?.offset));
    Some((origins.find(|&origin| device.limits.check_origin(origin).is_err())?, device))
}

fn finding(step: &TraceStep, call: &Call, origin: u64, device: &Device) -> Finding {
    let is_certain = call.error().is_some() || device.is_profile();
    let severity = if is_certain { Severity::Error } else { Severity::Warning };
    let step_size = device.limits.alignment();
    let message = format!(
        "a sub-buffer starts at byte {}, where the device needs a multiple of {}",
        Grouped(origin),
        Grouped(step_size)
    );
    let mut finding = Finding::new(&RULE, severity, message);
    finding.set_bytes("origin", origin, Standing::Measured);
    finding.set_limit("alignment", step_size, Standing::Reported);
    let is_creation = call.action() == Action::CreateSubBuffer;
    finding.cite(step.site(call), if is_creation { "creates it" } else { "uses it" });
    let bits = Grouped(step_size.saturating_mul(8));
    finding.note(format!("CL_DEVICE_MEM_BASE_ADDR_ALIGN counts bits, and is {bits} on {device}"));
    finding.with_help(format!(
        "pad each part to a multiple of {}, or pass the whole buffer and an offset to the kernel",
        Count(step_size, "byte")
    ))
}
