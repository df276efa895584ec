//! A wavelet matrix: finds the k-th smallest number of any range in a step for each bit.

use std::ops::Range;

/// Bits that can be counted up to any position at once.
pub(super) struct CountedBits {
    /// 64 bits, and how many are set before them.
    words: Vec<(u64, usize)>,
}

impl CountedBits {
    pub fn new<T>(items: &[T], is_set: impl Fn(&T) -> bool) -> Self {
        let mut words = Vec::with_capacity(items.len() / 64 + 2);
        let mut count = 0;
        for items in items.chunks(64) {
            let word = items
                .iter()
                .rfold(0, |word, item| word << 1 | u64::from(is_set(item)));
            words.push((word, count));
            count += word.count_ones() as usize;
        }
        words.push((0, count));
        Self { words }
    }

    #[inline]
    fn count_before(&self, position: usize) -> usize {
        let (word, earlier) = self.words[position / 64];
        earlier + (word & ((1 << (position % 64)) - 1)).count_ones() as usize
    }

    /// Where the set bits of a range are among all set bits.
    #[inline]
    pub fn among_set(&self, range: &Range<usize>) -> Range<usize> {
        self.count_before(range.start)..self.count_before(range.end)
    }
}

pub(super) struct WaveletMatrix {
    /// From the highest bit down, with how many are clear. After each, the numbers in which it is
    /// clear move to the front.
    levels: Vec<(CountedBits, usize)>,
}

impl WaveletMatrix {
    /// Each number is below their count.
    pub fn new(mut numbers: Vec<usize>) -> Self {
        let mut levels = Vec::new();
        for bit in (0..numbers.len().next_power_of_two().ilog2()).rev() {
            let is_set = |number: &usize| number >> bit & 1 == 1;
            let bits = CountedBits::new(&numbers, is_set);
            let set: Vec<usize> = numbers.extract_if(.., |number| is_set(number)).collect();
            levels.push((bits, numbers.len()));
            numbers.extend(set);
        }
        Self { levels }
    }

    /// The number that would stand at `rank` if those of the range were sorted.
    pub fn select(&self, mut range: Range<usize>, mut rank: usize) -> usize {
        let mut number = 0;
        for (bits, clear_count) in &self.levels {
            let set = bits.among_set(&range);
            let clear = range.start - set.start..range.end - set.end;
            number <<= 1;
            if rank < clear.len() {
                range = clear;
            } else {
                number |= 1;
                rank -= clear.len();
                range = clear_count + set.start..clear_count + set.end;
            }
        }
        number
    }
}
