//! A level of `N` parts over time, in bounded memory, with its peaks exact.

use crate::run::total;

const CAPACITY: usize = 4096;

/// Each point holds until the next. Once there are too many, time is cut into equal slots, and
/// each slot keeps only its lowest, its highest and its last point.
#[derive(Debug, Default)]
pub(crate) struct Curve<const N: usize> {
    points: Vec<(u64, [u64; N])>,
    /// The logarithm of a slot's length. Slots double, so each is made of whole earlier ones.
    shift: Option<u32>,
}

impl<const N: usize> Curve<N> {
    pub fn push(&mut self, time: u64, level: [u64; N]) {
        let time = self.points.last().map_or(time, |&(last, _)| last.max(time));
        self.points.push((time, level));
        if self.points.len() == CAPACITY {
            self.thin();
            while self.points.len() > CAPACITY * 3 / 4 {
                self.shift = self.shift.map(|shift| shift + 1);
                self.thin();
            }
        }
    }

    pub fn points(&self) -> &[(u64, [u64; N])] {
        &self.points
    }

    pub fn peak(&self) -> u64 {
        self.points.iter().map(|&(_, level)| total(level)).max().unwrap_or(0)
    }

    /// The length of a slot; `None` while every point is there.
    pub fn resolution(&self) -> Option<u64> {
        self.shift.map(|shift| 1 << shift)
    }

    fn thin(&mut self) {
        let shift = *self.shift.get_or_insert(0);
        let mut kept = Vec::with_capacity(CAPACITY);
        for slot in self.points.chunk_by(|a, b| a.0 >> shift == b.0 >> shift) {
            let (places, height) = (0..slot.len(), |&place: &usize| total(slot[place].1));
            let mut chosen = [
                places.clone().min_by_key(height),
                places.clone().max_by_key(height),
                places.max(),
            ];
            chosen.sort_unstable();
            kept.extend(chosen.chunk_by(PartialEq::eq).filter_map(|same| Some(slot[same[0]?])));
        }
        self.points = kept;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_every_lone_spike_and_dip() {
        let level = |step: u64| match step % 50_000 {
            777 => 5000 + step,
            30_001 => 0,
            _ => 1000 + step % 7,
        };
        let mut curve = Curve::default();
        (0..1_000_000).for_each(|step| curve.push(step * 10, [level(step)]));
        assert!(curve.points().len() < CAPACITY && curve.resolution().is_some());
        for step in (0..1_000_000).filter(|&step| !(1000..1007).contains(&level(step))) {
            assert!(curve.points().contains(&(step * 10, [level(step)])), "{step}");
        }
        assert_eq!(curve.points().last(), Some(&(9_999_990, [level(999_999)])));
    }

    #[test]
    fn any_times_will_do() {
        for time_of in [|_| 7, |step| step << 50, |step| u64::MAX - step] {
            let mut curve = Curve::default();
            (0..10_000).for_each(|step| curve.push(time_of(step), [step]));
            assert!(curve.points().len() < CAPACITY);
            assert!(curve.points().is_sorted_by_key(|point| point.0));
            assert_eq!(curve.peak(), 9999);
        }
    }
}
