//! What the functions of floats share, and the tests for NaN.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{BooleanArray, Float64Array};
use inventory::submit as register;
use mapjoin_plan::{TypedExpr, case};
use mapjoin_types::Type::{Bool, Float};
use mapjoin_types::{Result, Type, Vector};

use crate::functions::kernel::Evaluate;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::new(&["isnan"], &[Float], Bool, is_nan).bound_by(|call| of_numbers(call, Bool))
);

register!(Definition::custom(&["nanvl"], 2..=2, |call| {
    let is_nan = call.bind("isnan", &call.arguments[..1])?;
    let values = [1, 0].map(|position| call.arguments[position].cast(Float));
    case(vec![is_nan.expr], &values)
}));

pub(super) const fn of_floats(names: &'static [&'static str], evaluate: Evaluate) -> Definition {
    Definition::new(names, &[Float], Float, evaluate).bound_by(|call| of_numbers(call, Float))
}

/// Like [`ScalarCall::returning`], but refuses arguments that cannot be numbers.
pub(super) fn of_numbers(call: &ScalarCall, result: Type) -> Result<TypedExpr> {
    for argument in call.arguments {
        argument.numeric()?;
    }
    Ok(call.returning(result))
}

pub(super) fn floats(arguments: &dyn Arguments, position: usize) -> Result<Float64Array> {
    Ok(arguments.array(position)?.as_primitive().clone())
}

fn unless_nan(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value)
}

/// A function of one float. It is NULL where that gives an infinity or a NaN.
pub(super) fn finite<'a>(
    arguments: &dyn Arguments<'a>,
    apply: impl Fn(f64) -> f64,
) -> Result<Vector<'a>> {
    unary(arguments, |value| match apply(value) {
        result if result.is_finite() => result,
        _ => f64::NAN,
    })
}

/// A function of one float. It is NULL where that gives a NaN.
pub(super) fn unary<'a>(
    arguments: &dyn Arguments<'a>,
    apply: impl Fn(f64) -> f64,
) -> Result<Vector<'a>> {
    let result = |value| unless_nan(apply(value));
    Ok(Vector::flat(
        floats(arguments, 0)?.unary_opt::<_, Float64Type>(result),
    ))
}

/// Likewise, of two.
pub(super) fn binary<'a>(
    arguments: &dyn Arguments<'a>,
    apply: impl Fn(f64, f64) -> f64,
) -> Result<Vector<'a>> {
    let lefts = floats(arguments, 0)?;
    let rights = floats(arguments, 1)?;
    let pairs = lefts.iter().zip(&rights);
    let results = pairs.map(|(left, right)| unless_nan(apply(left?, right?)));
    Ok(Vector::flat(results.collect::<Float64Array>()))
}

/// False for NULL, as in Spark.
fn is_nan<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let values = floats(arguments, 0)?;
    let results = values.iter().map(|value| value.is_some_and(f64::is_nan));
    Ok(Vector::flat(BooleanArray::from_iter(results)))
}
