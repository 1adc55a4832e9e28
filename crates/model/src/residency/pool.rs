//! The memory of one physical device, and what filled it at its peak.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::Call;

use super::{ProcessId, ResidentKey};
use crate::{Allocation, Device};

/// A physical device's number over all traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId(pub(crate) usize);

/// Something that takes up memory on one device.
#[derive(Debug)]
pub struct Resident {
    pub holding: Holding,
    pub bytes: u64,
    pub pool: PoolId,
    pub process: ProcessId,
    pub thread: u64,
    /// The call that put it there.
    pub call: Rc<Call>,
    pub(crate) key: ResidentKey,
    /// Its place in the order of arrival in its pool.
    pub(crate) serial: u64,
}

#[derive(Debug)]
pub enum Holding {
    Allocation(Rc<Allocation>),
    /// The driver's reserve for a context.
    Context,
    /// The driver's reserve for the private memory of this kernel.
    Private(Rc<str>),
}

impl Resident {
    pub fn allocation(&self) -> Option<&Rc<Allocation>> {
        match &self.holding {
            Holding::Allocation(allocation) => Some(allocation),
            Holding::Context | Holding::Private(_) => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Pool {
    pub id: PoolId,
    /// As the process that was promised the most memory saw it.
    pub device: Rc<Device>,
    total: Share,
    /// Of each process that has held anything here.
    pub shares: BTreeMap<ProcessId, Share>,
    /// How many residents have arrived.
    pub(crate) admitted: u64,
    /// The serial of the resident that made the peak.
    peak_made_by: u64,
    at_peak: Vec<Rc<Resident>>,
}

/// What is held on one device.
#[derive(Debug, Clone, Copy, Default)]
pub struct Share {
    /// The allocations.
    pub asked: Level,
    /// The same with the driver's reserves, which are only estimates.
    pub predicted: Level,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Level {
    /// Wide enough that sizes from a trace cannot overflow it.
    pub now: i128,
    peak: i128,
}

impl Share {
    /// Adds a resident that arrives, or with a `sign` of -1 takes away one that leaves.
    fn count(&mut self, resident: &Resident, sign: i128) {
        let asked = resident.allocation().and(Some(&mut self.asked));
        for level in asked.into_iter().chain([&mut self.predicted]) {
            level.now += sign * i128::from(resident.bytes);
            level.peak = level.peak.max(level.now);
        }
    }
}

impl Level {
    pub fn peak(&self) -> u64 {
        self.peak.try_into().unwrap_or(u64::MAX)
    }
}

impl Pool {
    pub(crate) fn new(id: PoolId, device: Rc<Device>) -> Self {
        let (total, shares, at_peak) = Default::default();
        Self { id, device, total, shares, admitted: 0, peak_made_by: 0, at_peak }
    }

    pub fn used(&self) -> u64 {
        self.total.predicted.now.try_into().unwrap_or(u64::MAX)
    }

    /// The most that was resident so far, or would have been if the driver had not refused.
    pub fn peak(&self) -> u64 {
        self.total.predicted.peak()
    }

    /// The same without the driver's reserves.
    pub fn peak_allocated(&self) -> u64 {
        self.total.asked.peak()
    }

    pub fn share_of(&self, process: ProcessId) -> Share {
        self.shares.get(&process).copied().unwrap_or_default()
    }

    /// What made up the peak, in order of arrival. It is whole once every process has ended.
    pub fn at_peak(&self) -> Vec<&Resident> {
        let mut residents: Vec<_> = self.at_peak.iter().map(Rc::as_ref).collect();
        residents.sort_unstable_by_key(|resident| resident.serial);
        residents
    }

    pub(crate) fn admit(&mut self, resident: &Resident) {
        self.admitted += 1;
        let earlier_peak = self.total.predicted.peak;
        self.total.count(resident, 1);
        self.shares.entry(resident.process).or_default().count(resident, 1);
        if self.total.predicted.peak > earlier_peak {
            self.peak_made_by = resident.serial;
            self.at_peak.clear();
        }
    }

    /// Residents are noted as they leave, since a copy at each new peak would be quadratic.
    pub(crate) fn evict(&mut self, resident: &Rc<Resident>) {
        self.total.count(resident, -1);
        self.shares.entry(resident.process).or_default().count(resident, -1);
        if resident.serial <= self.peak_made_by {
            self.at_peak.push(Rc::clone(resident));
        }
    }
}
