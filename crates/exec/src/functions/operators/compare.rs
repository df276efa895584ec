//! Comparisons: of typed values, of bytes, and of untyped cells.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Date32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::ord::make_comparator;
use mapjoin_plan::{Compared, Comparison, UntypedSides};
use mapjoin_scan::Cell;
use mapjoin_types::date::Moment;
use mapjoin_types::{
    Comparer, Numbers, Result, ShortNumbers, Vector, canonical_floats, decimal_array, plain_numbers,
};

use super::operand::{operand, pairwise_bits};
use crate::functions::{Arguments, Kernel};

pub(super) struct Compare {
    pub comparison: Comparison,
    pub how: Compared,
}

impl Kernel for Compare {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let holds = match &self.how {
            Compared::Values(_) => {
                let left = operand(&arguments.vector(0)?)?;
                let right = operand(&arguments.vector(1)?)?;
                let [left, right] = in_one_form([left, right]);
                self.values(&left, &right, arguments.rows())?
            }
            Compared::Bytes => self.bytes(arguments)?,
            Compared::Untyped(sides) => match self.as_plain_numbers(sides, arguments)? {
                Some(holds) => holds,
                None => return self.untyped(sides, arguments).map(Vector::flat),
            },
        };
        Ok(Vector::flat(BooleanArray::new(
            holds,
            arguments.validity()?,
        )))
    }
}

/// Moments come as dates or as ranks. Dates that meet ranks become those, unless the ranks are one
/// that starts a day.
fn in_one_form(sides: [ArrayRef; 2]) -> [ArrayRef; 2] {
    let is_dates = |side: &ArrayRef| side.as_primitive_opt::<Date32Type>().is_some();
    if is_dates(&sides[0]) == is_dates(&sides[1]) {
        return sides;
    }
    let ranks = sides[usize::from(is_dates(&sides[0]))].as_primitive::<Decimal128Type>();
    let day_rank = Moment::of_day(1).rank();
    if let ([rank], 0) = (&ranks.values()[..], ranks.null_count())
        && rank % day_rank == 0
    {
        let day: ArrayRef = Arc::new(Date32Array::from(vec![(rank / day_rank) as i32]));
        return sides.map(|side| if is_dates(&side) { side } else { day.clone() });
    }
    sides.map(|side| match side.as_primitive_opt::<Date32Type>() {
        Some(dates) => {
            let ranks = dates.values().iter().map(|&day| i128::from(day) * day_rank);
            decimal_array(ranks.collect(), 0, dates.nulls().cloned())
        }
        None => side,
    })
}

/// Each row's cell, or only one if it is a constant.
fn text_operand<'a>(arguments: &dyn Arguments<'a>, position: usize) -> Result<&'a [Cell<'a>]> {
    match arguments.vector(position)?.as_constant() {
        Some(value) => value.cells(arguments.scratch()),
        None => arguments.cells(position),
    }
}

impl Compare {
    /// Of two [`operand`]s. The result for a NULL is anything.
    fn values(&self, left: &ArrayRef, right: &ArrayRef, rows: usize) -> Result<BooleanBuffer> {
        if let Some(left) = ShortNumbers::of(left)
            && let Some(right) = ShortNumbers::of(right)
            && let Some([left, right]) = left.at_common_scale(right)
        {
            return Ok(self.natives(&left.units, &right.units, rows));
        }
        if let Some(left) = left.as_primitive_opt::<Date32Type>() {
            let right = right.as_primitive::<Date32Type>();
            return Ok(self.natives(left.values(), right.values(), rows));
        }
        if left.as_primitive_opt::<Float64Type>().is_some() {
            return Ok(self.natives(&float_ranks(left), &float_ranks(right), rows));
        }
        if let Some(left) = left.as_primitive_opt::<Decimal128Type>()
            && let Some(right) = right.as_primitive_opt::<Decimal128Type>()
            && left.scale() == right.scale()
        {
            return Ok(self.natives(left.values(), right.values(), rows));
        }
        let lengths = [left.len(), right.len()];
        if let Some(left) = Numbers::of(left)
            && let Some(right) = Numbers::of(right)
        {
            return Ok(self.row_by_row(lengths, rows, |first, second| {
                Some(left.get(first)?.compare(right.get(second)?))
            }));
        }
        let compare = make_comparator(left, right, Default::default())?;
        Ok(self.row_by_row(lengths, rows, |left, right| Some(compare(left, right))))
    }

    fn natives<T: Copy + Ord>(&self, left: &[T], right: &[T], rows: usize) -> BooleanBuffer {
        let equal = || pairwise_bits(left, right, rows, |left, right| left == right);
        let less = |left, right| pairwise_bits(left, right, rows, |left: T, right| left < right);
        match self.comparison {
            Comparison::Equal => equal(),
            Comparison::NotEqual => !&equal(),
            Comparison::Less => less(left, right),
            Comparison::LessOrEqual => !&less(right, left),
            Comparison::Greater => less(right, left),
            Comparison::GreaterOrEqual => !&less(left, right),
        }
    }

    /// `order` gets a position in each of two operands of these lengths.
    #[inline(always)]
    fn row_by_row(
        &self,
        lengths: [usize; 2],
        rows: usize,
        order: impl Fn(usize, usize) -> Option<Ordering>,
    ) -> BooleanBuffer {
        BooleanBuffer::collect_bool(rows, |row| {
            let [left, right] = lengths.map(|len| row.min(len - 1));
            order(left, right).is_some_and(|order| self.comparison.holds(order))
        })
    }

    fn bytes(&self, arguments: &dyn Arguments) -> Result<BooleanBuffer> {
        let left = text_operand(arguments, 0)?;
        let right = text_operand(arguments, 1)?;
        let rows = arguments.rows();
        let equal = || {
            pairwise_bits(
                left,
                right,
                rows,
                #[inline(always)]
                |left, right| left == right,
            )
        };
        Ok(match self.comparison {
            Comparison::Equal => equal(),
            Comparison::NotEqual => !&equal(),
            _ => self.row_by_row([left.len(), right.len()], rows, |first, second| {
                Some(left[first].bytes().cmp(right[second].bytes()))
            }),
        })
    }

    /// `None` unless a glance shows both sides to be numbers.
    fn as_plain_numbers(
        &self,
        sides: &UntypedSides,
        arguments: &dyn Arguments,
    ) -> Result<Option<BooleanBuffer>> {
        let numbers = |side: usize| -> Result<_> {
            let value = arguments.vector(side)?;
            Ok(plain_numbers(
                value.as_constant().unwrap_or(&value),
                &sides.parse_options[side],
            ))
        };
        if let Some(left) = numbers(0)?
            && let Some(right) = numbers(1)?
        {
            return self.values(&left, &right, arguments.rows()).map(Some);
        }
        Ok(None)
    }

    fn untyped(&self, sides: &UntypedSides, arguments: &dyn Arguments) -> Result<BooleanArray> {
        let left = arguments.cells(0)?;
        let right = arguments.cells(1)?;
        let parse_options = sides.parse_options.each_ref();
        if let Some([left, right]) = Comparer::plain_dates([left, right], parse_options) {
            let holds = self.natives(left.values(), right.values(), left.len());
            return Ok(BooleanArray::new(holds, arguments.validity()?));
        }
        let mut comparer = Comparer::new(parse_options, arguments.zone(), sides.literal);
        let mut orders = vec![None; left.len()];
        for (row, order) in orders.iter_mut().enumerate() {
            if left[row].is_null() || right[row].is_null() {
                continue;
            }
            *order = comparer
                .compare([left[row], right[row]])
                .map_err(|(error, side)| {
                    arguments.blame(side, sides.origins[side], error.in_row(row))
                })?;
        }
        let holds = self.row_by_row([orders.len(); 2], orders.len(), |row, _| orders[row]);
        let validity = BooleanBuffer::collect_bool(orders.len(), |row| orders[row].is_some());
        let validity =
            Some(NullBuffer::from(validity)).filter(|validity| validity.null_count() > 0);
        Ok(BooleanArray::new(holds, validity))
    }
}

/// Integers in the order of the floats, with NaN above all others.
fn float_ranks(floats: &ArrayRef) -> Vec<i64> {
    let floats = canonical_floats(floats.as_primitive());
    let values = floats.as_primitive::<Float64Type>().values();
    values
        .iter()
        .map(|&value| mapjoin_types::order::float_rank(value))
        .collect()
}

/// Equal bytes, or both NULL. Never NULL itself.
pub(super) fn not_distinct<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let left = text_operand(arguments, 0)?;
    let right = text_operand(arguments, 1)?;
    let is_same = |left: Cell, right: Cell| left == right && left.is_null() == right.is_null();
    let holds = pairwise_bits(left, right, arguments.rows(), is_same);
    Ok(Vector::flat(BooleanArray::from(holds)))
}
