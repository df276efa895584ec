//! A sum of decimal numbers, or of their products, that neither rounds nor overflows.

use mapjoin_scan::Buffer;
use mapjoin_types::Number;
use mapjoin_types::number::{Digits, rescale};
use num_bigint::BigInt;

use super::fraction::Fraction;
use super::wire::{Reader, push_bytes};

/// It is `units / 10^scale`, plus what has been carried out of those.
#[derive(Default)]
pub(super) struct ExactSum {
    units: i128,
    scale: u8,
    carried: Option<Box<BigDecimal>>,
}

/// `units / 10^scale`.
#[derive(Clone, Default)]
struct BigDecimal {
    units: BigInt,
    scale: u32,
}

impl BigDecimal {
    fn new(units: i128, scale: u8) -> Self {
        Self {
            units: units.into(),
            scale: scale.into(),
        }
    }

    /// A float stands for the digits that it prints as.
    fn of(number: Number) -> Self {
        let digits = match number {
            Number::Exact { units, scale } => return Self::new(units, scale),
            Number::Float(value) => Digits::of_float(value).unwrap_or_default(),
        };
        let magnitude = BigInt::parse_bytes(&digits.digits, 10).unwrap_or_default();
        let scale = digits.digits.len() as i64 - digits.point;
        let sign = if digits.negative { -1 } else { 1 };
        Self {
            units: sign * magnitude * power_of_ten((-scale).max(0) as u32),
            scale: scale.max(0) as u32,
        }
    }

    fn add(&mut self, other: Self) {
        if self.scale < other.scale {
            self.units *= power_of_ten(other.scale - self.scale);
            self.scale = other.scale;
        }
        self.units += other.units * power_of_ten(self.scale - other.scale);
    }
}

fn power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

impl ExactSum {
    /// Returns the bytes that it has allocated, as do all that add.
    #[inline(always)]
    pub fn add(&mut self, units: i128, scale: u8) -> usize {
        match self.units.checked_add(units) {
            Some(sum) if scale == self.scale => {
                self.units = sum;
                0
            }
            _ => self.add_unlike(units, scale),
        }
    }

    #[inline(never)]
    fn add_unlike(&mut self, units: i128, scale: u8) -> usize {
        let common_scale = self.scale.max(scale);
        if let Some(held) = rescale(self.units, self.scale, common_scale)
            && let Some(addend) = rescale(units, scale, common_scale)
            && let Some(sum) = held.checked_add(addend)
        {
            self.units = sum;
            self.scale = common_scale;
            return 0;
        }
        // The next addends are likely to be like this one.
        let held = BigDecimal::new(self.units, self.scale);
        self.units = units;
        self.scale = scale;
        self.carry(held)
    }

    #[inline]
    pub fn add_product(&mut self, left: Number, right: Number) -> usize {
        if let Number::Exact { units, scale } = left
            && let Number::Exact {
                units: factor,
                scale: factor_scale,
            } = right
            && let Some(product) = units.checked_mul(factor)
        {
            return self.add(product, scale + factor_scale);
        }
        let [left, right] = [left, right].map(BigDecimal::of);
        self.carry(BigDecimal {
            units: left.units * right.units,
            scale: left.scale + right.scale,
        })
    }

    fn carry(&mut self, addend: BigDecimal) -> usize {
        const USUAL_BYTES: usize = size_of::<BigDecimal>() + 48;
        let allocated = usize::from(self.carried.is_none()) * USUAL_BYTES;
        self.carried.get_or_insert_default().add(addend);
        allocated
    }

    /// The units and the scale, unless it has outgrown them.
    pub fn short(&self) -> Option<(i128, u8)> {
        self.carried.is_none().then_some((self.units, self.scale))
    }

    pub fn total(&self) -> Fraction {
        let mut total = self.carried.as_deref().cloned().unwrap_or_default();
        total.add(BigDecimal::new(self.units, self.scale));
        Fraction::decimal(total.units, total.scale)
    }

    pub fn write(&self, out: &mut Buffer) {
        out.extend(&self.units.to_ne_bytes());
        out.extend(&[self.scale, self.carried.is_some().into()]);
        if let Some(carried) = &self.carried {
            out.extend(&carried.scale.to_ne_bytes());
            let units = carried.units.to_signed_bytes_le();
            push_bytes(&units, |bytes| out.extend(bytes));
        }
    }

    pub fn merge(&mut self, written: &mut Reader) -> usize {
        let units = written.value();
        let [scale, has_carried]: [u8; 2] = written.value();
        let mut allocated = self.add(units, scale);
        if has_carried == 1 {
            let scale = written.value();
            let units = BigInt::from_signed_bytes_le(written.bytes());
            allocated += self.carry(BigDecimal { units, scale });
        }
        allocated
    }
}
