//! The timeline: a track for each queue, and one for each process's builds and waits.

use std::collections::BTreeSet;

use cltape_model::text::{Count, Grouped, Size};
use maud::{Markup, html};

use super::Page;
use super::chart::{self, Mark, rounded};
use super::words::{Nanos, capitalized};
use crate::SpanBasis;
use crate::history::timeline::{Bar, TimelineActor, Track};
use crate::run::total;

/// Bars that overlap are stacked so high, and beyond that drawn over each other.
const ROWS: usize = 4;
const ROW_PIXELS: usize = 20;
const BAR_PIXELS: f64 = 16.0;
/// Bars that start within this part of the run look like one, since none is drawn below a pixel.
const CROWDED: u64 = 250;

pub(super) fn section(page: Page) -> Markup {
    let (timeline, marks) = (&page.history.timeline, chart::marks(page));
    if timeline.tracks.is_empty() {
        return html! { p .lead { "Nothing was built, enqueued or waited for." } };
    }
    let bars = timeline.tracks.values().flatten();
    let activities: BTreeSet<_> = bars.map(|bar| bar.activity).collect();
    html! {
        p .lead {
            @for (basis, count) in &timeline.bases {
                (Count(*count, "command")) @if *count == 1 { " is" } @else { " are" }
                " shown " (basis) ". "
            }
            "Where bars crowd, their height is the part of the time that they fill. "
            @if !timeline.bases.is_empty() && !timeline.bases.contains_key(&SpanBasis::Device) {
                "For the device's own times, record with " code { "--timing" } "."
            }
        }
        figure .chart {
            @for (track, bars) in &timeline.tracks { (draw(page, *track, bars, &marks)) }
            (chart::time_axis(page))
            ul .legend {
                @for activity in activities {
                    li { i .swatch .(activity) {} (activity) }
                }
                @if timeline.bases.contains_key(&SpanBasis::Pending) {
                    li { i .swatch .kernel .pending {} "never seen to finish" }
                }
            }
            @if let Some(slot) = timeline.resolution() {
                p .folded {
                    "Folded: all of one kind that start within the same " (Nanos(slot))
                    " share a bar. "
                    code { "cltape dump --format perfetto" } " has each one."
                }
            }
        }
    }
}

fn draw(page: Page, track: Track, bars: &[Bar], marks: &[Mark]) -> Markup {
    let rows = rows(bars);
    let height = rows.iter().max().map_or(1, |highest| highest + 1) * ROW_PIXELS;
    let shapes = html! {
        @for ((bar, row), filled) in bars.iter().zip(&rows).zip(filled_parts(page, bars, &rows)) {
            @let [left, right] = [bar.start, bar.end].map(|time| chart::x(page, time));
            @let height = rounded(filled * BAR_PIXELS, 1).max(1.0);
            rect .(bar.activity) .pending[bar.basis == Some(SpanBasis::Pending)]
                .untimed[bar.basis == Some(SpanBasis::Learnt)] .single[bar.count == 1]
                x=(left) width=(rounded(right - left, 4).max(0.0001))
                y=(rounded(((row + 1) * ROW_PIXELS - 2) as f64 - height, 1)) height=(height)
            {
                title { (describe(bar)) }
            }
        }
    };
    let is_here = |mark: &&Mark| matches!(track, Track::Own(id, _) if id == mark.site.process_id());
    let overlay = html! { @for mark in marks.iter().filter(is_here) { (mark.draw(page, false)) } };
    let (name, detail) = match track {
        Track::Own(id, TimelineActor::Host) => (page.process(id), "host".to_owned()),
        Track::Own(id, TimelineActor::Queue(queue, pool)) => {
            let queue = queue.map_or("an unknown queue".to_owned(), |id| format!("queue {id}"));
            let device = pool.map(|pool| format!(" on {}", page.device(pool))).unwrap_or_default();
            let commands = Count(bars.iter().map(|bar| bar.count).sum(), "command");
            let timed = bars.iter().all(|bar| bar.basis == Some(SpanBasis::Device));
            let busy = Nanos(total(bars.iter().map(|bar| bar.busy)));
            let busy = if timed { format!(", {busy} of work") } else { String::new() };
            (page.process(id), format!("{queue}{device}, {commands}{busy}"))
        }
        Track::Others => ("all other queues and processes".to_owned(), String::new()),
    };
    html! {
        h3 .track { (capitalized(&name)) " " span { (detail) } }
        div .plot .queue .{ "rows-" (height / ROW_PIXELS) } role="img"
            aria-label={ (name) ", " (detail) }
        {
            (chart::layers(height, &shapes, &overlay))
        }
    }
}

/// The first free row for each bar, or else the one that is free soonest.
fn rows(bars: &[Bar]) -> Vec<usize> {
    let mut busy_until = [0; ROWS];
    let rows = bars.iter().map(|bar| {
        let row = (0..ROWS).min_by_key(|&row| busy_until[row].max(bar.start)).unwrap_or(0);
        busy_until[row] = busy_until[row].max(bar.end);
        row
    });
    rows.collect()
}

/// How much of its stretch each bar was at work. In a crowd, that stretch lasts until the next bar.
fn filled_parts(page: Page, bars: &[Bar], rows: &[usize]) -> Vec<f64> {
    let (mut parts, mut next) = (vec![1.0; bars.len()], [None::<u64>; ROWS]);
    for (place, bar) in bars.iter().enumerate().rev() {
        let distance = next[rows[place]].replace(bar.start).map(|next| next - bar.start);
        let crowded = distance.filter(|&distance| distance <= page.duration() / CROWDED);
        let stretch = (bar.end - bar.start).max(crowded.unwrap_or(0));
        if stretch > bar.busy {
            parts[place] = bar.busy as f64 / stretch as f64;
        }
    }
    parts
}

/// The script takes the first line for the bar's label.
fn describe(bar: &Bar) -> String {
    let what = match (bar.count, bar.is_mixed) {
        (1, _) => format!("{}\ncall {}", bar.name, bar.call),
        (count, false) => format!("{} × {}\nfrom call {} on", Grouped(count), bar.name, bar.call),
        (count, true) => {
            format!("{} and {} more\nfrom call {} on", bar.name, Grouped(count - 1), bar.call)
        }
    };
    let bytes = if bar.bytes > 0 { format!(", {}", Size(bar.bytes)) } else { String::new() };
    let basis = match bar.basis {
        Some(SpanBasis::Learnt | SpanBasis::Pending) if bar.count > 1 => {
            return format!("{what}{bytes}, within {}", Nanos(bar.end - bar.start));
        }
        Some(SpanBasis::Device) => " on the device",
        Some(SpanBasis::Learnt) => " until known to be done",
        Some(SpanBasis::Pending) => " until the process ended",
        None => "",
    };
    format!("{what}{bytes}, {}{basis}", Nanos(bar.busy))
}
