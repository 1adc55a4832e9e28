//! Memory that the driver is measured to put on a device which the calls did not choose.

use std::collections::BTreeMap;

use cltape_format::api::Action;
use cltape_format::record::Fact;
use cltape_model::measured::CardUse;
use cltape_model::residency::{Pool, PoolId, ProcessId};
use cltape_model::text::{Size, list};
use opencl_sys::CL_DEVICE_TYPE_CPU;

use super::RULE;
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep, total};
use crate::{Finding, Severity, Site, Standing};

/// Drivers take a little on every card, only to list it.
const OVERHEAD: u64 = 16 << 20;
/// On a card that the program uses too, the driver's own needs can be this large.
const OVERHEAD_IN_USE: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct Misplacements {
    /// The first call by which each process made a context on each device.
    chosen: BTreeMap<ProcessId, BTreeMap<PoolId, Site>>,
    /// Each process's latest call that made a context, whose devices a fact is about to name.
    creating: BTreeMap<ProcessId, Site>,
}

/// One process, and the devices on which it made contexts.
struct Choices<'a> {
    run: &'a MergedRun<'a>,
    id: ProcessId,
    devices: Vec<(&'a Pool, &'a Site)>,
}

impl Misplacements {
    pub fn observe(&mut self, step: &TraceStep) {
        if let Some(call) = step.entered().filter(|call| call.action() == Action::CreateContext) {
            self.creating.insert(step.id, step.site(call));
        } else if let Some(Fact::Context(facts)) = step.fact() {
            let Some(site) = self.creating.get(&step.id) else { return };
            for pool in step.pools_of(Some(facts.context)) {
                self.chosen.entry(step.id).or_default().entry(pool.id).or_insert(site.clone());
            }
        }
    }

    /// One for each card. `are_calls_right` is whether all calls were seen, and none is at fault.
    pub fn findings(self, run: &MergedRun, are_calls_right: bool) -> Vec<Finding> {
        let mut found = Repeats::default();
        for (&id, chosen) in &self.chosen {
            let devices = chosen.iter().map(|(&pool, site)| (run.residency.pool(pool), site));
            let choices = Choices { run, id, devices: devices.collect() };
            if choices.pools().any(|pool| pool.device.is_profile()) {
                continue;
            }
            for card in &run.recordings[id.trace].measured.cards {
                let Some(mut finding) = choices.judge(card) else { continue };
                if are_calls_right {
                    finding.notes.insert(0, CALLS_ARE_RIGHT.into());
                }
                found.add((card.card.pci.clone(), card.card.name.clone()), || finding);
            }
        }
        found.findings().collect()
    }
}

const CALLS_ARE_RIGHT: &str = "the calls were right: none of them puts this memory there. The driver \
                               did, or another API in the same process, such as CUDA or OpenGL";

impl Choices<'_> {
    fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.devices.iter().map(|&(pool, _)| pool)
    }

    /// What the process holds on the card without having asked.
    fn surplus(&self, card: &CardUse) -> Option<u64> {
        let Self { run, id, .. } = *self;
        let held = card.processes.get(&id.number)?.peak();
        let is_here = |pool: &&Pool| run.card(id, pool).is_some_and(|its| std::ptr::eq(its, card));
        let Some(here) = self.pools().find(is_here) else {
            // A card that cannot be told from the chosen one may be that one.
            let is_told_apart = |pool: &Pool| {
                run.card(id, pool).is_some() || pool.device.info.is_of_type(CL_DEVICE_TYPE_CPU)
            };
            return (held >= OVERHEAD && self.pools().all(is_told_apart)).then_some(held);
        };
        // What is missing from its other cards must have turned up here.
        let shortfall = |other: &Pool| {
            Some(other.share_of(id).asked.peak().saturating_sub(run.measured_peak(id, other)?))
        };
        let missing = total(self.pools().filter(|other| !is_here(other)).filter_map(shortfall));
        let surplus = held.saturating_sub(here.share_of(id).predicted.peak());
        (missing >= OVERHEAD_IN_USE && surplus >= missing / 10 * 9).then_some(surplus)
    }

    fn judge(&self, card: &CardUse) -> Option<Finding> {
        let (run, id, bytes) = (self.run, self.id, self.surplus(card)?);
        let place = card.card.pci.as_ref().map(|pci| format!(" at {pci}")).unwrap_or_default();
        let message = format!(
            "{} is measured to hold {} that it never asked for on {}{place}",
            run.describe_process(id),
            Size(bytes),
            card.card.name
        );
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.set_bytes("not asked for", bytes, Standing::Measured);
        for &(pool, site) in &self.devices {
            finding.cite(site.clone(), format!("chooses {}", pool.device));
        }
        let uses = self.pools().map(|pool| {
            let (asked, device) = (pool.share_of(id).asked.peak(), &pool.device);
            let measured = run.measured_peak(id, pool).map(Size);
            let measured = measured.map(|size| format!(" and is measured at {size}"));
            format!("{} of {device}{}", Size(asked), measured.unwrap_or_default())
        });
        let host = run.host_peak(id).map(|peak| format!("; in host memory it has {}", Size(peak)));
        finding.note(format!("it asked for {}{}", list(uses, 4), host.unwrap_or_default()));
        Some(finding.with_help(
        "hide the other cards from each process, with CUDA_VISIBLE_DEVICES or GPU_DEVICE_ORDINAL, \
         and send the trace to the driver's maker",
    ))
    }
}
