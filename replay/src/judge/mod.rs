//! Decides what the read-backs that differ from the recording amount to.
//!
//! A difference is excused only on [evidence]. Where there is none, and none against a device
//! either, the [`Cause`] says what is in doubt.

mod cause;
mod evidence;
mod read_back;

use cltape_compare::{Difference, OrderedBy, Tally, Tolerance, Types};
use cltape_format::read::Trace;
use cltape_format::{CallId, Data};

use crate::Checks;
use crate::read_backs::for_each_kept;
pub use cause::{Cause, Discrepancy};
pub use evidence::{Evidence, Idle, PATTERNS, SecondDriver};
use read_back::Findings;

#[derive(Debug, Default)]
pub struct Verdict {
    pub checks: Checks,
    /// The first read-back with the gravest difference, by the call that it belongs to.
    pub gravest: Option<(CallId, Discrepancy)>,
    /// The worst of the pairs that are close.
    pub close: Tally,
    /// The atomics by whose order alone some read-backs differ.
    pub reordered_by: Option<OrderedBy>,
    /// Read-backs that differ only in padding or in fresh memory.
    pub unwritten: u64,
    /// The first result that is the recorded one only where fresh memory is zeroed.
    pub needs_zeros: Option<Difference>,
    /// Whether a run with zeroed memory might excuse more.
    pub wants_zeroed: bool,
    /// Whether a run on another device might settle more.
    pub wants_second_driver: bool,
}

pub fn judge(
    trace: &Trace,
    evidence: &Evidence,
    types: &Types<'_>,
    tolerance: Tolerance,
) -> Verdict {
    let (mut verdict, first) = (Verdict::default(), &evidence.first);
    verdict.checks.exact = first.exact;
    for_each_kept(trace, first, types, |read_back| {
        let is_kept_anyway = |recorded: &Data| *recorded == first.kept[&read_back.piece];
        let Some(recorded) = read_back.recorded.filter(|recorded| !is_kept_anyway(recorded)) else {
            return;
        };
        match evidence.versions(trace, read_back.piece, recorded) {
            Ok(versions) => {
                let findings = Findings::of(&read_back, &versions, evidence, tolerance);
                verdict.add(read_back.call, findings, evidence);
            }
            Err(_missing) => verdict.differs(read_back.call, Discrepancy::default()),
        }
    });
    verdict
}

impl Verdict {
    fn add(&mut self, call: CallId, mut findings: Findings, evidence: &Evidence) {
        let is_close = findings.close.difference.is_some() || findings.reordered_by.is_some();
        let has_rounded = findings.close.difference.is_some() || self.close.difference.is_some();
        self.wants_zeroed |= findings.wants_zeroed;
        self.wants_second_driver |= findings.unwritten.difference.is_some();
        self.close.keep_worse(std::mem::take(&mut findings.close));
        self.reordered_by = self.reordered_by.take().or(findings.reordered_by.take());
        self.needs_zeros = self.needs_zeros.take().or(findings.needs_zeros.difference.take());
        let has_skipped = findings.has_skipped;
        match findings.gravest(evidence, has_rounded) {
            Some(finding) => self.differs(call, finding),
            None if is_close && !has_skipped => self.checks.close += 1,
            None => self.unwritten += 1,
        }
    }

    fn differs(&mut self, call: CallId, finding: Discrepancy) {
        self.checks.different += 1;
        if self.gravest.as_ref().is_none_or(|(_, known)| finding.outcome() < known.outcome()) {
            self.gravest = Some((call, finding));
        }
    }
}
