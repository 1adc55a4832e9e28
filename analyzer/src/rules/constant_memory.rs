//! A launch has larger or more `constant` arguments than the device allows.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_format::emulation::Limit;
use cltape_format::facts::KernelParam;
use cltape_model::text::{contrast, list};
use opencl_sys as cl;

use super::Rule;
use super::breach::{Attempt, Excess, LaunchLimit};
use crate::{AnalysisReport, Finding, Severity, Standing};

pub(super) const RULE: Rule =
    Rule { name: "constant-memory", explanation: include_str!("constant_memory.md") };

#[derive(Default)]
pub(super) struct ConstantMemory {
    /// The kernels whose parameters are not known, by the reason.
    unknown: BTreeMap<Rc<str>, BTreeSet<Rc<str>>>,
}

impl LaunchLimit for ConstantMemory {
    const RULE: &'static Rule = &RULE;
    const REFUSALS: &'static [i32] = &[cl::CL_OUT_OF_RESOURCES, cl::CL_INVALID_KERNEL_ARGS];

    fn excess(&mut self, attempt: &Attempt) -> Option<Excess> {
        let Attempt { step, launch, device, .. } = *attempt;
        let (kernel, limits) = (&launch.kernel, &device.limits);
        let buffers = || {
            kernel.arguments.iter().filter_map(|(&index, argument)| {
                Some((index as usize, step.process.objects.mem(argument.object?)?.size))
            })
        };
        let (count, largest) =
            buffers().fold((0, 0), |(count, most), (_, size)| (count + 1, size.max(most)));
        // Finding the parameters may take libclang, so only a launch that could be at fault does.
        if limits.allows(Limit::ConstantBuffer, largest)
            && limits.allows(Limit::ConstantArguments, count)
        {
            return None;
        }
        let judge = |params: &[KernelParam]| {
            let constants = buffers().filter_map(|(index, size)| {
                let param = params.get(index)?;
                (param.address_space == cl::CL_KERNEL_ARG_ADDRESS_CONSTANT).then_some((size, param))
            });
            let constants: Vec<_> = constants.collect();
            let &(size, param) = constants.iter().max_by_key(|(size, _)| size)?;
            let passed = |limit, amount| limits.get(limit).filter(|&most| amount > most);
            let (name, count) = (Rc::clone(&kernel.name), constants.len() as u64);
            if let Some(limit) = passed(Limit::ConstantBuffer, size) {
                let param = param.name.clone();
                let describe = Box::new(move || too_large(&name, &param, size, limit));
                return Some(Excess { kind: "size", amount: size, describe });
            }
            let limit = passed(Limit::ConstantArguments, count)?;
            let describe = Box::new(move || too_many(&name, count, limit));
            Some(Excess { kind: "count", amount: count, describe })
        };
        step.sources.with_params(step.trace, kernel, device, judge).unwrap_or_else(|reason| {
            self.unknown.entry(reason).or_default().insert(Rc::clone(&kernel.name));
            None
        })
    }

    fn report_gaps(self, report: &mut AnalysisReport) {
        for (reason, kernels) in self.unknown {
            let kernels = list(kernels.iter().map(|name| format!("`{name}`")), 4);
            report.gap(
                &RULE,
                format!("could not tell the constant arguments of {kernels}: {reason}"),
            );
        }
    }
}

fn too_large(kernel: &str, param: &str, bytes: u64, limit: u64) -> Finding {
    let [given, allowed] = contrast([bytes, limit]);
    let message = format!(
        "the constant argument `{param}` of kernel `{kernel}` is a buffer of {given}, where the \
         device allows {allowed}"
    );
    let mut finding = Finding::new(&RULE, Severity::Warning, message);
    finding.set_bytes("buffer", bytes, Standing::Measured);
    finding.set_limit("maximum", limit, Standing::Reported);
    finding.help = Some("declare it `global const`, or pass a sub-buffer of what is read".into());
    finding
}

fn too_many(kernel: &str, count: u64, limit: u64) -> Finding {
    let message = format!(
        "kernel `{kernel}` has {count} constant arguments, where the device allows {limit}"
    );
    let mut finding = Finding::new(&RULE, Severity::Warning, message);
    finding.limit = Some(limit);
    finding.help = Some("declare some of them `global const`, or join them in one buffer".into());
    finding
}
