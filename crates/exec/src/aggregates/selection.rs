//! Finds the k-th smallest of many numbers, without sorting them or copying them all.

use mapjoin_types::order::float_rank;

/// An integer in the order of floats, in which the zeros are equal and NaN is the greatest.
#[inline(always)]
pub(super) fn ordinal_of(value: f64) -> i64 {
    float_rank(if value.is_nan() {
        f64::NAN
    } else {
        value + 0.0
    })
}

pub(super) fn float_of(ordinal: i64) -> f64 {
    // The mapping is its own inverse.
    f64::from_bits(float_rank(f64::from_bits(ordinal as u64)) as u64)
}

/// Fewer values are quicker to copy than to sample.
const LEAST_SAMPLED: usize = 16 << 10;

/// Holds the memory that one selection after another works in.
#[derive(Default)]
pub(super) struct Selector {
    candidates: Vec<i64>,
}

impl Selector {
    /// Among `count` values, that of a rank and that of the next. The last is its own next.
    pub fn neighbours<'v>(
        &mut self,
        slices: impl Iterator<Item = &'v [i64]> + Clone,
        count: usize,
        rank: usize,
    ) -> [i64; 2] {
        if count >= LEAST_SAMPLED {
            let bounds = self.likely_bounds(slices.clone(), count, rank);
            let below = self.keep_within(slices.clone(), bounds);
            let next_rank = (rank + 1).min(count - 1);
            if below <= rank && next_rank < below + self.candidates.len() {
                return self.select(rank - below);
            }
        }
        self.candidates.clear();
        slices.for_each(|slice| self.candidates.extend_from_slice(slice));
        self.select(rank)
    }

    fn select(&mut self, rank: usize) -> [i64; 2] {
        let (_, &mut value, greater) = self.candidates.select_nth_unstable(rank);
        [value, greater.iter().copied().min().unwrap_or(value)]
    }

    /// As in Floyd and Rivest's selection, two values of a sample that should enclose the rank.
    fn likely_bounds<'v>(
        &mut self,
        slices: impl Iterator<Item = &'v [i64]>,
        count: usize,
        rank: usize,
    ) -> [i64; 2] {
        let stride = (count.isqrt() / 8) | 1;
        let sample = &mut self.candidates;
        sample.clear();
        sample.extend(slices.flatten().step_by(stride));
        // Four standard deviations of the rank's place in the sample.
        let margin = 2 * sample.len().isqrt();
        let middle = rank / stride;
        let mut bound = |place: Option<usize>, or_else| match place {
            Some(place) if place < sample.len() => *sample.select_nth_unstable(place).1,
            _ => or_else,
        };
        [
            bound(middle.checked_sub(margin), i64::MIN),
            bound(Some(middle + margin), i64::MAX),
        ]
    }

    /// Makes the values within the bounds the candidates, and counts those below.
    fn keep_within<'v>(
        &mut self,
        slices: impl Iterator<Item = &'v [i64]>,
        [low, high]: [i64; 2],
    ) -> usize {
        const STRIDE: usize = 256;
        let width = high.wrapping_sub(low) as u64;
        let mut below = 0;
        let mut kept = [0; STRIDE];
        self.candidates.clear();
        for values in slices.flat_map(|slice| slice.chunks(STRIDE)) {
            let mut kept_count = 0;
            // With no branch, since none could be predicted.
            for &value in values {
                kept[kept_count % STRIDE] = value;
                kept_count += usize::from(value.wrapping_sub(low) as u64 <= width);
                below += usize::from(value < low);
            }
            self.candidates.extend_from_slice(&kept[..kept_count]);
        }
        below
    }
}

#[test]
fn it_agrees_with_sorting() {
    const COUNT: usize = 40_000;
    let shapes: [fn(usize) -> i64; 4] = [
        |n| n as i64,
        |n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64,
        |n| (n % 3) as i64,
        // The sample sees only the zeros.
        |n| (n % 25 * n) as i64,
    ];
    for shape in shapes {
        let values: Vec<i64> = (0..COUNT).map(shape).collect();
        let mut sorted = values.clone();
        sorted.sort_unstable();
        for rank in [0, 1, 777, COUNT / 2, COUNT - 2, COUNT - 1] {
            let found = Selector::default().neighbours(values.chunks(999), COUNT, rank);
            assert_eq!(found, [sorted[rank], sorted[(rank + 1).min(COUNT - 1)]]);
        }
    }
}
