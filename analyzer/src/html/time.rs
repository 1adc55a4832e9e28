//! Where the time went, as `cltape stats` says it.

use cltape_model::text::Count;
use cltape_stats::{Advice, Nanos, Stats, TimeRow, TimeTable};
use maud::{Markup, html};

use super::Page;
use super::chart::rounded;
use super::words::{capitalized, number_cell, prose, table};
use crate::Severity;

const ROWS: usize = 6;

pub(super) fn section(page: Page) -> Markup {
    let all = &page.history.stats;
    html! {
        @for stats in all {
            @if all.len() > 1 { h3 .trace { code { (stats.trace) } } }
            (split(stats))
            @for advice in &stats.advice { (article(advice)) }
            // They would push the chart of a finding far down.
            details .tables open[page.report.worst() < Some(Severity::Warning)] {
                summary { "Functions, kernels and transfers" }
                (tables(stats))
            }
            @for gap in &stats.not_known { p .folded { "Not known: " (prose(gap)) } }
        }
    }
}

fn split(stats: &Stats) -> Markup {
    let (parts, wall) = (stats.split.largest_parts(), stats.seconds);
    let width = |time: Nanos| rounded(time.0 as f64 * 100.0 / wall.0.max(1) as f64, 3);
    let starts =
        parts.iter().scan(0.0, |end, part| Some(std::mem::replace(end, *end + width(part.time))));
    html! {
        figure .chart .split {
            svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
                @for (part, start) in parts.iter().zip(starts) {
                    rect .(part.key) x=(rounded(start, 3)) width=(width(part.time)) height="1" {
                        title { (part.describe()) }
                    }
                }
            }
            ul .parts {
                @for part in &parts {
                    li {
                        i .swatch .(part.key) {} b { (part.time) } " " (part.describe()) " "
                        small { (part.time.percent_of(wall)) }
                    }
                }
            }
            @for device in stats.devices.iter().filter(|device| device.busy.is_some()) {
                p .faint { (capitalized(&device.describe(wall))) "." }
            }
        }
    }
}

fn article(advice: &Advice) -> Markup {
    html! {
        article .finding .advice {
            p .kind { b { "advice" } code { (advice.rule) } }
            h3 { (prose(&capitalized(&advice.message))) }
            p { (advice.help) }
        }
    }
}

fn tables(stats: &Stats) -> Markup {
    let [functions, kernels, transfers] = stats.tables();
    let left_out = [&functions, &kernels].map(|all| all.rows.len().saturating_sub(ROWS) as u64);
    html! {
        (time_table("Functions by time", &functions, ROWS))
        (time_table("Kernels by time", &kernels, ROWS))
        (time_table("Transfers by time", &transfers, usize::MAX))
        @if left_out != [0, 0] {
            p .folded {
                "Left out: " (Count(left_out[0], "function"))
                @if left_out[1] > 0 { " and " (Count(left_out[1], "kernel")) }
                ". " code { "cltape stats --all" } " lists all."
            }
        }
    }
}

fn time_table(label: &str, TimeTable { headings, rows }: &TimeTable, most: usize) -> Markup {
    let mark = |column| if (1..headings.len() - 1).contains(&column) { "#" } else { "" };
    let headings =
        headings.iter().enumerate().map(|(at, it)| mark(at).to_owned() + &capitalized(it));
    let body = html! {
        @for TimeRow { name, times, figures, .. } in rows.iter().take(most) {
            tr {
                td .name { code { (name) } }
                @for (number, text) in figures { (number_cell(*number, |_| text)) }
                td .faint { @if times.lines.is_empty() { "–" } @else { (times.place()) } }
            }
        }
    };
    html! { @if !rows.is_empty() { (table(label, &Vec::from_iter(headings), &body)) } }
}
