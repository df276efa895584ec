//! Arithmetic. Exact numbers are `Int64` while they are whole and fit, and `Decimal128` otherwise.

use std::sync::Arc;

use arrow_arith::numeric;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array};
use arrow_schema::DataType;
use mapjoin_plan::{Math, Operator, Rounding};
use mapjoin_values::number::{POWERS_OF_TEN, rescale};
use mapjoin_values::{Error, Result, is_valid, numbers};

type Kernel = fn(&dyn arrow_array::Datum, &dyn arrow_array::Datum) -> Result<ArrayRef, arrow_schema::ArrowError>;

fn overflow() -> Error {
    Error::data("the result of this arithmetic overflows")
        .fix("CAST an operand AS DECIMAL for 38 digits, or AS DOUBLE for more")
}

fn scale_of(array: &dyn Array) -> u8 {
    if let DataType::Decimal128(_, scale) = array.data_type() { *scale as u8 } else { 0 }
}

/// Maps exact numbers' units to those of `scale`.
fn map_units(array: &dyn Array, scale: u8, map: impl Fn(usize, i128) -> Option<i128>) -> Result<ArrayRef> {
    let one = |(row, units)| {
        map(row, units).or((!is_valid(array.nulls(), row)).then_some(0)).ok_or_else(|| overflow().in_row(row))
    };
    let units = match array.as_primitive_opt::<Int64Type>() {
        Some(whole) => {
            whole.values().iter().map(|&value| i128::from(value)).enumerate().map(one).collect::<Result<_>>()
        }
        None => array.as_primitive::<Decimal128Type>().values().iter().copied().enumerate().map(one).collect(),
    };
    Ok(numbers(units?, scale, array.nulls().cloned()))
}

fn at_scale(array: &ArrayRef, scale: u8) -> Result<ArrayRef> {
    match (array.data_type(), scale_of(array)) {
        (DataType::Decimal128(38, _), own) if own == scale => Ok(array.clone()),
        (DataType::Int64, _) if scale <= 18 => {
            let factor = i128::from(POWERS_OF_TEN[usize::from(scale)] as i64);
            let units = array.as_primitive::<Int64Type>().values().iter().map(|&value| i128::from(value) * factor);
            Ok(numbers(units.collect(), scale, array.nulls().cloned()))
        }
        (_, own) => map_units(array, scale, |_, units| rescale(units, own, scale)),
    }
}

/// Gives exact numbers one type, and leaves other arrays as they are.
pub(super) fn same_scale(arrays: &mut [ArrayRef]) -> Result<()> {
    if arrays.iter().any(|array| array.data_type() != arrays[0].data_type()) {
        let scale = arrays.iter().map(|array| scale_of(array)).max().unwrap_or(0);
        arrays.iter_mut().try_for_each(|array| at_scale(array, scale).map(|scaled| *array = scaled))?;
    }
    Ok(())
}

pub(super) fn arithmetic(operator: Operator, left: ArrayRef, right: ArrayRef) -> Result<ArrayRef> {
    let (kernel, widen): (Kernel, _) = match operator {
        Operator::Add { widen } => (numeric::add, widen),
        Operator::Subtract { widen } => (numeric::sub, widen),
        Operator::Multiply { widen } => (numeric::mul, widen),
        Operator::Divide | Operator::Remainder => return divide(operator == Operator::Remainder, left, right),
    };
    let is_whole = |array: &ArrayRef| *array.data_type() == DataType::Int64;
    if let Some(floats) = left.as_primitive_opt::<Float64Type>() {
        let result = kernel(&left, &right)?;
        let [others, results] = [&right, &result].map(|array| array.as_primitive::<Float64Type>().values());
        let overflowed = |&row: &usize| {
            results[row].is_infinite()
                && floats.value(row).is_finite()
                && others[row].is_finite()
                && result.is_valid(row)
        };
        return (0..result.len()).find(overflowed).map_or(Ok(result.clone()), |row| Err(overflow().in_row(row)));
    }
    let run = |left: &ArrayRef, right: &ArrayRef| {
        kernel(left, right).map_err(|_| {
            let culprit = (0..left.len()).find(|&row| kernel(&left.slice(row, 1), &right.slice(row, 1)).is_err());
            culprit.into_iter().fold(overflow(), Error::in_row)
        })
    };
    if is_whole(&left) && is_whole(&right) {
        match run(&left, &right) {
            Err(_) if widen => {}
            result => return result,
        }
    }
    run(&at_scale(&left, scale_of(&left))?, &at_scale(&right, scale_of(&right))?)
}

/// Exact numbers divide to a whole number, toward zero.
fn divide(remainder: bool, left: ArrayRef, right: ArrayRef) -> Result<ArrayRef> {
    let mut sides = [left, right];
    same_scale(&mut sides)?;
    let [left, right] = sides;
    let is_zero = match right.data_type() {
        DataType::Float64 => BooleanArray::from_unary(right.as_primitive::<Float64Type>(), |value| value == 0.0),
        DataType::Int64 => BooleanArray::from_unary(right.as_primitive::<Int64Type>(), |value| value == 0),
        _ => BooleanArray::from_unary(right.as_primitive::<Decimal128Type>(), |value| value == 0),
    };
    let right = arrow_select::nullif::nullif(&right, &is_zero)?;
    let units = |array: &ArrayRef| map_units(array, 0, |_, units| Some(units));
    match left.data_type() {
        _ if remainder => numeric::rem(&left, &right).map_err(|_| overflow()),
        DataType::Decimal128(..) => {
            let [left, right] =
                [units(&left)?, units(&right)?].map(|array| array.as_primitive::<Decimal128Type>().clone());
            let quotients = arrow_arith::arity::try_binary::<_, _, _, Decimal128Type>(&left, &right, |left, right| {
                Ok(left / right)
            })?;
            Ok(numbers(quotients.values().to_vec(), 0, quotients.nulls().cloned()))
        }
        _ => numeric::div(&left, &right).map_err(|_| overflow()),
    }
}

pub(super) fn round(rounding: Rounding, digits: i8, array: ArrayRef) -> Result<ArrayRef> {
    if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
        let (factor, whole) =
            (10f64.powi(i32::from(digits).abs()), [f64::round, f64::floor, f64::ceil, f64::trunc][rounding as usize]);
        let round =
            |value: f64| if digits < 0 { whole(value / factor) * factor } else { whole(value * factor) / factor };
        return Ok(Arc::new(floats.unary::<_, Float64Type>(|value| {
            Some(round(value)).filter(|rounded| rounded.is_finite()).unwrap_or(value)
        })));
    }
    let (own, scale) = (scale_of(&array), digits.max(0) as u8);
    let Ok(dropped @ 1..) = usize::try_from(i16::from(own) - i16::from(digits)) else { return Ok(array) };
    map_units(&array, scale, |_, units| {
        let Some(&unit) = POWERS_OF_TEN.get(dropped) else { return Some(0) };
        let kept = match rounding {
            Rounding::HalfAway => rescale(units, dropped as u8, 0)?,
            Rounding::Down => units.div_euclid(unit),
            Rounding::Up => -(-units).div_euclid(unit),
            Rounding::TowardZero => units / unit,
        };
        rescale(kept, 0, digits.min(0).unsigned_abs())
    })
}

pub(super) fn math(function: Math, first: &ArrayRef, last: &ArrayRef) -> Float64Array {
    let pairs = first.as_primitive::<Float64Type>().iter().zip(last.as_primitive::<Float64Type>());
    let apply = |(first, last): (Option<f64>, Option<f64>)| {
        let result = match function {
            Math::Sqrt => first?.sqrt(),
            Math::Exp => first?.exp(),
            Math::Ln => first?.ln(),
            Math::Log2 => first?.log2(),
            Math::Log10 => first?.log10(),
            Math::Power => first?.powf(last?),
        };
        (!result.is_nan() && (result.is_finite() || matches!(function, Math::Exp | Math::Power))).then_some(result)
    };
    pairs.map(apply).collect()
}
