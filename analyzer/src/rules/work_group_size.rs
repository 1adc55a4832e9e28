//! A launch has more work-items in a group than the device or the kernel allows.

use std::rc::Rc;

use cltape_format::Value;
use cltape_format::api::Arg;
use cltape_format::emulation::Limit;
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
        let given = launch.call.args().get(Arg::local_work_size).list();
        let implied = required.filter(|_| given.is_empty()).unwrap_or_default();
        let sizes = || given.iter().map(Value::int).chain(implied.iter().copied());
        let items = sizes().fold(1, u64::saturating_mul);

        // Some drivers state a low figure for every kernel, and run larger groups all the same.
        let of_kernel = figures.and_then(|figures| figures.max_group_size).filter(|_| is_refused);
        let of_device = device.limits.get(Limit::GroupSize);
        let of_kernel = of_kernel.filter(|&most| of_device.is_none_or(|limit| most < limit));
        let totals = [("this kernel", of_kernel), ("the device", of_device)];
        let totals =
            totals.into_iter().filter_map(|(whose, most)| Some((whose, None, items, most?)));
        let extents = sizes().zip(device.limits.figures(Limit::ItemSizes)).enumerate();
        let extents = extents.map(|(axis, (size, &most))| ("the device", Some(axis), size, most));
        let (whose, axis, amount, limit) =
            totals.chain(extents).find(|&(.., amount, limit)| amount > limit)?;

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
            finding.help = Some(String::from(
                "keep the local size within the kernel's CL_KERNEL_WORK_GROUP_SIZE and the \
                 device's CL_DEVICE_MAX_WORK_ITEM_SIZES, or leave it to the driver",
            ));
            finding
        });
        Some(Excess { kind: if axis.is_some() { "extent" } else { "items" }, amount, describe })
    }
}
