//! A launch has larger or more `constant` arguments than the device allows.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_format::device_limits::{Exceeded, Limit};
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
        let buffers = || kernel.memory_arguments(&step.process.objects);
        // Finding the parameters may take libclang, so only a launch that could be at fault does.
        limits.check_constants(buffers().map(|(_, size)| size)).err()?;
        let judge = |params: &[KernelParam]| {
            let params =
                buffers().filter_map(|(index, size)| Some((size, params.get(index as usize)?)));
            let constants: Vec<_> = params.filter(|(_, param)| param.is_constant()).collect();
            let Exceeded { limit, amount, allowed, .. } =
                limits.check_constants(constants.iter().map(|(size, _)| *size)).err()?;
            let name = Rc::clone(&kernel.name);
            if limit == Limit::ConstantArguments {
                let describe = Box::new(move || too_many(&name, amount, allowed));
                return Some(Excess { kind: "count", amount, describe });
            }
            let param = constants.iter().max_by_key(|(size, _)| size)?.1.name.clone();
            let describe = Box::new(move || too_large(&name, &param, amount, allowed));
            Some(Excess { kind: "size", amount, describe })
        };
        if let Some(params) = kernel.params() {
            return judge(params);
        }
        let source = step.sources.footprint(step.trace, kernel, device).inspect_err(|reason| {
            self.unknown.entry(Rc::clone(reason)).or_default().insert(Rc::clone(&kernel.name));
        });
        judge(&source.ok()?.params)
    }

    fn report_gaps(self, report: &mut AnalysisReport) {
        for (reason, kernels) in self.unknown {
            let kernels = list(kernels.iter().map(|name| format!("`{name}`")), 4);
            let message = format!("could not tell the constant arguments of {kernels}: {reason}");
            report.gap(&RULE, message);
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
    finding.with_help("declare it `global const`, or pass a sub-buffer of what is read")
}

fn too_many(kernel: &str, count: u64, limit: u64) -> Finding {
    let message = format!(
        "kernel `{kernel}` has {count} constant arguments, where the device allows {limit}"
    );
    let mut finding = Finding::new(&RULE, Severity::Warning, message);
    finding.limit = Some(limit);
    finding.with_help("declare some of them `global const`, or join them in one buffer")
}
