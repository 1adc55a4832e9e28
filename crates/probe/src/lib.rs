//! Finds a device's limits and costs by trial.
//!
//! This process plans the trials and never loads a driver.

mod budget;
mod messages;
mod runner;
mod session;
mod trials;

use anyhow::{Context, bail};
use cltape_format::api::Function;
use cltape_format::device::{Commit, DeviceInfo};
use cltape_model::profile::{BufferPlace, Ceiling, PrivateReserve, Profile};
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_MEM_OBJECT_ALLOCATION_FAILURE};

use self::budget::Budget;
use self::messages::{Trial, TrialFailure, TrialReport};
pub use self::runner::{COMMAND, TrialRunner};
pub use self::trials::perform;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// Two sizes of private array, well below the 22 kB that are known to have hung a card.
const SAFE_PRIVATE: [u64; 2] = [4 * KIB, 8 * KIB];
const LARGEST_PRIVATE: u64 = 16 * MIB;

/// Large enough to stand out from a driver's own allocations.
const WATCHED_BUFFER: u64 = 128 * MIB;

/// `announce` is told the subject of each group of trials.
pub fn probe(
    runner: &mut TrialRunner,
    exhaust: bool,
    announce: impl Fn(&str),
) -> anyhow::Result<Profile> {
    let begun = runner.run(Trial::Begin)?;
    if let Some(refusal) = begun.refusal(0) {
        bail!("cannot run a kernel on the device: {}", refusal.cause());
    }
    let info = begun.device.context("the first trial did not describe the device")?;
    runner.device = Some(format!("{}:{}", info.platform_index, info.index));
    let host_free =
        cltape_process::host_headroom().context("cannot tell how much host memory is free")?;
    let budget = Budget::new(&info, begun.free, host_free, exhaust);
    let probe = Probe { runner, info: &info, budget, exhaust };

    let mut profile = Profile::of(info.clone());
    let probed = &mut profile.probed;
    announce("buffers");
    for placement in BufferPlace::ALL {
        let Some(single) = probe.allocation(placement)? else { continue };
        if matches!(placement, BufferPlace::Device | BufferPlace::AllocHostPtr) {
            let total = probe.total(placement, single.bytes)?;
            probed.total.extend(total.map(|total| (placement, total)));
        }
        probed.allocation.insert(placement, single);
    }
    probed.commit = match probed.total.get(&BufferPlace::Device).and_then(commit_by_refusal) {
        Some(commit) => Some(commit),
        None => probe.commit(probed.allocation.get(&BufferPlace::Device).map_or(0, |c| c.bytes))?,
    };
    announce("private arrays");
    (probed.private_array, probed.private_reserve) = probe.private_memory()?;
    probed.context_reserve = begun.context_cost.filter(|_| probe.has_reserves());
    Ok(profile)
}

struct Probe<'a> {
    runner: &'a TrialRunner,
    info: &'a DeviceInfo,
    budget: Budget,
    exhaust: bool,
}

impl Probe<'_> {
    /// A CPU driver's process grows too, but not at the cost of the device's memory.
    fn has_reserves(&self) -> bool {
        !self.info.is_of_type(CL_DEVICE_TYPE_CPU)
    }

    /// Most drivers keep to the maximum that they state, which two trials confirm.
    fn allocation(&self, placement: BufferPlace) -> anyhow::Result<Option<Ceiling>> {
        let most = self.budget.of(placement);
        let stated = self.info.max_allocation().unwrap_or(most);
        let steps = [stated, stated.saturating_add(1)].into_iter().filter(|&bytes| bytes < most);
        let attempt = |bytes| self.runner.run(Trial::Buffer { placement, bytes });
        search(steps.chain([most]), MIB, attempt)
    }

    /// `None` where the budget cannot reach the device's size, so that nothing would be learnt.
    fn total(&self, placement: BufferPlace, piece: u64) -> anyhow::Result<Option<Ceiling>> {
        let (most, global) = (self.budget.of(placement), self.info.global_memory().unwrap_or(0));
        if piece < MIB || (most <= global && !self.exhaust) {
            return Ok(None);
        }
        let (bytes, piece) = (most.min(global.saturating_mul(2)), piece / MIB * MIB);
        let report = self.runner.run(Trial::Fill { placement, bytes, piece })?;
        Ok(Some(Ceiling { bytes: report.held, refusal: report.refusal(report.wanted) }))
    }

    fn commit(&self, largest: u64) -> anyhow::Result<Option<Commit>> {
        let bytes = WATCHED_BUFFER.min(largest);
        if bytes < WATCHED_BUFFER / 8 {
            return Ok(None);
        }
        let report = self.runner.run(Trial::Commit { bytes })?;
        let is_taken = |cost: Option<u64>| cost.map(|cost| cost >= bytes / 2);
        Ok(match (is_taken(report.creation_cost), is_taken(report.launch_cost)) {
            (Some(true), _) => Some(Commit::AtCreation),
            (Some(false), Some(true)) => Some(Commit::AtFirstUse),
            _ => None,
        })
    }

    fn private_memory(&self) -> anyhow::Result<(Option<Ceiling>, Option<PrivateReserve>)> {
        let is_allowed = |&bytes: &u64| match self.exhaust {
            true => bytes <= LARGEST_PRIVATE,
            false => bytes <= SAFE_PRIVATE[1] && self.budget.covers_private(self.info, bytes),
        };
        let steps = (0..).map(|doublings| SAFE_PRIVATE[0] << doublings).take_while(is_allowed);
        let mut costs = [None; 2];
        let ceiling = search(steps, KIB, |bytes| {
            let report = self.runner.run(Trial::Private { bytes })?;
            if let Some(index) = SAFE_PRIVATE.iter().position(|&safe| safe == bytes) {
                costs[index] = report.launch_cost;
            }
            Ok(report)
        })?;
        Ok((ceiling, reserve(costs).filter(|_| self.has_reserves())))
    }
}

/// Tries rising sizes until one fails, and then narrows the gap to a `unit` or about 1%.
fn search(
    steps: impl Iterator<Item = u64>,
    unit: u64,
    mut attempt: impl FnMut(u64) -> anyhow::Result<TrialReport>,
) -> anyhow::Result<Option<Ceiling>> {
    let mut steps = steps.filter(|&bytes| bytes > 0);
    let mut found = Ceiling { bytes: 0, refusal: None };
    loop {
        let next = match &found.refusal {
            None => steps.next(),
            Some(refusal) if refusal.bytes - found.bytes <= unit.max(refusal.bytes / 100) => None,
            Some(refusal) => Some(found.bytes.midpoint(refusal.bytes).next_multiple_of(unit))
                .filter(|&bytes| bytes < refusal.bytes),
        };
        let Some(bytes) = next else { break };
        let report = attempt(bytes)?;
        match report.refusal(bytes) {
            None => found.bytes = bytes,
            refusal => found.refusal = refusal,
        }
        // A card that has hung once is not asked to again.
        if matches!(report.failure(), Some(TrialFailure::TimedOut)) {
            break;
        }
    }
    Ok(Some(found).filter(|found| found.bytes > 0 || found.refusal.is_some()))
}

/// The call that runs out of memory is the one that commits it.
fn commit_by_refusal(total: &Ceiling) -> Option<Commit> {
    let refusal = total.refusal.as_ref()?;
    let is_creation = refusal.function == Function::clCreateBuffer.name();
    let commit = if is_creation { Commit::AtCreation } else { Commit::AtFirstUse };
    (refusal.error == Some(CL_MEM_OBJECT_ALLOCATION_FAILURE)).then_some(commit)
}

/// The line through the costs of the two safe sizes, where it rises by more than drivers round.
fn reserve([small, large]: [Option<u64>; 2]) -> Option<PrivateReserve> {
    let rise = large?.checked_sub(small?).filter(|&rise| rise > 4 * MIB)?;
    let threads = rise / (SAFE_PRIVATE[1] - SAFE_PRIVATE[0]);
    Some(PrivateReserve { included: SAFE_PRIVATE[1].saturating_sub(large? / threads), threads })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search_below(limit: u64, failure: &TrialFailure, steps: [u64; 3]) -> (Ceiling, usize) {
        let mut attempts = 0;
        let found = search(steps.into_iter(), MIB, |bytes| {
            attempts += 1;
            let outcome = if bytes <= limit { Ok(()) } else { Err(failure.clone()) };
            Ok(TrialReport { outcome: Some(outcome), ..TrialReport::default() })
        });
        (found.unwrap().unwrap(), attempts)
    }

    #[test]
    fn a_limit_is_found_on_either_side_of_the_stated_one() {
        let steps = [256 * MIB, 256 * MIB + 1, 4000 * MIB];
        for limit in [0, 3 * MIB / 2, 100 * MIB, 256 * MIB, 257 * MIB, 1400 * MIB] {
            let (found, attempts) = search_below(limit, &TrialFailure::Status(-4), steps);
            let refused = found.refusal.unwrap().bytes;
            assert!(found.bytes <= limit && limit < refused, "{limit}");
            assert!(refused - found.bytes <= (2 * MIB).max(limit / 99) && attempts < 16, "{limit}");
        }
        assert_eq!(search_below(u64::MAX, &TrialFailure::TimedOut, steps).0.refusal, None);
        assert_eq!(search_below(0, &TrialFailure::TimedOut, steps).1, 1);
    }

    #[test]
    fn the_reserve_is_the_line_through_two_costs() {
        let costs = SAFE_PRIVATE.map(|bytes| Some((bytes - 1024) * 132 * 2048));
        assert_eq!(reserve(costs), Some(PrivateReserve { included: 1024, threads: 132 * 2048 }));
        assert_eq!(reserve([Some(0), Some(2 * MIB)]), None);
    }
}
