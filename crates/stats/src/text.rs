//! The statistics as one screen of text.

use std::fmt;

use cltape_model::text::{Count, Grouped, Printable, wrap};

use crate::{Advice, Stats, TimeRow, TimeTable};

const WIDTH: usize = 100;
const BAR_WIDTH: f64 = 20.0;
/// A longer name pushes only its own row aside.
const NAME_WIDTH: usize = 44;
/// The rows of a table that fit on the screen.
const ROWS: usize = 6;

/// Displays [`Stats`] or a [`Comparison`](crate::Comparison).
#[derive(Debug, Clone, Copy)]
pub struct Text<'a, T> {
    pub of: &'a T,
    /// Whether tables have all their rows.
    pub is_full: bool,
}

impl fmt::Display for Text<'_, Stats> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stats, wall) = (self.of, self.of.seconds);
        let (calls, processes) = (Count(stats.calls, "call"), Count(stats.processes, "process"));
        writeln!(f, "{}: {wall}, {calls} of {processes}\n", Printable(&stats.trace))?;
        for part in stats.split.largest_parts() {
            let length = (part.time.0 as f64 / wall.0.max(1) as f64).min(1.0) * BAR_WIDTH;
            let (bar, percent) = ("#".repeat(length.round() as usize), part.time.percent_of(wall));
            writeln!(f, "{:>8} {percent:>4}  {bar:20}  {}", part.time, part.describe())?;
        }
        for device in &stats.devices {
            writeln!(f, "{}", Printable(&device.describe(wall)))?;
        }

        for TimeTable { headings, rows } in stats.tables() {
            let mut table = Table::new(&headings);
            for TimeRow { name, times, figures, .. } in rows {
                let figures = figures.into_iter().map(|(_, text)| text);
                table.add(name, figures, &times.place());
            }
            table.write(f, self.is_full)?;
        }

        writeln!(f)?;
        stats.advice.iter().try_for_each(|advice| write_advice(f, "advice", advice))?;
        if stats.advice.is_empty() {
            writeln!(f, "no advice: nothing was found that would save 5% of the run")?;
        }
        if stats.advice.len() > 1 {
            writeln!(f, "these may concern the same time, so their savings do not add up")?;
        }
        stats.not_known.iter().try_for_each(|gap| write_wrapped(f, &format!("not known: {gap}")))
    }
}

pub(crate) fn write_advice(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    advice: &Advice,
) -> fmt::Result {
    write_wrapped(f, &format!("{label}[{}]: {}. {}", advice.rule, advice.message, advice.help))
}

pub(crate) fn write_wrapped(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    writeln!(f, "{}", wrap(text, WIDTH, "  "))
}

/// Names on the left, numbers in the middle, and a remark on the right. The first row is headings.
pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self(vec![headings.iter().copied().map(String::from).collect()])
    }

    pub fn add(&mut self, name: &str, numbers: impl Iterator<Item = String>, remark: &str) {
        let [name, remark] = [name, remark].map(|text| Printable(text).to_string());
        self.0.push([name].into_iter().chain(numbers).chain([remark]).collect());
    }

    /// It leaves out an empty table, and empty columns.
    pub fn write(mut self, f: &mut fmt::Formatter<'_>, is_full: bool) -> fmt::Result {
        let all = self.0.len() - 1;
        if all == 0 {
            return Ok(());
        }
        if !is_full && all > ROWS + 1 {
            self.0.truncate(ROWS + 1);
        }
        let rows = &self.0;
        let is_used = |&column: &usize| rows[1..].iter().any(|row| !row[column].is_empty());
        let columns = rows[0].len();
        let widths = (0..columns).filter(is_used).map(|column| {
            (column, rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0))
        });
        let widths: Vec<_> = widths.collect();
        writeln!(f)?;
        for row in rows {
            let cells = widths.iter().map(|&(column, width)| match &row[column] {
                name if column == 0 => format!("{name:0$}", width.min(NAME_WIDTH)),
                remark if column == columns - 1 => remark.clone(),
                number => format!("{number:>width$}"),
            });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        match all + 1 - rows.len() {
            0 => Ok(()),
            more => writeln!(f, "and {} more (--all)", Grouped(more as u64)),
        }
    }
}
