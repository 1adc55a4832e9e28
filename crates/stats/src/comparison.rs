//! What changed between two runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::{array, fmt};

use cltape_model::text::{Grouped, Printable};
use serde::Serialize;

use crate::text::{Table, write_advice, write_wrapped};
use crate::{Advice, Nanos, Stats, Text, TimeRow, TimeTable};

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub before: Stats,
    pub after: Stats,
    changes: Changes,
}

/// Each list has the largest change first.
#[derive(Debug, Serialize)]
struct Changes {
    /// How much longer the second run took.
    seconds: f64,
    functions: Vec<Change>,
    kernels: Vec<Change>,
    transfers: Vec<Change>,
}

#[derive(Debug, Serialize)]
struct Change {
    name: String,
    /// These two are before and after. A time is `None` where it is not known.
    count: [u64; 2],
    seconds: [Option<Nanos>; 2],
}

impl Comparison {
    pub fn new(before: Stats, after: Stats) -> Self {
        let seconds = (after.seconds.0 as f64 - before.seconds.0 as f64) / 1e9;
        let (old, new) = (before.tables(), after.tables());
        let [functions, kernels, transfers] = array::from_fn(|at| changes([&old[at], &new[at]]));
        Self { before, after, changes: Changes { seconds, functions, kernels, transfers } }
    }
}

fn changes(tables: [&TimeTable<'_>; 2]) -> Vec<Change> {
    let mut by_name = BTreeMap::new();
    for (side, table) in tables.into_iter().enumerate() {
        for &TimeRow { name, count, times, .. } in &table.rows {
            let absent =
                || Change { name: name.into(), count: [0; 2], seconds: [Some(Nanos(0)); 2] };
            let change = by_name.entry(name).or_insert_with(absent);
            change.count[side] = count;
            change.seconds[side] = (times.timed > 0).then_some(times.seconds);
        }
    }
    let mut changes: Vec<_> = by_name.into_values().collect();
    changes.sort_by_key(|Change { count, seconds: [before, after], .. }| {
        let time = before.zip(*after).map(|(before, after)| before.0.abs_diff(after.0));
        Reverse((time, count[0].abs_diff(count[1])))
    });
    changes
}

/// Before, after, and the difference.
fn cells(times: [Option<Nanos>; 2]) -> impl Iterator<Item = String> {
    let difference = match times {
        [Some(before), Some(after)] if before != after => {
            format!(
                "{}{}",
                if after > before { '+' } else { '-' },
                Nanos(before.0.abs_diff(after.0))
            )
        }
        _ => String::new(),
    };
    let cell = |time| match time {
        Some(Nanos(0)) => "0".to_owned(),
        Some(time) => time.to_string(),
        None => "-".to_owned(),
    };
    times.map(cell).into_iter().chain([difference])
}

impl fmt::Display for Text<'_, Comparison> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Comparison { before, after, changes } = self.of;
        let [first, second] = [before, after].map(|it| (Printable(&it.trace), it.seconds));
        let percent = changes.seconds * 1e11 / first.1.0.max(1) as f64;
        writeln!(f, "before: {}, {}", first.0, first.1)?;
        writeln!(f, "after:  {}, {} ({percent:+.0}%)", second.0, second.1)?;

        let mut split = Table::new(&["wall time", "before", "after", "change", ""]);
        for (old, new) in before.split.0.into_iter().zip(after.split.0) {
            if old.time.max(new.time).0 > 0 {
                split.add(old.label, cells([Some(old.time), Some(new.time)]), "");
            }
        }
        for old in before.devices.iter().filter(|it| it.busy.is_some()) {
            if let Some(new) = after.devices.iter().find(|new| new.device == old.device) {
                split.add(&format!("busy: {}", old.device), cells([old.busy, new.busy]), "");
            }
        }
        split.write(f, true)?;

        let Changes { functions, kernels, transfers, .. } = changes;
        for (title, list) in [("function", functions), ("kernel", kernels), ("transfer", transfers)]
        {
            let mut table = Table::new(&[title, "before", "after", "change", "count"]);
            for Change { name, count: [old, new], seconds } in list {
                let count = match old == new {
                    true => Grouped(*old).to_string(),
                    false => format!("{} -> {}", Grouped(*old), Grouped(*new)),
                };
                table.add(name, cells(*seconds), &count);
            }
            table.write(f, self.is_full)?;
        }

        writeln!(f)?;
        let has =
            |stats: &Stats, advice: &Advice| stats.advice.iter().any(|it| it.rule == advice.rule);
        for gone in before.advice.iter().filter(|advice| !has(after, advice)) {
            writeln!(f, "gone[{}]: {} were at stake", gone.rule, gone.seconds)?;
        }
        for advice in &after.advice {
            write_advice(f, if has(before, advice) { "still" } else { "new" }, advice)?;
        }
        if before.advice.is_empty() && after.advice.is_empty() {
            writeln!(f, "no advice for either run")?;
        }
        for (side, own, other) in [(" before", before, after), (" after", after, before)] {
            for gap in &own.not_known {
                match other.not_known.contains(gap) {
                    true if std::ptr::eq(own, before) => {}
                    true => write_wrapped(f, &format!("not known: {gap}"))?,
                    false => write_wrapped(f, &format!("not known{side}: {gap}"))?,
                }
            }
        }
        Ok(())
    }
}
