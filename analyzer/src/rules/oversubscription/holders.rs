//! Who held what at the peak.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cltape_model::residency::{Holding, ProcessId, Resident};
use cltape_model::text::{Count, Size, list};

use super::arrival;
use crate::run::{MergedRun, total};

const SIZES_SHOWN: usize = 4;

/// A process, or a thread where one process holds everything.
pub(super) struct Holder<'a> {
    process: ProcessId,
    pub thread: Option<u64>,
    pub bytes: u64,
    /// In order of arrival.
    residents: Vec<&'a Resident>,
}

/// The largest first.
pub(super) fn holders<'a>(residents: &[&'a Resident]) -> Vec<Holder<'a>> {
    let by_thread = residents.iter().all(|resident| resident.process == residents[0].process)
        && residents.iter().any(|resident| resident.thread != residents[0].thread);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &resident in residents {
        let key = (resident.process, by_thread.then_some(resident.thread));
        groups.entry(key).or_default().push(resident);
    }
    let holders = groups.into_iter().map(|((process, thread), residents)| {
        let bytes = total(residents.iter().map(|resident| resident.bytes));
        Holder { process, thread, bytes, residents }
    });
    let mut holders: Vec<_> = holders.collect();
    holders.sort_by_key(|holder| Reverse(holder.bytes));
    holders
}

impl Holder<'_> {
    pub fn describe(&self, run: &MergedRun) -> String {
        let (mut sizes, mut parts) = (BTreeMap::<_, u64>::new(), Vec::new());
        for resident in &self.residents {
            let what = match &resident.holding {
                Holding::Allocation(allocation) => {
                    *sizes.entry((resident.bytes, allocation.backing.noun())).or_default() += 1;
                    continue;
                }
                Holding::Context => "a context".to_owned(),
                Holding::Private(kernel) => format!("the private memory of `{kernel}`"),
            };
            let text = format!("an estimated {} for {what}", Size(resident.bytes));
            parts.push((resident.bytes, text));
        }
        parts.extend(sizes.into_iter().map(|((size, noun), count)| {
            (size.saturating_mul(count), format!("{} of {}", Count(count, noun), Size(size)))
        }));
        parts.sort_by_key(|(bytes, _)| Reverse(*bytes));

        let thread = self.thread.map(|thread| format!("thread {thread} of ")).unwrap_or_default();
        let is_refused = self.residents.iter().any(|resident| resident.call.error().is_some());
        let since = self.residents.first().map(|first| arrival(run, first).as_secs_f64());
        format!(
            "{thread}{} {} {} from {:.2} s on: {}",
            run.describe_process(self.process),
            if is_refused { "wants" } else { "holds" },
            Size(self.bytes),
            since.unwrap_or_default(),
            list(parts.into_iter().map(|(_, text)| text), SIZES_SHOWN)
        )
    }
}
