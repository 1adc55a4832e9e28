//! Each kernel's time on its device, recorded beside replayed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_model::text::{Grouped, Printable};
use cltape_model::{Command, Model};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::call_site::submitted;

/// The launches of one kernel whose times are known.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Total {
    pub launches: u64,
    pub nanoseconds: u64,
}

impl Total {
    pub(crate) fn of(started: u64, ended: u64) -> Self {
        Self { launches: 1, nanoseconds: ended.saturating_sub(started) }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.launches += other.launches;
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct KernelTiming {
    pub kernel: String,
    /// `None` unless the trace was recorded with `--timing`.
    pub recorded: Option<Total>,
    pub replayed: Option<Total>,
}

/// The name under which a command's time is summed up, if it runs kernels.
pub fn label(command: &Command) -> Option<&str> {
    match &command.launches[..] {
        [] => None,
        [launch] => Some(&launch.kernel.name),
        _ => Some("(command buffer)"),
    }
}

/// The slowest kernel comes first.
pub fn table(trace: &Trace, replayed: &BTreeMap<String, Total>) -> Vec<KernelTiming> {
    let (mut model, mut effects) = (Model::default(), Vec::new());
    let (mut launches, mut recorded) = (HashMap::new(), BTreeMap::<String, Total>::new());
    for event in trace.events() {
        model.apply(&event, &mut effects);
        if let Some(command) = submitted(&effects) {
            launches.extend(label(command).map(|name| (command.call.id, name.to_owned())));
        }
        if let EventKind::Fact(fact) = &event.kind
            && let Fact::Timing(timing) = &**fact
            && let Some(kernel) = launches.remove(&timing.call)
        {
            recorded.entry(kernel).or_default().add(Total::of(timing.started, timing.ended));
        }
    }
    let rows = replayed.keys().chain(recorded.keys()).unique().map(|kernel| KernelTiming {
        kernel: kernel.clone(),
        recorded: recorded.get(kernel).copied(),
        replayed: replayed.get(kernel).copied(),
    });
    rows.sorted_by_key(|row| Reverse(row.replayed.map(|total| total.nanoseconds))).collect()
}

pub struct Table<'a>(pub &'a [KernelTiming]);

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |total: Option<Total>| {
            total.map_or("-".to_owned(), |t| format!("{:.2?}", Duration::from_nanos(t.nanoseconds)))
        };
        let mut row = |[launches, recorded, replayed, ratio, kernel]: [&dyn fmt::Display; 5]| {
            writeln!(f, "  {launches:>10} {recorded:>12} {replayed:>12} {ratio:>8}  {kernel}")
        };
        row([&"launches", &"recorded", &"replayed", &"ratio", &"kernel"])?;
        for KernelTiming { kernel, recorded, replayed } in self.0 {
            let launches = Grouped(replayed.or(*recorded).map_or(0, |total| total.launches));
            let ratio = recorded.zip(*replayed).filter(|(before, _)| before.nanoseconds > 0);
            let ratio = ratio.map_or("-".to_owned(), |(before, now)| {
                format!("{:.2}", now.nanoseconds as f64 / before.nanoseconds as f64)
            });
            row([&launches, &time(*recorded), &time(*replayed), &ratio, &Printable(kernel)])?;
        }
        if self.0.iter().all(|row| row.recorded.is_none()) {
            writeln!(f, "  The trace holds no times: record with --timing to compare them.")?;
        }
        Ok(())
    }
}
