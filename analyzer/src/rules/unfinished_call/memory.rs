//! How full the devices were when a process ended, and what that proves.

use cltape_model::residency::Pool;
use cltape_model::text::{Count, Size};
use opencl_sys::CL_DEVICE_TYPE_CPU;

use crate::rules::death::SIGSEGV;
use crate::run::{TraceStep, total};
use crate::{Finding, Standing};

/// No host runs out for less.
const CONSIDERABLE: u64 = 1 << 20;

/// Returns whether a device was overfull. `has_run_out` is whether a call has failed for want of
/// memory.
pub(super) fn account(finding: &mut Finding, step: &TraceStep, has_run_out: bool) -> bool {
    let pools = step.residency.pools().iter().filter(|pool| step.evicted(pool).next().is_some());
    let pools: Vec<_> = pools.collect();
    let on_host: Vec<_> = pools.iter().filter(|pool| uses_host_memory(pool)).collect();
    // A host that runs out makes a driver abort, the system kill, or everything crawl. And devices
    // that share its memory each report all of it.
    let host_may_be_full =
        step.ended().and_then(|end| end.signal) != Some(SIGSEGV) || on_host.len() > 1;
    let mut is_any_overfull = false;
    for pool in &pools {
        let Some(memory) = pool.device.memory else { continue };
        let (used, device) = (step.demand(pool), &pool.device);
        if finding.bytes.is_none() {
            finding.set_bytes("resident", used, Standing::Estimated);
            finding.set_limit("device memory", memory, Standing::Reported);
        }
        let is_in_doubt = has_run_out
            || host_may_be_full && uses_host_memory(pool)
            || was_seen_full(step, pool)
            || !step.trace.flaws().is_empty();
        let verdict = match used > memory {
            true => "the device's memory was exhausted: ",
            false if is_in_doubt => "",
            false => "the device's memory was not exhausted: ",
        };
        is_any_overfull |= used > memory;
        let [used, memory] = [used, memory].map(Size);
        let own = allocations(step, pool).unwrap_or_default();
        finding.note(format!(
            "{verdict}the recorded processes held {used} of {memory} on {device}{own}"
        ));
    }
    let of_host = total(on_host.iter().map(|pool| step.demand(pool)));
    if host_may_be_full && of_host >= CONSIDERABLE {
        finding.note(format!(
            "{} of that is the host's memory, whose own limit may have run out; the trace does not \
             hold that limit",
            Size(of_host)
        ));
    }
    is_any_overfull
}

fn uses_host_memory(pool: &Pool) -> bool {
    let info = &pool.device.info;
    info.is_of_type(CL_DEVICE_TYPE_CPU) || info.number("CL_DEVICE_HOST_UNIFIED_MEMORY") == Some(1)
}

/// Whether all programs together, recorded or not, were measured to use nearly all of the card.
fn was_seen_full(step: &TraceStep, pool: &Pool) -> bool {
    step.measured.card_of(&pool.device.info).is_some_and(|card| {
        let peak = card.total.as_ref().map(|total| total.peak());
        peak.zip(card.capacity.or(pool.device.memory))
            .is_some_and(|(peak, all)| peak > all / 10 * 9)
    })
}

fn allocations(step: &TraceStep, pool: &Pool) -> Option<String> {
    let sizes = || step.evicted(pool).filter_map(|resident| resident.allocation()?.size);
    let [largest, limit] = [sizes().max()?, pool.device.max_allocation?].map(Size);
    let count = Count(sizes().count() as u64, "allocation");
    Some(format!("; this one had {count} of at most {largest}, where {limit} is allowed"))
}
