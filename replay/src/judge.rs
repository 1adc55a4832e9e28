//! Decides what the read-backs that differ from the recording amount to.

use std::ops::Range;

use cltape_format::CallId;
use cltape_format::read::{MissingData, Trace};

use crate::compare::{self, Comparison, Plea, Tolerance, Types};
use crate::job::Pattern;
use crate::read_backs::{ReadBack, for_each_kept};
use crate::run::Run;
use crate::{Checks, Difference};

#[derive(Debug, Default)]
pub struct Verdict {
    pub checks: Checks,
    /// The first read-back that is different, by the call that it belongs to. It has no
    /// description where the recorded bytes are missing.
    pub first: Option<(CallId, Option<Difference>)>,
    /// Read-backs that differ only in bytes that were never written.
    pub unwritten: u64,
}

/// `reruns` is empty, or holds the runs with the first, the second and again the first pattern.
pub fn judge(
    trace: &Trace,
    first: &Run,
    reruns: &[Run],
    types: &mut Types<'_>,
    tolerance: Tolerance,
) -> Verdict {
    let mut verdict = Verdict::default();
    verdict.checks.exact = first.exact;
    for_each_kept(trace, first, types, |ReadBack { piece, call, recorded, shape, .. }| {
        let Some(recorded) = recorded.filter(|&recorded| *recorded != first.kept[&piece]) else {
            return;
        };
        let compared = || -> Result<Comparison, MissingData> {
            // A run that kept nothing delivered what was recorded.
            let version = |run: &Run| run.read(piece).unwrap_or_else(|| trace.read(recorded));
            let (expected, actual) = (trace.read(recorded)?, version(first)?);
            let patterned = reruns.iter().map(version).collect::<Result<Vec<_>, _>>()?;
            let plea = |bytes| plead(&actual, &patterned, bytes);
            Ok(compare::compare([&expected, &actual], &shape, tolerance, plea))
        };
        match compared() {
            Ok(Comparison { difference: None, has_excused: true, .. }) => verdict.unwritten += 1,
            Ok(Comparison { difference: None, has_close: true, .. }) => verdict.checks.close += 1,
            // Only a struct's padding differs.
            Ok(Comparison { difference: None, .. }) => verdict.unwritten += 1,
            found => {
                verdict.checks.different += 1;
                verdict.first.get_or_insert((call, found.ok().and_then(|found| found.difference)));
            }
        }
    });
    verdict
}

/// What the runs with patterns say about one number that differs.
fn plead(actual: &[u8], patterned: &[Vec<u8>], number: Range<usize>) -> Plea {
    let [first, second, again] = patterned else { return Plea::None };
    let differ = |a: &[u8], b: &[u8]| a.get(number.clone()) != b.get(number.clone());
    // Where the type is not known, a byte of a number that was computed from fresh memory can come
    // out the same under both patterns by chance. So the word around it counts too.
    let word = number.start - number.start % 4;
    let is_computed = |at: usize| match [first.get(at), second.get(at), again.get(at)] {
        [Some(&a), Some(&b), Some(&c)] => {
            a == c && a != b && [a, b] != [Pattern::First as u8, Pattern::Second as u8]
        }
        _ => false,
    };
    if differ(first, again) {
        Plea::Unstable
    } else if differ(first, second) || (word..word + 4).any(is_computed) {
        Plea::Excused
    } else if differ(first, actual) {
        Plea::Unstable
    } else {
        Plea::None
    }
}
