//! Opening a trace, and saying what is wrong with it, the same way in every command.

use std::path::Path;

use anyhow::Context;
use cltape_format::read::Trace;

use crate::output::remark;

pub fn open(path: &Path) -> anyhow::Result<Trace> {
    Trace::open(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Call it after reading, which is when checksums have been tested.
pub fn report_flaws(trace: &Trace) {
    const SHOWN: usize = 5;
    let flaws = trace.flaws();
    for flaw in flaws.iter().take(SHOWN) {
        remark(format_args!("{}: {flaw}", trace.path().display()));
    }
    if let Some(more @ 1..) = flaws.len().checked_sub(SHOWN) {
        remark(format_args!("{}: and {more} more damaged parts", trace.path().display()));
    }
}
