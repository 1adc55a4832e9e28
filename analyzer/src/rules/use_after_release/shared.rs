//! Shared allocations, which are known by their address, after they have been freed.

use std::collections::BTreeMap;
use std::ops::Range;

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
    found: Repeats<bool>,
}

#[derive(Clone)]
struct Freed {
    noun: &'static str,
    addresses: Range<u64>,
    allocated: Stamp,
    freed: Stamp,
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
                self.remember(step, call, allocation);
            }
        }
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.found.findings()
    }

    fn remember(&mut self, step: &TraceStep, call: &Call, allocation: &Allocation) {
        if self.freed.len() == REMEMBERED {
            self.freed.clear();
        }
        let start = allocation.call.result().int();
        let freed = Freed {
            noun: allocation.backing.noun(),
            addresses: start..start.saturating_add(allocation.size.unwrap_or(0)),
            allocated: Stamp::of(&allocation.call),
            freed: Stamp::of(call),
        };
        self.freed.insert((step.id, start), freed);
    }

    /// What an address pointed into, unless it has been handed out again.
    fn find(&self, step: &TraceStep, address: u64) -> Option<Freed> {
        let (_, freed) = self.freed.range((step.id, 0)..=(step.id, address)).next_back()?;
        let is_stale =
            freed.addresses.contains(&address) && step.process.shared_at(address).is_none();
        is_stale.then(|| freed.clone())
    }

    fn free_again(&mut self, step: &TraceStep, call: &Call) {
        let Some(freed) = self.find(step, call.args().int(Arg::ptr)) else { return };
        step.claim(&RULE);
        self.found.add(false, || {
            let message = format!("one {} is freed twice", freed.noun);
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
            let lifetime = freed.allocated.number..freed.freed.number;
            lifetime.contains(&argument.set_by.number).then_some((index, freed))
        })?;
        self.found.add(true, || {
            let (name, argument, noun) =
                (&kernel.name, kernel.describe_argument(index), freed.noun);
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
        finding.cite(Site::stamped(step.id, self.freed), "frees it");
        finding.cite(Site::stamped(step.id, self.allocated), "allocates it");
    }
}
