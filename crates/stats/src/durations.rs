//! Lengths of time: how they are printed, and their median in bounded memory.

use std::fmt;

use serde::{Serialize, Serializer};

/// It prints to three figures, as `1.25 ms`. In JSON it is seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

pub(crate) const MICROSECOND: f64 = 1e3;
pub(crate) const MILLISECOND: f64 = 1e6;

impl Nanos {
    /// A whole percentage: `12%`, or `<1%`.
    pub fn percent_of(self, whole: Self) -> String {
        match self.0 as f64 * 100.0 / whole.0.max(1) as f64 {
            ..0.5 if self.0 > 0 => "<1%".to_owned(),
            percent => format!("{percent:.0}%"),
        }
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.0.checked_ilog(1000).unwrap_or(0).min(3);
        let figure = self.0 as f64 / 1000_u64.pow(step) as f64;
        let decimals = match figure {
            _ if step == 0 => 0,
            ..10.0 => 2,
            ..100.0 => 1,
            _ => 0,
        };
        f.pad(&format!("{figure:.decimals$} {}", ["ns", "µs", "ms", "s"][step as usize]))
    }
}

impl Serialize for Nanos {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / 1e9)
    }
}

/// Up to so many durations are kept as they are.
const EXACT: usize = 512;
/// Beyond that, each doubling has `1 << PRECISION` buckets, so a median is right to 2%.
const PRECISION: u32 = 5;

#[derive(Debug, Default)]
pub(crate) struct Durations {
    pub count: u64,
    pub total: u64,
    pub max: u64,
    exact: Vec<u64>,
    buckets: Vec<u64>,
}

impl Durations {
    /// Adds `count` that took `total` together.
    #[inline]
    pub fn add(&mut self, count: u64, total: u64) {
        let each = if count > 1 { total / count } else { total };
        self.count = self.count.saturating_add(count);
        self.total = self.total.saturating_add(total);
        self.max = self.max.max(each);
        if self.count <= EXACT as u64 {
            return self.exact.extend((0..count).map(|_| each));
        }
        while let Some(earlier) = self.exact.pop() {
            self.add_to_bucket(earlier, 1);
        }
        self.add_to_bucket(each, count);
    }

    pub fn median(&self) -> u64 {
        if self.buckets.is_empty() {
            let mut sorted = self.exact.clone();
            sorted.sort_unstable();
            let Some(last) = sorted.len().checked_sub(1) else { return 0 };
            return sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        }
        let mut seen = 0_u64;
        let is_middle = |&count: &u64| {
            seen = seen.saturating_add(count);
            seen > self.count / 2
        };
        let bucket = self.buckets.iter().position(is_middle).unwrap_or(0) as u64;
        let shift = (bucket >> PRECISION).saturating_sub(1);
        let lowest = (bucket - (shift << PRECISION)) << shift;
        self.max.min(lowest + (1 << shift) / 2)
    }

    #[inline]
    fn add_to_bucket(&mut self, duration: u64, count: u64) {
        let shift = (duration | 1).ilog2().saturating_sub(PRECISION);
        let bucket = (shift << PRECISION) as usize + (duration >> shift) as usize;
        if bucket >= self.buckets.len() {
            self.buckets.resize(bucket + 1, 0);
        }
        self.buckets[bucket] = self.buckets[bucket].saturating_add(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn median(all: impl IntoIterator<Item = u64>) -> u64 {
        let mut durations = Durations::default();
        all.into_iter().for_each(|duration| durations.add(1, duration));
        durations.median()
    }

    #[test]
    fn the_median_of_few_is_exact_and_that_of_many_is_close() {
        assert_eq!([median([]), median([9, 1_000_001, 5]), median([10, 20])], [0, 9, 15]);
        for scale in [0, 1, 77, 1 << 20, u64::MAX / 10_000] {
            let found = median((0..=10_000).map(|step| step * scale));
            assert!(found.abs_diff(5000 * scale) <= 100 * scale, "{found} for {scale}");
        }
    }

    #[test]
    fn a_repeat_counts_as_often_as_it_came() {
        let mut durations = Durations::default();
        durations.add(1, 9000);
        durations.add(1000, 20_000);
        assert_eq!((durations.count, durations.median(), durations.max), (1001, 20, 9000));
    }
}
