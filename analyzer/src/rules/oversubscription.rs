//! More is resident on a device than it has memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cltape_model::driver::Commit;
use cltape_model::residency::{Holding, Pool, PoolId, ProcessId, Resident, ran_out_of_memory};
use cltape_model::text::{Count, Size};

use super::{Check, Rule, start};
use crate::launch::noun;
use crate::run::{Run, Step, describe_device};
use crate::text::list;
use crate::{Finding, Report, Severity, Site, Standing};

pub(super) const RULE: Rule = Rule {
    name: "oversubscription",
    explanation: include_str!("oversubscription.md"),
    start: start::<Oversubscription>,
};

const HOLDERS_SHOWN: usize = 4;
const SIZES_SHOWN: usize = 4;

/// The model keeps each device's peak. This adds the calls that failed of it.
#[derive(Default)]
struct Oversubscription {
    /// The first call that ran out of memory while the device was overfull, and how many did.
    refusals: BTreeMap<PoolId, (Site, u64)>,
}

impl Check for Oversubscription {
    fn observe(&mut self, step: &Step) {
        let Some(call) = step.entered().filter(|call| ran_out_of_memory(call)) else { return };
        let Some(subject) = call.args().queue().or(call.args().subject()) else { return };
        for &device in step.process.objects.devices_of(subject).iter() {
            if let Some(pool) = step.process.device(device).and_then(|d| step.residency.pool_of(d))
                && pool.device.memory.is_some_and(|memory| step.demand(pool) > memory)
            {
                self.refusals.entry(pool.id).or_insert_with(|| (step.site(call), 0)).1 += 1;
            }
        }
    }

    fn conclude(mut self: Box<Self>, run: &Run, report: &mut Report) {
        for pool in run.residency.pools().iter().filter(|pool| pool.peak() > 0) {
            match pool.device.memory {
                Some(memory) if pool.peak() > memory => {
                    report.findings.push(finding(
                        run,
                        pool,
                        memory,
                        self.refusals.remove(&pool.id),
                    ));
                }
                Some(_) => {}
                None => {
                    let device = describe_device(&pool.device);
                    report.gap(&RULE, format!("{device} did not report the size of its memory"));
                }
            }
        }
    }
}

fn finding(run: &Run, pool: &Pool, memory: u64, refusal: Option<(Site, u64)>) -> Finding {
    let (peak, residents) = (pool.peak(), pool.at_peak());
    let holders = holders(&residents);
    let is_certain = refusal.is_some() || pool.peak_allocated() > memory;
    let is_shared = holders.iter().any(|holder| holder.process != holders[0].process);
    let who = match holders.len() as u64 {
        ..=1 => "one process needs".to_owned(),
        many => format!("{} need", Count(many, if is_shared { "process" } else { "thread" })),
    };
    let message = format!(
        "{who} {} at once on a device that has {}: {} too much",
        Size(peak),
        Size(memory),
        Size(peak - memory)
    );
    let severity = if is_certain { Severity::Error } else { Severity::Warning };
    let mut finding = Finding::new(&RULE, severity, message);
    finding.set_bytes("peak", peak, Standing::Estimated);
    finding.set_limit("device memory", memory, Standing::Reported);

    if let Some((site, count)) = refusal {
        finding.cite(site, "finds the device full");
        finding.count = count;
    }
    let mut total = 0_u64;
    let crossing = residents.iter().find(|resident| {
        total = total.saturating_add(resident.bytes);
        total > memory
    });
    for (resident, role) in [(crossing, "passes the limit"), (residents.last(), "makes the peak")] {
        if let Some(Resident { process, call, .. }) = resident {
            let seconds = run.seconds_until(*process, call);
            finding.cite(Site::new(*process, call), format!("{role}, {seconds:.2} s into the run"));
        }
    }

    for holder in holders.iter().take(HOLDERS_SHOWN) {
        finding.note(holder.describe(run));
    }
    if let Some(rest @ [_, ..]) = holders.get(HOLDERS_SHOWN..) {
        let bytes = rest.iter().fold(0_u64, |sum, holder| sum.saturating_add(holder.bytes));
        finding.note(format!("{} more hold {} between them", rest.len(), Size(bytes)));
    }
    finding.note(behaviour(pool));
    if !is_certain {
        finding.note("the allocations alone would fit: the driver's reserve is an estimate");
    }
    finding.help = Some(String::from(if holders.len() > 1 {
        "let them take turns, give each a device of its own, or make each need less"
    } else {
        "release memory as soon as it is done with, or work through the data in parts"
    }));
    finding
}

fn behaviour(pool: &Pool) -> String {
    let driver = pool.device.driver;
    let when = match driver.commit {
        Commit::AtFirstUse => "from its first use",
        Commit::AtCreation => "from its creation, where the context has one device",
    };
    let own = driver.when_full.map(|what| format!("; {} {what}", driver.name)).unwrap_or_default();
    format!(
        "on {}, memory counts {when}. A full device makes a driver either page, so that all runs \
         but very slowly, or refuse with CL_MEM_OBJECT_ALLOCATION_FAILURE{own}",
        describe_device(&pool.device)
    )
}

/// A process, or a thread where one process holds everything.
struct Holder<'a> {
    process: ProcessId,
    thread: Option<u64>,
    bytes: u64,
    /// In order of arrival.
    residents: Vec<&'a Resident>,
}

/// The largest first.
fn holders<'a>(residents: &[&'a Resident]) -> Vec<Holder<'a>> {
    let by_thread = residents.iter().all(|resident| resident.process == residents[0].process)
        && residents.iter().any(|resident| resident.thread != residents[0].thread);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &resident in residents {
        let key = (resident.process, by_thread.then_some(resident.thread));
        groups.entry(key).or_default().push(resident);
    }
    let holders = groups.into_iter().map(|((process, thread), residents)| {
        let bytes = residents.iter().fold(0_u64, |sum, each| sum.saturating_add(each.bytes));
        Holder { process, thread, bytes, residents }
    });
    let mut holders: Vec<_> = holders.collect();
    holders.sort_by_key(|holder| Reverse(holder.bytes));
    holders
}

impl Holder<'_> {
    fn describe(&self, run: &Run) -> String {
        let (mut sizes, mut parts) = (BTreeMap::<_, u64>::new(), Vec::new());
        for resident in &self.residents {
            let what = match &resident.holding {
                Holding::Allocation(allocation) => {
                    *sizes.entry((resident.bytes, noun(allocation.backing))).or_default() += 1;
                    continue;
                }
                Holding::Context => "a context".to_owned(),
                Holding::Private(kernel) => format!("the private memory of `{kernel}`"),
            };
            parts.push((
                resident.bytes,
                format!("an estimated {} for {what}", Size(resident.bytes)),
            ));
        }
        parts.extend(sizes.into_iter().map(|((size, noun), count)| {
            (size.saturating_mul(count), format!("{} of {}", Count(count, noun), Size(size)))
        }));
        parts.sort_by_key(|(bytes, _)| Reverse(*bytes));

        let thread = self.thread.map(|thread| format!("thread {thread} of ")).unwrap_or_default();
        let is_refused = self.residents.iter().any(|resident| resident.call.error().is_some());
        let since =
            self.residents.first().map(|first| run.seconds_until(self.process, &first.call));
        format!(
            "{thread}{} {} {} from {:.2} s on: {}",
            run.describe_process(self.process),
            if is_refused { "wants" } else { "holds" },
            Size(self.bytes),
            since.unwrap_or_default(),
            list(parts.into_iter().map(|(_, text)| text), SIZES_SHOWN)
        )
    }
}
