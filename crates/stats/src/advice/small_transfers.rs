//! `small-transfers`: small transfers follow each other, where one could carry all their bytes.

use std::collections::BTreeMap;

use cltape_model::Command;
use cltape_model::text::{Count, Size};
use rustc_hash::FxHashMap;

use super::{Conclusion, Kind, Tally};
use crate::Advice;
use crate::collector::Step;
use crate::commands::{Subject, Tracked};
use crate::transfers::TransferKind;
use crate::waits::USUAL_RATE;

const KIND: Kind = Kind {
    rule: "small-transfers",
    least_count: 50,
    help: "Gather the pieces, and move them in one transfer or one rectangle.",
};
/// Up to here, a transfer's overhead is more than its bytes take.
const SMALL: u64 = 16 << 10;
/// A program may well have this many small buffers, each with a purpose of its own.
const FEW_BUFFERS: u64 = 32;

#[derive(Default)]
pub(super) struct SmallTransfers {
    /// Each thread's since its last launch. Those with a launch between them cannot be joined.
    runs: FxHashMap<u32, BTreeMap<TransferKind, Run>>,
    tally: Tally,
    bytes: u64,
}

#[derive(Default)]
struct Run {
    length: u64,
    /// The memory of the latest, by the call that created it.
    allocation: Option<u64>,
}

impl SmallTransfers {
    pub fn submit(&mut self, step: &Step, command: &Command, new: &mut Tracked) {
        match new.subject {
            Subject::Kernel(_) => drop(self.runs.remove(&step.event.lane)),
            Subject::Transfer(kind)
                if (1..=SMALL).contains(&new.size) && kind != TransferKind::Migration =>
            {
                let run = self.runs.entry(step.event.lane).or_default().entry(kind).or_default();
                let allocation = command.allocations().last().map(|(it, _)| it.call.number);
                new.marks.follows_small_transfer =
                    run.allocation == allocation || run.length >= FEW_BUFFERS;
                *run = Run { length: run.length + 1, allocation };
            }
            _ => {}
        }
    }

    pub fn finish(&mut self, command: &Tracked) {
        if command.marks.follows_small_transfer {
            let overhead = command.cost() - command.size as f64 * USUAL_RATE;
            self.tally.add(command.site, overhead.max(0.0));
            self.bytes += command.size;
        }
    }

    pub fn conclude(&self, run: &Conclusion) -> Option<Advice> {
        let (count, mean) = (self.tally.count, Size(self.bytes / self.tally.count.max(1)));
        let what = format!("{} of {mean} on average follow one another", Count(count, "transfer"));
        run.advise(&KIND, &self.tally, what)
    }
}
