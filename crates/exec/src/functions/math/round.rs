//! `round`, `bround`, `floor`, `ceil` and `trunc`, to a number of digits after the point that may
//! be negative.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use inventory::submit as register;
use mapjoin_plan::{NamedFunction, Setting, TypedExpr};
use mapjoin_types::number::{Digits, POWERS_OF_TEN, rescale};
use mapjoin_types::{Error, Number, NumberBuilder, Result, Type, Vector};

use crate::functions::operators::{numbers_of, overflow};
use crate::functions::{Arguments, Definition, Kernel, ScalarCall};

register!(Definition::custom(&["round"], 1..=2, bind).prepared_by(prepare));
register!(Definition::custom(&["bround"], 1..=2, bind).prepared_by(prepare));
register!(Definition::custom(&["floor"], 1..=1, bind_to_whole).prepared_by(prepare));
register!(Definition::custom(&["ceil", "ceiling"], 1..=1, bind_to_whole).prepared_by(prepare));
register!(Definition::custom(&["trunc", "truncate"], 1..=2, bind_trunc).prepared_by(prepare));

fn bind(call: &ScalarCall) -> Result<TypedExpr> {
    let digits = call.optional_literal(1, "the number of digits")?;
    let digits = digits.unwrap_or("0").parse::<i8>().ok();
    let digits = digits
        .filter(|digits| digits.unsigned_abs() <= 38)
        .ok_or_else(|| Error::usage("the number of digits is from -38 to 38"))?;
    let ty = call.arguments[0].numeric()?;
    let function = call.function().with(Setting::Number(digits.into()));
    let rounded = function.of([call.arguments[0].to(ty)]);
    Ok(match ty {
        Type::Int => TypedExpr::new(rounded.cast(ty), ty),
        Type::Decimal(scale) => {
            TypedExpr::new(rounded, Type::Decimal(scale.min(digits.max(0) as u8)))
        }
        _ => TypedExpr::new(rounded, ty),
    })
}

/// The floor of a float is an exact number.
fn bind_to_whole(call: &ScalarCall) -> Result<TypedExpr> {
    let rounded = bind(call)?;
    Ok(match rounded.ty() {
        Type::Float => TypedExpr::new(rounded.expr.cast(Type::Decimal(0)), Type::Number),
        _ => rounded,
    })
}

/// Hive's `trunc` also takes a date and a unit.
fn bind_trunc(call: &ScalarCall) -> Result<TypedExpr> {
    match call.arguments {
        [moment, unit] if unit.ty() == Type::Text => {
            call.bind("date_trunc", &[unit.clone(), moment.clone()])
        }
        _ => bind(call),
    }
}

#[derive(Clone, Copy)]
enum Rounding {
    HalfAway,
    HalfEven,
    Down,
    Up,
    TowardZero,
}

struct Round {
    rounding: Rounding,
    digits: i8,
}

fn prepare(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    let rounding = match &function.name[..] {
        "round" => Rounding::HalfAway,
        "bround" => Rounding::HalfEven,
        "floor" => Rounding::Down,
        "ceil" => Rounding::Up,
        _ => Rounding::TowardZero,
    };
    let [Setting::Number(digits)] = function.settings[..] else {
        unreachable!("binding gives the digits");
    };
    let digits = digits as i8;
    Ok(Box::new(Round { rounding, digits }))
}

impl Kernel for Round {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let &Self { rounding, digits } = self;
        let array = arguments.array(0)?;
        let float = |value| round_float(rounding, digits, value);
        if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
            return Ok(Vector::flat(floats.unary::<_, Float64Type>(float)));
        }
        let numbers = numbers_of(&array);
        let mut results = NumberBuilder::new(array.len());
        for row in 0..array.len() {
            results.push(match numbers.get(row) {
                Some(Number::Exact { units, scale }) => {
                    let rounded = round_exact(rounding, digits, units, scale);
                    Some(rounded.ok_or_else(|| overflow().in_row(row))?)
                }
                Some(Number::Float(value)) => Some(Number::Float(float(value))),
                None => None,
            });
        }
        Ok(Vector::Flat(results.finish()))
    }
}

#[inline]
fn round_exact(rounding: Rounding, digits: i8, units: i128, scale: u8) -> Option<Number> {
    let Ok(dropped @ 1..) = u8::try_from(i16::from(scale) - i16::from(digits)) else {
        return Some(Number::Exact { units, scale });
    };
    let unit = POWERS_OF_TEN
        .get(usize::from(dropped))
        .copied()
        .unwrap_or(i128::MAX);
    let kept = match rounding {
        Rounding::HalfAway => rescale(units, dropped, 0)?,
        Rounding::HalfEven => {
            let away = rescale(units, dropped, 0)?;
            let is_tie =
                usize::from(dropped) < POWERS_OF_TEN.len() && (units % unit).abs() == unit / 2;
            if is_tie { away - away % 2 } else { away }
        }
        Rounding::Down => units.div_euclid(unit),
        Rounding::Up => -(-units).div_euclid(unit),
        Rounding::TowardZero => units / unit,
    };
    Some(Number::Exact {
        units: rescale(kept, 0, digits.min(0).unsigned_abs())?,
        scale: digits.max(0) as u8,
    })
}

/// Rounds a float as it is printed, so that 2.675 gives 2.68 from Parquet as it does from text.
#[inline]
fn round_float(rounding: Rounding, digits: i8, value: f64) -> f64 {
    let factor = 10f64.powi(i32::from(digits).abs());
    let scaled = if digits < 0 {
        value / factor
    } else {
        value * factor
    };
    let (whole, boundary) = match rounding {
        Rounding::HalfAway => (scaled.round(), scaled.floor() + 0.5),
        Rounding::HalfEven => (scaled.round_ties_even(), scaled.floor() + 0.5),
        Rounding::Down => (scaled.floor(), scaled.round()),
        Rounding::Up => (scaled.ceil(), scaled.round()),
        Rounding::TowardZero => (scaled.trunc(), scaled.round()),
    };
    // Scaling may have carried it over the boundary.
    if digits != 0
        && (scaled - boundary).abs() <= 4.0 * f64::EPSILON * scaled.abs()
        && let Some((units, scale)) = Digits::of_float(value).and_then(|printed| printed.exact())
        && let Some(rounded) = round_exact(rounding, digits, units, scale)
    {
        return rounded.to_float();
    }
    let rounded = if digits < 0 {
        whole * factor
    } else {
        whole / factor
    };
    // Adding zero turns -0.0 into 0.0.
    if rounded.is_finite() {
        rounded + 0.0
    } else {
        value
    }
}
