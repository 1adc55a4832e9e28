//! Which bytes a transfer touches: rows and slices, with gaps between them.

use std::ops::Range;

/// A box of bytes in linear memory. Its arithmetic is known not to overflow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    start: u64,
    /// Bytes in a row, rows in a slice, and slices.
    region: [u64; 3],
    row_pitch: u64,
    slice_pitch: u64,
    end: u64,
}

impl Layout {
    /// `None` where it is empty, or overflows.
    #[inline]
    pub fn linear(start: u64, len: u64) -> Option<Self> {
        let end = start.checked_add(len).filter(|_| len > 0)?;
        Some(Self { start, region: [len, 1, 1], row_pitch: len, slice_pitch: len, end })
    }

    /// A rectangle as `clEnqueueReadBufferRect` defines it, where a pitch of zero means "tight".
    /// `None` where it is empty, overflows, or has rows that overlap.
    pub fn rect(origin: [u64; 3], region: [u64; 3], row_pitch: u64, slice: u64) -> Option<Self> {
        let [width, rows, slices] = region;
        let row_pitch = if row_pitch == 0 { width } else { row_pitch };
        let slice_pitch = if slice == 0 { row_pitch.checked_mul(rows)? } else { slice };
        let offset = |[x, y, z]: [u64; 3]| {
            z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x)
        };
        let slice_extent = offset([width, rows.checked_sub(1)?, 0])?;
        let extent = offset([width, rows - 1, slices.checked_sub(1)?])?;
        let overlaps =
            (rows > 1 && row_pitch < width) || (slices > 1 && slice_pitch < slice_extent);
        let start = offset(origin)?;
        let end = start.checked_add(extent)?;
        (width > 0 && !overlaps).then_some(Self { start, region, row_pitch, slice_pitch, end })
    }

    /// The same box, `distance` bytes further on.
    pub fn moved_by(self, distance: u64) -> Option<Self> {
        Some(Self { end: self.end.checked_add(distance)?, start: self.start + distance, ..self })
    }

    /// The same box, starting at `start`.
    pub fn moved_to(self, start: u64) -> Option<Self> {
        Some(Self { start, end: start.checked_add(self.end - self.start)?, ..self })
    }

    /// The same rows and slices of a rectangle, were they as far apart as those of `other`.
    pub fn with_pitches_of(self, other: &Self) -> Option<Self> {
        let (slice, in_slice) = (self.start / self.slice_pitch, self.start % self.slice_pitch);
        let origin = [in_slice % self.row_pitch, in_slice / self.row_pitch, slice];
        Self::rect(origin, self.region, other.row_pitch, other.slice_pitch)
    }

    /// From the first byte to the last, gaps included.
    pub fn extent(&self) -> Range<u64> {
        self.start..self.end
    }

    /// How many bytes are in the box, without its gaps.
    pub fn bytes(&self) -> u64 {
        self.region.iter().product()
    }

    /// The box itself, or its whole extent where it has too many runs to visit each. A trace can
    /// claim any number of rows.
    pub fn coarsened(self) -> Self {
        const MAX_RUNS: u64 = 1 << 20;
        let (len, [_, rows, slices]) = (self.end - self.start, self.region);
        if rows * slices <= MAX_RUNS || self.bytes() == len {
            return self;
        }
        Self { region: [len, 1, 1], row_pitch: len, slice_pitch: len, ..self }
    }

    /// The runs of bytes in ascending order; one run where there are no gaps.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Self { start, row_pitch, slice_pitch, .. } = *self;
        let dense = self.bytes() == self.end - self.start;
        let [width, rows, slices] = if dense { [self.bytes(), 1, 1] } else { self.region };
        (0..slices).flat_map(move |slice| {
            (0..rows).map(move |row| {
                let first = start + slice * slice_pitch + row * row_pitch;
                first..first + width
            })
        })
    }

    /// The runs of bytes that both boxes hold, in ascending order. It gives up after `steps`
    /// runs of either, since rows can interleave for long without meeting.
    pub fn shared_with(&self, other: &Self, steps: usize) -> impl Iterator<Item = Range<u64>> {
        let mut at = 0;
        let step = move || {
            let own = self.run_from(at)?;
            let theirs = other.run_from(own.start)?;
            let shared = theirs.start..own.end.min(theirs.end);
            at = shared.end.max(shared.start);
            Some(shared)
        };
        std::iter::from_fn(step).take(steps).filter(|shared| !shared.is_empty())
    }

    /// The first run of the bytes from `at` on.
    fn run_from(&self, at: u64) -> Option<Range<u64>> {
        let at = Some(at.max(self.start)).filter(|&at| at < self.end)?;
        if self.bytes() == self.end - self.start {
            return Some(at..self.end);
        }
        let [width, rows, slices] = self.region;
        let slice = ((at - self.start) / self.slice_pitch).min(slices - 1);
        let slice_start = self.start + slice * self.slice_pitch;
        let row = ((at - slice_start) / self.row_pitch).min(rows - 1);
        let row_start = slice_start + row * self.row_pitch;
        let next = match at - row_start < width {
            true => return Some(at..row_start + width),
            false if row + 1 < rows => row_start + self.row_pitch,
            false => slice_start + self.slice_pitch,
        };
        Some(next..next + width)
    }

    /// For a copy into `target`: each run of bytes that stays together, and where it starts there.
    pub fn paired_with(&self, target: Self) -> impl Iterator<Item = (Range<u64>, u64)> + use<> {
        let (mut sources, mut targets) = (self.runs(), target.runs());
        let (mut from, mut to) = (0..0, 0..0);
        std::iter::from_fn(move || {
            for (run, runs) in [(&mut from, &mut sources), (&mut to, &mut targets)] {
                if run.start == run.end {
                    *run = runs.next()?;
                }
            }
            let len = (from.end - from.start).min(to.end - to.start);
            let pair = (from.start..from.start + len, to.start);
            (from.start, to.start) = (from.start + len, to.start + len);
            Some(pair)
        })
    }
}

/// Whether two ranges share a byte.
pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_row_ends_at_its_width() {
        let layout = Layout::rect([1, 2, 3], [4, 2, 2], 10, 100).unwrap();
        assert_eq!(layout.extent(), 321..435);
        assert_eq!(layout.runs().collect::<Vec<_>>(), [321..325, 331..335, 421..425, 431..435]);
        assert_eq!(layout.bytes(), 16);
    }

    #[test]
    fn zero_pitches_are_tight() {
        let layout = Layout::rect([0, 1, 1], [4, 3, 2], 0, 0).unwrap();
        assert_eq!((layout.runs().next(), layout.runs().count()), (Some(16..40), 1));
    }

    #[test]
    fn boxes_share_the_bytes_that_their_runs_do() {
        let corners = (0..24).map(|n| [n % 4, n / 4 % 3, n / 12]);
        let shapes = [([2, 2, 2], 6, 20), ([3, 3, 1], 5, 0), ([7, 1, 1], 0, 0), ([2, 1, 3], 9, 4)];
        let boxes: Vec<_> = corners
            .flat_map(|at| shapes.map(|(region, row, slice)| Layout::rect(at, region, row, slice)))
            .map(Option::unwrap)
            .collect();
        for (one, other) in boxes.iter().flat_map(|one| boxes.iter().map(move |b| (one, b))) {
            let both = one.runs().flatten().filter(|at| other.runs().any(|run| run.contains(at)));
            assert!(one.shared_with(other, 100).flatten().eq(both), "{one:?} {other:?}");
        }
    }

    #[test]
    fn impossible_boxes_have_no_layout() {
        assert_eq!(Layout::linear(0, 0), None);
        assert_eq!(Layout::linear(u64::MAX, 1), None);
        assert_eq!(Layout::rect([0; 3], [4, 0, 1], 0, 0), None);
        assert_eq!(Layout::rect([0; 3], [4, 2, 1], 3, 0), None);
        assert_eq!(Layout::rect([0; 3], [4, 2, 2], 4, 7), None);
        assert_eq!(Layout::rect([0; 3], [1 << 32, 1 << 32, 1], 0, 0), None);
    }
}
