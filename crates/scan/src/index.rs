//! The SIMD pass, which lists the delimiters and line ends that lie outside quotes.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use crate::stripe::{BLOCKS, Bits};
use crate::syntax::Quoting;

pub(crate) const STRIPE_BYTES: usize = 64 * BLOCKS;

/// A set of SIMD instructions that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Level(fearless_simd::Level);

impl Level {
    pub fn best() -> Self {
        Self(fearless_simd::Level::new())
    }

    /// Every level that this CPU can run.
    pub fn all() -> Vec<Self> {
        let best = fearless_simd::Level::new();
        #[cfg(target_arch = "x86_64")]
        let lower = [
            best.as_avx2().map(Simd::level),
            best.as_sse4_2().map(Simd::level),
            best.as_sse2().map(Simd::level),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let lower = [None];
        [best]
            .into_iter()
            .chain(lower.into_iter().flatten())
            .map(Self)
            .collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Marks {
    pub delimiter: u8,
    pub line_end: u8,
    pub quoting: Quoting,
}

#[derive(Default)]
pub(crate) struct Found {
    pub separators: usize,
    pub line_ends: usize,
    pub quotes: bool,
    /// Whether some line end is inside quotes.
    pub quoted_line_ends: bool,
    pub returns: bool,
    pub backslashes: bool,
    pub non_ascii: bool,
}

/// Room that [`index`] needs in its output, beyond one entry for each byte.
pub(crate) const SLACK: usize = 128;

/// Writes to `out` the offsets of the separators in `text[start..]`, where a row starts.
/// Stops at the first quote whose meaning takes the full rules.
pub(crate) fn index(
    level: Level,
    text: &[u8],
    start: usize,
    marks: Marks,
    out: &mut [u32],
) -> Found {
    dispatch!(level.0, simd => index_with(simd, text, start, marks, out))
}

/// A stripe is first compared, then its quotes are followed, and then its separators are listed.
/// None of those steps has a branch that depends on a single block.
#[inline(always)]
fn index_with<S: Simd>(simd: S, text: &[u8], start: usize, marks: Marks, out: &mut [u32]) -> Found {
    let (stripes, rest) = text[start..].as_chunks::<STRIPE_BYTES>();
    let mut tail = [0; STRIPE_BYTES];
    tail[..rest.len()].copy_from_slice(rest);
    let mut found = Found::default();
    let mut quotes = Quotes {
        inside: false,
        after_separator: true,
        after_close: false,
        after_return: false,
    };
    // A lane of the first two is zero once it has seen their byte.
    let [mut returns, mut backslashes, mut highest] =
        [0xff, 0xff, 0].map(|byte| u8x64::splat(simd, byte));
    let [mut line_ends, mut separators, mut quote_bits] = [[0; BLOCKS]; 3];
    for (number, stripe) in stripes.iter().chain([&tail]).enumerate() {
        let blocks = stripe.as_chunks::<64>().0;
        for (position, block) in blocks.iter().enumerate() {
            let block = u8x64::from_slice(simd, block);
            returns = returns.min(block ^ b'\r');
            backslashes = backslashes.min(block ^ b'\\');
            highest = highest.max(block);
            quote_bits[position] = block.simd_eq(b'"').to_bitmask();
            let is_line_end = block.simd_eq(marks.line_end);
            line_ends[position] = is_line_end.to_bitmask();
            separators[position] = (is_line_end | block.simd_eq(marks.delimiter)).to_bitmask();
        }
        if number == stripes.len() {
            keep_first(&mut separators, rest.len());
        }

        let mut first_doubt = None;
        let quote_bits = Bits::new(simd, &quote_bits);
        let has_quotes = marks.quoting != Quoting::Off && quote_bits.any();
        if has_quotes || quotes.inside || quotes.after_close || quotes.after_return {
            found.quotes = true;
            let return_bits = match returns.simd_eq(0).any_true() {
                true => places_of(simd, blocks, b'\r'),
                false => Bits::new(simd, &[0; BLOCKS]),
            };
            let line_ends = Bits::new(simd, &line_ends);
            let candidates = Bits::new(simd, &separators);
            let (inside, mut doubt) = quotes.step(quote_bits, candidates, line_ends, return_bits);
            found.quoted_line_ends |= (inside & line_ends).any();
            if marks.quoting == Quoting::Lenient {
                doubt = doubt | inside & line_ends;
            }
            separators = (candidates & !inside).words();
            first_doubt = doubt.first_set();
            if let Some(first_doubt) = first_doubt {
                keep_first(&mut separators, first_doubt);
            }
        }
        quotes.after_separator = separators[BLOCKS - 1] >> 63 != 0;

        for (position, bits) in separators.iter().copied().enumerate() {
            let slots = out[found.separators..]
                .first_chunk_mut()
                .expect("slack after the last offset");
            let base = start + STRIPE_BYTES * number + 64 * position;
            flatten(simd, bits, base as u32, slots);
            found.separators += bits.count_ones() as usize;
            found.line_ends += (bits & line_ends[position]).count_ones() as usize;
        }
        if first_doubt.is_some() {
            break;
        }
    }
    found.returns = returns.simd_eq(0).any_true();
    found.backslashes = backslashes.simd_eq(0).any_true();
    found.non_ascii = highest.simd_ge(0x80).any_true();
    found
}

#[inline(always)]
fn places_of<S: Simd>(simd: S, blocks: &[[u8; 64]], byte: u8) -> Bits<S> {
    let mut places = [0; BLOCKS];
    for (bits, block) in places.iter_mut().zip(blocks) {
        *bits = u8x64::from_slice(simd, block).simd_eq(byte).to_bitmask();
    }
    Bits::new(simd, &places)
}

#[inline(always)]
fn keep_first(words: &mut [u64; BLOCKS], bit_count: usize) {
    for (block, word) in words.iter_mut().enumerate() {
        if let few @ ..64 = bit_count.saturating_sub(64 * block) {
            *word &= (1 << few) - 1;
        }
    }
}

/// What one stripe tells the next of its first byte.
struct Quotes {
    inside: bool,
    after_separator: bool,
    after_close: bool,
    after_return: bool,
}

impl Quotes {
    /// Returns the bytes inside quotes, and those that wrongly follow a closing quote.
    #[inline(always)]
    fn step<S: Simd>(
        &mut self,
        mut quotes: Bits<S>,
        separators: Bits<S>,
        line_ends: Bits<S>,
        returns: Bits<S>,
    ) -> (Bits<S>, Bits<S>) {
        let cell_starts = separators.following(self.after_separator);
        let (inside, after_close) = loop {
            let inside = quotes.running_parity(self.inside);
            let after_close = (quotes & !inside).following(self.after_close);
            // A quote in the middle of an unquoted cell is data. Parity is right up to the first
            // one.
            let stray = quotes & inside & !(cell_starts | after_close);
            let Some(first_stray) = stray.first_set() else {
                break (inside, after_close);
            };
            let opening = quotes & cell_starts;
            let has_quoted_cell = self.inside || self.after_close || opening.any();
            quotes = match has_quoted_cell {
                true => quotes.without(first_stray),
                false => opening,
            };
        };
        let closing_returns = after_close & returns & !line_ends;
        let after_return = closing_returns.following(self.after_return);
        self.inside = inside.last();
        self.after_close = (quotes & !inside).last();
        self.after_return = closing_returns.last();
        (
            inside,
            after_close & !(separators | quotes | returns) | after_return & !line_ends,
        )
    }
}

/// Writes `base` plus the index of each set bit. Slots past those get junk.
#[inline(always)]
fn flatten<S: Simd>(simd: S, mut bits: u64, base: u32, slots: &mut [u32; 64]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        return flatten_avx512(avx512, bits, base, slots);
    }
    let _ = simd;
    for group in slots.as_chunks_mut::<8>().0 {
        for slot in group {
            *slot = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn flatten_avx512(avx512: Avx512, bits: u64, base: u32, slots: &mut [u32; 64]) {
        use std::arch::x86_64::*;

        let lanes = u8x64::from_fn(avx512, |lane| lane as u8);
        let mut offsets = _mm512_maskz_compress_epi8(bits, lanes.into());
        let base = _mm512_set1_epi32(base as i32);
        let store = |offsets, group: &mut [u32; 16]| {
            let wide = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(offsets));
            let wide: fearless_simd::u32x16<_> = _mm512_add_epi32(wide, base).simd_into(avx512);
            wide.store_slice(group);
        };
        let groups = slots.as_chunks_mut::<16>().0;
        store(offsets, &mut groups[0]);
        for (number, group) in groups.iter_mut().enumerate().skip(1) {
            if bits.count_ones() as usize <= 16 * number {
                break;
            }
            offsets = _mm512_alignr_epi32::<4>(offsets, offsets);
            store(offsets, group);
        }
    }
);
