//! Which of a group's values a percentile is, and how its calls are written.

use mapjoin_plan::{Aggregate, NamedFunction, Setting, TypedExpr};
use mapjoin_types::number::{Digits, POWERS_OF_TEN, SHORT_PRECISION};
use mapjoin_types::{Error, Result};

use super::AggregateCall;

const WHOLE: u64 = POWERS_OF_TEN[SHORT_PRECISION as usize] as u64;

/// Ranks count from 0, at the smallest value. A count must not be zero.
#[derive(Clone, Copy)]
pub(crate) struct Percentile {
    /// The fraction, in parts of [`WHOLE`]. A float would put 0.07 of 100 values past the seventh.
    parts: u64,
    /// The fraction is measured from the largest value.
    descending: bool,
}

/// What an aggregate takes, and gives for a percentile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PercentileKind {
    /// Floats, and a point between two of them.
    Continuous,
    /// Floats, and one of them.
    Discrete,
    /// Values with their order keys, and one of those values.
    Spelt,
}

impl Percentile {
    /// The percentile of all its values that an aggregate is, or approximates.
    pub fn of_aggregate(aggregate: &Aggregate) -> Option<(Self, PercentileKind)> {
        let NamedFunction { name, settings } = &aggregate.function.named;
        let kind = match name.as_str() {
            "percentile_cont" => PercentileKind::Continuous,
            "percentile_approx" => PercentileKind::Discrete,
            "percentile_disc" if !super::collection::is_distinct(settings) => PercentileKind::Spelt,
            _ => return None,
        };
        Some((Self::of_settings(settings), kind))
    }
    pub const MEDIAN: Self = Self {
        parts: WHOLE / 2,
        descending: false,
    };

    /// The rank of the first value with which the fraction of all values is reached.
    pub fn discrete_rank(self, count: usize) -> usize {
        let reached = (u128::from(self.parts) * count as u128).div_ceil(WHOLE.into());
        let from_start = (reached as usize).saturating_sub(1);
        match self.descending {
            true => count - 1 - from_start,
            false => from_start,
        }
    }

    /// The rank at or just below the continuous percentile, and the parts of the way to the next.
    pub fn position(self, count: usize) -> (usize, u64) {
        let parts = match self.descending {
            true => WHOLE - self.parts,
            false => self.parts,
        };
        let position = u128::from(parts) * (count - 1) as u128;
        let whole = u128::from(WHOLE);
        ((position / whole) as usize, (position % whole) as u64)
    }

    /// The continuous percentile. It asks for the rank of [`Self::position`], and perhaps the next.
    pub fn interpolate(self, count: usize, mut value_at: impl FnMut(usize) -> f64) -> f64 {
        let (rank, parts) = self.position(count);
        let below = value_at(rank);
        if parts == 0 {
            return below;
        }
        let above = value_at(rank + 1);
        if above == below {
            return below;
        }
        let share = |parts: u64| parts as f64 / WHOLE as f64;
        share(WHOLE - parts) * below + share(parts) * above
    }

    /// Makes it the first settings of a function that has none.
    pub fn add_to(self, function: NamedFunction) -> NamedFunction {
        function
            .with(Setting::Number(self.parts as i64))
            .with(Setting::Number(self.descending.into()))
    }

    pub fn of_settings(settings: &[Setting]) -> Self {
        let [Setting::Number(parts), Setting::Number(descending), ..] = *settings else {
            unreachable!("binding gives the fraction and the direction");
        };
        Self {
            parts: parts as u64,
            descending: descending == 1,
        }
    }
}

impl AggregateCall<'_> {
    /// The value and the percentile of `f(value, fraction)`, or of
    /// `f(fraction) WITHIN GROUP (ORDER BY value)`.
    pub(super) fn take_percentile(&mut self) -> Result<(TypedExpr, Percentile)> {
        let within_group = std::mem::take(&mut self.within_group);
        match (self.arguments, &within_group[..]) {
            ([value, fraction], []) => Ok((value.clone(), self.percentile(fraction, false)?)),
            ([fraction], [key]) => {
                let percentile = self.percentile(fraction, key.descending)?;
                Ok((key.value.clone(), percentile))
            }
            _ => {
                let name = self.name;
                let error = Error::usage(format!("{name} takes one value and one fraction"));
                Err(error.fix(format!(
                    "write {name}(x, 0.9) or {name}(0.9) WITHIN GROUP (ORDER BY x)"
                )))
            }
        }
    }

    pub(super) fn percentile(&self, fraction: &TypedExpr, descending: bool) -> Result<Percentile> {
        let mut digits = Digits::default();
        if let Some(text) = fraction.literal()
            && digits.read(text.as_bytes(), None)
            && let Some(parts) = digits.units_at(SHORT_PRECISION)
            && let Ok(parts @ ..=WHOLE) = u64::try_from(parts)
        {
            return Ok(Percentile { parts, descending });
        }
        Err(Error::usage(format!(
            "the fraction of {} must be a literal from 0 to 1",
            self.name
        )))
    }
}
