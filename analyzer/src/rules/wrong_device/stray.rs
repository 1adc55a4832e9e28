//! Data that is put on one device, and computed on only by others.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::{Arg, Work};
use cltape_format::{Data, Value};
use cltape_model::residency::ProcessId;
use cltape_model::text::Size;
use cltape_model::{Allocation, Command, Device, DeviceId, Effect, Mode};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{RULE, THRESHOLD};
use crate::run::TraceStep;
use crate::{Finding, Severity, Site, Standing};

#[derive(Default)]
pub(super) struct Strays {
    processes: FxHashMap<ProcessId, ProcessPlacements>,
    /// By the identities of the device that got the data and the one that computed on it.
    found: BTreeMap<(String, String), Stray>,
}

/// One live process.
#[derive(Default)]
struct ProcessPlacements {
    /// By the call that made the allocation.
    histories: FxHashMap<u64, AllocationUses>,
    computing: FxHashSet<DeviceId>,
    /// By the two devices, and whether the data was uploaded.
    strays: BTreeMap<(DeviceId, DeviceId, bool), Stray>,
    /// Separate contexts share no buffer, so there the same data is known by its contents: large
    /// uploads that no kernel used, and those that one did.
    unused: BTreeMap<(u64, DeviceId), (DeviceUse, u64)>,
    used: FxHashMap<u64, DeviceUse>,
}

#[derive(Default)]
struct AllocationUses {
    /// The digest of the first large upload.
    contents: Option<u64>,
    /// One for each device.
    visits: Vec<DeviceUse>,
}

/// The most that one device did with an allocation, and the first call that did it.
#[derive(Clone)]
struct DeviceUse {
    device: Rc<Device>,
    role: UseKind,
    site: Site,
    kernel: Option<Rc<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UseKind {
    /// A read, or a copy between allocations: how devices hand their results over.
    Passes,
    Uploads,
    Computes,
}

struct Stray {
    placed: DeviceUse,
    computed: DeviceUse,
    bytes: u64,
    count: u64,
}

impl Strays {
    pub fn observe(&mut self, step: &TraceStep) {
        let placements = self.processes.entry(step.id).or_default();
        if let Some((command, device)) = step.accepted
            && !command.call.args().migrates_to_host()
        {
            placements.visit(step, command, device);
        }
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) if allocation.is_granted() => {
                    if let contents @ Some(_) = large_upload(allocation.call.output(Arg::host_ptr))
                    {
                        let history = AllocationUses { contents, visits: Vec::new() };
                        placements.histories.insert(allocation.call.number, history);
                    }
                }
                Effect::Freed(allocation) => placements.close(allocation),
                _ => {}
            }
        }
        if step.ended().is_some() {
            for stray in self.processes.remove(&step.id).unwrap_or_default().settle() {
                let devices = [&stray.placed, &stray.computed].map(|v| v.device.identity.clone());
                stray.add_to(&mut self.found, devices.into());
            }
        }
    }

    pub fn has_any(&self) -> bool {
        !self.found.is_empty()
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.found.into_values().filter(|stray| stray.bytes >= THRESHOLD).map(Stray::finding)
    }
}

fn large_upload(pointer: &Value) -> Option<u64> {
    pointer.data().filter(|data| data.len() >= THRESHOLD).map(Data::digest)
}

impl ProcessPlacements {
    fn visit(&mut self, step: &TraceStep, command: &Command, device: &Rc<Device>) {
        let computes = !command.launches.is_empty() || command.work == Work::Native;
        if computes {
            self.computing.insert(device.id);
        }
        let is_hand_over =
            matches!(command.work, Work::Copy(..)) && command.allocations().count() > 1;
        for (allocation, access) in command.allocations() {
            let role = match access.mode {
                _ if computes => UseKind::Computes,
                Mode::Write | Mode::Place if !is_hand_over => UseKind::Uploads,
                _ => UseKind::Passes,
            };
            let history = self.histories.entry(allocation.call.number).or_default();
            if role == UseKind::Uploads && history.contents.is_none() {
                history.contents = large_upload(command.call.args().get(Arg::ptr));
            }
            if history.visits.iter().any(|visit| visit.device.id == device.id && visit.role >= role)
            {
                continue;
            }
            history.visits.retain(|visit| visit.device.id != device.id);
            history.visits.push(DeviceUse {
                device: Rc::clone(device),
                role,
                site: step.site(&command.call),
                kernel: command.launches.first().map(|launch| Rc::clone(&launch.kernel.name)),
            });
        }
    }

    fn close(&mut self, allocation: &Allocation) {
        let uses = self.histories.remove(&allocation.call.number);
        let AllocationUses { contents, visits } = uses.unwrap_or_default();
        let bytes = allocation.size.unwrap_or(0);
        let computed = visits.iter().find(|visit| visit.role == UseKind::Computes);
        if let Some((contents, computed)) = contents.zip(computed) {
            self.used.entry(contents).or_insert_with(|| computed.clone());
        }
        for placed in visits.iter().filter(|visit| visit.role != UseKind::Computes) {
            if let Some(computed) = computed {
                let key = (placed.device.id, computed.device.id, placed.role == UseKind::Uploads);
                let stray =
                    Stray { placed: placed.clone(), computed: computed.clone(), bytes, count: 1 };
                stray.add_to(&mut self.strays, key);
            } else if let Some(contents) = contents.filter(|_| placed.role == UseKind::Uploads) {
                self.unused.entry((contents, placed.device.id)).or_insert((placed.clone(), bytes));
            }
        }
    }

    /// An upload through the wrong queue is a fault in any case. The rest is one only on a device
    /// that computes nothing at all.
    fn settle(self) -> Vec<Stray> {
        let is_idle = |visit: &DeviceUse| !self.computing.contains(&visit.device.id);
        let strays = self.strays.into_values();
        let strays =
            strays.filter(|stray| stray.placed.role == UseKind::Uploads || is_idle(&stray.placed));
        let copies = self.unused.into_iter().filter_map(|((contents, _), (placed, bytes))| {
            let computed = self.used.get(&contents).filter(|_| is_idle(&placed))?.clone();
            Some(Stray { placed, computed, bytes, count: 1 })
        });
        strays.chain(copies).collect()
    }
}

impl Stray {
    fn add_to<K: Ord>(self, strays: &mut BTreeMap<K, Self>, key: K) {
        let (bytes, count) = (self.bytes, self.count);
        let sum = strays.entry(key).or_insert(Self { bytes: 0, count: 0, ..self });
        (sum.bytes, sum.count) = (sum.bytes.saturating_add(bytes), sum.count + count);
    }

    fn finding(self) -> Finding {
        let Self { placed, computed, bytes, count } = self;
        let (wrong, right) = (placed.device.id, computed.device.id);
        let message = format!(
            "{} is placed on device {wrong}, but only device {right} computes on it",
            Size(bytes)
        );
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.count = count;
        finding.set_bytes("allocations", bytes, Standing::Measured);
        finding.cite(placed.site, format!("goes to a queue of {}", placed.device));
        let what = computed.kernel.as_ref().map_or("code".into(), |name| format!("`{name}`"));
        finding.cite(computed.site, format!("runs {what} on {}", computed.device));
        finding.kernel = computed.kernel.as_deref().map(String::from);
        finding.note(format!(
            "a command brings the whole allocation to its queue's device, so the data takes up \
             memory on device {wrong} and is transferred twice"
        ));
        finding.with_help(format!("enqueue these transfers on a queue of device {right}"))
    }
}
