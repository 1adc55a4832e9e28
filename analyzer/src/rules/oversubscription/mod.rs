//! More is resident on a device than it has memory.

mod holders;
mod others;

use std::collections::BTreeMap;
use std::time::Duration;

use cltape_model::driver::Commit;
use cltape_model::residency::{Holding, Pool, PoolId, ProcessId, Resident, ran_out_of_memory};
use cltape_model::text::{Count, Size, contrast};

use super::{Check, Rule, private_array};
use crate::run::{MergedRun, TraceStep, total};
use crate::{AnalysisReport, Finding, Severity, Site, Standing};
use holders::holders;
use others::Others;

pub(super) const RULE: Rule =
    Rule { name: "oversubscription", explanation: include_str!("explanation.md") };

const HOLDERS_SHOWN: usize = 4;
/// How long after a process's end `record` may write it down, on a busy machine.
const WITNESS_DELAY: Duration = Duration::from_millis(20);

/// The model keeps each device's peak. This adds the calls that failed of it.
#[derive(Default)]
pub(super) struct Oversubscription {
    /// The first call that ran out of memory while the device was overfull, and how many did.
    refusals: BTreeMap<PoolId, (Site, u64)>,
    /// The times of the ends that `record` wrote down, and not a thread of the process.
    witnessed_ends: BTreeMap<ProcessId, u64>,
    others: BTreeMap<(PoolId, usize), Others>,
    /// When each device was fullest, with the programs that were not recorded.
    fullest: BTreeMap<PoolId, Moment>,
}

#[derive(Clone, Copy, Default)]
struct Moment {
    own: u64,
    others: u64,
}

impl Moment {
    fn bytes(self) -> u64 {
        self.own.saturating_add(self.others)
    }
}

impl Check for Oversubscription {
    fn observe(&mut self, step: &TraceStep) {
        if step.ended().is_some() && step.event.thread == 0 {
            self.witnessed_ends.insert(step.id, step.event.time);
        }
        if !step.measured.cards.is_empty() {
            let mut pools: Vec<_> = step.changes.iter().map(|it| it.resident().pool).collect();
            pools.dedup();
            for pool in pools {
                self.weigh(step, step.residency.pool(pool));
            }
        }
        let Some(call) = step.entered().filter(|call| ran_out_of_memory(call)) else { return };
        for pool in step.pools_of(call.args().queue().or(call.args().subject())) {
            if pool.device.memory.is_some_and(|memory| self.weigh(step, pool) > memory) {
                self.refusals.entry(pool.id).or_insert_with(|| (step.site(call), 0)).1 += 1;
                step.claim(&RULE);
            }
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        for pool in run.residency.pools().iter().filter(|pool| pool.peak() > 0) {
            let crowded = self.fullest.get(&pool.id).filter(|moment| moment.bytes() > pool.peak());
            let moment = crowded.copied().unwrap_or(Moment { own: pool.peak(), others: 0 });
            match pool.device.memory {
                Some(memory) if moment.bytes() > memory => {
                    let mut finding = self.finding(run, pool, moment, memory);
                    point_to_private_array(&mut finding, &report.findings);
                    report.findings.push(finding);
                }
                Some(_) => {}
                None if pool.device.is_profile() => {}
                None => {
                    let device = &pool.device;
                    report.gap(&RULE, format!("{device} did not report the size of its memory"));
                }
            }
        }
    }
}

impl Oversubscription {
    /// What all programs want of a device at this step.
    fn weigh(&mut self, step: &TraceStep, pool: &Pool) -> u64 {
        let others = self.others.entry((pool.id, step.id.trace)).or_default().update(step, pool);
        let moment = Moment { own: step.demand(pool), others };
        let fullest = self.fullest.entry(pool.id).or_default();
        if moment.bytes() > fullest.bytes() {
            *fullest = moment;
        }
        moment.bytes()
    }

    fn finding(&self, run: &MergedRun, pool: &Pool, moment: Moment, memory: u64) -> Finding {
        let peak = moment.bytes();
        // The model keeps who held what only for the recorded processes' own peak.
        let residents = if moment.own == pool.peak() { pool.at_peak() } else { Vec::new() };
        let holders = holders(&residents);
        let who = match &holders[..] {
            _ if moment.others > 0 => "this run and other programs need".to_owned(),
            [] | [_] => "one process needs".to_owned(),
            [first, ..] => {
                let noun = if first.thread.is_some() { "thread" } else { "process" };
                format!("{} need", Count(holders.len() as u64, noun))
            }
        };
        let ([needed, there], excess) = (contrast([peak, memory]), Size(peak - memory));
        let message = format!("{who} {needed} at once on a device with {there}: {excess} too much");
        let mut finding = Finding::new(&RULE, Severity::Error, message);
        finding.set_bytes("peak", peak, Standing::Estimated);
        finding.set_limit("device memory", memory, Standing::Reported);

        if moment.others > 0 {
            finding.figure("this run", moment.own, Standing::Estimated);
            finding.figure("other programs", moment.others, Standing::Measured);
        }

        if let Some((site, count)) = self.refusals.get(&pool.id) {
            finding.cite(site.clone(), "finds the device full");
            finding.count = *count;
        } else if moment.own <= memory {
            finding.severity = Severity::Warning;
            finding.note("no call in the trace failed, and the others' share is from samples");
        } else if let Some(doubt) = self.doubt(run, pool, &residents) {
            finding.severity = Severity::Warning;
            finding.note(doubt);
        }
        cite_growth(&mut finding, run, &residents, memory.saturating_sub(moment.others));

        for holder in holders.iter().take(HOLDERS_SHOWN) {
            finding.note(holder.describe(run));
        }
        if let Some(rest @ [_, ..]) = holders.get(HOLDERS_SHOWN..) {
            let bytes = total(rest.iter().map(|holder| holder.bytes));
            finding.note(format!("{} more hold {} between them", rest.len(), Size(bytes)));
        }
        if moment.others > 0 {
            finding.note(format!("programs that were not recorded hold {}", Size(moment.others)));
        }
        finding.note(behaviour(pool));
        finding.with_help(if holders.len() > 1 || moment.others >= peak - memory {
            "let them take turns, give each a device of its own, or make each need less"
        } else {
            "release memory as soon as it is done with, or work through the data in parts"
        })
    }

    /// Why the device may have had room after all.
    fn doubt(&self, run: &MergedRun, pool: &Pool, residents: &[&Resident]) -> Option<&'static str> {
        let (memory, peak_time) = (pool.device.memory?, arrival(run, residents.last()?));
        let may_be_gone = |id| {
            let times = run.process(id).zip(self.witnessed_ends.get(&id));
            times.is_some_and(|(process, &end)| {
                run.elapsed(id, process.last_active) < peak_time
                    && run.elapsed(id, end) < peak_time + WITNESS_DELAY
            })
        };
        let certain = residents.iter().filter(|resident| !may_be_gone(resident.process));
        // A real device has shown that it had room, if no call failed. A profile has not.
        let is_close =
            !pool.device.is_profile() || pool.peak() - reserve_margin(residents) <= memory;
        if pool.peak_allocated() <= memory && is_close {
            Some("the allocations alone would fit, and the driver's reserve is an estimate")
        } else if total(certain.map(|resident| resident.bytes)) <= memory {
            Some("one of them was ending just then, and may already have given its memory back")
        } else {
            None
        }
    }
}

/// An array whose launch fills the device is the thing to mend.
fn point_to_private_array(finding: &mut Finding, earlier: &[Finding]) {
    let call = |finding: &Finding| finding.sites.first().map(Site::key);
    let is_cause = |other: &&Finding| {
        (other.rule, other.severity) == (private_array::RULE.name, Severity::Error)
            && call(other) == call(finding)
    };
    if let Some(cause) = earlier.iter().find(is_cause) {
        finding.cause = Some(cause.rule);
        finding.help = Some(format!("start with the error[{}], which is the cause", cause.rule));
    }
}

/// How much less than its estimate the driver may reserve. A context's share is known of few cards.
fn reserve_margin(residents: &[&Resident]) -> u64 {
    total(residents.iter().map(|resident| match resident.holding {
        Holding::Allocation(_) => 0,
        Holding::Context => resident.bytes / 2,
        Holding::Private(_) => resident.bytes / 20,
    }))
}

fn cite_growth(finding: &mut Finding, run: &MergedRun, residents: &[&Resident], memory: u64) {
    let mut used = 0_u64;
    let crossing = residents.iter().find(|resident| {
        used = used.saturating_add(resident.bytes);
        used > memory
    });
    for (resident, role) in [(crossing, "passes the limit"), (residents.last(), "makes the peak")] {
        if let Some(resident) = resident {
            let role =
                format!("{role}, {:.2} s into the run", arrival(run, resident).as_secs_f64());
            finding.cite(Site::new(resident.process, &resident.call), role);
        }
    }
}

fn arrival(run: &MergedRun, resident: &Resident) -> Duration {
    run.elapsed(resident.process, resident.call.entered())
}

fn behaviour(pool: &Pool) -> String {
    let driver = pool.device.driver;
    let when = match pool.device.commit() {
        Commit::AtFirstUse => "from its first use",
        Commit::AtCreation => "from its creation, where the context has one device",
    };
    let own =
        pool.device.when_full().map(|what| format!("; {} {what}", driver.name)).unwrap_or_default();
    format!(
        "on {}, memory counts {when}. A full device makes a driver either page, so that all runs \
         but very slowly, or refuse with CL_MEM_OBJECT_ALLOCATION_FAILURE{own}",
        pool.device
    )
}
