//! Where the time went, as `cltape stats` says it.

use cltape_model::text::{Count, Size};
use cltape_stats::{Advice, Nanos, Stats, Times};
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
    let functions = html! {
        @for it in stats.functions.iter().take(ROWS) { (row(it.function, it.calls, &it.times, &html! {})) }
    };
    let kernels = html! {
        @for it in stats.kernels.iter().take(ROWS) {
            @let first = number_cell(it.first_launch.map(|time| time.0), |time| format!("+{}", Nanos(time)));
            (row(&it.kernel, it.launches, &it.times, &first))
        }
    };
    let transfers = html! {
        @for it in &stats.transfers {
            @let rate = number_cell(it.bytes_per_second, |rate| format!("{}/s", Size(rate)));
            (row(it.transfer, it.count, &it.times, &html! { (number_cell(Some(it.bytes), Size)) (rate) }))
        }
    };
    let total = if stats.is_estimated() { "#Estimate" } else { "#Total" };
    let headings = |name, count, more: &[&'static str]| {
        [&[name, count, total, "#Median", "#Max"], more, &["From"]].concat()
    };
    let left_out =
        [stats.functions.len(), stats.kernels.len()].map(|all| all.saturating_sub(ROWS) as u64);
    html! {
        (table("Functions by time", &["Function", "#Calls", "#Total", "#Median", "#Max", "From"], &functions))
        @if !stats.kernels.is_empty() {
            (table("Kernels by time", &headings("Kernel", "#Launches", &["#First launch"]), &kernels))
        }
        @if !stats.transfers.is_empty() {
            (table("Transfers by time", &headings("Transfer", "#Count", &["#Bytes", "#Bandwidth"]), &transfers))
        }
        @if left_out != [0, 0] {
            p .folded {
                "Left out: " (Count(left_out[0], "function"))
                @if left_out[1] > 0 { " and " (Count(left_out[1], "kernel")) }
                ". " code { "cltape stats --all" } " lists all."
            }
        }
    }
}

fn row(name: &str, count: u64, times: &Times, more: &Markup) -> Markup {
    html! {
        tr {
            td .name { code { (name) } }
            (number_cell(Some(count), |count| times.describe_count(count)))
            @for time in [times.seconds, times.median, times.max] {
                (number_cell((times.timed > 0).then_some(time.0), Nanos))
            }
            (more)
            td .faint { @if times.lines.is_empty() { "–" } @else { (times.place()) } }
        }
    }
}
