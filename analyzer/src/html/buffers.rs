//! The table of allocations.

use cltape_format::api::{Flags, Heap, names};
use cltape_model::text::{Count, Grouped, Size};
use cltape_model::{Allocation, Backing};
use maud::{Markup, html};

use super::Page;
use super::words::{Nanos, number_cell, table};
use crate::history::buffers::BufferRecord;

const HEADINGS: [&str; 10] = [
    "Name",
    "Process",
    "#Size",
    "Flags",
    "Placed on",
    "#Kernel uses",
    "#Written",
    "#Read",
    "Created",
    "#Lived",
];

pub(super) fn section(page: Page) -> Markup {
    let buffers = &page.history.buffers;
    let shown = buffers.largest.len() as u64;
    let rows = html! { @for buffer in buffers.largest.values() { (row(page, buffer)) } };
    html! {
        @if shown == 0 {
            p .lead { "No memory was asked for." }
        } @else {
            p .lead {
                (Count(buffers.count, "allocation")) ", " (Size(buffers.bytes)) " in all"
                @if shown < buffers.count { ", of which these are the " (shown) " largest" }
                ". Each is named after the first kernel argument that got it. Written and read "
                "are the bytes of copies, fills and maps."
            }
            (table("Buffers", &HEADINGS, &rows))
        }
    }
}

fn row(page: Page, buffer: &BufferRecord) -> Markup {
    let BufferRecord { created, allocation, released, .. } = buffer;
    let is_refused = !allocation.is_granted() && released.is_none();
    let (began, some) = (page.history.time_of(created), |n| Some(n).filter(|&n| n > 0));
    let devices: Vec<_> = buffer.pools.iter().map(|&pool| page.device(pool)).collect();
    html! {
        tr {
            td .name {
                @if let Some(name) = &buffer.name { code { (name) } " " }
                span .faint[buffer.name.is_some()] {
                    @if let Some(first) = &buffer.first_use {
                        @if buffer.name.is_none() { "argument " (first.index) " " }
                        "of " code { (first.kernel.name) } ", "
                    }
                    (allocation.backing.noun())
                    @if let Some(object) = allocation.call.result().object() { " " code { (object) } }
                }
                @if is_refused {
                    ", " span .over title=[created.code().map(names::status)] { "not granted" }
                }
            }
            td { (page.process(created.process_id()).trim_start_matches("process ")) }
            (number_cell(allocation.size, Size))
            td { code { (flags(allocation)) } }
            td .faint[devices.is_empty()] {
                @if devices.is_empty() { "–" } @else { (devices.join(", ")) }
            }
            (number_cell(some(buffer.launches), Grouped))
            (number_cell(some(buffer.written), Size))
            (number_cell(some(buffer.read), Size))
            td data-value=(began) { (page.call(created)) }
            @if released.is_some() || is_refused {
                (number_cell(released.map(|time| time.saturating_sub(began)), Nanos))
            } @else {
                td .number data-value=(u64::MAX) { "to the end" }
            }
        }
    }
}

fn flags(allocation: &Allocation) -> String {
    match allocation.backing {
        Backing::Shared(heap) if heap != Heap::Svm => String::new(),
        _ if allocation.flags == 0 => "READ_WRITE".to_owned(),
        _ => names::flags(Flags::MemFlags, allocation.flags).replace("CL_MEM_", ""),
    }
}
