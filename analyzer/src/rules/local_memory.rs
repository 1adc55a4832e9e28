//! A work-group needs more local memory than the device has.

use cltape_format::Value;
use cltape_format::api::{Arg, Function};
use cltape_format::emulation::Limit;
use cltape_model::Kernel;
use cltape_model::text::{Count, Size, contrast, list};

use super::Rule;
use super::breach::{Attempt, Excess, LaunchLimit};
use crate::run::total;
use crate::{Finding, Severity, Standing};

pub(super) const RULE: Rule =
    Rule { name: "local-memory", explanation: include_str!("local_memory.md") };

/// Some drivers count a few bytes of their own in a kernel's figure, and still run it at the limit.
const DRIVER_SHARE: u64 = 16;

#[derive(Default)]
pub(super) struct LocalMemory;

impl LaunchLimit for LocalMemory {
    const RULE: &'static Rule = &RULE;

    fn excess(&mut self, attempt: &Attempt) -> Option<Excess> {
        let Attempt { step, launch, device, is_refused } = *attempt;
        let limit = device.limits.get(Limit::LocalMemory)?;
        let figures = launch.kernel.figures(device.id, &step.process.objects);
        let own = figures.and_then(|figures| figures.local_memory).unwrap_or(0);
        let passed = total(local_arguments(&launch.kernel).map(|(_, bytes)| bytes));
        let certain = if is_refused { own } else { own - own % DRIVER_SHARE };
        if certain.saturating_add(passed) <= limit {
            return None;
        }
        let (amount, kernel) = (own.saturating_add(passed), launch.kernel.clone());
        let describe = Box::new(move || finding(&kernel, own, amount, limit));
        Some(Excess { kind: "bytes", amount, describe })
    }
}

/// The index and size of each argument that asks for local memory.
fn local_arguments(kernel: &Kernel) -> impl Iterator<Item = (u64, u64)> {
    kernel.arguments.iter().filter_map(|(&index, argument)| {
        let args = argument.set_by.args();
        if args.function != Function::clSetKernelArg || *args.get(Arg::arg_value) != Value::Null {
            return None;
        }
        // Without argument info, the size of a handle may mean a null buffer.
        let size = args.int(Arg::arg_size);
        let is_buffer = kernel.param(index).map_or(size <= 8, |param| param.takes_memory());
        (!is_buffer).then_some((index, size))
    })
}

fn finding(kernel: &Kernel, own: u64, bytes: u64, limit: u64) -> Finding {
    let ([needed, there], name) = (contrast([bytes, limit]), &kernel.name);
    let message = format!(
        "kernel `{name}` needs {needed} of local memory for each work-group, where the device has \
         {there}"
    );
    let mut finding = Finding::new(&RULE, Severity::Warning, message);
    finding.set_bytes("each work-group", bytes, Standing::Reported);
    finding.set_limit("local memory", limit, Standing::Reported);
    let variables = (own > 0).then(|| format!("{} in its own variables", Count(own, "byte")));
    let arguments = local_arguments(kernel)
        .map(|(index, size)| format!("{} in {}", Size(size), kernel.describe_argument(index)));
    finding.note(format!("that is {}", list(variables.into_iter().chain(arguments), 4)));
    finding.help = Some(
        "size the tiles by CL_DEVICE_LOCAL_MEM_SIZE, or keep part of them in global memory".into(),
    );
    finding
}
