//! The devices, and the processes with their environment.

use cltape_format::device::Property;
use cltape_model::residency::{Pool, ProcessId};
use cltape_model::text::{Count, Grouped, Size};
use maud::{Markup, html};

use super::Page;
use super::words::{Nanos, capitalized};
use crate::history::ProcessRecord;

const PROCESSES_SHOWN: usize = 100;

pub(super) fn devices(page: Page) -> Markup {
    html! {
        @if page.history.pools.is_empty() { p .lead { "The program saw no device." } }
        @for pool in page.history.pools.values() { (describe_device(page, pool)) }
    }
}

fn describe_device(page: Page, Pool { id, device, .. }: &Pool) -> Markup {
    let info = &device.info;
    html! {
        details .fold {
            summary {
                b { (capitalized(&page.device(*id))) } " " (info.name()) " "
                span {
                    (info.platform_name()) " " (info.text("CL_DRIVER_VERSION").unwrap_or_default())
                    @if let Some(memory) = device.memory { ", " (Size(memory)) }
                    @if let Some(most) = device.max_allocation {
                        ", at most " (Size(most)) " an allocation"
                    }
                    @if let Some(emulated) = &info.emulated { ", emulating " (emulated.profile) }
                }
            }
            dl .properties {
                @for (name, value) in &info.properties {
                    dt { code { (name) } }
                    dd {
                        @match value {
                            Property::Number(number) => { (number) }
                            Property::Text(text) => { (text) }
                            Property::Numbers(list) => { @for number in list { (number) " " } }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn processes(page: Page) -> Markup {
    let processes = &page.history.processes;
    html! {
        @for (&id, process) in processes.iter().take(PROCESSES_SHOWN) {
            (describe_process(page, id, process))
        }
        @if let Some(more @ 1..) = processes.len().checked_sub(PROCESSES_SHOWN) {
            p .folded {
                "Left out: " (Grouped(more as u64)) " more. " code { "cltape info" } " lists all."
            }
        }
    }
}

fn describe_process(page: Page, id: ProcessId, process: &ProcessRecord) -> Markup {
    let (facts, end, privacy) = (&process.facts, process.end, &page.report.privacy);
    html! {
        details .fold open[page.history.processes.len() == 1] {
            summary {
                b { (capitalized(&page.process(id))) } " "
                (page.program(id).unwrap_or_default()) " "
                span { (Count(process.calls, "call")) ", " }
                span .over[end.signal.is_some() || end.timed_out] { (end) }
            }
            dl .properties {
                dt { "Command" }
                dd { code { (privacy.command(facts)) } }
                dt { "Process id" }
                dd { (facts.pid) ", child of " (facts.parent_pid) }
                dt { "Used OpenCL" }
                dd { "from " (Nanos(process.began)) " to " (Nanos(process.ended)) }
                @if let Some(peak) = process.resident_peak {
                    dt { "Host memory" }
                    dd { (Size(peak)) " resident at its peak, measured" }
                }
                dt { "Machine" }
                dd { @if let Some(host) = privacy.host(facts) { (host) ", " } (facts.system) }
                dt { "Loader" }
                dd { code { (facts.loader) } }
                dt { "Recorded by" }
                dd { "cltape " (facts.recorder) @if facts.no_data { ", without buffer contents" } }
                @if !facts.environment.is_empty() {
                    dt { "Environment" }
                    dd {
                        @for (name, value) in &facts.environment {
                            div { code { (name) "=" (value) } }
                        }
                    }
                }
            }
        }
    }
}
