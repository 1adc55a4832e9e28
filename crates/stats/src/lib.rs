//! Where the time of a run went, and what would save some.
//!
//! [`Stats::of`] reads a trace once, in bounded memory. There are two kinds of time. A *duration*
//! is how long a call or a command took. A *share* is what it cost of the wall time: calls that
//! overlap divide it, and a command costs only as much as the program waited for it.

mod advice;
mod busy;
mod clocks;
mod collector;
mod commands;
mod comparison;
mod durations;
mod kernels;
mod lines;
mod polls;
mod report;
mod text;
mod transfers;
mod waits;
mod wall;

use cltape_format::read::Trace;
use cltape_model::Model;
use cltape_source::Inspector;

pub use clocks::DeviceClocks;
pub use comparison::Comparison;
pub use durations::Nanos;
pub use report::{
    Advice, DeviceTime, FunctionTime, HostLine, KernelTime, Part, Split, Stats, TimeRow, TimeTable,
    Times, TransferTime,
};
pub use text::Text;

impl Stats {
    /// `sources` is asked only whether a kernel writes a buffer whose upload seems to repeat.
    pub fn of(trace: &Trace, sources: &Inspector) -> Self {
        let (mut model, mut effects) = (Model::bounded(), Vec::new());
        let mut collector = collector::Collector::new(trace);
        for event in trace.events() {
            let process = model.apply(&event, &mut effects);
            collector.observe(&collector::Step { event: &event, process, effects: &effects });
        }
        collector.conclude(trace, &model, sources)
    }
}
