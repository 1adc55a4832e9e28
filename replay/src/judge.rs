//! Decides what the read-backs that differ from the recording amount to.

use std::collections::HashMap;

use cltape_format::read::{EventKind, MissingData, Trace};
use cltape_format::record::Fact;
use cltape_format::{BLOCK_SIZE, CallId, Data};

use crate::job::{Pattern, snapshot_id};
use crate::supervisor::Run;
use crate::{Checks, Difference};

#[derive(Debug, Default)]
pub struct Verdict {
    pub checks: Checks,
    /// The first read-back that is different, by the call that it belongs to.
    pub first: Option<(CallId, Difference)>,
    /// Read-backs that differ only in bytes that were never written.
    pub unwritten: u64,
}

/// The read-backs of one run that differ from the recording.
struct Deliveries<'a> {
    store: &'a Trace,
    differing: HashMap<CallId, Data>,
}

impl<'a> Deliveries<'a> {
    fn of(run: &'a Run) -> Self {
        let differing = run.differences.events().filter_map(|event| match event.kind {
            EventKind::Fact(fact) => match *fact {
                Fact::Done(done) => Some((done.call, done.data?)),
                _ => None,
            },
            _ => None,
        });
        Self { store: &run.differences, differing: differing.collect() }
    }
}

/// `reruns` is empty, or holds the runs with the first, the second and again the first pattern.
pub fn judge(trace: &Trace, first: &Run, reruns: &[Run]) -> Verdict {
    let runs: Vec<_> = [first].into_iter().chain(reruns).map(Deliveries::of).collect();
    let mut verdict = Verdict::default();
    verdict.checks.exact = first.exact;
    if runs[0].differing.is_empty() {
        return verdict;
    }
    let mut last_calls = HashMap::new();
    for event in trace.events() {
        let (id, call, recorded) = match &event.kind {
            EventKind::Enter(call) => {
                last_calls.insert(event.thread, call.id);
                continue;
            }
            EventKind::Fact(fact) => match (&**fact, last_calls.get(&event.thread)) {
                (Fact::Done(done), _) => (done.call, done.call, done.data.as_ref()),
                (Fact::Seen(seen), call) => {
                    let id = snapshot_id(event.time);
                    (id, call.copied().unwrap_or(id), Some(&seen.data))
                }
                _ => continue,
            },
            _ => continue,
        };
        let Some(recorded) = recorded.filter(|_| runs[0].differing.contains_key(&id)) else {
            continue;
        };
        // A run that has no entry delivered what was recorded.
        let versions = runs.iter().map(|run| match run.differing.get(&id) {
            Some(data) => (run.store, data),
            None => (trace, recorded),
        });
        match compare((trace, recorded), &versions.collect::<Vec<_>>()) {
            Ok(None) => verdict.unwritten += 1,
            found => {
                verdict.checks.different += 1;
                let unknown = Difference { size: recorded.len(), ..Difference::default() };
                verdict.first.get_or_insert((call, found.ok().flatten().unwrap_or(unknown)));
            }
        }
    }
    verdict
}

type Version<'a> = (&'a Trace, &'a Data);

/// `None` where only bytes differ that follow the pattern.
fn compare(recorded: Version<'_>, runs: &[Version<'_>]) -> Result<Option<Difference>, MissingData> {
    let mut difference = Difference { size: recorded.1.len(), ..Difference::default() };
    for index in 0..recorded.1.block_count() {
        if recorded.1.block(index).is_some() && recorded.1.block(index) == runs[0].1.block(index) {
            continue;
        }
        let read = |(store, data): &Version<'_>| store.read_block(data, index);
        let (expected, blocks) =
            (read(&recorded)?, runs.iter().map(read).collect::<Result<Vec<_>, _>>()?);
        for (at, (&want, &got)) in expected.iter().zip(&blocks[0]).enumerate() {
            if want == got {
                continue;
            }
            if let [_, first, second, again] = &blocks[..] {
                if first[at] == again[at] && follows_pattern(first, second, again, at) {
                    continue;
                }
                difference.unstable |= first[at] != again[at] || first[at] != got;
            }
            if difference.bytes == 0 {
                difference.offset = (index * BLOCK_SIZE + at) as u64;
                (difference.recorded, difference.replayed) = (want, got);
            }
            difference.bytes += 1;
        }
    }
    Ok((difference.bytes > 0).then_some(difference))
}

/// Whether the byte at `at` depends on what fresh memory held. Where a number was computed from
/// such memory, one of its bytes can come out the same under both patterns by chance, so the
/// whole word counts.
fn follows_pattern(first: &[u8], second: &[u8], again: &[u8], at: usize) -> bool {
    const WORD: usize = 4;
    let is_computed = |at: usize| {
        let pair = [first[at], second[at]];
        first[at] == again[at]
            && pair[0] != pair[1]
            && pair != [Pattern::First as u8, Pattern::Second as u8]
    };
    let start = at - at % WORD;
    first[at] != second[at] || (start..first.len().min(start + WORD)).any(is_computed)
}
