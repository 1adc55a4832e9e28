//! Sorts the differing numbers of one read-back by what explains them.

use std::rc::Rc;

use super::cause::{Cause, Discrepancy};
use super::evidence::{Behaviour, Evidence, SecondDriver, Versions};
use cltape_compare::{
    self as compare, Author, OrderedBy, Pair, Reordering, Shape, Tally, Tolerance,
};

use crate::read_backs::ReadBack;

#[derive(Default)]
pub struct Findings {
    pub close: Tally,
    pub reordered_by: Option<OrderedBy>,
    /// Whether any were left out as fresh memory.
    pub has_skipped: bool,
    pub needs_zeros: Tally,
    pub wants_zeroed: bool,
    /// Unwritten here, with no evidence on the recorded device.
    pub unwritten: Tally,
    /// Unwritten here, and as recorded on the second driver.
    missed: Tally,
    /// Unwritten by the calls, which no run with a pattern has confirmed.
    untested: Tally,
    derived: Tally,
    unordered: Tally,
    different: Tally,
    /// Whether any of `different` is of a kind that no rounding explains.
    is_beyond_rounding: bool,
    is_unstable: bool,
    idle_kernel: Option<Rc<str>>,
    lineage: compare::Lineage,
}

/// What is known of the read-back as a whole.
struct Knowledge<'a> {
    shape: &'a Shape,
    versions: &'a Versions,
    /// The numbers that differ from the recording in the zeroed run, and on the second driver.
    zeroed: Option<Vec<bool>>,
    on_second_driver: Option<Vec<bool>>,
    /// Whether a device's leaving a byte unwritten shows that the recorded one did.
    trusts_own: bool,
    trusts_second_driver: bool,
}

impl Findings {
    pub fn of(
        ReadBack { shape, number, .. }: &ReadBack<'_>,
        versions: &Versions,
        evidence: &Evidence,
        tolerance: Tolerance,
    ) -> Self {
        let expected = &versions.expected[..];
        let idle = evidence.idle.as_ref().filter(|idle| idle.call <= *number);
        let marks = |run: &Vec<u8>| compare::marks([expected, run], shape, tolerance);
        let is_active = |it: &SecondDriver| it.idle.as_ref().is_none_or(|idle| idle.call > *number);
        let context = Knowledge {
            shape,
            versions,
            zeroed: versions.zeroed.as_ref().map(marks),
            on_second_driver: versions.on_second_driver.as_ref().map(marks),
            trusts_own: evidence.is_own_driver && idle.is_none(),
            trusts_second_driver: evidence.second_driver.as_ref().is_some_and(is_active)
                && second_driver_agrees(versions, shape, tolerance),
        };
        let mut findings = Self {
            idle_kernel: idle.map(|idle| Rc::clone(&idle.kernel)),
            lineage: shape.lineage.clone(),
            ..Self::default()
        };
        let both = [expected, &versions.actual];
        let mut reordering = Reordering::new(both, &versions.patterned, tolerance);
        let close = compare::compare(both, shape, tolerance, |pair| {
            match versions.behaviour(pair.bytes()) {
                Behaviour::Unwritten => findings.add_unwritten(&pair, &context),
                _ if evidence.has_failed_rerun && pair.span.source == Some(Author::Fresh) => {
                    findings.untested.add(&pair, shape);
                }
                _ if reordering.explains(&pair, |element| versions.has_fresh(element)) => {
                    findings.reordered_by = pair.span.ordered_by().cloned();
                }
                behaviour => findings.add_written(&pair, behaviour, &context),
            }
        });
        Self { close, ..findings }
    }

    fn add_unwritten(&mut self, pair: &Pair<'_>, context: &Knowledge<'_>) {
        let Knowledge { shape, versions, on_second_driver, .. } = context;
        let is_excused = pair.span.source == Some(Author::Fresh)
            || versions.was_zero(pair.bytes())
            || (context.trusts_own && pair.span.source.is_some())
            || (context.trusts_second_driver && versions.is_unwritten_there(pair.bytes()));
        if is_excused {
            self.has_skipped = true;
        } else if on_second_driver.as_ref().is_some_and(|marks| !marks[pair.at])
            && !versions.is_unwritten_there(pair.bytes())
        {
            self.missed.add(pair, shape);
        } else {
            self.unwritten.add(pair, shape);
        }
    }

    fn add_written(&mut self, pair: &Pair<'_>, behaviour: Behaviour, context: &Knowledge<'_>) {
        let Knowledge { shape, zeroed, .. } = context;
        // Under atomics a number can seem to follow the pattern by chance.
        if shape.lineage.ordered_by.is_some() {
            return self.unordered.add(pair, shape);
        }
        // What is the same under both patterns may still turn on whether memory is zero.
        self.wants_zeroed |= shape.lineage.has_fresh;
        let is_restored =
            shape.lineage.has_fresh && zeroed.as_ref().is_some_and(|marks| !marks[pair.at]);
        if is_restored && context.versions.is_repeatable(pair.bytes()) {
            self.has_skipped = true;
            self.needs_zeros.add(pair, shape);
        } else if behaviour == Behaviour::Derived {
            self.derived.add(pair, shape);
        } else {
            self.is_unstable |= behaviour == Behaviour::Unstable;
            self.is_beyond_rounding |= !pair.may_be_rounded();
            self.different.add(pair, shape);
        }
    }

    /// `has_rounded` says whether the device has so far rounded anything otherwise.
    pub fn gravest(self, evidence: &Evidence, has_rounded: bool) -> Option<Discrepancy> {
        let may_add_up = self.lineage.is_iterated()
            && !(evidence.is_own_driver || self.is_beyond_rounding || self.is_unstable);
        let launches = self.lineage.launches;
        let rounding = may_add_up.then_some(Cause::Rounding { launches, is_seen: has_rounded });
        let second_driver =
            evidence.second_driver.as_ref().map(|second_driver| second_driver.device.clone());
        let (different, unstable) = (self.different.difference, self.is_unstable);
        let different = different.map(|it| compare::Difference { unstable, ..it });
        let fresh = match &self.idle_kernel {
            None if evidence.is_own_driver => Cause::FreshMemory,
            idle => Cause::FreshHere { idle: idle.clone() },
        };
        let all = [
            (different, rounding),
            (self.missed.difference, second_driver.map(|by| Cause::WrittenElsewhere { by })),
            (self.unwritten.difference, Some(Cause::Unwritten { idle: self.idle_kernel })),
            (self.untested.difference, Some(Cause::Untested)),
            (self.derived.difference, Some(fresh)),
            (self.unordered.difference, self.lineage.ordered_by.map(Cause::Atomics)),
        ];
        let all = all.into_iter().map(|(difference, cause)| Discrepancy { difference, cause });
        all.filter(|it| it.difference.is_some()).min_by_key(Discrepancy::outcome)
    }
}

/// Whether all that the second driver has written is as recorded, but for what depends on fresh memory.
fn second_driver_agrees(versions: &Versions, shape: &Shape, tolerance: Tolerance) -> bool {
    let Some(there) = &versions.on_second_driver else { return false };
    let mut agrees = true;
    compare::compare([&versions.expected, there], shape, tolerance, |pair| {
        agrees &= pair.span.ordered_by().is_some()
            || versions.is_unwritten_there(pair.bytes())
            || versions.behaviour(pair.bytes()) == Behaviour::Derived;
    });
    agrees
}
