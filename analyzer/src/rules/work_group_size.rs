//! A launch has more work-items in a group than the device or the kernel allows.

use std::rc::Rc;

use cltape_format::api::Arg;
use cltape_format::device_limits::{Limit, group_of};
use cltape_model::text::Grouped;
use opencl_sys as cl;

use super::Rule;
use super::breach::{Attempt, Excess, LaunchLimit};
use crate::{Finding, Severity};

pub(super) const RULE: Rule =
    Rule { name: "work-group-size", explanation: include_str!("work_group_size.md") };

#[derive(Default)]
pub(super) struct WorkGroupSize;

impl LaunchLimit for WorkGroupSize {
    const RULE: &'static Rule = &RULE;
    /// NVIDIA gives the last where a group has too few registers.
    const REFUSALS: &'static [i32] =
        &[cl::CL_INVALID_WORK_GROUP_SIZE, cl::CL_INVALID_WORK_ITEM_SIZE, cl::CL_OUT_OF_RESOURCES];

    fn excess(&mut self, attempt: &Attempt) -> Option<Excess> {
        let Attempt { step, launch, device, is_refused } = *attempt;
        let figures = launch.kernel.figures(device.id, &step.process.objects);
        let required = figures.and_then(|figures| figures.required_group_size.as_deref());
        let sides = group_of(launch.call.args().get(Arg::local_work_size), required);
        let items = sides.clone().fold(1, u64::saturating_mul);
        // Some drivers state a low figure for every kernel, and run larger groups all the same.
        let own =
            figures.and_then(|it| it.max_group_size).filter(|&most| is_refused && items > most);
        let (whose, axis, amount, limit) = match own {
            Some(most) if device.limits.check(Limit::GroupSize, most + 1).is_ok() => {
                ("this kernel", None, items, most)
            }
            _ => {
                let mut group = device.limits.check_group(sides.clone()).err()?;
                if required.is_some() {
                    // An emulation has put its driver's answer into the kernel's figure.
                    let emulated = device.info.emulated.as_ref().and(figures?.max_group_size);
                    let most = emulated.or(*device.driver.required_group_size);
                    group = device.limits.with_groups_up_to(most).check_group(sides).err()?;
                }
                ("the device", group.axis, group.amount, group.allowed)
            }
        };

        let kernel = Rc::clone(&launch.kernel.name);
        let describe = Box::new(move || {
            let along = axis.map(|axis| format!(" in dimension {axis}")).unwrap_or_default();
            let message = format!(
                "kernel `{kernel}` is launched in work-groups of {}{along}, where {whose} allows {}",
                Grouped(amount),
                Grouped(limit)
            );
            let mut finding = Finding::new(&RULE, Severity::Warning, message);
            finding.limit = Some(limit);
            finding.with_help(
                "keep the local size within the kernel's CL_KERNEL_WORK_GROUP_SIZE and the \
                 device's CL_DEVICE_MAX_WORK_ITEM_SIZES, or leave it to the driver",
            )
        });
        Some(Excess { kind: if axis.is_some() { "extent" } else { "items" }, amount, describe })
    }
}
