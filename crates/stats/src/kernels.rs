//! The table of kernels, in which a first launch that compiles stands apart.

use std::cmp::Reverse;
use std::rc::Rc;

use cltape_format::api::Work;
use cltape_model::callers::Callers;
use cltape_model::{Command, DeviceId, Launch};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::commands::Tracked;
use crate::durations::{Durations, MILLISECOND};
use crate::lines::Lines;
use crate::wall::Shares;
use crate::{KernelTime, Nanos, Times};

const NAMES_KEPT: usize = 4096;
const VARIANTS_KEPT: usize = 1 << 16;
/// No compiler is faster, and a shorter delay has many causes.
const LEAST_COMPILATION: f64 = 20.0 * MILLISECOND;

#[derive(Debug, Default)]
pub(crate) struct Kernels {
    rows: Vec<Row>,
    by_name: FxHashMap<Rc<str>, u32>,
    /// What has been launched: a row, a build, a device and a group's size, since some drivers
    /// compile for each size.
    variants: FxHashSet<(u32, u64, Option<DeviceId>, Option<u64>)>,
}

#[derive(Debug, Default)]
struct Row {
    name: Rc<str>,
    launches: u64,
    /// It joins the others at the end, unless it is far longer.
    first: Option<FirstLaunch>,
    durations: Durations,
    /// What first launches took before they ran.
    compilation: f64,
    lines: Lines,
}

/// The first launch. Without the device's times, it is all that shared a wait with a first one.
#[derive(Debug)]
struct FirstLaunch {
    count: u64,
    duration: u64,
    items: u64,
    /// Whether a later launch had as many work-items.
    is_comparable: bool,
    /// Its share, if its duration is that of a wait.
    waited: Option<f64>,
}

impl Kernels {
    /// Counts a command's launches. Returns the row for its time, and whether it is a first.
    pub fn count(&mut self, command: &Command) -> (u32, bool) {
        let (mut row, mut is_first) = (0, false);
        for launch in &command.launches {
            row = self.row(&launch.kernel.name);
            self.rows[row as usize].launches += 1;
            is_first |= self.is_new(row, launch, command.device);
        }
        if command.launches.len() != 1 {
            let name = match command.work {
                Work::Run => "(command buffers)",
                Work::Native => "(native kernels)",
                _ => "(unknown kernels)",
            };
            row = self.row(&name.into());
            self.rows[row as usize].launches += 1;
        }
        (row, is_first)
    }

    pub fn name(&self, row: u32) -> &str {
        &self.rows[row as usize].name
    }

    /// `idle` is how long the device stood idle before it ran the launch. Returns what it took to
    /// compile.
    pub fn add(&mut self, row: u32, launch: &Tracked, idle: u64, shares: &mut Shares) -> f64 {
        let row = &mut self.rows[row as usize];
        let delay = launch.latency.min(idle as f64);
        let mut compilation = 0.0;
        shares.kernels += launch.waited;
        if launch.is_first && delay + launch.in_call >= LEAST_COMPILATION {
            compilation = delay + launch.in_call;
            shares.kernels -= delay;
            shares.other_calls -= launch.in_call;
            shares.first_launches += compilation;
            row.compilation += compilation;
        }
        let duration = match launch.ran {
            Some(_) => launch.duration(),
            None => launch.estimate.map(|estimate| estimate.saturating_sub(compilation as u64)),
        };
        row.lines.add(launch.site, duration.unwrap_or(0) as f64);
        match (duration, &mut row.first) {
            (None, _) => {}
            (Some(duration), None) if launch.is_first || launch.shares_compilation => {
                let waited = launch.ran.is_none().then_some(launch.waited);
                let items = launch.size;
                row.first =
                    Some(FirstLaunch { count: 1, duration, items, is_comparable: false, waited });
            }
            (Some(duration), Some(first))
                if launch.shares_compilation && row.durations.count == 0 =>
            {
                first.count += 1;
                first.duration = first.duration.saturating_add(duration);
                first.waited.iter_mut().for_each(|waited| *waited += launch.waited);
            }
            (Some(duration), first) => {
                first.iter_mut().for_each(|it| it.is_comparable |= it.items == launch.size);
                row.durations.add(1, duration);
            }
        }
        compilation
    }

    pub fn report(self, callers: &Callers, shares: &mut Shares) -> Vec<KernelTime> {
        let mut rows: Vec<_> = self.rows.into_iter().map(|it| it.report(callers, shares)).collect();
        rows.sort_by_key(|row| Reverse((row.times.seconds, row.launches)));
        rows
    }

    fn row(&mut self, name: &Rc<str>) -> u32 {
        if let Some(&row) = self.by_name.get(name) {
            return row;
        }
        let name = if self.rows.len() < NAMES_KEPT { Rc::clone(name) } else { "(others)".into() };
        *self.by_name.entry(Rc::clone(&name)).or_insert_with(|| {
            self.rows.push(Row { name, ..Row::default() });
            self.rows.len() as u32 - 1
        })
    }

    fn is_new(&mut self, row: u32, launch: &Launch, device: Option<DeviceId>) -> bool {
        if self.variants.len() == VARIANTS_KEPT {
            self.variants.clear();
        }
        let build = launch.kernel.build.as_ref().map_or(0, |build| build.call.number);
        self.variants.insert((row, build, device, launch.items().0))
    }
}

impl Row {
    fn report(mut self, callers: &Callers, shares: &mut Shares) -> KernelTime {
        let mut on_device = 0;
        if let Some(FirstLaunch { count, duration, is_comparable, waited, .. }) = self.first {
            let usual = self.durations.median().saturating_mul(count);
            let is_apart =
                is_comparable && duration as f64 >= 4.0 * usual as f64 + LEAST_COMPILATION;
            self.durations.add(count, if is_apart { usual } else { duration });
            if is_apart {
                let excess = duration.saturating_sub(usual);
                self.compilation += excess as f64;
                // What the device has timed stays in the kernel's total, as other tools have it.
                on_device = if waited.is_none() { excess } else { 0 };
                let moved = waited.unwrap_or(0.0).min(excess as f64);
                shares.kernels -= moved;
                shares.first_launches += moved;
            }
        }
        self.durations.total = self.durations.total.saturating_add(on_device);
        KernelTime {
            kernel: self.name.to_string(),
            launches: self.launches,
            first_launch: (self.compilation > 0.0).then_some(Nanos(self.compilation as u64)),
            times: Times::of(&self.durations, &self.lines, callers),
        }
    }
}
