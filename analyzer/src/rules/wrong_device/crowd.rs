//! Processes that share one device, while another of the same kind does nothing.

use std::collections::BTreeMap;

use cltape_model::residency::{PoolId, ProcessId};
use cltape_model::text::{Count, Size};

use super::{RULE, THRESHOLD};
use crate::run::{MergedRun, TraceStep};
use crate::{Finding, Severity, Site, Standing};

const PROCESSES_SHOWN: usize = 3;

#[derive(Default)]
pub(super) struct Crowds {
    /// Every device that has run a kernel.
    devices: BTreeMap<PoolId, Crowd>,
}

#[derive(Default)]
struct Crowd {
    /// The processes that compute on the device and still hold memory there, each with its launch.
    present: BTreeMap<ProcessId, Site>,
    /// The most that were present at once, and some of them.
    most: usize,
    examples: Vec<Site>,
    /// What was resident then.
    bytes: u64,
}

impl Crowds {
    pub fn observe(&mut self, step: &TraceStep) {
        let held = |pool| step.residency.pool(pool).share_of(step.id).asked.now;
        let holds_much = |pool| held(pool) >= THRESHOLD.into();
        for pool in step.changes.iter().map(|change| change.resident().pool) {
            if let Some(crowd) = self.devices.get_mut(&pool).filter(|_| !holds_much(pool)) {
                crowd.present.remove(&step.id);
            }
        }
        let launch = step.accepted.filter(|(command, _)| !command.launches.is_empty());
        let Some((command, device)) = launch else { return };
        let Some(pool) = step.residency.pool_of(device) else { return };
        let crowd = self.devices.entry(pool.id).or_default();
        if holds_much(pool.id) {
            crowd.present.entry(step.id).or_insert_with(|| step.site(&command.call));
            if crowd.present.len() > crowd.most {
                (crowd.most, crowd.bytes) = (crowd.present.len(), pool.used());
                crowd.examples = crowd.present.values().take(PROCESSES_SHOWN).cloned().collect();
            }
        }
    }

    pub fn findings(&self, run: &MergedRun) -> impl Iterator<Item = Finding> {
        self.devices.iter().filter(|(_, crowd)| crowd.most > 1).filter_map(|(&id, crowd)| {
            let device = &run.residency.pool(id).device;
            let twin = run.residency.pools().iter().find(|other| {
                other.device.is_twin_of(device) && !self.devices.contains_key(&other.id)
            })?;
            let message = format!(
                "{} crowd device {} with {}, while its twin, device {}, stays idle",
                Count(crowd.most as u64, "process"),
                device.id,
                Size(crowd.bytes),
                twin.device.id
            );
            let mut finding = Finding::new(&RULE, Severity::Warning, message);
            finding.set_bytes("resident", crowd.bytes, Standing::Estimated);
            for site in &crowd.examples {
                let process = run.describe_process(site.process_id());
                finding.cite(site.clone(), format!("runs a kernel there for {process}"));
            }
            finding.note(format!(
                "no recorded process runs a kernel on {}; every process gets the same list of \
                 devices, and a driver does not spread them out",
                twin.device
            ));
            Some(finding.with_help("choose each process's device by its rank or by an option"))
        })
    }
}
