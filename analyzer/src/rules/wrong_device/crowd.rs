//! Processes that share one device, while another of the same type does nothing.

use std::collections::BTreeMap;

use cltape_model::Device;
use cltape_model::residency::{PoolId, ProcessId};
use cltape_model::text::{Count, Size};
use opencl_sys::{CL_DEVICE_TYPE_DEFAULT, CL_DEVICE_TYPE_GPU};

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

    /// Whether a device runs kernels, and is not shared while any other device is idle.
    pub fn is_well_used(&self, id: PoolId, run: &MergedRun) -> bool {
        self.devices.get(&id).is_some_and(|it| it.most <= 1 || self.idle(run).next().is_none())
    }

    fn idle<'a>(&self, run: &'a MergedRun) -> impl Iterator<Item = &'a Device> {
        let pools = run.residency.pools().iter();
        pools.filter(|pool| !self.devices.contains_key(&pool.id)).map(|pool| &*pool.device)
    }

    pub fn findings(&self, run: &MergedRun) -> impl Iterator<Item = Finding> {
        self.devices.iter().filter(|(_, crowd)| crowd.most > 1).filter_map(|(&id, crowd)| {
            let (device, share) = (&run.residency.pool(id).device, crowd.bytes / crowd.most as u64);
            let twin = self.idle(run).find(|other| other.is_twin_of(device));
            let idle = twin.or_else(|| self.idle(run).find(|it| can_relieve(it, device, share)))?;
            let other = match twin {
                Some(_) => format!("its twin, device {},", idle.id),
                None => format!("device {}, of the same type,", idle.id),
            };
            let message = format!(
                "{} crowd device {} with {}, while {other} stays idle",
                Count(crowd.most as u64, "process"),
                device.id,
                Size(crowd.bytes),
            );
            let mut finding = Finding::new(&RULE, Severity::Warning, message);
            finding.set_bytes("resident", crowd.bytes, Standing::Estimated);
            for site in &crowd.examples {
                let process = run.describe_process(site.process_id());
                finding.cite(site.clone(), format!("runs a kernel there for {process}"));
            }
            finding.note(format!(
                "no recorded process runs a kernel on {idle}; every process gets the same list of \
                 devices, and a driver does not spread them out"
            ));
            let [own, theirs] = [&**device, idle].map(|it| it.recorded().info.platform_name());
            if own != theirs {
                finding.note(format!(
                    "it is on the platform {theirs}, and the busy one on {own}; two drivers may \
                     also offer the same hardware"
                ));
            }
            Some(finding.with_help(
                "choose each process's device by its rank or by an option, from all platforms",
            ))
        })
    }
}

/// Whether `idle` could take over a process with so many bytes. Integrated graphics beside a card
/// are left idle on purpose.
fn can_relieve(idle: &Device, busy: &Device, bytes: u64) -> bool {
    let kind = |Device { info, .. }: &Device| {
        let is_gpu = info.is_of_type(CL_DEVICE_TYPE_GPU);
        let is_integrated = is_gpu && info.number("CL_DEVICE_HOST_UNIFIED_MEMORY") == Some(1);
        Some((info.number("CL_DEVICE_TYPE")? & !CL_DEVICE_TYPE_DEFAULT, is_integrated))
    };
    let [idle, busy] = [idle, busy].map(Device::recorded);
    idle.host == busy.host
        && kind(idle).is_some_and(|own| Some(own) == kind(busy))
        && idle.memory.is_some_and(|memory| memory >= bytes)
}
