//! The memory of one physical device, and what filled it at its peak.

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

#[derive(Debug)]
pub struct Pool {
    pub id: PoolId,
    /// As the process that was promised the most memory saw it.
    pub device: Rc<Device>,
    used: Level,
    allocated: Level,
    /// How many residents have arrived.
    pub(crate) admitted: u64,
    /// The serial of the resident that made the peak.
    peak_made_by: u64,
    at_peak: Vec<Rc<Resident>>,
}

/// Wide enough that sizes from a trace cannot overflow it.
#[derive(Debug, Default)]
struct Level {
    now: u128,
    peak: u128,
}

impl Level {
    /// Returns whether this is a new peak.
    fn raise(&mut self, bytes: u64) -> bool {
        self.now += u128::from(bytes);
        let is_peak = self.now > self.peak;
        self.peak = self.peak.max(self.now);
        is_peak
    }
}

fn saturated(bytes: u128) -> u64 {
    bytes.try_into().unwrap_or(u64::MAX)
}

impl Pool {
    pub(crate) fn new(id: PoolId, device: Rc<Device>) -> Self {
        let (used, allocated, at_peak) = Default::default();
        Self { id, device, used, allocated, admitted: 0, peak_made_by: 0, at_peak }
    }

    pub fn used(&self) -> u64 {
        saturated(self.used.now)
    }

    /// The most that was resident so far, or would have been if the driver had not refused.
    pub fn peak(&self) -> u64 {
        saturated(self.used.peak)
    }

    /// The same without the driver's reserves, which are only estimates.
    pub fn peak_allocated(&self) -> u64 {
        saturated(self.allocated.peak)
    }

    /// What made up the peak, in order of arrival. It is whole once every process has ended.
    pub fn at_peak(&self) -> Vec<&Resident> {
        let mut residents: Vec<_> = self.at_peak.iter().map(Rc::as_ref).collect();
        residents.sort_unstable_by_key(|resident| resident.serial);
        residents
    }

    pub(crate) fn admit(&mut self, resident: &Resident) {
        self.admitted += 1;
        if resident.allocation().is_some() {
            self.allocated.raise(resident.bytes);
        }
        if self.used.raise(resident.bytes) {
            self.peak_made_by = resident.serial;
            self.at_peak.clear();
        }
    }

    /// Residents are noted as they leave, since a copy at each new peak would be quadratic.
    pub(crate) fn evict(&mut self, resident: &Rc<Resident>) {
        if resident.allocation().is_some() {
            self.allocated.now -= u128::from(resident.bytes);
        }
        self.used.now -= u128::from(resident.bytes);
        if resident.serial <= self.peak_made_by {
            self.at_peak.push(Rc::clone(resident));
        }
    }
}
