//! A work-group needs more local memory than the device has.

use cltape_format::device_limits::{Exceeded, Limit};
use cltape_model::Kernel;
use cltape_model::text::{Count, Size, contrast, list};

use super::Rule;
use super::breach::{Attempt, Excess, LaunchLimit};
use crate::run::total;
use crate::{Finding, Severity, Standing};

pub(super) const RULE: Rule =
    Rule { name: "local-memory", explanation: include_str!("local_memory.md") };

#[derive(Default)]
pub(super) struct LocalMemory;

impl LaunchLimit for LocalMemory {
    const RULE: &'static Rule = &RULE;

    fn excess(&mut self, attempt: &Attempt) -> Option<Excess> {
        let Attempt { step, launch, device, is_refused } = *attempt;
        let figures = launch.kernel.figures(device.id, &step.process.objects);
        let own = figures.and_then(|figures| figures.local_memory).unwrap_or(0);
        let sizes = || launch.kernel.local_arguments().map(|(_, bytes)| bytes);
        let Exceeded { amount, allowed, .. } = match is_refused {
            // This driver has held its own share against the kernel too.
            true => device.limits.check(Limit::LocalMemory, total(sizes().chain([own]))).err()?,
            false => device.limits.check_local_memory(own, sizes()).err()?,
        };
        let kernel = launch.kernel.clone();
        let describe = Box::new(move || finding(&kernel, own, amount, allowed));
        Some(Excess { kind: "bytes", amount, describe })
    }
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
    let arguments = kernel
        .local_arguments()
        .map(|(index, size)| format!("{} in {}", Size(size), kernel.describe_argument(index)));
    finding.note(format!("that is {}", list(variables.into_iter().chain(arguments), 4)));
    finding.with_help(
        "size the tiles by CL_DEVICE_LOCAL_MEM_SIZE, or keep part of them in global memory",
    )
}
