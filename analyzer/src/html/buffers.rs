//! The table of allocations.

use cltape_format::api::{Flags, Heap, names};
use cltape_model::Backing;
use cltape_model::text::{Count, Grouped, Size};
use maud::{Markup, html};

use super::Page;
use super::words::{Nanos, number_cell, table};
use crate::history::buffers::{BufferEnd, BufferRecord};

const HEADINGS: [&str; 10] = [
    "Object",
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
    let shown = buffers.largest().len() as u64;
    let rows = html! { @for buffer in buffers.largest() { (row(page, buffer)) } };
    html! {
        @if shown == 0 {
            p .lead { "No memory was asked for." }
        } @else {
            p .lead {
                (Count(buffers.count, "allocation")) ", " (Size(buffers.bytes)) " in all"
                @if shown < buffers.count { ", of which these are the " (shown) " largest" }
                ". A sub-buffer counts with its parent. Written and read are the bytes of copies, "
                "fills and maps."
            }
            (table("Buffers", &HEADINGS, &rows))
        }
    }
}

fn row(page: Page, buffer: &BufferRecord) -> Markup {
    let (created, some) = (&buffer.created, |number| Some(number).filter(|&number| number > 0));
    let devices: Vec<_> = buffer.pools.iter().map(|&pool| page.device(pool)).collect();
    html! {
        tr {
            td {
                (buffer.backing.noun())
                @if let Some(object) = buffer.object { " " code { (object) } }
                @if let BufferEnd::Refused = buffer.fate {
                    ", " span .over title=[created.code().map(names::status)] { "not granted" }
                }
            }
            td { (page.process(created.process_id()).trim_start_matches("process ")) }
            (number_cell(buffer.size, Size))
            td { code { (flags(buffer)) } }
            td .faint[devices.is_empty()] {
                @if devices.is_empty() { "–" } @else { (devices.join(", ")) }
            }
            (number_cell(some(buffer.launches), Grouped))
            (number_cell(some(buffer.written), Size))
            (number_cell(some(buffer.read), Size))
            td data-value=(page.history.time_of(created)) { (page.call(created)) }
            @match buffer.fate {
                BufferEnd::Released(time) => {
                    (number_cell(Some(time.saturating_sub(page.history.time_of(created))), Nanos))
                }
                BufferEnd::Kept => { td .number data-value=(u64::MAX) { "to the end" } }
                BufferEnd::Refused => { (number_cell(None, Nanos)) }
            }
        }
    }
}

fn flags(buffer: &BufferRecord) -> String {
    match buffer.backing {
        Backing::Shared(heap) if heap != Heap::Svm => String::new(),
        _ if buffer.flags == 0 => "READ_WRITE".to_owned(),
        _ => names::flags(Flags::MemFlags, buffer.flags).replace("CL_MEM_", ""),
    }
}
