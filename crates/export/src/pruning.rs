//! Leaves out the kernels that nothing launches, and the functions that only they call.

use std::collections::BTreeSet;
use std::rc::Rc;

use cltape_edit::{Edited, NewCode, NewSource};
use cltape_format::api::Arg;
use cltape_format::read::{EventKind, Trace};
use cltape_model::{Build, Effect, Kernel, Model};
use cltape_source::{Compiler, Target, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Diagnosis, Result};

/// The kernels that stay, by the number of the call that built their source. A program that is not
/// listed stays whole.
#[derive(Default)]
pub struct KeptKernels(FxHashMap<u64, BTreeSet<String>>);

impl KeptKernels {
    pub fn leaves_out(&self, kernel: &Kernel) -> bool {
        let kept = source_build(kernel).and_then(|build| self.0.get(&build));
        kept.is_some_and(|kept| !kept.contains(&*kernel.name))
    }
}

/// The trace with smaller sources, if any could be made smaller. Its calls keep their numbers.
pub fn prune(
    trace: &Trace,
    diagnosis: &Diagnosis,
    compiler: &Compiler,
) -> Result<(Option<Edited>, KeptKernels)> {
    let cited: FxHashSet<_> = diagnosis.findings.iter().flat_map(|it| &it.calls).collect();
    let (mut model, mut effects, mut used) = (Model::bounded(), Vec::new(), KeptKernels::default());
    let (mut builds, mut with_launches) =
        (FxHashMap::<_, Vec<Rc<Build>>>::default(), FxHashSet::default());
    for event in trace.events() {
        let objects = &model.apply(&event, &mut effects).objects;
        let EventKind::Enter(call) = &event.kind else { continue };
        let mut keep = |kernel: &Kernel| {
            let build = source_build(kernel)?;
            used.0.entry(build).or_default().insert(kernel.name.to_string());
            Some(build)
        };
        // What goes wrong with a kernel may be the bug, even if it is never launched.
        if !call.succeeded() || cited.contains(&call.number) {
            call.args().object(Arg::kernel).and_then(|id| keep(objects.kernel(id)?));
        }
        match (effects.first(), call.args().object(Arg::program).and_then(|id| objects.get(id))) {
            (Some(Effect::Submitted(command)), _) => {
                with_launches.extend(command.launches.iter().filter_map(|it| keep(&it.kernel)));
            }
            (Some(Effect::Built(build)), Some(program)) => {
                builds.entry(program.created_by()).or_default().push(Rc::clone(build));
            }
            _ => {}
        }
    }
    let (mut code, mut kept) = (NewCode::default(), KeptKernels::default());
    for (creation, builds) in builds {
        if let [build] = &builds[..]
            && with_launches.contains(&build.call.number)
            && let Some(kernels) = used.0.remove(&build.call.number)
            && let ([(_, source)], Some(&device)) = (&build.sources().0[..], build.devices.first())
            && let unit = Unit::recorded(trace, build, source)?
            && let target = Target::of(&model.devices()[device])
            && let Ok(pruned) = compiler.prune(&unit, &target, kernels.iter().cloned().collect())
            && pruned.size() < unit.size()
        {
            code.replace_source(creation, NewSource::of(&pruned));
            kept.0.insert(build.call.number, kernels);
        }
    }
    let edited = (!kept.0.is_empty()).then(|| Edited::new(trace, &mut code)).transpose()?;
    Ok((edited, kept))
}

/// The number of the `clBuildProgram` that all of a kernel's code comes from, if there is one.
fn source_build(kernel: &Kernel) -> Option<u64> {
    Some(kernel.build.as_ref()?.sole_source()?.0.call.number)
}
