//! The kernels that are built and never launched, on a profile whose driver refuses a whole build
//! for one kernel's memory.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::Action;
use cltape_format::facts::KernelFigures;
use cltape_format::record::Fact;
use cltape_model::{Build, Device, Effect, Kernel};
use cltape_source::KernelFootprint;

use crate::run::{MergedRun, TraceStep};
use crate::{Finding, Severity, Site};

/// The builds, by trace and call.
#[derive(Default)]
pub(super) struct Unlaunched(BTreeMap<(usize, u64), BuiltProgram>);

struct BuiltProgram {
    site: Site,
    build: Rc<Build>,
    device: Rc<Device>,
    /// Those that the program has created.
    kernels: BTreeMap<Rc<str>, CreatedKernel>,
}

#[derive(Default)]
struct CreatedKernel {
    figures: Option<KernelFigures>,
    is_launched: bool,
}

pub(super) struct IdleKernel<'a> {
    pub name: &'a str,
    pub device: &'a Device,
    /// The recorded driver's, where the program created the kernel.
    pub figures: Option<&'a KernelFigures>,
    pub source: Option<&'a KernelFootprint>,
    site: &'a Site,
}

impl Unlaunched {
    pub fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            match effect {
                Effect::Built(build) => self.add_build(step, build),
                Effect::Submitted(command) if !self.0.is_empty() => {
                    for launch in &command.launches {
                        self.update(step, &launch.kernel, |it, _| it.is_launched = true);
                    }
                }
                _ => {}
            }
        }
        let objects = &step.process.objects;
        if let Some(Fact::Kernel(facts)) = step.fact()
            && let Some(kernel) = objects.kernel(facts.kernel)
        {
            self.update(step, kernel, |it, on| {
                it.figures = kernel.figures(on.id, objects).cloned()
            });
        }
    }

    fn add_build(&mut self, step: &TraceStep, build: &Rc<Build>) {
        let makes_code =
            build.call.action() != Action::Compile && !build.options().contains("-create-library");
        if let Some(device) = step.target_of(build)
            && device.is_profile()
            && *device.driver.refuses_at_build
            && makes_code
            && build.call.succeeded()
        {
            let (site, kernels) = (step.site(&build.call), BTreeMap::new());
            let (build, device) = (Rc::clone(build), Rc::clone(device));
            self.0.insert(site.key(), BuiltProgram { site, build, device, kernels });
        }
    }

    fn update(
        &mut self,
        step: &TraceStep,
        kernel: &Kernel,
        change: impl FnOnce(&mut CreatedKernel, &Device),
    ) {
        let key = kernel.build.as_ref().map(|build| (step.id.trace, build.call.number));
        if let Some(program) = key.and_then(|key| self.0.get_mut(&key)) {
            change(program.kernels.entry(Rc::clone(&kernel.name)).or_default(), &program.device);
        }
    }

    /// A source that cannot be read is no gap here, since `unsupported-feature` names it.
    pub fn for_each(&self, run: &MergedRun, mut visit: impl FnMut(IdleKernel)) {
        for BuiltProgram { site, build, device, kernels } in self.0.values() {
            let trace = run.trace(site.process_id());
            let sources = run.sources.kernels(trace, Some(build), device).unwrap_or_default();
            let mut all: BTreeMap<_, _> = kernels.keys().map(|name| (&**name, None)).collect();
            all.extend(sources.iter().map(|source| (&*source.name, Some(source))));
            for (name, source) in all {
                let created = kernels.get(name);
                if created.is_none_or(|kernel| !kernel.is_launched) {
                    let figures = created.and_then(|kernel| kernel.figures.as_ref());
                    visit(IdleKernel { name, device, figures, source, site });
                }
            }
        }
    }
}

impl IdleKernel<'_> {
    /// Completes a warning about its memory. `is_sure` says that no compiler can do without that.
    pub fn refuse(&self, mut finding: Finding, is_sure: bool) -> Finding {
        let driver = self.device.driver;
        if is_sure && driver.refuses_at_build.is_sure() {
            finding.severity = Severity::Error;
        }
        finding.kernel = Some(self.name.to_owned());
        finding.cite(self.site.clone(), "builds it");
        finding.note(format!(
            "it is never launched, but on {}, {} refuses the whole build for it ({})",
            self.device, driver.name, driver.refuses_at_build.basis
        ));
        finding
    }
}
