//! How long a device ran at least one command.

const CAPACITY: usize = 8192;

/// Stretches of time that come roughly in order, and may overlap.
#[derive(Debug, Default)]
pub(crate) struct Busy {
    recent: Vec<[u64; 2]>,
    /// The length of the older ones, and where they end.
    earlier: u64,
    counted_until: u64,
}

impl Busy {
    pub fn add(&mut self, stretch: [u64; 2]) {
        self.recent.push(stretch);
        if self.recent.len() == CAPACITY {
            self.count_oldest(CAPACITY / 2);
        }
    }

    pub fn total(mut self) -> u64 {
        self.count_oldest(self.recent.len());
        self.earlier
    }

    fn count_oldest(&mut self, count: usize) {
        self.recent.sort();
        for [start, end] in self.recent.drain(..count) {
            self.earlier += end.saturating_sub(start.max(self.counted_until));
            self.counted_until = self.counted_until.max(end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_count_once_and_gaps_never() {
        let mut busy = Busy::default();
        for start in (0..50_000).map(|step| step * 100) {
            busy.add([start + 20, start + 40]);
            busy.add([start, start + 30]);
        }
        assert_eq!(busy.total(), 50_000 * 40);
    }
}
