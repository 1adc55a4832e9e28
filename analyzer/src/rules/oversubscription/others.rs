//! The memory that programs which were not recorded hold on a device.

use cltape_model::residency::{Change, Pool};

use crate::run::{TraceStep, total};

/// A driver frees memory a while after the call that releases it, in nanoseconds.
const FREEING: u64 = 100_000_000;

/// A driver keeps a few MiB for each process, which it counts for none of them.
const BOOKKEEPING: u64 = 16 << 20;

/// One device as one trace has sampled it.
#[derive(Default)]
pub(super) struct Others {
    bytes: u64,
    /// The time of the sample that was last looked at.
    sampled: Option<u64>,
    last_release: Option<u64>,
}

impl Others {
    /// Call it at every change to the pool. A sample says what all programs held, and the model
    /// what the recorded ones did, which cannot have changed between the sample and this step.
    pub fn update(&mut self, step: &TraceStep, pool: &Pool) -> u64 {
        let now = step.event.time;
        let card = step.measured.card_of(&pool.device.info).filter(|_| !pool.device.is_profile());
        // What dropped calls had placed would count as other programs'.
        if let Some(card) = card.filter(|_| !step.trace.lacks_start())
            && let Some(sample) = card.total.as_ref().and_then(|total| total.sample_at(now))
            && self.sampled.replace(sample.time) != Some(sample.time)
        {
            let own = total(card.processes.values().filter_map(|series| series.at(now)));
            let is_settled =
                self.last_release.is_none_or(|t| t.saturating_add(FREEING) < sample.time);
            let modelled = step.demand(pool).saturating_sub(placed(step, pool));
            let rest = sample.bytes.saturating_sub(own.max(modelled));
            let is_noise = rest / BOOKKEEPING <= card.processes.len() as u64;
            let rest = if is_noise { 0 } else { rest };
            self.bytes = if is_settled || own > 0 { rest } else { rest.min(self.bytes) };
        }
        if step.evicted(pool).any(|resident| resident.call.error().is_none()) {
            self.last_release = Some(now);
        }
        self.bytes
    }
}

fn placed(step: &TraceStep, pool: &Pool) -> u64 {
    total(step.changes.iter().filter_map(|change| match change {
        Change::Placed(resident) if resident.pool == pool.id => Some(resident.bytes),
        _ => None,
    }))
}
