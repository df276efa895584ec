//! A bit for each byte of a stripe of text, in SIMD registers.

use std::ops::{BitAnd, BitOr, Not};

use fearless_simd::prelude::*;
use fearless_simd::{mask64x8, u64x8};

/// With fewer, the compiler gathers the words of each vector one by one, and not with one load.
const VECTORS: usize = 4;
/// The blocks of 64 bytes in a stripe.
pub(crate) const BLOCKS: usize = 8 * VECTORS;

#[derive(Clone, Copy)]
pub(crate) struct Bits<S: Simd>([u64x8<S>; VECTORS]);

impl<S: Simd> Bits<S> {
    #[inline(always)]
    pub fn new(simd: S, words: &[u64; BLOCKS]) -> Self {
        let mut vectors = [u64x8::splat(simd, 0); VECTORS];
        for (vector, words) in vectors.iter_mut().zip(words.as_chunks::<8>().0) {
            *vector = u64x8::from_slice(simd, words);
        }
        Self(vectors)
    }

    #[inline(always)]
    pub fn words(self) -> [u64; BLOCKS] {
        let mut all = [0; BLOCKS];
        for (vector, words) in self.0.iter().zip(all.as_chunks_mut::<8>().0) {
            vector.store_slice(words);
        }
        all
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        let mut all = self.0[0];
        for &vector in &self.0[1..] {
            all |= vector;
        }
        !all.simd_eq(0).all_true()
    }

    #[inline(always)]
    pub fn first_set(self) -> Option<usize> {
        if !self.any() {
            return None;
        }
        let words = self.words();
        let block = words.iter().position(|&word| word != 0)?;
        Some(64 * block + words[block].trailing_zeros() as usize)
    }

    #[inline(always)]
    pub fn without(self, bit: usize) -> Self {
        let mut words = self.words();
        words[bit / 64] &= !(1 << (bit % 64));
        Self::new(self.0[0].simd, &words)
    }

    #[inline(always)]
    pub fn last(self) -> bool {
        self.0[VECTORS - 1][7] >> 63 != 0
    }

    /// The bytes that follow these. `carry` is the last bit of the stripe before.
    #[inline(always)]
    pub fn following(mut self, carry: bool) -> Self {
        let mut before = u64x8::splat(self.0[0].simd, u64::from(carry) << 63);
        for vector in &mut self.0 {
            let own = *vector;
            *vector = own << 1 | before.slide::<7>(own) >> 63;
            before = own;
        }
        self
    }

    /// Each bit becomes the parity of those up to it, and of `carry`.
    #[inline(always)]
    pub fn running_parity(mut self, carry: bool) -> Self {
        let mut carry = u64::from(carry);
        for vector in &mut self.0 {
            for shift in [1, 2, 4, 8, 16, 32] {
                *vector ^= *vector << shift;
            }
            // A bit for each word, set if an odd number of bits come before it.
            let mut odd = vector.simd_ge(1 << 63).to_bitmask() << 1;
            for shift in [1, 2, 4] {
                odd ^= odd << shift;
            }
            odd ^= carry.wrapping_neg();
            carry = odd >> 8 & 1;
            *vector = mask64x8::from_bitmask(vector.simd, odd).select(!*vector, *vector);
        }
        self
    }
}

impl<S: Simd> BitAnd for Bits<S> {
    type Output = Self;

    #[inline(always)]
    fn bitand(mut self, other: Self) -> Self {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own &= other;
        }
        self
    }
}

impl<S: Simd> BitOr for Bits<S> {
    type Output = Self;

    #[inline(always)]
    fn bitor(mut self, other: Self) -> Self {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own |= other;
        }
        self
    }
}

impl<S: Simd> Not for Bits<S> {
    type Output = Self;

    #[inline(always)]
    fn not(mut self) -> Self {
        for own in &mut self.0 {
            *own = !*own;
        }
        self
    }
}
