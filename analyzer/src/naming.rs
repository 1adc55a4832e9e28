//! Gives cited calls the names that users know them by: a launch's number, and for new memory the
//! kernel argument that gets it.

use cltape_format::api::{Action, Function, Work};
use cltape_format::read::Trace;
use cltape_model::{Effect, Model};
use cltape_source::Inspector;
use rustc_hash::FxHashMap;

use crate::run::distinct;
use crate::{AnalysisReport, Site};

impl AnalysisReport {
    /// It reads the traces again, as far as the last name. Keeping all names instead would take
    /// memory in proportion to the launches.
    pub fn name_sites(&mut self, traces: &[Trace], sources: &Inspector) {
        for (index, trace) in distinct(traces).into_iter().enumerate() {
            let mut open = FxHashMap::<u64, Vec<&mut Site>>::default();
            for site in self.findings.iter_mut().flat_map(|finding| &mut finding.sites) {
                if site.trace == index && can_be_named(site) {
                    open.entry(site.call).or_default().push(site);
                }
            }
            name(open, trace, sources);
        }
    }
}

fn can_be_named(site: &Site) -> bool {
    let function = Function::ALL.iter().find(|function| function.name() == site.function);
    function.is_some_and(|function| match function.spec().action {
        Action::CreateBuffer | Action::CreateImage | Action::Allocate(_) => site.error.is_none(),
        action => matches!(action, Action::Enqueue(Work::Launch | Work::Run)),
    })
}

fn name(mut open: FxHashMap<u64, Vec<&mut Site>>, trace: &Trace, sources: &Inspector) {
    let (mut model, mut effects, mut events) = (Model::bounded(), Vec::new(), trace.events());
    while !open.is_empty()
        && let Some(event) = events.next()
    {
        let process = model.apply(&event, &mut effects);
        for effect in &effects {
            match effect {
                Effect::Freed(allocation) => drop(open.remove(&allocation.call.number)),
                Effect::Submitted(command) => {
                    for site in open.remove(&command.call.number).into_iter().flatten() {
                        site.launch = command.launches.first().map(|launch| launch.number);
                    }
                    for (allocation, access) in command.allocations() {
                        if let Some((launch, index)) = command.argument_of(access)
                            && let Some(device) = command.device.and_then(|id| process.device(id))
                            && let Some(sites) = open.remove(&allocation.call.number)
                        {
                            let params = sources.params(trace, &launch.kernel, device);
                            let name = params.get(index as usize).and_then(|param| param.name());
                            sites.into_iter().for_each(|it| it.argument = name.map(String::from));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
