//! `small-transfers`: small transfers follow each other, where one could carry all their bytes.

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

#[derive(Default)]
pub(super) struct SmallTransfers {
    /// For each thread, a bit for each kind of small transfer since its last launch. Those with a
    /// launch between them cannot be joined.
    since_launch: FxHashMap<u32, u8>,
    tally: Tally,
    bytes: u64,
}

impl SmallTransfers {
    pub fn submit(&mut self, step: &Step, command: &mut Tracked) {
        match command.subject {
            Subject::Kernel(_) => drop(self.since_launch.remove(&step.event.lane)),
            Subject::Transfer(kind) if command.size <= SMALL && kind != TransferKind::Migration => {
                let (seen, bit) =
                    (self.since_launch.entry(step.event.lane).or_default(), 1 << kind as u8);
                command.marks.follows_small_transfer = *seen & bit != 0;
                *seen |= bit;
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
