//! `wait-after-each-launch` and `small-launch`.

use cltape_format::api::{Action, Function, Work};
use cltape_format::{Call, CallId};
use cltape_model::text::{Count, list};
use cltape_model::{Command, DeviceId};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Conclusion, Kind, Tally};
use crate::Advice;
use crate::collector::Step;
use crate::commands::{Commands, Subject, Tracked};
use crate::durations::{MICROSECOND, MILLISECOND};
use crate::lines::Site;

const WAITS: Kind = Kind {
    rule: "wait-after-each-launch",
    least_count: 20,
    help: "A queue keeps its commands in order, so wait only before the host needs a result.",
};
const SHORT: Kind = Kind {
    rule: "small-launch",
    least_count: 100,
    help: "Do their work in fewer launches, with more work-items or a loop in the kernel.",
};
const NARROW: Kind = Kind {
    rule: "small-launch",
    least_count: 1,
    help: "Divide the work among several times as many work-groups as the device has compute units.",
};

/// A launch that is over within this time consists mostly of overhead.
const SHORT_RUN: f64 = 50.0 * MICROSECOND;
/// One that lasts this long has work to divide.
const LONG_RUN: f64 = 500.0 * MICROSECOND;
/// One work-group can hold that many on most devices.
const FEW_ITEMS: u64 = 1024;
/// What a wait adds to a launch on any driver.
const LEAST_LATENCY: f64 = 10.0 * MICROSECOND;

#[derive(Default)]
pub(super) struct Launches {
    threads: FxHashMap<u32, Latest>,
    compute_units: FxHashMap<DeviceId, u64>,
    /// For each kernel, its shortest duration, and the work-items of that launch.
    quickest: FxHashMap<u32, (f64, u64)>,
    /// How much longer the latest short launches could have taken. A driver makes one call wait for
    /// many earlier launches, as where its queue is full.
    slack: f64,
    waits: Tally,
    short: KernelTally,
    narrow: KernelTally,
}

/// What a thread did last.
#[derive(Default)]
struct Latest {
    /// The kernel of its last command, if that was a launch.
    kernel: Option<u32>,
    /// A wait for one launch and nothing else.
    lone_wait: Option<(CallId, Site)>,
}

#[derive(Default)]
struct KernelTally {
    tally: Tally,
    by_kernel: FxHashMap<u32, f64>,
}

impl Launches {
    pub fn enter(&mut self, step: &Step, call: &Call) {
        // A program that measures its launches waits on purpose.
        if call.function == Function::clGetEventProfilingInfo {
            self.threads.remove(&step.event.lane);
        }
    }

    pub fn submit(
        &mut self,
        step: &Step,
        command: &Command,
        new: &mut Tracked,
        earlier: &mut Commands,
    ) {
        let kernel = match (new.subject, command.work) {
            (Subject::Kernel(row), Work::Launch) => Some(row),
            (Subject::Other, _) => return,
            _ => None,
        };
        let latest = self.threads.entry(step.event.lane).or_default();
        let Latest { kernel: previous, lone_wait } =
            std::mem::replace(latest, Latest { kernel, lone_wait: None });
        let (Some(_), [launch]) = (kernel, &command.launches[..]) else { return };
        if let Some((awaited, site)) = lone_wait.filter(|_| command.in_order)
            && let Some(awaited) = earlier.find(awaited)
        {
            awaited.marks.needless_wait = Some(site);
        }
        let units = command.device.map_or(1, |id| {
            let ask = || step.process.device(id)?.info.number("CL_DEVICE_MAX_COMPUTE_UNITS");
            *self.compute_units.entry(id).or_insert_with(|| ask().unwrap_or(1).max(1))
        });
        new.marks.follows_same_kernel =
            previous == kernel && new.size <= FEW_ITEMS.max(units.saturating_mul(64));
        if new.size < units.saturating_mul(FEW_ITEMS * 4) {
            let groups = new.size / launch.items().0.unwrap_or(1).max(1);
            new.marks.unused_units = units.saturating_sub(groups) as f32 / units as f32;
        }
    }

    pub fn wait(&mut self, step: &Step, call: &Call) {
        let awaited =
            step.completed().filter(|it| !matches!(it.work, Work::Marker | Work::Barrier));
        if matches!(call.action(), Action::Finish | Action::Wait)
            && let Ok(launch) = awaited.exactly_one()
            // The host can read such memory without a call.
            && !launch.allocations().any(|(allocation, _)| allocation.is_host_backed())
        {
            let latest = self.threads.entry(step.event.lane).or_default();
            latest.lone_wait = Some((launch.call.id, step.site(call)));
        }
    }

    pub fn finish(&mut self, launch: &Tracked) {
        let slack = std::mem::take(&mut self.slack);
        let Subject::Kernel(row) = launch.subject else { return };
        let waited = if launch.shares_compilation { 0.0 } else { launch.waited };
        let duration = launch.duration().map(|duration| duration as f64);
        // One slow launch among quick ones was held up by something else.
        let quickest = duration.map(|duration| self.quickest(row, launch.size, duration));
        let own_time = launch.in_call + launch.waited + launch.guessed - slack;
        let is_short = quickest.unwrap_or(own_time) < SHORT_RUN;
        if let Some(wait) = launch.marks.needless_wait.filter(|_| !launch.is_first) {
            let overhead = launch.in_call + waited - LEAST_LATENCY / 2.0;
            let gain = match launch.ran.and(duration) {
                Some(running) => launch.latency.max(overhead - running),
                None if is_short => overhead.clamp(0.0, MILLISECOND),
                None => LEAST_LATENCY,
            };
            self.waits.add(wait, gain);
        }
        if is_short && launch.marks.follows_same_kernel && !launch.is_first {
            let gain = (launch.in_call + waited).min(MILLISECOND + slack);
            self.slack = (slack + SHORT_RUN - gain).max(0.0);
            self.short.add(row, launch, gain);
        } else if launch.marks.unused_units >= 0.5 && quickest >= Some(LONG_RUN) {
            let running = (waited - launch.latency).max(0.0);
            self.narrow.add(row, launch, running * f64::from(launch.marks.unused_units));
        }
    }

    /// The shortest duration of a kernel since its number of work-items last changed.
    fn quickest(&mut self, row: u32, items: u64, duration: f64) -> f64 {
        let known = self.quickest.entry(row).or_insert((duration, items));
        *known = (if known.1 == items { duration.min(known.0) } else { duration }, items);
        known.0
    }

    pub fn conclude(&self, run: &Conclusion) -> [Option<Advice>; 3] {
        let waits = Count(self.waits.count, "wait");
        let waits = format!("{waits} after a launch whose results the host does not read");
        let short = format!("{} with little work each", self.short.describe(run));
        let narrow =
            format!("{} with too few work-groups to fill the device", self.narrow.describe(run));
        [
            run.advise(&WAITS, &self.waits, waits),
            run.advise(&SHORT, &self.short.tally, short),
            run.advise(&NARROW, &self.narrow.tally, narrow),
        ]
    }
}

impl KernelTally {
    fn add(&mut self, row: u32, launch: &Tracked, time: f64) {
        self.tally.add(launch.site, time);
        *self.by_kernel.entry(row).or_default() += time;
    }

    /// ``12 launches of `scale`, `sum` ``
    fn describe(&self, run: &Conclusion) -> String {
        let rows = self.by_kernel.iter().sorted_by(|a, b| b.1.total_cmp(a.1));
        let names = rows.map(|(&row, _)| format!("`{}`", run.kernels.name(row)));
        format!("{} of {}", Count(self.tally.count, "launch"), list(names, 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::advice::Marks;
    use crate::commands::Progress;

    /// What is at stake in 1,000 launches, where the driver holds up every 100th call.
    fn stake(held: f64) -> f64 {
        let mut launches = Launches::default();
        for call in 1..=1000 {
            launches.finish(&Tracked {
                id: CallId(0, call),
                exited: call,
                site: Site { process: 1, stack: None, call },
                device: None,
                subject: Subject::Kernel(0),
                size: 1,
                is_first: false,
                progress: Progress::Awaited,
                ran: None,
                estimate: None,
                in_call: if call % 100 == 0 { held } else { 0.0 },
                waited: 0.0,
                latency: 0.0,
                guessed: 0.0,
                shares_compilation: false,
                marks: Marks { follows_same_kernel: true, ..Marks::default() },
            });
        }
        launches.short.tally.time
    }

    #[test]
    fn a_held_call_counts_only_where_short_launches_explain_it() {
        assert_eq!(stake(3.0 * MILLISECOND), 30.0 * MILLISECOND);
        assert_eq!(stake(30.0 * MILLISECOND), 0.0);
    }
}
