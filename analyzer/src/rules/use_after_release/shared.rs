//! Shared allocations, which are known by their address, after they have been freed.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::Call;
use cltape_format::api::{Action, Arg};
use cltape_model::residency::ProcessId;
use cltape_model::{Allocation, Backing, Effect, Stamp};

use super::RULE;
use crate::finding::Repeats;
use crate::handles::is_launch;
use crate::misuse::role_with_outcome;
use crate::run::TraceStep;
use crate::{Finding, Severity, Site};

const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct FreedMemory {
    /// By process and first address.
    freed: BTreeMap<(ProcessId, u64), Freed>,
    /// By whether a kernel is given the memory. Otherwise it is freed twice.
    pub found: Repeats<bool>,
}

#[derive(Clone)]
struct Freed {
    allocation: Rc<Allocation>,
    by: Stamp,
}

impl FreedMemory {
    #[inline]
    pub fn observe(&mut self, step: &TraceStep, call: &Call) {
        if call.action() == Action::Free && step.effects.is_empty() {
            self.free_again(step, call);
        } else if !self.freed.is_empty() && is_launch(call) {
            self.launch(step, call);
        }
        for effect in step.effects {
            if let Effect::Freed(allocation) = effect
                && matches!(allocation.backing, Backing::Shared(_))
            {
                if self.freed.len() == REMEMBERED {
                    self.freed.clear();
                }
                let freed = Freed { allocation: Rc::clone(allocation), by: Stamp::of(call) };
                self.freed.insert((step.id, allocation.call.result().int()), freed);
            }
        }
    }

    /// What an address pointed into, unless it has been handed out again.
    fn find(&self, step: &TraceStep, address: u64) -> Option<Freed> {
        let ((_, start), freed) =
            self.freed.range((step.id, 0)..=(step.id, address)).next_back()?;
        let is_inside = address < start.saturating_add(freed.allocation.size?);
        (is_inside && step.process.shared_at(address).is_none()).then(|| freed.clone())
    }

    fn free_again(&mut self, step: &TraceStep, call: &Call) {
        let Some(freed) = self.find(step, call.args().int(Arg::ptr)) else { return };
        step.claim(&RULE);
        self.found.add(false, || {
            let message = format!("one {} is freed twice", freed.allocation.backing.noun());
            let mut finding = Finding::new(&RULE, Severity::Error, message);
            finding.cite(step.site(call), role_with_outcome(call, "frees it again"));
            freed.explain(step, &mut finding);
            finding.with_help("free it once, and clear the pointer")
        });
    }

    fn launch(&mut self, step: &TraceStep, call: &Call) -> Option<()> {
        let kernel = step.kernel_of(call)?;
        let (index, freed) = kernel.arguments.iter().find_map(|(&index, argument)| {
            let freed = self.find(step, argument.set_by.args().int(Arg::arg_value))?;
            // A pointer that is set later may be to the program's own memory, at the same address.
            let lifetime = freed.allocation.call.number..freed.by.number;
            lifetime.contains(&argument.set_by.number).then_some((index, freed))
        })?;
        self.found.add(true, || {
            let (name, argument) = (&kernel.name, kernel.describe_argument(index));
            let noun = freed.allocation.backing.noun();
            let message = format!("{argument} of kernel `{name}` points into a freed {noun}");
            let mut finding = Finding::new(&RULE, Severity::Warning, message);
            finding.kernel = Some(kernel.name.to_string());
            finding.cite(step.site(call), role_with_outcome(call, "launches the kernel"));
            freed.explain(step, &mut finding);
            finding.with_help("free it once the kernel is done, or set the argument again")
        });
        Some(())
    }
}

impl Freed {
    fn explain(&self, step: &TraceStep, finding: &mut Finding) {
        finding.cite(Site::stamped(step.id, self.by), "frees it");
        finding.cite(step.site(&self.allocation.call), "allocates it");
    }
}
