//! The values that one hole takes in the rounds of the loops around it, as an expression.

use crate::code::Hole;

/// Longer cycles are not looked for.
const MAX_CYCLE: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub enum Sequence {
    Constant(u64),
    /// A start, and a step for each loop from the outermost on. The arithmetic wraps.
    Linear(u64, Vec<u64>),
    /// The same for floating-point numbers, where no rounding comes into it.
    Real(f64, Vec<f64>),
    /// For each loop after how many rounds the values repeat, and the values in that box.
    Table {
        cycles: Vec<usize>,
        values: Vec<u64>,
    },
}

impl Sequence {
    /// `values` has one for each round of the innermost loop, and `counts` the rounds of each loop.
    pub fn of(hole: &Hole, values: &[u64], counts: &[usize]) -> Self {
        if values.iter().all(|&value| value == values[0]) {
            return Self::Constant(values[0]);
        }
        let strides: Vec<usize> =
            (1..=counts.len()).map(|inner| counts[inner..].iter().product()).collect();
        let grid = Grid { values, counts, strides: &strides };
        let regular = match hole {
            Hole::Float => grid.real(|bits| f32::from_bits(bits as u32).into()),
            Hole::Double => grid.real(f64::from_bits),
            _ => grid.linear(),
        };
        regular.unwrap_or_else(|| grid.table())
    }

    /// How many numbers it takes to write down.
    pub fn cells(&self) -> usize {
        match self {
            Self::Table { values, .. } => values.len(),
            _ => 0,
        }
    }
}

struct Grid<'a> {
    values: &'a [u64],
    counts: &'a [usize],
    strides: &'a [usize],
}

impl Grid<'_> {
    /// The round that each loop is in, at a place among the values.
    fn rounds(&self, at: usize) -> impl Iterator<Item = usize> {
        self.strides.iter().zip(self.counts).map(move |(stride, count)| at / stride % count)
    }

    fn linear(&self) -> Option<Sequence> {
        let start = self.values[0];
        let step = |&stride: &usize| self.values[stride].wrapping_sub(start);
        let steps: Vec<_> = self.strides.iter().map(step).collect();
        let predicted = |at| {
            let terms = self.rounds(at).zip(&steps).map(|(n, step)| step.wrapping_mul(n as u64));
            terms.fold(start, u64::wrapping_add)
        };
        let holds = self.values.iter().enumerate().all(|(at, &value)| predicted(at) == value);
        holds.then_some(Sequence::Linear(start, steps))
    }

    fn real(&self, number: fn(u64) -> f64) -> Option<Sequence> {
        let start = number(self.values[0]);
        let steps: Vec<_> =
            self.strides.iter().map(|&at| number(self.values[at]) - start).collect();
        // A step as short as a float has exact products, so a fused multiply-add changes nothing.
        let is_short = |&step: &f64| step.is_finite() && f64::from(step as f32) == step;
        let predicted =
            |at| self.rounds(at).zip(&steps).fold(start, |sum, (n, step)| sum + step * n as f64);
        let holds = |(at, &bits)| predicted(at).to_bits() == number(bits).to_bits();
        (steps.iter().all(is_short) && self.values.iter().enumerate().all(holds))
            .then_some(Sequence::Real(start, steps))
    }

    fn table(&self) -> Sequence {
        let cycle = |(&stride, &count): (&usize, &usize)| {
            let repeats_after = |&cycle: &usize| {
                let mut later = (0..self.values.len()).filter(|at| at / stride % count >= cycle);
                later.all(|at| self.values[at] == self.values[at - cycle * stride])
            };
            (1..=MAX_CYCLE.min(count / 2)).find(repeats_after).unwrap_or(count)
        };
        let cycles: Vec<_> = self.strides.iter().zip(self.counts).map(cycle).collect();
        let is_first = |&at: &usize| self.rounds(at).zip(&cycles).all(|(n, &cycle)| n < cycle);
        let values = (0..self.values.len()).filter(is_first).map(|at| self.values[at]).collect();
        Sequence::Table { cycles, values }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_repeat_or_are_listed() {
        let of = |values: &[u64], counts: &[usize]| Sequence::of(&Hole::Unsigned, values, counts);
        assert_eq!(of(&[9, 7, 19, 17], &[2, 2]), Sequence::Linear(9, vec![10, -2_i64 as u64]));
        let table = |cycles: &[usize], values: &[u64]| Sequence::Table {
            cycles: cycles.into(),
            values: values.into(),
        };
        assert_eq!(of(&[4, 1, 4, 1, 4], &[5]), table(&[2], &[4, 1]));
        assert_eq!(of(&[1, 5, 2, 1, 5, 2], &[2, 3]), table(&[1, 3], &[1, 5, 2]));
    }

    #[test]
    fn floats_count_only_where_that_is_exact() {
        let of = |step: f32| {
            let values: Vec<_> = (0..50).map(|n| (n as f32 * step).to_bits().into()).collect();
            Sequence::of(&Hole::Float, &values, &[50])
        };
        assert_eq!(of(0.25), Sequence::Real(0.0, vec![0.25]));
        assert_eq!(of(0.1).cells(), 50);
    }
}
