//! A sum of floats that is the same in whatever order they are added.
//!
//! The range of doubles is cut into bins of 64 bits. Each value adds its bits to two neighbouring
//! bins, exactly and with no carry between bins, and only the highest three bins that any value has
//! touched are kept.

use std::ops::Range;

use arrow_array::Float64Array;
use arrow_array::types::Float64Type;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Result, Type, Vector};
use num_bigint::BigInt;

use super::fraction::Fraction;
use super::{Accumulator, Rows, States};

const BINS: usize = 3;
/// Rows that are summed together if they are of one group. Their parts of a bin must fit 64 bits.
const STRIDE: usize = 256;
/// Otherwise the stride is walked in so many places at once.
const LANES: usize = 8;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FloatSum {
    /// The highest bin first.
    bins: [i128; BINS],
    /// One more than the number of the highest bin. Zero until a value is added.
    top: u64,
    /// The sum of the infinities and NaNs.
    special: f64,
}

/// A finite float as its parts in two neighbouring bins.
struct Split {
    /// One more than the number of the higher bin.
    top: u64,
    /// Both parts are without the sign.
    high: u64,
    low: u64,
    /// All ones for a negative value.
    sign: i64,
}

impl Split {
    #[inline(always)]
    fn of(value: f64) -> Self {
        let exponent = (value.to_bits() >> 52) & 0x7ff;
        let fraction = value.to_bits() & ((1 << 52) - 1);
        let shift = exponent.max(1) - 1;
        let mantissa = fraction | u64::from(exponent > 0) << 52;
        Self {
            top: shift / 64 + 2,
            high: mantissa >> 1 >> (63 - shift % 64),
            low: mantissa << (shift % 64),
            sign: value.to_bits() as i64 >> 63,
        }
    }

    /// A part of under 63 bits, with the sign.
    #[inline(always)]
    fn signed(&self, part: u64) -> i64 {
        (part as i64 ^ self.sign) - self.sign
    }

    #[inline(always)]
    fn bins(&self) -> [i128; 2] {
        let sign = i128::from(self.sign);
        [
            self.signed(self.high).into(),
            (i128::from(self.low) ^ sign) - sign,
        ]
    }
}

impl FloatSum {
    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        let split = Split::of(value);
        let [high, low] = split.bins();
        let top = split.top;
        // Zero adds nothing to any bin, and must not be the branch that cannot be predicted.
        let top = std::hint::select_unpredictable(value == 0.0, self.top.max(top), top);
        let below_top = self.top.wrapping_sub(top) as usize;
        if below_top < BINS - 1 && value.is_finite() {
            self.bins[below_top] += high;
            self.bins[below_top + 1] += low;
        } else {
            self.add_unusual(value);
        }
    }

    /// A group's first value, one of quite another size than the largest, or no number at all.
    #[inline(never)]
    fn add_unusual(&mut self, value: f64) {
        let finite = if value.is_finite() { value } else { 0.0 };
        self.special += value - finite;
        let split = Split::of(finite);
        self.add_bins(split.top, &split.bins());
    }

    /// The sum of up to [`STRIDE`] values, in loops that suit SIMD. `None` unless all are finite, and
    /// none is far smaller than the largest.
    #[inline(always)]
    fn of_alike(values: &[f64]) -> Option<Self> {
        let largest = values
            .iter()
            .fold(0, |largest, value| value.abs().to_bits().max(largest));
        let largest = Some(f64::from_bits(largest)).filter(|largest| largest.is_finite())?;
        let top = Split::of(largest).top;
        // The high parts, and the two halves of the low ones: of the largest values, and of all.
        let mut of_largest = [0; 3];
        let mut of_all = [0; 3];
        let mut too_small = 0;
        for &value in values {
            let split = Split::of(value);
            let is_largest = -i64::from(split.top == top);
            let parts = [split.high, split.low >> 32, split.low & 0xffff_ffff];
            for (position, part) in parts.into_iter().enumerate() {
                of_largest[position] += split.signed(part) & is_largest;
                of_all[position] += split.signed(part);
            }
            too_small |= u64::from(split.top + 1 < top) * (split.high | split.low);
        }
        let as_bins = |[high, upper, lower]: [i64; 3]| {
            [high.into(), (i128::from(upper) << 32) + i128::from(lower)]
        };
        let [high, low]: [i128; 2] = as_bins(of_largest);
        let [all_high, all_low] = as_bins(of_all);
        let bins = [high, low + (all_high - high), all_low - low];
        (too_small == 0).then_some(Self {
            bins,
            top,
            special: 0.0,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.top == 0
    }

    pub fn merge(&mut self, other: &Self) {
        self.special += other.special;
        self.add_bins(other.top, &other.bins);
    }

    #[inline]
    fn add_bins(&mut self, top: u64, bins: &[i128]) {
        while self.top < top {
            self.bins = [0, self.bins[0], self.bins[1]];
            self.top = if self.bins == [0; BINS] {
                top
            } else {
                self.top + 1
            };
        }
        self.bins
            .iter_mut()
            .skip((self.top - top) as usize)
            .zip(bins)
            .for_each(|(sum, part)| *sum += part);
    }

    /// All the bits that it holds. `None` if it has met an infinity or a NaN.
    pub fn fraction(&self) -> Option<Fraction> {
        let join = |sum: BigInt, &bin: &i128| (sum << 64u32) + bin;
        let mantissa = self.bins.iter().fold(BigInt::ZERO, join);
        let exponent = 64 * (self.top as i64 - BINS as i64) - 1074;
        (self.special == 0.0).then(|| Fraction::binary(mantissa, exponent))
    }

    pub fn value(&self) -> Option<f64> {
        let [mut high, mut middle, low] = self.bins;
        middle += low >> 64;
        high += middle >> 64;
        // Shift the lower bits up for as long as they fit, and let one bit stand for whatever is
        // left of them.
        let mut rest = u128::from(middle as u64) << 64 | u128::from(low as u64);
        let mut exponent = 64 * (self.top as i32 - 1) - 1074;
        while rest != 0 && high.unsigned_abs() < 1 << 100 {
            high = high << 16 | (rest >> 112) as i128;
            rest <<= 16;
            exponent -= 16;
        }
        let sum = (high | i128::from(rest != 0)) as f64
            * 2f64.powi(exponent / 2)
            * 2f64.powi(exponent - exponent / 2);
        (self.top > 0).then_some(sum + self.special)
    }
}

/// The rows, if they follow one another and are all of one group.
#[inline(always)]
fn run_of_one_group(rows: Rows) -> Option<Range<usize>> {
    let first = *rows.positions.first()?;
    let group = rows.groups[0];
    if rows.groups.last() != Some(&group) {
        return None;
    }
    let mut differences = 0;
    for (offset, (&row, &own_group)) in rows.positions.iter().zip(rows.groups).enumerate() {
        differences |= (row ^ (first + offset as u32)) | (own_group ^ group);
    }
    (differences == 0).then(|| first as usize..first as usize + rows.positions.len())
}

pub(super) struct SumOfFloats;

impl Accumulator for SumOfFloats {
    type State = FloatSum;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.to_array_of(Type::Float, scratch).map(Vector::Flat)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let values = inputs[0].values::<Float64Type>();
        let sums = &mut states.by_group[..];
        let strides = rows
            .positions
            .chunks(STRIDE)
            .zip(rows.groups.chunks(STRIDE));
        dispatch!(Level::new(), _ => for (positions, groups) in strides {
            let rows = Rows { positions, groups, ..rows };
            if let Some(run) = run_of_one_group(rows) && let Some(sum) = FloatSum::of_alike(&values[run]) {
                sums[groups[0] as usize].merge(&sum);
                continue;
            }
            // Neighbours are often of one group, and an addition must wait for the one before it.
            for offset in 0..STRIDE / LANES {
                for at in (offset..groups.len()).step_by(STRIDE / LANES) {
                    sums[groups[at] as usize].add(values[positions[at] as usize]);
                }
            }
        });
        Ok(())
    }

    fn write(&self, sum: &FloatSum, out: &mut Buffer) {
        out.extend(bytemuck::bytes_of(sum));
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        states.by_group[group].merge(&bytemuck::pod_read_unaligned(written.bytes()));
        Ok(())
    }

    fn finish<'a>(&self, sums: &[&'a FloatSum], _: &'a Bump) -> Result<Vector<'a>> {
        let totals: Float64Array = sums.iter().map(|sum| sum.value()).collect();
        Ok(Vector::flat(totals))
    }
}

#[test]
fn values_summed_together_give_the_same_bins() {
    let mixes: [fn(f64) -> f64; 4] = [
        |n| n / 7.0,
        |n| -n * n * 1e300 / 9e4,
        |n| (n - 99.0) * 5e-324,
        |n| (-1.1f64).powf(n),
    ];
    for mix in mixes {
        let values: Vec<f64> = (0..STRIDE).map(|n| mix(n as f64)).collect();
        let mut one_by_one = FloatSum::default();
        values.iter().for_each(|&value| one_by_one.add(value));
        let together = FloatSum::of_alike(&values).unwrap();
        assert_eq!(
            (together.top, together.bins),
            (one_by_one.top, one_by_one.bins)
        );
    }
    for unlike in [1e-300, f64::NAN, f64::NEG_INFINITY] {
        assert!(FloatSum::of_alike(&[1.0, unlike]).is_none());
    }
}

#[test]
fn order_does_not_matter() {
    let sum = |values: &[f64]| {
        let mut sum = FloatSum::default();
        values.iter().for_each(|&value| sum.add(value));
        sum.value()
    };
    assert_eq!(sum(&[1e16, 1.0, -1e16]), Some(1.0));
    assert_eq!(sum(&[0.1; 10]), Some(1.0));
    assert_eq!(sum(&[-2.5, 0.25]), Some(-2.25));
    assert_eq!(sum(&[5e-324, 5e-324]), Some(1e-323));
    assert_eq!(sum(&[1e308, 1.0]), Some(1e308));
    assert_eq!(
        sum(&[1e300, 1e-300, 3.0, -1e300]),
        sum(&[3.0, 1e-300, -1e300, 1e300])
    );
    assert_eq!(sum(&[]), None);
}
