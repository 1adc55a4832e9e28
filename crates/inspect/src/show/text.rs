//! A launch and its arguments, for the terminal.

use std::fmt;

use cltape_model::dimensions;
use cltape_model::text::{Count, Grouped, Printable, list};

use super::statistics::{Change, Contents, Statistics};
use super::{ArgumentView, LaunchView};

/// Elements that do not fit on a line this long get a line each.
const WIDTH: usize = 100;

impl fmt::Display for LaunchView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { launch, call, kernel, .. } = self;
        let host = self.host.as_ref().map(|host| format!(" {host}")).unwrap_or_default();
        let local = self.local_size.as_deref().map_or("left to the driver".into(), dimensions);
        let mut sizes =
            format!("global size {}, local size {local}", dimensions(&self.global_size));
        if !self.global_offset.is_empty() {
            sizes += &format!(", offset {}", dimensions(&self.global_offset));
        }
        let mut lines = vec![format!("launch {launch} of `{kernel}`: call {call}{host}"), sizes];
        lines.push(String::new());
        lines.extend(self.arguments.iter().flat_map(ArgumentView::lines));
        let remarks = self.origins().chain(self.notes.iter().map(|note| format!("note: {note}")));
        lines.extend([String::new()].into_iter().chain(remarks));
        lines.pop_if(|last| last.is_empty());
        lines.iter().try_for_each(|line| writeln!(f, "{}", Printable(line)))
    }
}

impl LaunchView {
    /// A line for each place that contents come from.
    fn origins(&self) -> impl Iterator<Item = String> {
        let mut origins: Vec<_> = self.arguments.iter().flat_map(|it| &it.origin).collect();
        origins.sort();
        origins.dedup();
        origins.into_iter().map(|origin| {
            let arguments = self.arguments.iter().filter(|it| it.origin.as_ref() == Some(origin));
            let names = list(arguments.map(|it| format!("`{}`", it.name)), 8);
            format!("{names} {} the launch: {origin}", if self.before { "before" } else { "after" })
        })
    }
}

impl ArgumentView {
    fn lines(&self) -> Vec<String> {
        let Self { name, type_name, description, .. } = self;
        let declaration = format!("{type_name} {name}").trim_start().to_owned();
        match &self.contents {
            _ if self.value.as_ref().is_some_and(|value| !value.is_null()) => {
                vec![format!("{declaration} = {description}")]
            }
            _ if self.uninitialized => {
                vec![format!("{declaration}[]: {description}, which nothing has written yet")]
            }
            None => vec![format!("{declaration}[]: {description}")],
            Some(contents) => {
                let extents = contents.shape.clone().unwrap_or(vec![contents.elements]);
                let extents: String = match contents.first_index {
                    0 => extents.iter().map(|it| format!("[{it}]")).collect(),
                    first => format!("[{first}..{}]", first + contents.elements - 1),
                };
                let heading = format!("{declaration}{extents}: {description}");
                let details = contents.lines().into_iter().map(|line| format!("  {line}"));
                [heading].into_iter().chain(details).collect()
            }
        }
    }
}

impl Contents {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.change.iter().map(Change::to_string));
        match &self.fields[..] {
            [] => lines.push(self.all.to_string()),
            fields => {
                lines.extend(fields.iter().map(|it| format!("{}: {}", it.name, it.statistics)))
            }
        }
        let (first, values) = (self.first_index, &self.values_as_text);
        let more = (self.elements > values.len() as u64).then(|| "…".to_owned());
        let joined = values.iter().cloned().chain(more.clone()).collect::<Vec<_>>().join(", ");
        if joined.len() <= WIDTH {
            lines.push(format!("[{first}] {joined}"));
        } else {
            let each =
                values.iter().zip(first..).map(|(value, index)| format!("[{index}] {value}"));
            lines.extend(each.chain(more));
        }
        lines
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(first) = self.first_changed else {
            return f.write_str("unchanged by this launch");
        };
        write!(f, "this launch changed {}, from [{first}] on", Count(self.changed, "element"))?;
        if self.largest_change > 0.0 {
            write!(f, ", by at most {}", rounded(self.largest_change))?;
        }
        Ok(())
    }
}

/// `least 0.0, greatest 1.0, mean 0.4 |▂▅█▅▂  ▁|; 3 NaN`
impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        match (self.min, self.max, self.mean) {
            (Some(min), Some(max), _) if min.bits == max.bits => {
                write!(f, "each finite number is {min}")?
            }
            (Some(min), Some(max), Some(mean)) => {
                let highest = self.histogram.into_iter().max().unwrap_or(1);
                let bars = self.histogram.map(|count| BARS[(count * 8).div_ceil(highest) as usize]);
                let bars = String::from_iter(bars);
                write!(f, "least {min}, greatest {max}, mean {} |{bars}|", rounded(mean))?;
            }
            _ => f.write_str("no finite number")?,
        }
        if self.nan + self.infinite > 0 {
            write!(f, "; {} NaN, {} infinite", Grouped(self.nan), Grouped(self.infinite))?;
        }
        Ok(())
    }
}

/// To six figures.
fn rounded(value: f64) -> String {
    format!("{:?}", format!("{value:.5e}").parse().unwrap_or(value))
}
