//! Kernels' times over several passes, before and after an edit of their sources.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use cltape_format::read::Trace;
use cltape_model::text::{Count, Grouped, Printable};
use itertools::Itertools;
use serde::Serialize;

use crate::job::Task;
use crate::{Error, Observer, Options, Stage};

#[derive(Debug, Clone, Serialize)]
pub struct Tuning {
    pub passes: u32,
    /// The slowest comes first.
    pub kernels: Vec<KernelTimes>,
}

#[derive(Debug, Clone, Serialize)]
pub struct KernelTimes {
    pub kernel: String,
    pub launches: u64,
    /// With the recorded sources.
    pub before: Spread,
    /// With the edited ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Spread>,
}

/// The nanoseconds that all launches of a kernel took in one pass.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Spread {
    pub median: u64,
    pub least: u64,
    pub most: u64,
}

/// With an `edit`, which is a trace and its changed kernels, the two versions take turns. So a
/// change in the machine's load meets both.
pub fn time_kernels(
    trace: &Trace,
    edit: Option<(&Trace, &BTreeSet<String>)>,
    passes: u32,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Tuning, Error> {
    let recorded = Stage::new(trace, options, observer)?;
    let edited = edit.map(|(edited, _)| recorded.beside(edited)).transpose()?;
    let placement = recorded.cast(options.device.as_deref(), &options.map)?;
    let mut times = BTreeMap::<String, (u64, [Vec<u64>; 2])>::new();
    // The first pass fills the driver's caches, and does not count.
    for pass in 0..=passes {
        for (side, stage) in [Some(&recorded), edited.as_ref()].into_iter().flatten().enumerate() {
            let run =
                stage.run(&placement, Task::Replay { keep_all: false, timing: true }, None)?;
            if let Some((_, problem)) = run.problem(stage.trace) {
                let (which, why) = (["recorded", "edited"][side], problem.message);
                return Err(Error::Choice(format!("the {which} kernels cannot be timed: {why}")));
            }
            for (kernel, total) in run.timing.into_iter().filter(|_| pass > 0) {
                let (launches, samples) = times.entry(kernel).or_default();
                *launches = total.launches;
                samples[side].push(total.nanoseconds);
            }
        }
    }
    times.retain(|kernel, _| edit.is_none_or(|(_, changed)| changed.contains(kernel)));
    let rows = times.into_iter().filter_map(|(kernel, (launches, samples))| {
        let [before, after] = samples.map(Spread::of);
        Some(KernelTimes { kernel, launches, before: before?, after })
    });
    Ok(Tuning { passes, kernels: rows.sorted_by_key(|row| Reverse(row.before.median)).collect() })
}

impl Spread {
    fn of(mut samples: Vec<u64>) -> Option<Self> {
        samples.sort_unstable();
        let (&least, &most, count) = (samples.first()?, samples.last()?, samples.len());
        Some(Self { median: samples[(count - 1) / 2].midpoint(samples[count / 2]), least, most })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, least, most] = [self.median, self.least, self.most].map(Duration::from_nanos);
        write!(f, "{median:.2?} ({least:.2?} to {most:.2?})")
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let passes = Count(self.passes.into(), "pass");
        writeln!(f, "  time of all launches, as the median (least to most) of {passes}:")?;
        for KernelTimes { kernel, launches, before, after } in &self.kernels {
            write!(f, "    {} × {}: {before}", Grouped(*launches), Printable(kernel))?;
            if let Some(after) = after {
                let ratio = after.median as f64 / before.median.max(1) as f64;
                write!(f, " before, {after} after: {ratio:.2} times")?;
                if self.passes > 1 && after.least <= before.most && before.least <= after.most {
                    write!(f, ", within the spread")?;
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
