//! The table of kernels, and each program with its source and its build logs.

use std::cmp::Reverse;

use cltape_format::api::names;
use cltape_model::dimensions;
use cltape_model::text::{Count, Grouped, Size};
use cltape_source::SOURCE_LABEL;
use maud::{Markup, html};

use super::Page;
use super::words::{Nanos, number_cell, table};
use crate::history::kernels::{Excerpt, KernelUse, ProgramRecord};

const HEADINGS: [&str; 8] = [
    "Kernel",
    "Program",
    "#Launches",
    "#Device time",
    "#Largest launch",
    "#Group",
    "#Private",
    "#Local",
];

pub(super) fn section(page: Page) -> Markup {
    let kernels = &page.history.kernels;
    let mut used: Vec<_> = kernels.used.iter().collect();
    used.sort_by_key(|(_, used)| Reverse((used.device_time, used.launches)));
    let rows = html! { @for ((program, name), used) in &used { (row(name, *program, used)) } };
    html! {
        @if used.is_empty() {
            p .lead { "No kernel was created." }
        } @else {
            p .lead {
                "Private and local memory are as the driver reported them, and some drivers "
                "report too little."
            }
            (table("Kernels", &HEADINGS, &rows))
        }
        (others(kernels.other_launches, "launch", " of other kernels"))
        @for (index, built) in kernels.programs.iter().enumerate() { (program(page, index, built)) }
        (others(kernels.other_builds, "build", " of other programs"))
    }
}

fn row(name: &str, program: Option<usize>, used: &KernelUse) -> Markup {
    let largest = used.largest.as_ref();
    let device_time = |time| match used.timed {
        timed if timed < used.launches => format!("{} in {}", Nanos(time), Grouped(timed)),
        _ => Nanos(time).to_string(),
    };
    html! {
        tr {
            td .name { code { (name) } }
            td {
                @if let Some(index) = program {
                    a href={ "#program-" (index + 1) } { "program " (index + 1) }
                }
            }
            (number_cell(Some(used.launches), Grouped))
            (number_cell(Some(used.device_time).filter(|_| used.timed > 0), device_time))
            (sizes_cell(largest.map(|launch| launch.global_size())))
            (sizes_cell(largest.and_then(|launch| launch.local_size())))
            (number_cell(used.private_memory, Size))
            (number_cell(used.local_memory, Size))
        }
    }
}

fn sizes_cell(sizes: Option<Vec<u64>>) -> Markup {
    let product = sizes.as_ref().map(|sizes| sizes.iter().copied().fold(1, u64::saturating_mul));
    number_cell(product, |_| dimensions(sizes.as_deref().unwrap_or_default()))
}

fn program(page: Page, index: usize, program: &ProgramRecord) -> Markup {
    let error = program.first_built.error;
    html! {
        details .fold open[error.is_some()] {
            summary {
                b { "Program " (index + 1) } " "
                span {
                    "from " (program.origin())
                    @if program.builds > 1 { ", built " (Grouped(program.builds)) " times" }
                    @if !program.logs.is_empty() { ", with a build log" }
                }
                @if let Some(code) = error { " " span .over { (names::status(code)) } }
            }
            // A browser opens the fold for a link that leads inside it.
            div id={ "program-" (index + 1) } {
                p {
                    (page.call(&program.first_built)) ": " (program.first_built.function)
                    @if program.options.text.is_empty() { ", without options" } @else {
                        ", with " code { (program.options.text) }
                    }
                }
                (left_out(&program.options))
                @for log in &program.logs {
                    h4 { "Build log" }
                    pre .log tabindex="0" { code { (log.text.trim_end()) } }
                    (left_out(log))
                }
                @for (name, file) in &program.files {
                    h4 { @if name == SOURCE_LABEL { "Source" } @else { code { (name) } } }
                    @if !file.text.is_empty() { (listing(&file.text)) }
                    (left_out(file))
                }
                (others(program.other_files as u64, "more file", ""))
            }
        }
    }
}

fn listing(text: &str) -> Markup {
    let numbers: Vec<_> = (1..=text.lines().count()).map(|number| number.to_string()).collect();
    html! {
        pre .listing tabindex="0" {
            span .gutter aria-hidden="true" { (numbers.join("\n")) }
            code { (text) }
        }
    }
}

fn others(count: u64, noun: &str, of: &str) -> Markup {
    html! { @if count > 0 { p .folded { "Left out: " (Count(count, noun)) (of) "." } } }
}

fn left_out(excerpt: &Excerpt) -> Markup {
    html! {
        @if excerpt.left_out > 0 {
            p .folded { "Left out: the remaining " (Size(excerpt.left_out)) "." }
        }
    }
}
