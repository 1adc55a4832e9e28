//! A work-group needs more local memory than the device has.

use cltape_format::device_limits::{Exceeded, Limit};
use cltape_format::facts::KernelFigures;
use cltape_model::text::{Count, Grouped, Size, contrast, list};
use cltape_model::{Device, Kernel};
use cltape_source::KernelFootprint;

use super::breach::{Attempt, Breaches, Excess, LaunchLimit};
use super::unlaunched::{IdleKernel, Unlaunched};
use super::{Check, Rule};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep, total};
use crate::{AnalysisReport, Finding, Quote, Severity, Standing};

pub(super) const RULE: Rule =
    Rule { name: "local-memory", explanation: include_str!("local_memory.md") };

#[derive(Default)]
pub(super) struct LocalMemoryCheck {
    launches: Breaches<LocalMemory>,
    unlaunched: Unlaunched,
}

impl Check for LocalMemoryCheck {
    fn observe(&mut self, step: &TraceStep) {
        self.launches.observe(step);
        self.unlaunched.observe(step);
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        Box::new(self.launches).conclude(run, report);
        // One macro often sizes many kernels, so the first of each size stands for the others.
        let mut found = Repeats::default();
        self.unlaunched.for_each(run, |kernel| {
            if let Some(finding) = in_build(&kernel) {
                found.keep_gravest(finding.bytes, finding);
            }
        });
        report.findings.extend(found.findings());
    }
}

/// The bytes of a kernel's own variables.
#[derive(Clone, Copy)]
struct OwnBytes(u64, Standing);

impl OwnBytes {
    /// `source` is asked only where the recorded driver's figure is absent or too large.
    fn of(
        figures: Option<&KernelFigures>,
        device: &Device,
        source: impl FnOnce() -> Option<u64>,
    ) -> Self {
        match figures.and_then(|figures| figures.local_memory) {
            Some(bytes @ 1..) if device.recorded().doubles_local_memory() => {
                Self(source().map_or(bytes / 2, |source| source.min(bytes)), Standing::Estimated)
            }
            Some(bytes) => Self(bytes, Standing::Reported),
            None if device.is_profile() => Self(source().unwrap_or(0), Standing::Estimated),
            None => Self(0, Standing::Reported),
        }
    }
}

#[derive(Default)]
struct LocalMemory;

impl LaunchLimit for LocalMemory {
    const RULE: &'static Rule = &RULE;

    fn excess(&mut self, attempt: &Attempt) -> Option<Excess> {
        let Attempt { step, launch, device, is_refused } = *attempt;
        let kernel = &launch.kernel;
        let source =
            || Some(step.sources.footprint(step.trace, kernel, device).ok()?.local_bytes());
        let own = OwnBytes::of(kernel.figures(device.id, &step.process.objects), device, source);
        let sizes = || kernel.local_arguments().map(|(_, bytes)| bytes);
        let exceeded @ Exceeded { amount, .. } = match is_refused {
            // This driver has held its own share against the kernel too.
            true => device.limits.check(Limit::LocalMemory, total(sizes().chain([own.0]))).err()?,
            false => device.limits.check_local_memory(own.0, sizes()).err()?,
        };
        let kernel = kernel.clone();
        let describe = Box::new(move || in_launch(&kernel, own, exceeded));
        Some(Excess { kind: "bytes", amount, describe })
    }
}

fn in_launch(kernel: &Kernel, OwnBytes(own, standing): OwnBytes, exceeded: Exceeded) -> Finding {
    let mut finding = warning(&kernel.name, exceeded, standing);
    let variables = (own > 0).then(|| format!("{} in its own variables", Count(own, "byte")));
    let arguments = kernel
        .local_arguments()
        .map(|(index, size)| format!("{} in {}", Size(size), kernel.describe_argument(index)));
    finding.note(format!("that is {}", list(variables.into_iter().chain(arguments), 4)));
    finding
}

fn in_build(kernel: &IdleKernel) -> Option<Finding> {
    let IdleKernel { name, device, figures, source, .. } = *kernel;
    let OwnBytes(own, standing) =
        OwnBytes::of(figures, device, || source.map(KernelFootprint::local_bytes));
    let exceeded = device.limits.check_local_memory(own, [].into_iter()).err()?;
    let mut finding = warning(name, exceeded, standing);
    finding.source = source.and_then(|source| source.locals.first()).map(|largest| {
        Quote::of(&largest.location, format!("takes {} bytes", Grouped(largest.bytes)))
    });
    // A compiler may remove an array through which no work-items talk.
    let is_sure = figures.is_some() || source.is_some_and(|source| source.has_barrier);
    Some(kernel.refuse(finding, is_sure))
}

fn warning(
    kernel: &str,
    Exceeded { amount, allowed, .. }: Exceeded,
    standing: Standing,
) -> Finding {
    let [needed, there] = contrast([amount, allowed]);
    let message = format!(
        "kernel `{kernel}` needs {needed} of local memory for each work-group, where the device \
         has {there}"
    );
    let mut finding = Finding::new(&RULE, Severity::Warning, message);
    finding.set_bytes("each work-group", amount, standing);
    finding.set_limit("local memory", allowed, Standing::Reported);
    finding.with_help(
        "size the tiles by CL_DEVICE_LOCAL_MEM_SIZE, or keep part of them in global memory",
    )
}
