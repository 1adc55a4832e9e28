//! Data that moves back and forth, since kernels on several devices write it in turn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use cltape_model::residency::ProcessId;
use cltape_model::text::{Count, Size};
use cltape_model::{Device, DeviceId, Effect, Mode};
use rustc_hash::FxHashMap;

use super::{RULE, THRESHOLD};
use crate::run::TraceStep;
use crate::{Finding, Severity, Site, Standing};

/// Handing data over, and even getting it back, is what several devices are for.
const RETURNS: u64 = 3;

#[derive(Default)]
pub(super) struct Bounces {
    /// By process and allocation, and then by the bytes that a kernel's argument covers: devices
    /// that each work on a sub-buffer of their own move nothing.
    regions: FxHashMap<(ProcessId, u64), FxHashMap<Range<u64>, CopyState>>,
    /// By the identities of the two devices, in order.
    found: BTreeMap<[String; 2], Traffic>,
}

#[derive(Default)]
struct CopyState {
    /// The devices whose copy is up to date.
    current: Vec<DeviceId>,
    visited: Vec<DeviceId>,
    /// The first move to each of the first two devices that it moved to.
    examples: Vec<(Site, Rc<Device>)>,
    moves: u64,
    /// The moves to a device that had it before.
    returns: u64,
}

struct Traffic {
    examples: [(Site, Rc<Device>); 2],
    moves: u64,
    bytes: u64,
}

impl Bounces {
    pub fn observe(&mut self, step: &TraceStep) {
        if let Some((command, device)) = step.accepted {
            for (allocation, access) in command.allocations().filter(|(a, _)| a.devices.len() > 1) {
                let regions = self.regions.entry((step.id, allocation.call.number)).or_default();
                let extent = access.layout.extent();
                if !command.launches.is_empty() {
                    let site = || step.site(&command.call);
                    regions.entry(extent).or_default().compute(device, access.mode, site);
                } else if let Some(region) =
                    regions.get_mut(&extent).filter(|_| access.mode == Mode::Write)
                {
                    // All of it is replaced, so nothing has to move.
                    region.current.clear();
                }
            }
        }
        for effect in step.effects {
            if let Effect::Freed(allocation) = effect
                && let Some(regions) = self.regions.remove(&(step.id, allocation.call.number))
            {
                regions.into_iter().for_each(|(extent, region)| self.close(extent, region));
            }
        }
    }

    fn close(&mut self, extent: Range<u64>, CopyState { examples, moves, returns, .. }: CopyState) {
        let (RETURNS.., Ok(examples)) = (returns, <[_; 2]>::try_from(examples)) else { return };
        let mut devices = examples.each_ref().map(|(_, device)| device.identity.clone());
        devices.sort_unstable();
        let traffic = self.found.entry(devices).or_insert(Traffic { examples, moves: 0, bytes: 0 });
        traffic.moves += moves;
        traffic.bytes =
            traffic.bytes.saturating_add(moves.saturating_mul(extent.end - extent.start));
    }

    pub fn has_any(&self) -> bool {
        !self.found.is_empty()
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.found.into_values().filter(|traffic| traffic.bytes >= THRESHOLD).map(Traffic::finding)
    }
}

impl CopyState {
    fn compute(&mut self, device: &Rc<Device>, mode: Mode, site: impl Fn() -> Site) {
        let id = device.id;
        let is_known = self.visited.contains(&id);
        if !self.current.is_empty() && !self.current.contains(&id) {
            self.moves += 1;
            self.returns += u64::from(is_known);
            if self.examples.len() < 2 && self.examples.iter().all(|(_, other)| other.id != id) {
                self.examples.push((site(), Rc::clone(device)));
            }
        }
        self.visited.extend((!is_known).then_some(id));
        self.current.retain(|&other| other != id && mode == Mode::Read);
        self.current.push(id);
    }
}

impl Traffic {
    fn finding(self) -> Finding {
        let [there, back] = self.examples.each_ref().map(|(_, device)| device.id);
        let (size, moves) = (Size(self.bytes), Count(self.moves, "move"));
        let message =
            format!("data bounces between device {back} and device {there}: {size} in {moves}");
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.set_bytes("moved", self.bytes, Standing::Estimated);
        for (site, device) in self.examples {
            finding.cite(site, format!("draws it to {device}"));
        }
        finding.note(
            "once a kernel may have written a buffer, the driver copies all of it to the next \
             device that uses it",
        );
        finding.with_help(
            "keep these kernels on one device, give each device a sub-buffer of its own, or create \
             what kernels only read with CL_MEM_READ_ONLY",
        )
    }
}
