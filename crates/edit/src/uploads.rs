//! The bytes that calls put into a device's memory.

use std::ops::Range;
use std::sync::LazyLock;

use cltape_format::api::{Action, Arg, Work};
use cltape_format::layout::Layout;
use cltape_format::{BLOCK_SIZE, Call, Data, Value};
use cltape_model::Allocation;

static ZEROS: [u8; BLOCK_SIZE] = [0; BLOCK_SIZE];

/// Shared allocations can point into each other, so those of a process count as one.
pub const SHARED: u64 = 0;

/// Names the contents of an allocation within its process.
pub fn contents_key(allocation: &Allocation) -> u64 {
    if allocation.is_shared() { SHARED } else { allocation.call.number }
}

/// Whether the host may have put bytes into it without a command.
pub fn starts_with_contents(allocation: &Allocation) -> bool {
    allocation.is_granted() && (allocation.is_shared() || allocation.has_contents())
}

/// The bytes of a layout that has no gaps.
pub fn linear(layout: Layout) -> Option<Range<u64>> {
    Some(layout.extent()).filter(|range| range.end - range.start == layout.bytes())
}

/// What a call puts into a device's memory, where the trace holds it.
pub fn upload_of(call: &Call) -> Option<&Data> {
    match call.action() {
        Action::CreateBuffer | Action::CreateImage => call.output(Arg::host_ptr).data(),
        Action::Enqueue(Work::Copy(..) | Work::Unmap) => call.values.iter().find_map(Value::data),
        _ => None,
    }
}

pub fn zeros(len: u64) -> impl Iterator<Item = &'static [u8]> {
    (0..len).step_by(BLOCK_SIZE).map(move |at| &ZEROS[..(len - at).min(BLOCK_SIZE as u64) as usize])
}

/// Told from the hashes alone.
pub fn is_zero(data: &Data) -> bool {
    static ZERO_BLOCK: LazyLock<Option<u128>> = LazyLock::new(|| Data::of(&ZEROS).block(0));
    if let Some(bytes) = data.inline() {
        return bytes.iter().all(|&byte| byte == 0);
    }
    let last = data.block_count() - 1;
    let tail = || {
        // After a whole block, so that a short one is hashed too.
        let len = data.len() - (last.saturating_sub(1) * BLOCK_SIZE) as u64;
        Data::gather(zeros(len)).block(last.min(1))
    };
    (0..last).all(|at| data.block(at) == *ZERO_BLOCK) && data.block(last) == tail()
}

pub fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    inner.is_empty() || (outer.start <= inner.start && inner.end <= outer.end)
}

pub fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    if a.is_empty() { b.clone() } else { a.start.min(b.start)..a.end.max(b.end) }
}
