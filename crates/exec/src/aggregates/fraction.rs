//! Exact fractions of any size, in which a statistic is worked out before it is rounded once.

use std::ops::{Mul, Sub};

use num_bigint::{BigInt, Sign};

/// It is never reduced. The denominator is positive.
#[derive(Clone)]
pub(super) struct Fraction {
    numerator: BigInt,
    denominator: BigInt,
}

impl From<u64> for Fraction {
    fn from(whole: u64) -> Self {
        Self::binary(whole.into(), 0)
    }
}

impl Fraction {
    /// `units / 10^scale`.
    pub fn decimal(units: BigInt, scale: u32) -> Self {
        Self {
            numerator: units,
            denominator: BigInt::from(10).pow(scale),
        }
    }

    /// `mantissa * 2^exponent`.
    pub fn binary(mantissa: BigInt, exponent: i64) -> Self {
        Self {
            numerator: mantissa << exponent.max(0),
            denominator: BigInt::from(1) << (-exponent).max(0),
        }
    }

    pub fn is_negative(&self) -> bool {
        self.numerator.sign() == Sign::Minus
    }

    /// The float nearest to the quotient. `None` unless the divisor is positive.
    pub fn divided_by(&self, divisor: &Self) -> Option<f64> {
        if divisor.numerator.sign() != Sign::Plus {
            return None;
        }
        let above = self.numerator.magnitude() * divisor.denominator.magnitude();
        let below = self.denominator.magnitude() * divisor.numerator.magnitude();
        // The quotient gets 63 or 64 bits, of which the lowest also stands for the remainder.
        let shift = 63 + below.bits() as i64 - above.bits() as i64;
        let above = above << shift.max(0);
        let below = below << (-shift).max(0);
        let quotient = &above / &below;
        let bits = quotient.iter_u64_digits().next().unwrap_or(0);
        let has_remainder = quotient * below != above;
        let rounded = (bits | u64::from(has_remainder)) as f64;
        // In two steps, since the whole factor may be beyond the range of floats.
        let exponent = (-shift).clamp(-2000, 2000) as i32;
        let magnitude = rounded * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        Some(if self.is_negative() {
            -magnitude
        } else {
            magnitude
        })
    }
}

impl Mul for &Fraction {
    type Output = Fraction;

    fn mul(self, other: Self) -> Fraction {
        Fraction {
            numerator: &self.numerator * &other.numerator,
            denominator: &self.denominator * &other.denominator,
        }
    }
}

impl Sub for Fraction {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            numerator: self.numerator * &other.denominator - other.numerator * &self.denominator,
            denominator: self.denominator * other.denominator,
        }
    }
}

#[test]
fn quotients_are_rounded_as_floats_are() {
    for step in 0..2000u64 {
        let above = step.pow(4) * 37 % (1 << 53);
        let below = 1 + step.wrapping_mul(0x9e37_79b9_7f4a_7c15) % (1 << (step % 53));
        let quotient = Fraction::from(above).divided_by(&below.into());
        assert_eq!(quotient, Some(above as f64 / below as f64));
    }
    let tiny = Fraction::decimal((-3).into(), 300);
    assert_eq!(tiny.divided_by(&1.into()), Some(-3e-300));
    assert_eq!(tiny.divided_by(&0.into()), None);
}
