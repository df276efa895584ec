//! `months_between(end, start)`, in which what is left over counts in months of 31 days.

use arrow_array::Float64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use inventory::submit as register;
use mapjoin_plan::{Expr, TypedExpr};
use mapjoin_types::date::{DAY, SECOND, is_in_calendar, year_month_day};
use mapjoin_types::{Result, Type, Vector, is_valid};

use super::moments::out_of_range;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::custom(&["months_between"], 2..=3, bind).evaluated_by(evaluate));

/// The third argument says whether to round to eight digits.
fn bind(call: &ScalarCall) -> Result<TypedExpr> {
    let mut inputs = Vec::new();
    for moment in &call.arguments[..2] {
        moment.temporal()?;
        inputs.push(moment.to(Type::Timestamp));
    }
    inputs.push(match call.arguments.get(2) {
        Some(rounds) => rounds.condition()?,
        None => Expr::boolean(true),
    });
    Ok(TypedExpr::new(call.function().of(inputs), Type::Float))
}

fn evaluate<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let timestamps = [arguments.array(0)?, arguments.array(1)?];
    let [ends, starts] = timestamps
        .each_ref()
        .map(|array| array.as_primitive::<TimestampMicrosecondType>().values());
    let rounds = arguments.array(2)?;
    let rounds = rounds.as_boolean();
    let validity = arguments.validity()?;
    let mut results = vec![0.0; arguments.rows()];
    for row in (0..results.len()).filter(|&row| is_valid(validity.as_ref(), row)) {
        let months = between(ends[row], starts[row]).ok_or_else(|| out_of_range().in_row(row))?;
        results[row] = match rounds.value(row) {
            true => (months * 1e8 + 0.5).floor() / 1e8,
            false => months,
        };
    }
    Ok(Vector::flat(Float64Array::new(results.into(), validity)))
}

/// Where a timestamp lies in the calendar.
struct PlaceInMonth {
    /// Since the year 0.
    month: i64,
    day: u32,
    is_last_day: bool,
    /// Whole ones, since the month began.
    seconds: i64,
}

impl PlaceInMonth {
    fn of(micros: i64) -> Option<Self> {
        let day_number = Some(micros.div_euclid(DAY) as i32).filter(|&day| is_in_calendar(day))?;
        let (year, month, day) = year_month_day(day_number);
        Some(Self {
            month: 12 * i64::from(year) + i64::from(month),
            day,
            is_last_day: year_month_day(day_number + 1).2 == 1,
            seconds: (i64::from(day - 1) * DAY + micros.rem_euclid(DAY)) / SECOND,
        })
    }
}

/// It is whole if both are on the same day of their months, or both on the last.
fn between(end: i64, start: i64) -> Option<f64> {
    const MONTH_SECONDS: f64 = (31 * DAY / SECOND) as f64;
    let end = PlaceInMonth::of(end)?;
    let start = PlaceInMonth::of(start)?;
    let months = (end.month - start.month) as f64;
    if end.day == start.day || (end.is_last_day && start.is_last_day) {
        return Some(months);
    }
    Some(months + (end.seconds - start.seconds) as f64 / MONTH_SECONDS)
}
